"""Why a file gives no document. Each workbook's child process loads this, so it must not import the settings."""

import errno
import tempfile
from typing import Any

from gembridge.errors import UsageError

OLD_OFFICE = "Word or PowerPoint 97-2003 file"
APPLE_OFFICE = "Pages, Numbers or Keynote file"
NOT_TEXT = "binary file, though it is named as text"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Unreadable(Exception):
    """A skip for a file that was found in a folder, and an error for one that was named."""

    def __init__(self, code: str, reason: str, fix: str, **details: int) -> None:
        super().__init__(reason)
        self.code = code
        self.reason = reason
        self.fix = fix
        self.details = details

    def __reduce__(self) -> tuple[Any, ...]:
        """It may be raised in a worker process."""
        return Unreadable, (self.code, self.reason, self.fix), {"details": self.details}

    @property
    def lost(self) -> bool:
        """Nobody expects a plain binary to be read."""
        return self.code != "binary_file_needs_conversion" or self.reason in (
            OLD_OFFICE,
            APPLE_OFFICE,
            NOT_TEXT,
        )

    def about(self, label: str) -> UsageError:
        return UsageError(self.code, f"{label} cannot be read: {self.reason}.", self.fix, path=label, **self.details)


def damaged(what: str) -> Unreadable:
    return Unreadable("damaged_file", f"damaged {what}", "Save or download it again.")


def encrypted(what: str) -> Unreadable:
    return Unreadable("encrypted_file", f"encrypted {what}", "Save a copy without the password, and name that.")


def binary(what: str = "binary file") -> Unreadable:
    fix = "Unpack it, or convert it to text, PDF, DOCX, XLSX or PPTX."
    if what == OLD_OFFICE:
        fix = "Save it as DOCX, PPTX or PDF."
    return Unreadable("binary_file_needs_conversion", what, fix)


def lfs_pointer() -> Unreadable:
    reason = "Git LFS pointer, not the file itself: run `git lfs pull`"
    return Unreadable("lfs_pointer", reason, "That fetches its content. Then ask again.")


def nested_too_deeply() -> Unreadable:
    return Unreadable("nested_too_deeply", "packed inside too many others", "Unpack it, and name what it holds.")


def already_decoded(used: str, wanted: str) -> Unreadable:
    reason = f"it was read as {used} when it was uploaded, and `encoding` cannot change that"
    return Unreadable("already_decoded", reason, f"Convert it with `iconv -f {wanted} -t utf-8`, and upload it again.")


def wrong_encoding(name: str) -> Unreadable:
    reason = f"it is not in {name}, and read as that it would hide a secret from screening"
    return Unreadable("wrong_encoding", reason, "Give another `encoding`, or none.")


def too_large(size: int, limit: int, setting: str = "`input.max_file_mb` in config.yaml") -> Unreadable:
    reason = f"larger than {_limit_of(limit)}"
    return Unreadable("file_too_large", reason, f"Send a smaller one, or raise {setting}.", bytes=size, max_bytes=limit)


def unpacks_too_large(limit: int) -> Unreadable:
    reason = f"unpacks to more than {_limit_of(limit)}"
    fix = "Send a part of it, or raise `input.max_unpacked_mb` in config.yaml."
    return Unreadable("file_too_large", reason, fix, max_bytes=limit)


def inaccessible(error: OSError) -> Unreadable:
    if error.errno in _NO_ROOM:
        reason = "the disk for temporary files is full"
        return Unreadable(
            "disk_full",
            reason,
            f"Free some room in {tempfile.tempdir or 'it'}, or set TMPDIR to a folder on another disk.",
        )
    return Unreadable("unreadable_file", (error.strerror or "unreadable").lower(), "Check the file's permissions.")


def _limit_of(size: int) -> str:
    return f"the limit of {size / 2**20:.4g} MiB"
