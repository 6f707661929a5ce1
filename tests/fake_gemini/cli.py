"""Replies for the real Gemini CLI. Directives in the latest user turn script them:

[[call TOOL {"json": "args"}]]  ask for a tool; repeatable, one call a model turn; then "Tool said: <last response>"
[[big N]]                       answer with N characters
[[sleep S]]                     send a fragment of text, then wait S seconds

With none, the answer says how many user turns were seen.
"""

import json
import re

from .prompt import field
from .transport import Response

ROUTING = {"complexity_reasoning": "The stand-in finds everything simple.", "complexity_score": 1}


def is_from_cli(request):
    return "geminicli" in request.headers.get("User-Agent", "").lower()


def respond(turn):
    if turn.streaming:
        return Response(200, events=_stream(turn))
    if "complexity_score" in json.dumps(turn.prompt.schema):
        return turn.say(json.dumps(ROUTING))
    return turn.say(turn.answer())


def _stream(turn):
    text, responses, turns = _history(turn.prompt.body["contents"])
    if not responses and (pause := re.search(r"\[\[sleep ([\d.]+)\]\]", text)):
        yield turn.fragment([{"text": "Working on it. "}])
        turn.wait(float(pause[1]))
    calls = _calls(text)
    if len(responses) < len(calls):
        yield turn.fragment([{"functionCall": calls[len(responses)], "thoughtSignature": "c3RhbmQtaW4="}], "STOP")
        return
    if big := re.search(r"\[\[big (\d+)\]\]", text):
        # Numbered words, so that neither a lost page nor the CLI's check for loops is fooled.
        answer = "".join(f"{n:09d} " for n in range(int(big[1]) // 10 + 1))[: int(big[1])]
    elif responses:
        answer = f"Tool said: {json.dumps(responses[-1].get('response'))}"
    else:
        answer = f"Hello from the stand-in. turns={turns}"
    yield turn.fragment([{"text": "**Planning** the answer.", "thought": True}])
    *first, last = filter(None, [answer[:3], answer[3:8], answer[8:]])
    for piece in first:
        yield turn.fragment([{"text": piece}])
    yield turn.fragment([{"text": last}], "STOP")


def _history(contents):
    """The latest user text, the tool responses since then, and the number of user turns."""
    text, responses, turns = "", [], 0
    for parts in (content["parts"] for content in contents if content.get("role") == "user"):
        if results := [result for part in parts if (result := field(part, "functionResponse"))]:
            responses.extend(results)
        else:
            text, responses, turns = "".join(part.get("text", "") for part in parts), [], turns + 1
    return text, responses, turns


def _calls(text):
    return [
        {"name": directive[1], "args": json.JSONDecoder().raw_decode(text, directive.end())[0]}
        for directive in re.finditer(r"\[\[call (\S+) +(?=\{)", text)
    ]
