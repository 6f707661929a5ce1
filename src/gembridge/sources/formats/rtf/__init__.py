"""Rich Text Format."""

from gembridge.sources.formats.rtf.reader import read_rtf

__all__ = ["read_rtf"]
