"""A small model may call any note a rewrite. Such notes would be joined, and the question never answered."""

import re
from dataclasses import replace

from gembridge.analysis.replies import StoredReply
from gembridge.analysis.whole.question import Question
from gembridge.models.tokens import Tally

_REWRITING = re.compile(
    r"translat|conver[ts]|rewrit|reformat|rephras|proofread|transcri|tradu[ciz]|übersetz|перев[ео]д|翻译|翻譯|翻訳|译成|转换|改写|번역",
    re.IGNORECASE,
)
_ASKING = re.compile(r"(?:what|which|why|when|where|who|how|is|are|was|were|does|did)\b", re.IGNORECASE)
_CLAIM = re.compile(r'"kind"\s*:\s*"rewrite"')
# Of a shorter source, any answer may be half as long.
_LEAST_SOURCE_TOKENS = 200


def believed(reply: StoredReply, question: Question, source: str = "") -> StoredReply:
    """The reply, as an answer unless the task's words or its own length beside `source` bear a rewrite out."""
    task = question.task
    if not question.options.routing.destination or (_REWRITING.search(task) and not _ASKING.match(task)):
        return reply
    tokens = Tally.of(source).text_tokens
    is_as_long = tokens >= _LEAST_SOURCE_TOKENS and Tally.of(reply.note.answer).text_tokens >= tokens / 2
    if reply.whole and is_as_long and not _ASKING.match(task):
        return reply
    return replace(reply, text=_CLAIM.sub('"kind": "answer"', reply.text, count=1))
