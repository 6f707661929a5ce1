"""One module for each toolset."""
