"""Equations on one line, as they are typed: (a+b)/2, x^2, √(x+1), ∑_(i=1)^n i, [1, 2; 3, 4]."""

import re
from collections.abc import Iterable, Iterator

from gembridge.sources.formats.xml_tree import Node

_ATOM = re.compile(r"\d+([.,]\d+)?|.?", re.DOTALL)
_SIMPLE_FRACTION = re.compile(r"\d+/\d+")
_OPENING, _CLOSING = "([{⟨", ")]}⟩"
_OFF = ("0", "off", "false")
_INVISIBLE = {0x2061: " ", 0x2062: "", 0x2063: ",", 0x2064: " ", 0x200B: ""}
_ACCENTS = {"^": "hat", "ˆ": "hat", "\u0302": "hat", "¯": "bar", "‾": "bar", "\u0304": "bar", "\u0305": "bar"}
_ACCENTS |= {"→": "vec", "\u20d7": "vec", "˙": "dot", "\u0307": "dot", "¨": "ddot", "\u0308": "ddot"}
_ACCENTS |= {"~": "tilde", "˜": "tilde", "\u0303": "tilde"}


class _Fraction(str):
    """Needs parentheses beside a factor."""


class _Scripted(str):
    """Needs a blank before a factor."""


def from_omml(node: Node) -> str:
    """Office's own markup, in DOCX, PPTX and RTF."""

    def part(tag: str) -> str:
        return from_omml(node.find(tag)).strip()

    def parts(parent: Node) -> list[str]:
        return [from_omml(child).strip() for child in parent.all("e")]

    def setting(name: str, default: str = "") -> str:
        found = node.find(f"{node.tag}Pr", name)
        return found.get("val", found.text.strip()) if found else default

    def limit(tag: str) -> str:
        return "" if setting(f"{tag}Hide", "0") not in _OFF else part(tag)

    match node.tag:
        case "t":
            return node.text
        case _ if _how_hidden(node):
            return ""
        case "r":
            text = _sequence(map(from_omml, node))
            return f"~~{text}~~" if _is_marked(node, "strike") else text
        case "f" if setting("type") == "noBar":
            return f"{_grouped(part('num'))} choose {_grouped(part('den'))}"
        case "f":
            return fraction(part("num"), part("den"))
        case "sSup" | "sSub" | "sSubSup":
            return _scripted(part("e"), part("sub"), part("sup"))
        case "sPre":
            return f"{_scripted('', part('sub'), part('sup'))} {part('e')}"
        case "rad":
            return root(part("e"), limit("deg"))
        case "nary":
            body = part("e")
            body = _grouped(body) if re.search("[-+−]", body) else body
            return _Scripted(f"{_scripted(setting('chr', '∫'), limit('sub'), limit('sup'))} {body}")
        case "d":
            return setting("begChr", "(") + setting("sepChr", "|").join(parts(node)) + setting("endChr", ")")
        case "m":
            return _matrix(map(parts, node.all("mr")))
        case "eqArr":
            return "; ".join(parts(node)).replace("&", "")
        case "func":
            name, argument = part("fName").rstrip("\u2061"), part("e")
            return name + (argument if _is_enclosed(argument) else f"({argument})")
        case "limLow":
            return _scripted(part("e"), part("lim"), "")
        case "limUpp":
            return _over(part("e"), part("lim"))
        case "acc":
            return _over(part("e"), setting("chr", "^"))
        case "bar":
            return _over(part("e"), "¯") if setting("pos") == "top" else f"underline({part('e')})"
        case "oMathPara":
            return "; ".join(map(from_omml, node.all("oMath")))
        case "phant" if setting("show", "1") in _OFF:
            return ""
        case tag if tag.endswith("Pr"):
            return ""
    return _sequence(map(from_omml, node))


def hidden_in_omml(node: Node) -> Iterator[tuple[str, str]]:
    """How each run that `from_omml` leaves out is hidden, and its text."""
    if how := _how_hidden(node):
        yield how, "".join(text.text for text in node.descendants("t", "delText"))
    else:
        for child in node:
            yield from hidden_in_omml(child)


def _how_hidden(node: Node) -> str:
    if node.tag in ("del", "moveFrom") or (node.tag == "r" and node.find("del")):
        return "deleted"
    return "hidden" if node.tag == "r" and _is_marked(node, "vanish") else ""


def _is_marked(run: Node, switch: str) -> bool:
    return any(marks.find(switch) and marks.value(switch) not in _OFF for marks in run.all("rPr"))


def from_mathml(node: Node) -> str:
    if node.tag in ("annotation", "annotation-xml", "mphantom", "none"):
        return ""
    if node.tag in ("mi", "mn", "mo", "mtext", "ms"):
        text = " ".join(node.text.split()).translate(_INVISIBLE)
        return _Scripted(text) if len(text) > 1 and text.isalpha() else text
    if node.tag == "mtable":
        return _matrix([from_mathml(cell).strip() for cell in row] for row in node)
    parts = [from_mathml(child) for child in node]
    first, second, third = (part.strip() for part in [*parts, "", "", ""][:3])
    match node.tag:
        case "mspace":
            return " "
        case "mfrac" if re.fullmatch(r"0(\.0*)?[a-z]*", node.get("linethickness")):
            return f"{_grouped(first)} choose {_grouped(second)}"
        case "mfrac":
            return fraction(first, second)
        case "msup":
            return _scripted(first, "", second)
        case "mover":
            return _over(first, second)
        case "msub" | "munder" | "msubsup" | "munderover":
            return _scripted(first, second, third)
        case "msqrt":
            return root(_sequence(parts).strip(), "")
        case "mroot":
            return root(first, second)
        case "mfenced":
            separator = node.get("separators", ",").strip()[:1]
            return node.get("open", "(") + separator.join(parts) + node.get("close", ")")
        case "mmultiscripts":
            split = next((at for at, child in enumerate(node) if child.tag == "mprescripts"), len(parts))
            after, before = parts[1:split], parts[split + 1 :]
            leading = _scripted("", "".join(before[::2]), "".join(before[1::2]))
            return _Scripted(f"{leading} {_scripted(first, ''.join(after[::2]), ''.join(after[1::2]))}".lstrip())
        case "menclose" if "strike" in node.get("notation"):
            return f"~~{_sequence(parts)}~~"
        case "semantics" | "maction":
            return parts[0] if parts else ""
        case "apply":  # Content markup, whose first child names the operation.
            return f"{first or next(iter(node), node).tag}({', '.join(parts[1:])})"
    return _sequence(parts) if parts else node.text.strip()


def fraction(numerator: str, denominator: str) -> str:
    return _Fraction(f"{_grouped(numerator)}/{_grouped(denominator)}")


def root(body: str, degree: str) -> str:
    if degree in ("", "2"):
        return f"√{body}" if _is_enclosed(body) else f"√({body})"
    return _Scripted(f"{_grouped(body)}^(1/{_grouped(degree)})")


def _scripted(base: str, below: str, above: str) -> str:
    base = base if base.isalpha() else _grouped(base)
    return _Scripted(base + "".join(sign + _grouped(text) for sign, text in (("_", below), ("^", above)) if text))


def _over(base: str, mark: str) -> str:
    return f"{_ACCENTS[mark]}({base})" if mark in _ACCENTS else _scripted(base, "", mark)


def _matrix(rows: Iterable[list[str]]) -> str:
    lines = [", ".join(cells) for cells in rows]
    return f"[{'; '.join(lines)}]"


def _grouped(text: str) -> str:
    return text if _ATOM.fullmatch(text) or _is_enclosed(text) else f"({text})"


def _is_enclosed(text: str) -> bool:
    """True of `(a+b)`, but not of `(a)+(b)`."""
    if not text or text[0] not in _OPENING:
        return False
    depth = 0
    for found in re.finditer(r"[(\[{⟨)\]}⟩]", text):
        depth += 1 if found[0] in _OPENING else -1
        if not depth:
            return found.end() == len(text)
    return False


def _sequence(given: Iterable[str]) -> str:
    parts = [part for part in given if part]
    if len(parts) == 1:
        return parts[0]
    pieces: list[str] = []
    for index, part in enumerate(parts):
        before = parts[index - 1][-1] if index else " "
        after = parts[index + 1][0] if index + 1 < len(parts) else " "
        factor_follows = after.isalnum() or after in f"{_OPENING}√∑∏∫"
        if isinstance(part, _Fraction):
            if before.isdigit() and _SIMPLE_FRACTION.fullmatch(part) and not factor_follows:
                part = f" {part}"  # A mixed number.
            elif factor_follows or after in "/!" or before.isalnum() or before in f"{_CLOSING}/÷":
                part = f"({part})"
        elif isinstance(part, _Scripted):
            runs_into = before.isalnum() and not (before.isdigit() and part[0].isalpha())
            part = " " * (runs_into and pieces[-1][-1].isalnum()) + part + " " * after.isalnum()
        pieces.append(part)
    return "".join(pieces)
