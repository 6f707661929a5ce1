"""One module a measure. Each has `measure(bench)`, which yields its figures."""
