"""What tokens cost: by config.yaml, or else by the data bundled with genai-prices, which is never asked to fetch."""

from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import urlsplit

from gembridge.models.destination import Destination
from gembridge.models.usage import Usage
from gembridge.settings.config import Config, Price
from gembridge.settings.variables import is_loopback

FLEX_SHARE = 0.5
# Vertex AI charges this much outside its global endpoint, which genai-prices leaves out.
REGIONAL_SURCHARGE = 1.1


@dataclass(frozen=True, kw_only=True)
class Tariff:
    """How one paid model is priced."""

    model: str
    override: Price | None
    # One of these tells genai-prices whose model it is.
    provider_id: str | None = None
    url: str | None = None
    # On the listed price, and not on an override.
    surcharge: float = 1
    # The data has Gemma at no cost, which holds only on the Gemini API.
    trusts_zero: bool = True

    def usd(self, usage: Usage, at: float) -> float | None:
        """At the prices of that moment. None if they are unknown."""
        tokens_in, tokens_out = usage.tokens_in or 0, usage.tokens_out or 0
        share = FLEX_SHARE if usage.flex else 1
        if price := self.override:
            cached = usage.cached * (price.input if price.cached is None else price.cached)
            return share * ((tokens_in - usage.cached) * price.input + cached + tokens_out * price.output) / 1e6
        import genai_prices

        counts = genai_prices.Usage(
            input_tokens=tokens_in,
            output_tokens=tokens_out,
            cache_read_tokens=usage.cached,
            input_audio_tokens=usage.audio,
            cache_audio_read_tokens=max(usage.cached + usage.audio - tokens_in, 0),
        )
        when = datetime.fromtimestamp(at, UTC)
        try:
            if self.provider_id:
                found = genai_prices.calc_price(
                    counts, self.model, provider_id=self.provider_id, genai_request_timestamp=when
                )
            else:
                found = genai_prices.calc_price(
                    counts, self.model, provider_api_url=self.url, genai_request_timestamp=when
                )
        except (LookupError, ValueError):
            return None
        usd = share * self.surcharge * float(found.total_price)
        return usd if usd or self.trusts_zero else None

    def is_known(self, at: float) -> bool:
        return self.usd(Usage(tokens_in=1, tokens_out=1), at) is not None


def gemini_tariff(config: Config, model_id: str, serving: str, *, on_vertex: bool = False) -> Tariff:
    """For a paid key. `serving` is the model that really answers for that id."""
    override = config.prices.get(model_id) or config.prices.get(serving)
    is_regional = on_vertex and config.vertex and config.vertex.location != "global"
    surcharge = REGIONAL_SURCHARGE if is_regional else 1
    return Tariff(
        model=serving, override=override, provider_id="google", surcharge=surcharge, trusts_zero=not on_vertex
    )


def tariff_at(config: Config, destination: Destination) -> Tariff | None:
    """None if it is free: a server on this machine that was given no price, or any that was given a price of 0."""
    if override := config.prices.get(destination.id):
        return Tariff(model=destination.name, override=override) if override.input or override.output else None
    if is_loopback(urlsplit(destination.base_url).hostname or "") and not destination.forwards_to:
        return None
    return Tariff(model=destination.name, override=None, url=destination.base_url)
