"""JSON whose numbers keep their digits: a float would turn 0.10 into 0.1, and round a long one."""

import json
from typing import Any, Self


class Number(float):
    """A float that prints as it was written."""

    written: str

    def __new__(cls, written: str) -> Self:
        number = super().__new__(cls, written)
        number.written = written
        return number

    def __repr__(self) -> str:
        return self.written


DECODER = json.JSONDecoder(parse_float=Number, strict=False)
loads = DECODER.decode


def dumps(value: Any, *, compact: bool = False) -> str:
    comma, colon = (",", ":") if compact else (", ", ": ")
    if isinstance(value, dict):
        pairs = [f"{dumps(name)}{colon}{dumps(inner, compact=compact)}" for name, inner in value.items()]
        return f"{{{comma.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{comma.join([dumps(inner, compact=compact) for inner in value])}]"
    return value.written if isinstance(value, Number) else json.dumps(value, ensure_ascii=False)
