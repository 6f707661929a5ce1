"""Find the passages of a corpus that a question is about, and the definitions in it."""
