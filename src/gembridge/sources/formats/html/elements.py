"""What HTML's elements are, and how each one shows."""

import re

from gembridge.sources.formats.prose.paragraph import Format
from gembridge.sources.formats.prose.symbols import check_box
from gembridge.sources.formats.prose.visibility import colour, is_tiny
from gembridge.sources.formats.xml_tree import integer

HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
CELLS = {"td", "th"}
ROW_GROUPS = {"thead", "tbody", "tfoot"}
LISTS = {"ol", "ul", "menu"}
# Each of these also ends a paragraph that was left open.
BLOCKS = {
    *("address", "article", "aside", "blockquote", "caption", "center", "dd", "details", "dialog", "div", "dl", "dt"),
    *("fieldset", "figcaption", "figure", "footer", "form", "header", "hr", "legend", "li", "main", "nav", "p", "pre"),
    *("section", "summary", "table", "title", "tr", *HEADINGS, *LISTS, *CELLS),
}
# Side by side on the page, but no part of each other's words.
BOXES = {"button", "label", "option", "select", "textarea", "text"}
VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param", "source", "track", "wbr"}
# An element's end tag has no effect from inside one of these.
SCOPES = {"table", "template", *CELLS}
# For an element whose end tag may be left out: the open ones that its start ends, and those that shield them.
ENDED_BY = {
    "li": ({"li"}, LISTS | SCOPES),
    **dict.fromkeys(("dd", "dt"), ({"dd", "dt"}, {"dl", *SCOPES})),
    **dict.fromkeys(CELLS, (CELLS | {"caption"}, {"table", "template"})),
    "tr": ({"tr", "caption", *CELLS}, {"table", "template"}),
    **dict.fromkeys(ROW_GROUPS, ({"tr", "caption", "colgroup", *CELLS, *ROW_GROUPS}, {"table", "template"})),
    "option": ({"option"}, {"select", *SCOPES}),
    "a": ({"a"}, BLOCKS),
    "body": ({"head"}, set()),
}
_SPACER_PIXELS = 4
_SCRIPTS = {"sup": "^", "super": "^", "sub": "_"}
_FORMATTING = {"s", "strike", "del", "sup", "sub", "a", "font", "svg", "button", "mark"}
_FORMATTING_ATTRIBUTES = {"face", "color", "text", "bgcolor", "background"}
_SIDE = re.compile(r"(?<![\w-])(?:width|height):\s*(\d+)px")
_OFF_THE_PAGE = re.compile(r"-(?:999|\d{4,})(?:px|em)")
_ZERO = re.compile(r"0*\.?0+[a-z%]*")


def is_removed(tag: str, attributes: dict[str, str], style: dict[str, str]) -> bool:
    """Whether it is hidden with all that is in it."""
    if tag in ("html", "body"):  # Only until a script has run.
        return False
    by_default = "hidden" in attributes or tag in ("template", "datalist")
    by_default |= tag == "dialog" and "open" not in attributes
    if not style:
        return by_default
    is_placed = style.get("position") in ("absolute", "fixed")
    has_no_room = any(_ZERO.fullmatch(style.get(name, "")) for name in ("height", "max-height"))
    return (
        style.get("display", "none" if by_default else "") == "none"
        or (has_no_room and style.get("overflow") == "hidden")
        or (is_placed and any(_OFF_THE_PAGE.fullmatch(style.get(side, "")) for side in ("left", "top")))
        # In a style sheet it is how something starts that fades in.
        or ("opacity" in attributes.get("style", "").lower() and bool(_ZERO.fullmatch(style.get("opacity", ""))))
    )


def is_invisible(tag: str, style: dict[str, str], inherited: bool) -> bool:
    """Unlike being removed, an element inside it can set this back."""
    if "visibility" not in style or tag in ("html", "body"):
        return inherited
    return style["visibility"] in ("hidden", "collapse")


def format_of(tag: str, attributes: dict[str, str], style: dict[str, str], outer: Format) -> Format:
    if not style and tag not in _FORMATTING and _FORMATTING_ATTRIBUTES.isdisjoint(attributes):
        return outer
    decoration = style.get("text-decoration", "line-through" if tag in ("s", "strike", "del") else "")
    # A link has a colour of its own.
    ink = style.get("color") or attributes.get("color") or attributes.get("text") or ("" if tag == "a" else outer.ink)
    size = "" if tag in ("html", "body") else style.get("font-size") or attributes.get("size", "")
    return Format(
        hidden=outer.hidden,
        struck=outer.struck or "line-through" in decoration,
        script=_SCRIPTS.get(style.get("vertical-align", "")) or _SCRIPTS.get(tag, outer.script),
        font=style.get("font-family") or attributes.get("face") or outer.font,
        link=attributes.get("href", outer.link) if tag == "a" else outer.link,
        ink=colour(ink),
        background=_background(tag, attributes, style, outer.background),
        tiny=bool(_ZERO.fullmatch(size)) or is_tiny(size) if size not in ("", "inherit") else outer.tiny,
    )


def _background(tag: str, attributes: dict[str, str], style: dict[str, str], outer: str) -> str:
    has_effect = any(style.get(name, "none") != "none" for name in ("background-image", "text-shadow"))
    if has_effect or "background" in attributes or tag in ("svg", "button", "mark"):
        return ""
    fill = style.get("background") or attributes.get("bgcolor", "none")
    return outer if fill in ("none", "transparent", "inherit") else colour(fill)


def is_unread_picture(attributes: dict[str, str]) -> bool:
    """Not a spacer, nor a mail's attachment, nor another file for which the page gives a text."""
    source = attributes.get("src", "").lstrip().lower()
    sides = [attributes.get(side, "").removesuffix("px") for side in ("width", "height")]
    if any(0 <= integer(side, -1) <= _SPACER_PIXELS for side in (*sides, *_SIDE.findall(attributes.get("style", "")))):
        return False
    return source.startswith("data:") or not ("alt" in attributes or source.startswith("cid:"))


def stand_in(tag: str, attributes: dict[str, str]) -> str:
    """The text for what an element shows besides its content."""
    kind = attributes.get("type", "").lower()
    if tag == "input" and kind in ("checkbox", "radio"):
        return check_box("checked" in attributes)
    if attributes.get("aria-checked") in ("true", "false"):
        return check_box(attributes["aria-checked"] == "true")
    if tag == "input" and kind not in ("hidden", "password") and attributes.get("value"):
        return f"[{attributes['value']}]"
    if tag == "option" and "selected" in attributes:
        return "[selected]"
    if tag == "img" and attributes.get("alt"):
        return f"[image: {attributes['alt']}]"
    return ""
