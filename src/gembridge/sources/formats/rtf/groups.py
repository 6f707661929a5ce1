"""What the groups that are read whole say: a field's code, a form's value, an equation."""

from gembridge.sources.formats.prose.symbols import check_box
from gembridge.sources.formats.xml_tree import Node, integer

# A check box's result when it is in its default state.
_UNSET = "25"


def field_code(instruction: Node) -> str:
    """Without the groups that hold a form's settings or a link's binary copy."""
    return "".join(
        child if isinstance(child, str) else "" if child.tag in ("formfield", "datafield") else field_code(child)
        for child in instruction.children
    )


def form_value(code: str, form: Node) -> str:
    settings = dict(form.attributes)
    for group in form:
        settings |= group.attributes
    result = settings.get("ffres", _UNSET)
    result = settings.get("ffdefres", "0") if result == _UNSET else result
    if "FORMCHECKBOX" in code.upper():
        return check_box(result == "1")
    return dict(enumerate(form.descendants("ffl"))).get(integer(result), Node()).text


def as_omml(group: Node) -> Node:
    """RTF writes the same elements with an `m` before their names, and their values as text."""
    words = (word for word in group.attributes if word.startswith("m"))
    tag = group.tag if group.tag.startswith("m") else next(words, "mbox")
    if tag == "mmathPict":
        return Node()
    if "deleted" in group.attributes:
        return Node("del", children=[Node("t", children=[group.text])])
    if "v" in group.attributes:
        return Node("r", children=[Node("rPr", children=[Node("vanish")]), Node("t", children=[group.text])])
    if tag == "mr":
        return Node("t", children=[group.text])
    children: list[Node | str] = [
        as_omml(child) if isinstance(child, Node) else Node("t", children=[child]) for child in group.children
    ]
    return Node(tag[1:], children=children)
