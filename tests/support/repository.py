"""A repository that is too large for one request, and a model that is scripted round by round."""

import json

from tests.fake_gemini import faults

MAX_TOKENS = 6000
FILES = {
    "shop/checkout.py": '''from shop.ledger import settle


def refund_order(order):
    """Give the customer their money back."""
    return settle(order, -1)
''',
    "shop/ledger.py": """from shop import zq


class Ledger:
    def open(self):
        return "opened"

    def close(self):
        return zq.hx(self)


def settle(order, sign):
    return Ledger().close()
""",
    "misc/zq.py": "def hx(book):\n    return book.wq * 0.97  # kappa\n",
    "misc/limits.py": "UPSILON = 4711\n",
}


def write_repository(world, filler=40):
    for name, text in FILES.items():
        world.write(name, text)
    for number in range(filler):
        functions = (f"def shape_{number}_{n}(width):\n    return width * {n} + {number}\n\n\n" for n in range(25))
        world.write(f"geometry/part{number}.py", "".join(functions))


def says(*lookups, answer="", quotes=(), needs_everything=False):
    """A round's reply. Each lookup is a kind, a query and perhaps a path; each quote a path and its words."""
    reply = {
        "findings": [{"path": path, "quote": quote} for path, quote in quotes],
        "lookups": [dict(zip(("kind", "query", "path"), lookup, strict=False)) for lookup in lookups],
        "needs_everything": needs_everything,
        "answer": answer,
    }
    return faults.reply(json.dumps(reply))


def script(gemini, *replies):
    for reply in replies:
        gemini.cue(reply)
