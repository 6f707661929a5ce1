"""A change in a git repository: which files it touches, and what they held before and after."""
