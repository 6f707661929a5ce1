"""Tables and logs as SQL sees them. They are built from screened text, and only a child process loads DuckDB."""
