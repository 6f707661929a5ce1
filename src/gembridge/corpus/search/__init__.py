"""Find the passages of a corpus that a question is about, and the definitions in it."""

from gembridge.corpus.search.catalogue import Definition
from gembridge.corpus.search.roles import Role
from gembridge.corpus.search.search import Search

__all__ = ["Definition", "Role", "Search"]
