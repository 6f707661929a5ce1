"""Who is asking, and what they may reach."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

from gembridge.errors import UsageError
from gembridge.progress import Reporter, unreported
from gembridge.settings import Settings
from gembridge.sources.locate.roots import Roots

if TYPE_CHECKING:
    from gembridge.sources.locate.resolve import Source

# `dismissed`: they closed the question. `unable`: the client cannot put it to them.
PersonsAnswer: TypeAlias = Literal["yes", "no", "dismissed", "unable"]


@dataclass(frozen=True)
class ConsentChannel:
    """How an MCP caller can agree."""

    confirmed: bool
    # It is given a message, and a digest of what the message asks for.
    ask_person: Callable[[str, str], Awaitable[PersonsAnswer]]


@dataclass(frozen=True, kw_only=True)
class Caller:
    # The name that its requests have in the ledger.
    source: str
    # Both are None where the person typed the paths.
    roots: Roots | None = None
    consent: ConsentChannel | None = None
    remote: bool = False
    report: Reporter = unreported
    # The command or a script, which under `consent: human` needs a terminal.
    typed_paths: bool = False

    @property
    def is_agent(self) -> bool:
        return self.source == "mcp"

    async def locate(
        self,
        settings: Settings,
        names: Sequence[str],
        *,
        as_: Literal["paths", "images"] = "paths",
        of_diff: str | None = None,
    ) -> list["Source"]:
        """Find what the names stand for, and refuse what this caller may not reach. Nothing is read or fetched.

        Names that narrow a diff may be those of deleted files.
        """
        from anyio import to_thread

        from gembridge.sources.locate.resolve import resolve

        # Before resolving, so that a remote caller cannot learn which paths exist.
        for name in names:
            is_url = name.strip().strip("\"'").lower().startswith(("http://", "https://"))
            self.permit(settings, "urls" if is_url else as_)
        base = self.roots.base if self.roots else settings.cwd
        sources = await to_thread.run_sync(
            lambda: resolve(names, base=base, roots=self.roots, may_be_gone=bool(of_diff))
        )
        for source in sources:
            self.permit(settings, "urls" if source.kind == "url" else as_)
            if source.kind == "url":
                from gembridge.sources.web.fetch import check_url

                check_url(source.name, settings)
            if self.remote and self.roots and source.kind == "file" and not settings.config.remote.images:
                self.roots.check(source.name)
        return sources

    def permit(self, settings: Settings, access: Literal["paths", "images", "urls", "agent", "commands"]) -> None:
        if self.remote and not getattr(settings.config.remote, access):
            raise UsageError(
                "remote_not_allowed",
                f"This server does not let callers from other machines use its {access}.",
                "Upload the file with file_upload_ticket, or ask the operator to set "
                f"`remote: {{{access}: true}}` in config.yaml.",
            )
