"""Tell in one quick pass which of some patterns a text holds, so that slower searches can be spared the rest."""

from functools import cached_property
from typing import Any


class Triggers:
    """RE2 patterns over bytes, compiled on first use."""

    def __init__(self, *patterns: bytes) -> None:
        self._patterns = patterns

    def found_in(self, text: bytes) -> set[int]:
        """The indexes of the patterns found."""
        # One more pattern always matches, so no match at all means that RE2 gave up.
        return set(self._compiled.Match(text) or range(len(self._patterns))) - {len(self._patterns)}

    @cached_property
    def _compiled(self) -> Any:
        import re2

        options = re2.Options()
        options.encoding = re2.Options.Encoding.LATIN1
        options.log_errors = False
        options.max_mem = 32 << 20
        compiled = re2.Set.SearchSet(options)
        for pattern in (*self._patterns, b"^"):
            compiled.Add(pattern)
        compiled.Compile()
        return compiled
