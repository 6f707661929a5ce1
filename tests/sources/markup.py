"""Documents around a given piece of their own markup."""

from gembridge.sources.formats.html.page import read_html
from gembridge.sources.formats.office import read_zip
from gembridge.sources.formats.prose.omissions import Omissions
from gembridge.sources.formats.rtf import read_rtf
from gembridge.sources.formats.text import Extracted
from tests.sources.samples import RELATIONSHIP, zipped

FONTS = r"{\fonttbl{\f0 Arial;}{\f1\fcharset2 Symbol;}{\f2\fcharset2 Wingdings;}{\f3\fcharset204 Arial Cyr;}}"


def extracted(data, include_hidden=False):
    if data.startswith(b"PK"):
        return read_zip(data, 1 << 24, include_hidden=include_hidden)
    if data.startswith(b"{"):
        return read_rtf(data, include_hidden=include_hidden)
    omissions = Omissions(include_hidden)
    return omissions.reported(Extracted(read_html(data, omissions)))


def shown(data, include_hidden=False):
    return extracted(data, include_hidden).text.decode().removeprefix("[slide 1]\n").removesuffix("\n")


def _links(**targets):
    """Each link's id is its kind."""
    links = (
        f'<Relationship Id="{kind}" Type="{RELATIONSHIP}/{kind}" Target="{target}"'
        + (' TargetMode="External"/>' if "://" in target else "/>")
        for kind, target in targets.items()
    )
    return f"<Relationships>{''.join(links)}</Relationships>"


def _with_parts(folder, name, content, parts):
    links = _links(hyperlink="https://example.org/a", **{kind: f"{kind}.xml" for kind in parts})
    related = {f"{folder}/{kind}.xml": f"<w:{kind}>{inner}</w:{kind}>" for kind, inner in parts.items()}
    return {
        "[Content_Types].xml": "<Types/>",
        f"{folder}/{name}": content,
        f"{folder}/_rels/{name}.rels": links,
        **related,
    }


def docx(body, **parts):
    body = body if body.startswith(("<w:p>", "<w:tbl>")) else f"<w:p>{body}</w:p>"
    main = _with_parts("word", "document.xml", f"<w:document><w:body>{body}</w:body></w:document>", parts)
    return zipped({"_rels/.rels": _links(officeDocument="word/document.xml"), **main})


def run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def field(code, result="", form=""):
    def mark(kind, inner=""):
        return f'<w:r><w:fldChar w:fldCharType="{kind}">{inner}</w:fldChar></w:r>'

    instruction = f"<w:r><w:instrText>{code}</w:instrText></w:r>"
    return mark("begin", f"<w:ffData>{form}</w:ffData>") + instruction + mark("separate") + result + mark("end")


def pptx(shapes, attributes="", **parts):
    shapes = shape(f"<a:p>{shapes}</a:p>") if shapes.startswith(("<a:r>", "<a14:m>")) else shapes
    slide = f"<p:sld {attributes}><p:cSld><p:spTree>{shapes}</p:spTree></p:cSld></p:sld>"
    return zipped(
        {
            "_rels/.rels": _links(officeDocument="ppt/deck.xml"),
            "ppt/deck.xml": '<p:presentation><p:sldIdLst><p:sldId id="256" r:id="slide"/></p:sldIdLst>'
            '<p:sldSz cx="900" cy="600"/></p:presentation>',
            "ppt/_rels/deck.xml.rels": _links(slide="slides/1.xml"),
            **_with_parts("ppt/slides", "1.xml", slide, parts),
        }
    )


def shape(paragraphs, about=""):
    return f"<p:sp><p:nvSpPr>{about}</p:nvSpPr><p:txBody>{paragraphs}</p:txBody></p:sp>"


def slide_run(text, attributes="", properties=""):
    return f"<a:r><a:rPr {attributes}>{properties}</a:rPr><a:t>{text}</a:t></a:r>"


def odt(body, styles="", kind="text", common="", **parts):
    content = f"<office:automatic-styles>{styles}</office:automatic-styles><office:body><office:{kind}>{body}"
    return zipped(
        {
            "mimetype": f"application/vnd.oasis.opendocument.{kind}",
            "content.xml": f"<office:document-content>{content}</office:{kind}></office:body>"
            "</office:document-content>",
            "styles.xml": f"<office:document-styles>{common}</office:document-styles>",
            **{f"{name}/content.xml": content for name, content in parts.items()},
        }
    )


def odt_span(before, text, after, properties):
    """The span's style has the properties from its parent."""
    styles = (
        '<style:style style:name="T" style:family="text" style:parent-style-name="U"/>'
        f'<style:style style:name="U" style:family="text"><style:text-properties {properties}/></style:style>'
    )
    return odt(f'<text:p>{before}<text:span text:style-name="T">{text}</text:span>{after}</text:p>', styles)


def rtf(body):
    return rf"{{\rtf1\ansi\deff0{FONTS}{body}}}".encode("latin-1")


def html(body, style=""):
    return f"<html><body>{body}<style>{style}</style></body></html>".encode()
