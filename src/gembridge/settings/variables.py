"""Settings that only environment variables give."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class VisionVariables:
    model: str | None
    max_image_mb: float
    fetch_timeout_seconds: float
    gemini_timeout_seconds: float
    allow_url: bool
    allow_local_file: bool
    block_local_urls: bool


@dataclass(frozen=True)
class AgentVariables:
    executable: str | None
    default_timeout_seconds: int
    default_model: str | None


@dataclass(frozen=True)
class Proxies:
    by_scheme: Mapping[str, str] = field(repr=False)

    def for_url(self, url: str) -> str | None:
        import urllib.request

        parts = urlsplit(url)
        if urllib.request.proxy_bypass_environment(parts.netloc, dict(self.by_scheme)):  # type: ignore[attr-defined]
            return None
        proxy = self.by_scheme.get(parts.scheme) or self.by_scheme.get("all")
        return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def read_vision(variables: Mapping[str, str]) -> VisionVariables:
    def switch(name: str) -> bool:
        return variables.get(f"GEMINI_VISION_{name}", "").lower() not in ("false", "0", "no", "off")

    return VisionVariables(
        model=variables.get("GEMINI_VISION_MODEL"),
        max_image_mb=_number(variables, "GEMINI_VISION_MAX_IMAGE_MB", 10),
        fetch_timeout_seconds=_number(variables, "GEMINI_VISION_REQUEST_TIMEOUT_MS", 20_000) / 1000,
        gemini_timeout_seconds=_number(variables, "GEMINI_VISION_GEMINI_TIMEOUT_MS", 60_000) / 1000,
        allow_url=switch("ALLOW_URL"),
        allow_local_file=switch("ALLOW_LOCAL_FILE"),
        block_local_urls=switch("BLOCK_LOCAL_URLS"),
    )


def read_agent(variables: Mapping[str, str]) -> AgentVariables:
    return AgentVariables(
        executable=variables.get("GEMINI_BIN"),
        default_timeout_seconds=math.ceil(_number(variables, "GEMINI_DEFAULT_TIMEOUT", 600, most=3600)),
        default_model=variables.get("GEMINI_FORCE_MODEL"),
    )


def read_proxies(variables: Mapping[str, str]) -> Proxies:
    found = {
        scheme: variables.get(f"{scheme.upper()}_PROXY") or variables.get(f"{scheme}_proxy")
        for scheme in ("https", "http", "all", "no")
    }
    return Proxies({scheme: value for scheme, value in found.items() if value})


def _number(variables: Mapping[str, str], name: str, default: float, most: float = 1e12) -> float:
    try:
        value = float(variables.get(name, default))
    except ValueError:
        value = math.nan
    if 0 < value <= most:
        return value
    log.warning("%s is not a number in its range, so %g is used.", name, default)
    return default
