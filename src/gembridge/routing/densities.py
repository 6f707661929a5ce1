"""The token densities of each provider. Another's are kept for each model, since each has its own tokenizer."""

from gembridge.models.tokens import MOST_DENSITY, Estimator, Tally
from gembridge.routing.slots import Routing
from gembridge.store import usage
from gembridge.store.database import Transaction


class Densities:
    def __init__(self) -> None:
        self._estimators: dict[str, Estimator] = {}

    def estimator(self, routing: Routing) -> Estimator:
        prefix = _prefix(routing)
        return self._estimators.setdefault(prefix, Estimator(is_foreign=bool(prefix)))

    def load(self, tx: Transaction, routing: Routing) -> None:
        """Take up what other processes have learned. Version 0.1 would learn an impossible density too."""
        stored = ((*key.rpartition(" "), ratio) for key, ratio in usage.load_densities(tx).items())
        own = {
            mix: ratio
            for model, space, mix, ratio in stored
            if model + space == _prefix(routing) and ratio <= MOST_DENSITY
        }
        self.estimator(routing).densities.update(own)

    def learn(
        self, tx: Transaction, routing: Routing, tally: Tally, reported: int | None, chunk_of: str | None
    ) -> None:
        if density := self.estimator(routing).observe(tally, reported or 0, chunk_of):
            usage.learn_density(tx, _prefix(routing) + tally.character_mix, density)


def _prefix(routing: Routing) -> str:
    """Of the keys in the store."""
    return f"{routing.destination.id} " if routing.destination else ""
