"""Input once read: screened text stored by its content, and the record of the files that it came from."""
