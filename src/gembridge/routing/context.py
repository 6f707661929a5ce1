"""What the requests of one job share."""

from collections.abc import Callable
from dataclasses import dataclass, field

import anyio

from gembridge.progress import Reporter, unreported
from gembridge.routing.slots import Routing
from gembridge.store.database import Transaction


@dataclass(kw_only=True)
class RequestContext:
    routing: Routing
    # Runs inside each reservation, and raises if the job may send no more.
    fence: Callable[[Transaction], None]
    report: Reporter = unreported
    # Whether an answer that outlasts one request's output may be carried on in further requests.
    may_continue: bool = True
    # Messages about keys and models that were set aside, as an ordered set.
    warnings: dict[str, None] = field(default_factory=dict)
    # While a trial request is being sent, and for a moment after, the job's others wait. By the monotonic clock.
    paused_until: float = 0
    # One request of a job asks the ledger at a time: the rest would get the same answer, and chunks keep their order.
    reserving: anyio.Lock = field(default_factory=anyio.Lock)
