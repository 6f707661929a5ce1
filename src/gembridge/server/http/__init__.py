"""The HTTP side: the daemon, and the port that a stdio server opens for uploads."""
