"""Generated logs: a service's ordinary lines, with odd ones planted among them."""

import json
import random
from datetime import datetime, timedelta

START = datetime(2026, 3, 1, 10)
JAVA_TRACE = (
    "java.lang.IllegalStateException: ledger closed\n\tat shop.Ledger.post(Ledger.java:212)\n"
    "Caused by: java.io.IOException: No space left\n\tat java.io.File.write(Native Method)\n\t... 4 more"
)
PYTHON_TRACE = (
    'Traceback (most recent call last):\n  File "sync.py", line 9, in run\n    rows[key]\n    ~~~~^^^^^\nKeyError: 7'
)
FORMATS = {
    "plain": "{at:%Y-%m-%d %H:%M:%S},123 {level} {message}".format,
    "syslog": "{at:%b} {at.day:2} {at:%H:%M:%S} web1 shop[411]: {level} {message}".format,
    "logfmt": 'ts={at:%Y-%m-%dT%H:%M:%S}Z level={level} msg="{message}"'.format,
    "json": lambda at, **rest: json.dumps({**rest, "time": f"{at.isoformat()}Z"}),
    "docker": lambda at, level, message: json.dumps(
        {"log": f"{level} {message}\n", "stream": "stdout", "time": f"{at.isoformat()}.1234Z"}, separators=(",", ":")
    ),
    "kubernetes": "{at:%Y-%m-%dT%H:%M:%S}.000000001Z stdout F {level} {message}".format,
    "compose": "web-1  | {at:%Y/%m/%d %H:%M:%S} {level} {message}".format,
    "coloured": "\x1b[2m{at:%Y-%m-%d %H:%M:%S}\x1b[0m \x1b[32m{level}\x1b[0m {message}".format,
}


def ordinary(chance):
    if chance.random() < 0.25:
        return "INFO", f"cache refresh for tenant {chance.randrange(9000)} served by primary"
    took = chance.randrange(5, 200)
    return "INFO", f"request path=/orders/{chance.randrange(10**6)} status=200 took={took}ms"


def service_log(lines=2000, planted=None, form="plain", start=START, step=1, seed=0):
    """A line each `step` seconds. `planted` gives the level and message of some, by their number from 1."""
    chance = random.Random(seed)
    events = ((planted or {}).get(number) or ordinary(chance) for number in range(1, lines + 1))
    return "".join(
        FORMATS[form](at=start + timedelta(seconds=step * number), level=level, message=message) + "\n"
        for number, (level, message) in enumerate(events)
    )
