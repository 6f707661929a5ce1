"""Setup, checks, client entries, extensions and deployment."""
