"""`config.yaml` as people first type it."""

import pytest

from gembridge.errors import UsageError

LOCAL = "providers: {local: {base_url: 'http://127.0.0.1:11434'}}\n"


def test_a_chain_of_one_needs_no_brackets(world):
    (world.home / "config.yaml").write_text(f"{LOCAL}chain: local/tiny")
    assert world.settings().config.chain == ("local/tiny",)


@pytest.mark.parametrize(
    ("written", "advice"),
    [
        (f"{LOCAL}model: local/tiny", "chosen in `chain`"),
        (LOCAL.replace("}}", ", model: tiny}}"), "chosen in `chain`"),
        ("providers: {local: 'http://127.0.0.1:11434'}", "lines under it, from: base_url"),
        ("vertex: acme", "lines under it, from: project"),
        ("prices: {gemini-helium: 3}", "lines under it, from: input, output"),
        ("roots: /tmp", "a list, such as"),
    ],
)
def test_a_wrong_shape_is_told_the_right_one(world, written, advice):
    (world.home / "config.yaml").write_text(written)
    with pytest.raises(UsageError, match=advice):
        world.settings()
