"""Mail, as one message or an mbox of many, and a web page saved as MHTML, which is a message too."""
