"""A web server's access log, with lines planted in it that each occur once."""

import random
import string
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

PLANTED = 100
LINES_A_SECOND = 80
ROUTES = (
    *("GET /", "GET /products/{0}", "GET /products/{0}/reviews?page={1}", "GET /search?q={2}&page={1}"),
    *("GET /static/app.{0:x}.js", "GET /api/v2/orders/{0}", "POST /api/v2/cart", "POST /login", "GET /health"),
    *("PUT /api/v2/users/{0}/address", "DELETE /api/v2/cart/{0}"),
)
STATUSES = {200: 900, 304: 60, 302: 20, 404: 15, 401: 4, 503: 1}
SEARCHES = ("boots", "kettle", "lamp", "tent", "socks", "mirror", "pillow", "drill")
REFERRERS = ("-", "https://shop.example/", "https://shop.example/products/{0}", "https://search.example/?q={2}")
AGENTS = (
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/141.0.0.0 Safari/537.36",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_6 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Mobile/15E148",
    "Mozilla/5.0 (X11; Linux x86_64; rv:143.0) Gecko/20100101 Firefox/143.0",
    "okhttp/4.12.0",
    "kube-probe/1.33",
)


@dataclass(frozen=True)
class WebLog:
    path: Path
    planted: list[str]
    lines: int
    statuses: Counter


def web_log(folder, size, seed=0):
    chance, planted, statuses, lines, written = random.Random(seed), [], Counter(), 0, 0
    due = sorted((chance.randrange(size * 99 // 100) for _ in range(PLANTED)), reverse=True)
    with (path := folder / "access.log").open("w") as file:
        while written < size:
            when = datetime(2026, 3, 1) + timedelta(seconds=lines // LINES_A_SECOND)
            drawn = chance.choices(list(STATUSES), list(STATUSES.values()), k=LINES_A_SECOND)
            block = [_request(chance, when, status=status) for status in drawn]
            statuses.update(drawn)
            while due and due[-1] <= written:
                due.pop()
                planted.append(_one_off(chance, when, len(planted)))
                block.append(planted[-1])
                statuses.update(status for status in STATUSES if f'" {status} ' in planted[-1])
            written += file.write("\n".join(block) + "\n")
            lines += len(block)
    return WebLog(path, planted, lines, statuses)


def _request(chance, when, *, status=200, route=None, agent=None, seconds=None):
    values = (chance.getrandbits(20), chance.getrandbits(3), chance.choice(SEARCHES))
    address = ".".join(map(str, chance.randbytes(4)))
    route, referrer = (route or chance.choice(ROUTES)).format(*values), chance.choice(REFERRERS).format(*values)
    stamp = f"{when.day:02}/Mar/2026:{when.time()} +0000"
    after = f'"{referrer}" "{agent or chance.choice(AGENTS)}" {seconds or chance.random() / 2:.3f}'
    return f'{address} - - [{stamp}] "{route} HTTP/1.1" {status} {chance.getrandbits(15)} {after}'


def _one_off(chance, when, number):
    """In turn: a message, and a request that is ordinary but for its path, its client, its status or its duration."""
    one, other = ("".join(chance.choices(string.ascii_lowercase, k=8)) for _ in range(2))
    match number % 5:
        case 0:
            return f"{when:%Y/%m/%d %H:%M:%S} [notice] {one} reloaded by {other}"
        case 1:
            return _request(chance, when, route=f"GET /{one}/{other}.php")
        case 2:
            return _request(chance, when, agent=f"{one}/1.0")
        case 3:
            return _request(chance, when, status=410 + number // 5)
    return _request(chance, when, seconds=30 + number)
