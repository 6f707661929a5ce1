"""Plan a question, ask it of each chunk, merge the notes and check the quotes."""
