"""One row for each file: many files share a request, and each row is checked and cached alone."""
