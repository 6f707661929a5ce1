"""The ways to look something up in a corpus, for a person, an agent or an investigation's model."""
