"""Ways for a generation to go wrong, for `FakeGemini.cue`."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from . import errors
from .errors import ApiError
from .transport import HangUp, Response
from .turn import Turn


@dataclass(frozen=True)
class Fault:
    # None from `act` means: now answer normally.
    act: Callable[[Turn], Response | None]
    uses_quota: bool = True


def _refusal(error_for):
    return Fault(lambda turn: error_for(turn.model).response, uses_quota=False)


def _error(code, message, **more):
    return Fault(lambda _: ApiError(code, message, **more).response, uses_quota=code == 400 or code >= 500)


def daily_quota(delay=36, value=20):
    return _refusal(lambda model: errors.over_quota(model, [errors.RPD], value, delay))


def minute_quota(delay=2, value=5):
    return _refusal(lambda model: errors.over_quota(model, [errors.RPM], value, delay))


def token_quota(delay=2, value=250_000):
    return _refusal(lambda model: errors.over_quota(model, [errors.TPM], value, delay))


def not_on_tier():
    return _refusal(errors.not_on_tier)


def bare_429():
    return _error(429, "Resource has been exhausted (e.g. check quota).")


def spend_cap():
    return _error(429, "Your project has exceeded its monthly spending cap.")


def credits_depleted():
    return _error(402, "Your prepayment credits are depleted.")


def leaked_key():
    return _error(403, "Your API key was reported as leaked. Please use another API key.")


def project_denied():
    return _error(403, "Your project has been denied access. Please contact support.")


def model_denied(message="Your project does not have access to the model {model}."):
    return _refusal(lambda model: ApiError(403, message.format(model=model)))


def bad_location():
    return _error(400, "User location is not supported for the API use.", status="FAILED_PRECONDITION")


def not_found():
    return _refusal(errors.unknown_model)


def too_large():
    """As if the window were half this request."""
    return Fault(lambda turn: errors.too_large(turn.tokens, turn.tokens // 2).response)


def bad_request(message="Request contains an invalid argument."):
    return _error(400, message)


def internal():
    return _error(500, "An internal error has occurred.")


def overloaded():
    return _error(503, "This model is currently experiencing high demand. Please try again later.")


def deadline():
    return _error(504, "Deadline expired before operation could complete.")


def html(status=502):
    """What a proxy on the way might send."""
    return Fault(lambda _: Response(status, f"<html><body><h1>Error {status}</h1></body></html>"), uses_quota=False)


def echo_key():
    return Fault(lambda turn: ApiError(400, f"The request with the key {turn.key} is malformed.").response)


def blocked(reason="SAFETY"):
    return Fault(lambda turn: turn.send({"promptFeedback": {"blockReason": reason}, **turn.receipt()}))


def finish(reason, keep=0.5):
    """The normal answer, cut to the share `keep`."""

    def act(turn):
        text = turn.answer()
        return turn.say(text[: int(len(text) * keep)], reason)

    return Fault(act)


def continuation():
    """Half the answer and a token. Repeating the request with the token gets the rest."""
    return Fault(lambda turn: turn.say_part(0.5))


def reply(text):
    return Fault(lambda turn: turn.write(text))


def rows(change):
    """The normal rows, after `change` has made another list of them."""
    return Fault(lambda turn: turn.write(json.dumps({"rows": change(json.loads(turn.answer())["rows"])})))


def drop_rows(*paths):
    return rows(lambda given: [row for row in given if row["path"] not in paths])


def repeat_rows(*paths):
    return rows(lambda given: given + [row for row in given if row["path"] in paths])


def spoil_rows(*paths, **fields):
    return rows(lambda given: [row | fields if row["path"] in paths else row for row in given])


def empty():
    return reply("")


def thought_only():
    thought = {"text": "Still thinking about it.", "thought": True}
    return Fault(lambda turn: turn.send(turn.fragment([thought], "MAX_TOKENS")))


def silence(seconds):
    """Say nothing, then drop the connection."""

    def act(turn):
        turn.wait(seconds)
        raise HangUp

    return Fault(act)


def trickle(pause, pieces):
    """The normal answer, with a pause before each piece."""

    def events(turn):
        for event in turn.events(turn.answer(), pieces=pieces):
            turn.wait(pause)
            yield event

    return Fault(lambda turn: Response(200, events=events(turn)))


def half_a_stream(then):
    """The answer without its last piece, and `then`: "drop" the connection, "end" it properly, "stall" or "error"."""

    def events(turn):
        yield from turn.events(turn.answer())[:-1]
        if then == "error":
            yield ApiError(503, "The model is overloaded.").response.body
        elif then != "end":
            turn.wait(3600 if then == "stall" else 0)
            raise HangUp

    return Fault(lambda turn: Response(200, events=events(turn)))


def dropped_at_the_end():
    """The whole answer, and then the connection breaks."""

    def events(turn):
        yield from turn.events(turn.answer())
        raise HangUp

    return Fault(lambda turn: Response(200, events=events(turn)))


def hold(event):
    """Answer normally once the `threading.Event` is set."""

    def act(turn):
        while not event.wait(0.05):
            turn.wait(0)

    return Fault(act)
