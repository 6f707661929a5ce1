"""Settings that only environment variables give."""

import logging
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import urlsplit

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class VisionVariables:
    model: str | None
    max_image_mb: float
    fetch_timeout_seconds: float
    # A deadline only if the user set one; otherwise only silence ends a request.
    gemini_timeout_seconds: float | None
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
    """Those that variables name, or else those in the system's settings on macOS and Windows."""

    by_scheme: Mapping[str, str] = field(repr=False)

    def for_url(self, url: str) -> str | None:
        import urllib.request

        parts = urlsplit(url)
        if urllib.request.proxy_bypass_environment(parts.netloc, dict(self.by_scheme)):  # type: ignore[attr-defined]
            return None
        proxies = self.by_scheme or _system_proxies(parts.hostname or "")
        proxy = proxies.get(parts.scheme) or proxies.get("all")
        return f"http://{proxy}" if proxy and "://" not in proxy else proxy

    def as_variables(self, url: str) -> dict[str, str]:
        """For a child process that will connect to `url`, and that reads only variables."""
        if not self.by_scheme and (proxy := self.for_url(url)):
            return {"HTTPS_PROXY": proxy, "NO_PROXY": "localhost,127.0.0.1,::1"}
        return {f"{scheme.upper()}_PROXY": proxy for scheme, proxy in self.by_scheme.items()}


def _system_proxies(host: str) -> dict[str, str]:
    import urllib.request

    found = urllib.request.getproxies()
    # `getproxies` also reads this process's variables, which are not always the ones that the settings came from.
    if found == urllib.request.getproxies_environment() or is_loopback(host) or urllib.request.proxy_bypass(host):
        return {}
    if socks := found.get("socks"):
        # Neither system records the version, and Python's guess for Windows, SOCKS4, is one that httpx lacks.
        web = {scheme: proxy for scheme, proxy in found.items() if not proxy.startswith("socks")}
        return {**web, "all": f"socks5://{socks.rpartition('://')[2]}"}
    return found


def is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        # `127.1` is a short form that the system takes.
        return f".{host.rstrip('.')}".endswith(".localhost") or bool(re.fullmatch(r"127(\.\d+){1,2}", host))
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback or address.is_unspecified


def read_vision(variables: Mapping[str, str]) -> VisionVariables:
    def switch(name: str) -> bool:
        return variables.get(f"GEMINI_VISION_{name}", "").lower() not in ("false", "0", "no", "off")

    deadline = "GEMINI_VISION_GEMINI_TIMEOUT_MS"
    return VisionVariables(
        model=variables.get("GEMINI_VISION_MODEL"),
        max_image_mb=_number(variables, "GEMINI_VISION_MAX_IMAGE_MB", 10),
        fetch_timeout_seconds=_number(variables, "GEMINI_VISION_REQUEST_TIMEOUT_MS", 20_000) / 1000,
        gemini_timeout_seconds=_number(variables, deadline, 60_000) / 1000 if deadline in variables else None,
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


def read_local_ports(variables: Mapping[str, str]) -> tuple[int, ...]:
    """Ollama's and llama.cpp's, unless set. A word such as `none` names no port."""
    numbers = map(int, re.findall(r"\b[0-9]{1,5}\b", variables.get("GEMBRIDGE_LOCAL_PORTS", "11434,8080")))
    return tuple(dict.fromkeys(port for port in numbers if 0 < port < 1 << 16))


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
