"""Warnings that count something."""

_ONE = {"s": "", "es": "", "were": "was", "are": "is", "them": "it"}
_SEVERAL = {"s": "s", "es": "es", "were": "were", "are": "are", "them": "them"}


def worded(template: str, count: int) -> str:
    """`{n} picture{s} {were} lost` for 1 is `1 picture was lost`."""
    return template.format(n=f"{count:,}", **(_ONE if count == 1 else _SEVERAL))
