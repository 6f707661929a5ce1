"""The requests that a question begins with, exactly as they would be sent. Later ones depend on the replies."""

from collections.abc import Iterator
from operator import attrgetter

from anyio import from_thread

from gembridge.analysis.each.plan import cached_rows, first_requests
from gembridge.analysis.investigation.prompts import Prompter
from gembridge.analysis.investigation.view_making import ViewMaker
from gembridge.analysis.media import store_media
from gembridge.analysis.small_output import fitted
from gembridge.analysis.whole.plan import Plan, cached_keys
from gembridge.analysis.whole.prompts import read_request
from gembridge.app.planning import Investigating, Planned, ReadingAll
from gembridge.models.messages import Request
from gembridge.services.shared import Services
from gembridge.sources.documents import MediaDocument


def requests_of(planned: Planned) -> Iterator[Request]:
    """Only inside `using_corpus`. It blocks."""
    return (fitted(request, planned.options, planned.services.settings.config) for request in _requests(planned))


def _requests(planned: Planned) -> Iterator[Request]:
    services = planned.services
    if isinstance(planned, Investigating):
        yield _first_round(planned)
    elif isinstance(planned, ReadingAll):
        yield from _of_chunks(services, planned.plan)
    else:
        cached = services.store.run(lambda tx: cached_rows(tx, planned.spec, services.settings), write=False)
        yield from first_requests(planned.spec, services.corpus.texts, cached)
        for plan in planned.spec.large.values():
            yield from _of_chunks(services, plan)


def _of_chunks(services: Services, plan: Plan) -> Iterator[Request]:
    cached, count = (
        services.store.run(lambda tx: cached_keys(tx, plan, services.settings), write=False),
        len(plan.chunks),
    )
    for number, chunk in enumerate(plan.chunks, 1):
        if plan.cache_key(chunk, whole=count == 1) not in cached:
            text = services.corpus.texts.join(chunk.spans)
            yield read_request(plan.question, chunk, text, f"{number}/{count}" if count > 1 else None)


def _first_round(planned: Investigating) -> Request:
    services, corpus, inquiry = planned.services, planned.corpus, planned.spec.inquiry
    budget = services.store.run(lambda tx: services.router.budget(tx, inquiry.options.routing), write=False)
    limit, rules = min(inquiry.max_tokens, budget.request_limit), budget.profile.media
    prompter = Prompter(inquiry, corpus, services.corpus.texts)
    maker = ViewMaker(
        prompter,
        services.corpus,
        planned.spec.named_media,
        services.router.estimator(inquiry.options.routing),
        rules,
        from_thread.check_cancelled,
        lambda progress: None,
    )
    # Measuring a recording would send it, so its size is guessed.
    documents = (document for document in corpus.documents if isinstance(document, MediaDocument))
    media = [store_media(attrgetter("digest"), document, rules, guess_limit=limit) for document in documents]
    view = maker.fitting(limit, media, (), ())
    return prompter.request(view, is_last=inquiry.max_requests == 1 or inquiry.is_todays_last(budget))
