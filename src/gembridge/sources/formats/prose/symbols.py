"""Fonts such as Symbol and Wingdings draw other characters than their codes say: an `m` is μ, and `þ` a ticked box."""

import re
from functools import lru_cache

UNKNOWN = "\ufffd"
_PRIVATE = re.compile("[\uf020-\uf0ff]")
_MEANINGFUL_BULLETS = "☐☑☒✓✔✗✘❑❒❏◻□"


def _font(*rows: tuple[int, str]) -> dict[int, str]:
    """From rows of a first code and the characters from there on. Word adds 0xF000 to a code."""
    glyphs = dict.fromkeys(range(0x21, 0x100), UNKNOWN) | {0x20: " "}
    glyphs |= {first + offset: glyph for first, row in rows for offset, glyph in enumerate(row)}
    # A code from 0x80 to 0x9F may arrive as its letter in Windows-1252.
    western = {
        ord(letter): glyphs[code] for code in range(0x80, 0xA0) for letter in bytes([code]).decode("cp1252", "ignore")
    }
    return glyphs | western | {0xF000 + code: glyph for code, glyph in glyphs.items()} | {0xA0: "\xa0"}


# Where Unicode's own sign is a rare one, the common sign of the same meaning stands for it.
_FONTS = {
    "symbol": _font(
        (0x21, "!∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼"),
        (0xA0, "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑⎛⎜⎝⎡⎢⎣⎧⎨⎩⎪"),
        (0xF1, "⟩∫⌠⎮⌡⎞⎟⎠⎤⎥⎦⎫⎬⎭"),
    ),
    "wingdings": _font(
        (
            0x21,
            "✏✂✁👓🔔📖🕯☎✆✉🖃📪📫📬📭📁📂📄🗏🗐🗄⌛⌨🖱🖲💻🖴🖫🖬✇✍🖎✌👌👍👎☜☞☝☟🖐☺😐☹💣☠🏳🏱✈☼💧❄🕆✞🕈✠✡☪☯ॐ☸♈♉♊♋♌♍♎♏♐♑♒♓",
        ),
        (0x6A, "&&●❍■□◻❑❒⬧⧫◆❖⬥☒⮹⌘❀✿❝❞"),
        (0x80, "⓪①②③④⑤⑥⑦⑧⑨⑩⓿❶❷❸❹❺❻❼❽❾❿"),
        (0x9E, "·•▪○⭕⭕◉◎❍▪☐🟂✦★✶✴✹✵⯐⌖⟡⌑⯑✪✰🕐🕑🕒🕓🕔🕕🕖🕗🕘🕙🕚🕛"),
        (0xD5, "⌫⌦⮘➢⮙⮛⮈➲⮉⮋←→↑↓↖↗↙↘⬅➔⬆⬇⬉⬈⬋⬊⇦⇨⇧⇩⬄⇳⬁⬀⬃⬂"),
        (0xFB, "✗✓☒☑"),
    ),
    "wingdings 2": _font((0x4F, "✗✓☒☑☒☒"), (0x69, "⓪①②③④⑤⑥⑦⑧⑨⑩⓿❶❷❸❹❺❻❼❽❾❿"), (0x95, "•●●●○○○"), (0xA1, "■■☐☐☐")),
    "wingdings 3": _font((0x21, "←→↑↓↖↗↙↘"), (0x70, "▲▼△▽◀▶◁▷")),
    "webdings": _font((0x33, "◀▶▲▼"), (0x61, "✓"), (0x63, "☐"), (0x67, "■"), (0x6E, "●"), (0x72, "✗")),
    "zapfdingbats": _font(
        (0x21, "".join(map(chr, range(0x2701, 0x275F)))),
        # Unicode's block follows the font, but for the signs that it had already.
        *((0x25, "☎"), (0x2A, "☛☞"), (0x48, "★"), (0x6C, "●"), (0x6E, "■"), (0x73, "▲▼◆"), (0x77, "◗")),
    ),
}


@lru_cache(maxsize=256)
def _glyphs(font: str) -> dict[int, str] | None:
    name = font.partition(",")[0].strip("'\" ").lower().removesuffix(" mt").removeprefix("itc ")
    return _FONTS.get(name.replace("zapf ", "zapf"))


def is_symbol_font(font: str) -> bool:
    return _glyphs(font) is not None


def in_unicode(text: str, font: str) -> str:
    if font and (glyphs := _glyphs(font)):
        return text.translate(glyphs)
    return text


def private_in_unicode(text: str, font: str) -> str:
    """For a font that is named only for the characters of the private use area."""
    return _PRIVATE.sub(lambda found: in_unicode(found[0], font), text)


def check_box(ticked: bool) -> str:
    return "☒" if ticked else "☐"


def bullet(character: str, font: str) -> str:
    """A check list's bullets say what is done. Any other is only a bullet."""
    shown = in_unicode(character, font).strip()
    return shown if shown and shown in _MEANINGFUL_BULLETS else "-"
