"""From a caller's arguments to the options of a request, with secrets masked on the way."""

from dataclasses import replace
from typing import Any

from gembridge.analysis.options import Options
from gembridge.analysis.schema_check import check_schema
from gembridge.analysis.whole.question import Question
from gembridge.intake.arguments import AnalysisArguments, CommonArguments, InvestigationArguments, QuestionArguments
from gembridge.routing.slots import Routing
from gembridge.screening import Screener
from gembridge.settings import Settings
from gembridge.sources.read import refuse_raw_document


class ArgumentScreener:
    """Checks and masks the text that a caller wrote, and counts what it masked."""

    def __init__(self, settings: Settings) -> None:
        self.redactions = 0
        self._screener = Screener.from_settings(settings)

    def text(self, field: str, text: str) -> str:
        refuse_raw_document(field, text)
        masked, count = self._screener.mask_text(text)
        self.redactions += count
        return masked

    def options(self, given: CommonArguments, *, wait_for_reset: bool = False) -> Options:
        schema = given.json_schema
        if schema is not None:
            check_schema(schema)
            schema = self._within(schema)
        return Options(
            thinking_level=given.thinking_level,
            wants_json=given.output_format == "json" or schema is not None,
            json_schema=schema,
            max_output_tokens=given.max_output_tokens,
            routing=Routing(
                model=given.model,
                overflow=given.overflow,
                route=given.route,
                wait_for_minute_limits=given.wait_for_minute_limits,
                wait_for_reset=wait_for_reset,
            ),
        )

    def _within(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._within(name): self._within(inner) for name, inner in value.items()}
        if isinstance(value, list):
            return [self._within(inner) for inner in value]
        return self.text("json_schema", value) if isinstance(value, str) else value


def max_requests_of(settings: Settings, given: QuestionArguments) -> int | None:
    """No argument raises the setting."""
    return min(filter(None, (given.max_requests, settings.config.max_requests)), default=None)


def question_of(settings: Settings, given: QuestionArguments, *, wait_for_reset: bool = False) -> tuple[Question, int]:
    """The question, and how many secrets were masked in it."""
    screen = ArgumentScreener(settings)
    task, options = screen.text("task", given.task).strip(), screen.options(given, wait_for_reset=wait_for_reset)
    # An investigation counts its own rounds.
    cap = None if isinstance(given, InvestigationArguments) else max_requests_of(settings, given)
    options = replace(options, routing=replace(options.routing, private=given.private))
    question = Question(task=task, options=replace(options, max_requests=cap, uses_cache=not given.no_cache))
    if isinstance(given, AnalysisArguments):
        question = replace(question, chunk_tokens=given.chunk_tokens, overlap_ratio=given.overlap_ratio)
    return question, screen.redactions
