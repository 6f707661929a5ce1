"""Web pages, and the HTML in books, mail and notebooks."""

from gembridge.sources.formats.html.page import is_page, read_archived_page, read_html, read_page

__all__ = ["is_page", "read_archived_page", "read_html", "read_page"]
