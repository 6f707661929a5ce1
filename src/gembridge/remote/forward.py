"""This machine's half of `--server`: read, screen and get consent here, and let the gateway do the rest."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from anyio import to_thread

from gembridge.analysis.media import media_tokens
from gembridge.analysis.options import digest_of
from gembridge.corpus.documents import Corpus, content_of
from gembridge.corpus.texts import Stored
from gembridge.corpus.weights import weights_of
from gembridge.errors import UsageError
from gembridge.intake import bundle
from gembridge.intake.arguments import (
    AnalysisArguments,
    CommonArguments,
    Generate,
    InvestigationArguments,
    QuestionArguments,
)
from gembridge.intake.caller import Caller
from gembridge.intake.consent import (
    ANY_SERVER_NOTICE,
    PRIVATE_NOTICE,
    TRAINING_NOTICE,
    VERTEX_NOTICE,
    Notice,
    ask_for_consent,
    is_asked,
    missing_consent,
    urls_need_consent,
)
from gembridge.intake.gateway_limits import Limits
from gembridge.intake.inputs import Inputs
from gembridge.intake.notices import first_files, notice
from gembridge.intake.options import ArgumentScreener, max_requests_of
from gembridge.intake.private import as_shown_to, for_other_providers, refusal, require_own_store, why_private
from gembridge.intake.reading import read_inputs
from gembridge.intake.recording import paths_of, record_question
from gembridge.intake.sending import FilesRead
from gembridge.models.failures import short_line
from gembridge.models.registry import default_profile
from gembridge.progress import Progress, counted
from gembridge.remote.gateway import Gateway
from gembridge.remote.jobs import GatewayJobs
from gembridge.services.shared import Services
from gembridge.settings import Settings
from gembridge.settings.config import MIB, provider_of
from gembridge.sources.documents import Document, MediaDocument, TextDocument
from gembridge.sources.formats.pdf import MAX_PAGES

C = TypeVar("C", bound=CommonArguments)

# For an estimate of the cost. Only the gateway knows its real sizes.
_TOKENS_A_REQUEST = 200_000


@dataclass(frozen=True)
class _Onward:
    """Where a gateway may send a question. It chooses among them only once it has the input."""

    to_google: bool = True
    others: tuple[str, ...] = ()
    is_private: bool = False
    only_vertex: bool = False

    @classmethod
    def of(cls, limits: Limits, model: str | None, *, is_private: bool = False) -> "_Onward":
        names = [provider_of(model)] if model else limits.chain
        names = [name for name in names if not is_private or name in (limits.private or ())]
        others = (f"{name} at {limits.providers.get(name, 'no known address')}" for name in names if name)
        if limits.vertex and None in names:
            return cls(False, tuple(map(short_line, (limits.vertex, *others))), only_vertex=len(names) == 1)
        return cls(None in names, tuple(map(short_line, others)), is_private)

    @property
    def shown(self) -> str:
        return " or ".join(["Google Gemini"] * self.to_google + list(self.others))

    @property
    def risk(self) -> str:
        if self.only_vertex:
            return VERTEX_NOTICE
        return PRIVATE_NOTICE if self.is_private else TRAINING_NOTICE if self.to_google else ANY_SERVER_NOTICE

    @property
    def place(self) -> str:
        """For `Sending.to`."""
        return f"through a gateway to {self.shown}" if self.others else ""


@dataclass(frozen=True)
class Forwarder:
    services: Services
    gateway: Gateway
    jobs: GatewayJobs

    async def prepare(
        self, given: QuestionArguments, inputs: Inputs, caller: Caller, *, wait_for_reset: bool
    ) -> bundle.Bundle:
        """Read the inputs, and return only with consent to send them. Call `submit` in the same `using_corpus`."""
        inputs.check()
        header = await to_thread.run_sync(_header, self.services.settings, given, inputs, caller, wait_for_reset)
        read = partial(read_inputs, self.services, caller=caller, max_pdf_pages=MAX_PAGES, given=given)

        onward = (
            _Onward.of(await self.gateway.limits(), given.model)
            if is_asked(self.services.settings, caller)
            else _Onward()
        )
        if given.private:
            onward = await self.require_private_provider(given, Corpus((), ()), caller)
        if await urls_need_consent(self.services, caller, inputs, onward.place):
            # The local files are read first, so that one question covers them and the URLs.
            local = await read(inputs.without_urls) if inputs.has_local_files else Corpus((), ())
            onward = await self.require_private_provider(given, local, caller) if local.has_private else onward
            await self._require_consent(given, inputs, caller, local, onward)
        corpus = await read(inputs)
        if corpus.has_private:
            onward = await self.require_private_provider(given, corpus, caller)
        if onward.is_private:
            header = replace(header, given=header.given.model_copy(update={"private": True}), format=2)
            inputs = replace(inputs, subjects=[*inputs.subjects, *(f"upload {one}" for one in inputs.upload_ids)])
        else:
            corpus = for_other_providers(corpus)
        await self._require_consent(given, inputs, caller, corpus, onward)
        earlier = inputs.session.as_of(corpus) if inputs.session else None
        header = replace(header, named_pdfs=tuple(inputs.named_pdfs(corpus)), earlier=earlier)
        return bundle.Bundle(corpus, self.services.corpus.texts, header)

    async def require_private_provider(self, given: QuestionArguments, corpus: Corpus, caller: Caller) -> _Onward:
        """Nothing private is uploaded until the gateway has said that it can keep it so."""
        limits, settings = await self.gateway.limits(), self.services.settings
        try:
            # The question is recorded here too.
            require_own_store(settings)
            if (onward := _Onward.of(limits, given.model, is_private=True)).others:
                return onward
            code, problem, fix = "no_private_provider", "has no private provider for it", "Ask its operator for one"
            if limits.private is None:
                code, problem, fix = "server_version", "is too old to know `private`", "Upgrade it"
            message = f"The gateway at {self.gateway.url} {problem}. Nothing was sent."
            raise UsageError(code, message, f"{fix}, or set GEMINI_MCP_BACKEND=direct to ask on this machine.")
        except UsageError as error:
            why = why_private(settings, given, corpus, names_files=not caller.is_agent)
            raise refusal(why, error, corpus) from None

    async def submit(self, packed: bundle.Bundle, inputs: Inputs, caller: Caller) -> str:
        """Upload the bundle, and return the id of the gateway's job."""
        size = await to_thread.run_sync(lambda: packed.size)
        _check_limits(packed.corpus, size, await self.gateway.limits())
        await to_thread.run_sync(self.services.corpus.keep, packed.corpus)
        files = counted(len(packed.corpus.labels), "file")
        await caller.report(Progress("uploading", f"Uploading {files} to the gateway"))
        job_id = await self.gateway.analyse(packed, size)
        self.jobs.forwarded.add(job_id)
        assert packed.header
        paths = paths_of(inputs, packed.corpus)
        await record_question(self.services, job_id, packed.header.given.task, paths, packed.corpus.sizes)
        # No job ends on this machine, which is when pruning is otherwise done.
        await self.services.prune_if_due()
        return job_id

    async def generate(self, given: Generate, caller: Caller, *, redactions: int) -> str:
        masked, found = await to_thread.run_sync(_screened, self.services.settings, given, "prompt", "system")
        job_id = await self.gateway.generate(masked, source=caller.source, redactions=redactions + found)
        self.jobs.forwarded.add(job_id)
        return job_id

    async def _require_consent(
        self, given: QuestionArguments, inputs: Inputs, caller: Caller, corpus: Corpus, onward: _Onward
    ) -> None:
        if missing := await missing_consent(
            self.services, caller, inputs.as_sending(FilesRead.of(corpus), onward.place)
        ):
            shown = _notice(self.services.settings, self.gateway.url, inputs, caller, corpus, onward)
            tokens = sum(map(_tokens_of, corpus.documents))
            requests = -(-tokens // _TOKENS_A_REQUEST)
            cost = await self.gateway.estimate(requests, tokens, given.model, private=onward.is_private)
            if tokens and cost.usd is not None:
                text = f"{shown.text} The cost of reading all of it is {cost.shown}."
                shown = replace(shown, text=text, plan={**shown.plan, "estimated_usd": cost.usd})
            weights = await to_thread.run_sync(weights_of, as_shown_to(caller, corpus), self.services.corpus.texts)
            await ask_for_consent(self.services, caller, missing, replace(shown, plan=shown.plan | weights.json))


def _header(
    settings: Settings, given: QuestionArguments, inputs: Inputs, caller: Caller, wait_for_reset: bool
) -> bundle.Header:
    # A tool's own arguments do not travel, since they may hold local paths.
    kind = InvestigationArguments if isinstance(given, InvestigationArguments) else AnalysisArguments
    question = kind.model_construct(**{name: getattr(given, name) for name in kind.model_fields})
    # The patterns may hold local paths too, and the gateway needs them only for uploaded archives.
    question = question.model_copy(update={"diff": None, "exclude": given.exclude if inputs.upload_ids else []})
    question, redactions = _screened(settings, question, "task")
    return bundle.Header(
        given=question.model_copy(update={"max_requests": max_requests_of(settings, given)}),
        source=caller.source,
        sources_digest=digest_of(sorted(source.name for source in inputs.sources)),
        upload_ids=tuple(inputs.upload_ids),
        redactions=redactions,
        wait_for_reset=wait_for_reset,
    )


def _screened(settings: Settings, given: C, *fields: str) -> tuple[C, int]:
    screen = ArgumentScreener(settings)
    texts = {name: screen.text(name, text) for name in fields if (text := getattr(given, name))}
    return given.model_copy(update={**texts, "json_schema": screen.options(given).json_schema}), screen.redactions


def _check_limits(corpus: Corpus, size: int, limits: Limits) -> None:
    def refusal(code: str, problem: str, setting: str, **details: int) -> UsageError:
        fix = f"Send less, or ask the gateway's operator to raise `input.{setting}`."
        return UsageError(code, f"{problem}. Nothing was uploaded.", fix, **details)

    if len(corpus.labels) > limits.files:
        problem = f"The gateway takes at most {counted(limits.files, 'file')}"
        raise refusal("too_many_files", problem, "max_files", max_files=limits.files)
    for document in corpus.documents:
        is_text = isinstance(document, TextDocument)
        most, setting = (limits.text_bytes, "max_file_mb") if is_text else (limits.media_bytes, "max_document_mb")
        if content_of(document).size > most:
            problem = f"{document.label} is larger than the gateway's limit of {most / MIB:.4g} MiB"
            raise refusal("file_too_large", problem, setting, max_bytes=most)
    if size > limits.total_bytes:
        problem = f"The input is {size / MIB:,.1f} MiB, and the gateway has room for {limits.total_bytes / MIB:,.1f}"
        raise refusal("input_too_large", problem, "max_total_mb", max_bytes=limits.total_bytes)


def _tokens_of(document: Document[Stored]) -> int:
    if isinstance(document, MediaDocument):
        return media_tokens(document, default_profile().media)
    return round(document.text.tally.text_tokens)


def _notice(
    settings: Settings, gateway: str, inputs: Inputs, caller: Caller, corpus: Corpus, onward: _Onward
) -> Notice:
    labels, size = corpus.labels, sum(content_of(document).size for document in corpus.documents)
    seen = as_shown_to(caller, corpus)
    plan = {
        "gateway": gateway,
        "files": len(labels),
        "bytes": size,
        "skipped": len(corpus.skipped),
        "withheld": sum(skip.withheld for skip in corpus.skipped),
        "redactions": corpus.redactions,
        **first_files(seen.labels, seen.skips_to_show),
    }
    amount = f"({counted(len(labels), 'file')}, {size:,} bytes) " if labels else ""
    destination = f"{amount}to the gateway at {gateway}, and from there to {onward.shown}"
    return notice(settings, inputs, caller, destination, plan, onward.risk)
