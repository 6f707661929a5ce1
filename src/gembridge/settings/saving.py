"""Write a variable to a `.env` file."""

from pathlib import Path

from gembridge.errors import UsageError


def save_variable(path: Path, name: str, value: str) -> None:
    """The other lines stay as they are, and only the owner may read the file."""
    from dotenv import set_key

    try:
        path.touch(mode=0o600)
        path.chmod(0o600)
        set_key(path, name, value, quote_mode="always")
    except OSError as error:
        raise UsageError("bad_config", f"Cannot write {path}: {error.strerror}.", "Check its owner.") from error
