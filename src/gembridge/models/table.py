"""A provider's models and their limits: its shipped data file, under the user's overrides."""

from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import Any

import yaml

from gembridge.settings.config import Config, Tier

# Each continuation is a request, charged for the whole prompt again.
MOST_CONTINUATIONS = 3
_LEVELS = ("minimal", "low", "medium", "high", "xhigh")


@dataclass(frozen=True)
class Limits:
    rpm: int
    tpm: int
    rpd: int


@dataclass(frozen=True)
class Model:
    id: str
    window: int
    # The most tokens that one request can return.
    max_output: int
    thinking_levels: tuple[str, ...]
    # Whether the model can carry a longer answer on in further requests.
    continues: bool = False

    def thinking(self, wanted: str) -> str | None:
        """The nearest level that this model accepts; of two as near, the higher."""
        rank = _LEVELS.index
        return min(
            self.thinking_levels, key=lambda level: (abs(rank(level) - rank(wanted)), -rank(level)), default=None
        )

    def output_cap(self, wanted: int | None, tokens_in: int) -> int:
        """For the whole answer. A continuation is offered only while this exceeds what one request gives."""
        continued = min((1 + MOST_CONTINUATIONS) * self.max_output, self.window - tokens_in) if self.continues else 0
        most = max(self.max_output, continued)
        return min(wanted or most, most)

    @property
    def input_room(self) -> int:
        """Newer models share their window between input and output."""
        return max(self.window - self.max_output, self.window // 2)


class ModelTable:
    def __init__(self, config: Config, package: str) -> None:
        """`package` holds the provider's `models.yaml`."""
        self._config = config
        self._shipped = _load(package)

    def id_of(self, name: str) -> str:
        model_id: str = self._shipped["aliases"].get(name.lower(), name)
        return model_id

    def serving(self, model_id: str) -> str:
        """The model that really answers for an id."""
        target: str = self._shipped["redirects"].get(model_id, model_id)
        return target

    def model(self, model_id: str) -> Model:
        row = self._row(model_id)
        model = Model(model_id, row["window"], row["max_output"], tuple(row["thinking_levels"]), row["continues"])
        for name in ("default", self.serving(model_id), model_id):
            if override := self._config.models.get(name):
                model = replace(model, **override.model_dump(exclude_none=True))
        return model

    def limits(self, model_id: str, tier: Tier) -> Limits:
        limits = Limits(**self._row(model_id)[tier])
        for name in ("default", self.serving(model_id)):
            if override := self._config.limits.get(name):
                limits = replace(limits, **override.model_dump(exclude_none=True))
        return limits

    def _row(self, model_id: str) -> dict[str, Any]:
        return {**self._shipped["default"], **self._shipped["models"].get(self.serving(model_id), {})}


@cache
def _load(package: str) -> Any:
    return yaml.safe_load(files(package).joinpath("models.yaml").read_bytes())
