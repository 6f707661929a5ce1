"""What the requests of one job share."""

from collections.abc import Callable
from dataclasses import dataclass, field

import anyio

from gembridge.progress import Reporter, unreported
from gembridge.routing.slots import Routing
from gembridge.routing.truncation import TruncationCheck
from gembridge.store.database import Transaction


@dataclass(kw_only=True)
class RequestContext:
    routing: Routing
    # Runs inside each reservation, and raises if the job may send no more.
    fence: Callable[[Transaction], None]
    # The job's owner, in whose name a server's places are claimed.
    owner: str = ""
    report: Reporter = unreported
    # Whether an answer that outlasts one request's output may be carried on in further requests.
    may_continue: bool = True
    # Messages about keys and models that were set aside, as an ordered set.
    warnings: dict[str, None] = field(default_factory=dict)
    # While a trial request is being sent, and for a moment after, the job's others wait. By the monotonic clock.
    paused_until: float = 0
    # Set once a server has refused requests for being too many at once.
    one_at_a_time: bool = False
    # Set once a server has shown that it takes less than it said.
    most_tokens: int | None = None
    truncation: TruncationCheck = field(default_factory=TruncationCheck)
    # One request of a job asks the ledger at a time: the rest would get the same answer, and chunks keep their order.
    reserving: anyio.Lock = field(default_factory=anyio.Lock)
