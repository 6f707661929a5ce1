"""A provider knows one wire protocol. It takes a request, and returns a reply or a classified failure."""

from collections.abc import Callable, Mapping
from typing import Protocol

from gembridge.models.messages import Media, Reply, Request, Timeout, UploadedFile
from gembridge.models.table import Model
from gembridge.settings.keys import ApiKey

# For each blob of a request: its bytes to send inline, or the URI of its uploaded copy.
Attachments = Mapping[str, bytes | str]


class Provider(Protocol):
    """Whatever goes wrong on the way is raised as a `Failure`, whose message holds no secret.

    A provider never repeats a generation: the router decides that, and the ledger must see every request.
    """

    async def generate(
        self,
        key: ApiKey,
        model: Model,
        request: Request,
        attachments: Attachments,
        *,
        timeout: Timeout,
        on_sent: Callable[[], None],
    ) -> Reply:
        """Send one request. `on_sent` is called once its body has left, since its minute of quota starts then."""

    async def count_tokens(self, key: ApiKey, model: Model, media: Media, attachments: Attachments) -> int:
        """Uses no quota."""

    async def upload(self, key: ApiKey, data: bytes, mime_type: str) -> UploadedFile:
        """For media beyond `MediaRules.inline_bytes`. Uses no quota."""

    async def list_models(self, key: ApiKey) -> list[str]:
        """Uses no quota, so it is how a key is checked. A listed model may still refuse the key."""

    async def close(self) -> None: ...
