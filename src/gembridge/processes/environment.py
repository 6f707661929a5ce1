"""What a child must not inherit."""

from collections.abc import Mapping

from gembridge.settings.keys import KEY_VARIABLES, provider_key_variables

_SECRET_VARIABLES = {*KEY_VARIABLES, "GOOGLE_API_KEY", "GEMINI_MCP_KEYS_FILE", "GEMINI_MCP_TOKEN"}
_SECRET_VARIABLES |= {"GEMBRIDGE_DATABASE_URL", "GEMBRIDGE_LIVE_KEY"}


def without_secrets(environ: Mapping[str, str]) -> dict[str, str]:
    """An environment with no provider's key, access token or database address of ours."""
    secret = _SECRET_VARIABLES | provider_key_variables
    # A key is as secret under any other name. A short one may be a mere word, as local servers allow.
    keys = [
        key
        for name, value in environ.items()
        if name.upper() in provider_key_variables and len(key := value.strip()) >= 12
    ]
    return {
        name: value
        for name, value in environ.items()
        if name.upper() not in secret and not any(key in value for key in keys)
    }
