"""API keys: where they come from, and the fingerprints that stand for them everywhere else."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

KEY_VARIABLES = ("GEMINI_API_KEYS", *(f"GEMINI_API_KEY_{n}" for n in range(1, 11)), "GEMINI_API_KEY")
# Each `api_key_env` that this process has loaded, in capitals. Like the environment, it belongs to the whole process.
provider_key_variables: set[str] = set()
KEY_PAGE = "https://aistudio.google.com/apikey"


@dataclass(frozen=True)
class ApiKey:
    secret: str = field(repr=False)

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.secret.encode(errors="replace")).hexdigest()[:8]


def parse_keys(text: str) -> tuple[ApiKey, ...]:
    """Keys separated by commas or white space, in order and without repeats. `#` starts a comment."""
    words = re.findall(r"[^\s,]+", re.sub(r"#.*", "", text))
    return tuple(ApiKey(word) for word in dict.fromkeys(words))


def keys_in(*layers: Mapping[str, str]) -> tuple[ApiKey, ...]:
    """The keys in the key variables. A variable set in one layer hides the same one in later layers."""
    values: dict[str, str] = {}
    for layer in layers:
        for name in KEY_VARIABLES:
            if name in layer:
                values.setdefault(name, layer[name])
    return parse_keys("\n".join(values.values()))
