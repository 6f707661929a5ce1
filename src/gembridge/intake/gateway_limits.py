"""What a gateway says of itself before anything is uploaded."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What a gateway takes. The sender asks first, so that nothing is uploaded in vain."""

    # Also what its disk has room for.
    total_bytes: int
    text_bytes: int
    media_bytes: int
    files: int
    # The addresses of its other providers, by name.
    providers: dict[str, str] = field(default_factory=dict)
    # The providers that a question with no `model` may go to. None is Gemini.
    chain: tuple[str | None, ...] = (None,)
    # Where on Vertex AI it asks Gemini's models, if it does.
    vertex: str = ""
    # The providers that may take a private question. None from a gateway that is too old to know `private`.
    private: tuple[str, ...] | None = None
