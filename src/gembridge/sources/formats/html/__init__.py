"""Web pages, and the HTML in books, mail and notebooks."""
