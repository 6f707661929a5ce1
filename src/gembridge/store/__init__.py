"""The only code that knows SQL. The same queries run on SQLite and Postgres."""
