"""Tell from a reply's token count that the server dropped part of the prompt. Some do, and still answer 200."""

import re
from dataclasses import dataclass, field, replace

from gembridge.models.failures import Failure, FailureKind
from gembridge.models.messages import Reply, Request
from gembridge.models.table import Model

# Tokenizers split text about like this before they merge, so none gives fewer tokens than there are pieces.
_PIECE = re.compile(r"[^\w\n]?[^\W\d]+|\d{1,3}| ?[^\s\w]+\n*|\n+")
# Scripts with no spaces between words, of which no tokenizer puts more than about three characters in a token.
_UNSPACED = r"[\u0e00-\u0eff\u3040-\u9fff]"
# A server that only estimates its count divides the characters by about four.
_MOST_CHARS_A_TOKEN = 4.5
_SLACK = 0.85
# A server cuts to a round size, give or take the few tokens that it keeps from the start.
_NEAR = 5
# Below this, round sizes are so close together that a count at one is doubted only if it is also low.
_LEAST_USUAL_CONTEXT = 1024
_ROUND_STEPS = (500, 1024)
_PADDING = " ." * 16


@dataclass
class TruncationCheck:
    """For one job. A server that cuts reads the same number of tokens however long the prompt is."""

    # The counts at which this server has been seen to cut.
    cuts: set[int] = field(default_factory=set)

    def judged(self, request: Request, model: Model, reply: Reply, doubted: int | None) -> Reply | Failure:
        """`doubted` is the count for the same request without its padding. It blocks."""
        if not (read := reply.tokens_in):
            return reply
        expected = request.tally.text_tokens
        if read in self.cuts or read <= (doubted or 0) or (read < expected and read < _least_tokens(request)):
            self.cuts.add(read)
            message = f"The server read only {read:,} tokens of the prompt, so its reply was discarded."
            return Failure(FailureKind.TOO_LARGE, message, 200, most_tokens=int(_SLACK * read))
        sizes = {model.window, model.window // 2, model.input_room, 256, 512}
        sizes |= {round(read / step) * step for step in _ROUND_STEPS}
        is_round = any(abs(read - size) <= _NEAR for size in sizes if size)
        if is_round and not doubted and (read + _NEAR >= _LEAST_USUAL_CONTEXT or read < _SLACK * expected):
            return Failure(FailureKind.MAYBE_TRUNCATED, "Checking that the server read all of the prompt.", 200)
        return reply


def padded(request: Request) -> Request:
    """A little longer, so that the count rises unless the server cuts."""
    return replace(request, system=(request.system or "") + _PADDING)


def _least_tokens(request: Request) -> float:
    text = "\n".join(request.texts)
    pieces = max(len(_PIECE.findall(text)), len(re.findall(_UNSPACED, text)) / 3)
    return _SLACK * min(pieces, len(text) / _MOST_CHARS_A_TOKEN) - _NEAR
