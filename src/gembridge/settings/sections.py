"""What the sections of `config.yaml` share."""

import os
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, TypeAlias
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, model_validator


def _absolute(path: Path) -> Path:
    expanded = Path(os.path.expanduser(path))
    if not expanded.is_absolute():
        raise ValueError("write the whole path, or start it with ~")
    return expanded


class ConfigSection(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        if isinstance(given, cls):
            return given
        if not isinstance(given, dict):
            raise ValueError(f"write `key: value` lines under it, from: {', '.join(cls.model_fields)}")
        for key in given.keys() - cls.model_fields.keys():
            if key == "model" and cls.model_fields.keys() & {"chain", "base_url"}:
                raise ValueError("unknown key 'model'; models are chosen in `chain`, as in `chain: [local/qwen3:8b]`")
            nearest = get_close_matches(str(key), cls.model_fields, n=1, cutoff=0)[0]
            raise ValueError(f"unknown key {key!r}; did you mean {nearest!r}?")
        return {key: value for key, value in given.items() if value is not None}


def _base_url(written: str) -> str:
    url = urlsplit(written := written.strip().rstrip("/").removesuffix("/chat/completions"))
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or re.search(r"[^!-~]", written):
        raise ValueError("write a whole address, such as http://127.0.0.1:8080/v1")
    if re.search("[?#]", written) or "@" in url.netloc:
        raise ValueError("it may hold no password and no query; name a key's variable in api_key_env")
    return written


def _key_variable(name: str) -> str:
    # Not repeated in the message, since it may be the key itself.
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", name) or (len(name) > 30 and not name.isupper()):
        raise ValueError("give the name of the variable that holds the key, not the key")
    if re.fullmatch(r"(GEMINI|GOOGLE)_API_KEY\w*|GEMINI_MCP_\w+|GEMBRIDGE_DATABASE_URL", name.upper()):
        raise ValueError(f"{name} is never sent to another provider; give this one a variable of its own")
    return name


AbsolutePath: TypeAlias = Annotated[Path, AfterValidator(_absolute)]
BaseUrl: TypeAlias = Annotated[str, AfterValidator(_base_url)]
KeyVariable: TypeAlias = Annotated[str, AfterValidator(_key_variable)]
