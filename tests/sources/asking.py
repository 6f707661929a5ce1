"""Asking about files through a real client, and reading the answer."""

import json
import re

from tests.fake_gemini import faults


async def ask(agent, *paths, task="List the facts.", **options):
    return await agent.answer("analyze_files", task=task, paths=list(paths), **options)


async def refusal(agent, *paths):
    return await agent.failure("analyze_files", task="List the facts.", paths=list(paths))


def places(answer):
    """Where each planted fact was cited."""
    return {
        re.search(r"FACT-(\w+)", cited["quote"])[1]: {
            name: value for name, value in cited.items() if name in ("path", "line", "page", "sheet", "slide")
        }
        for cited in answer["meta"]["citations"]
        if cited["verified"]
    }


def claim(*quotes):
    findings = [{"path": path, "quote": quote} for path, quote in quotes]
    return faults.reply(json.dumps({"findings": findings, "answer": "See [1].", "kind": "answer"}))


def skips(answer):
    return {skip["path"]: skip["reason"] for skip in answer["meta"]["skipped"]}
