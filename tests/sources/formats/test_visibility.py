"""Text that is too small, off the slide or in its background's colour is hidden. Any that may show is sent."""

import pytest

from tests.sources.markup import docx, extracted, html, odt, odt_span, pptx, rtf, run, shown, slide_run

WHITE = '<w:color w:val="FFFFFF"/>'
NAVY = '<w:shd w:val="clear" w:fill="000080"/>'
COLOURS = r"{\colortbl;\red255\green255\blue255;\red0\green0\blue128;}"
WHITE_FILL = '<a:solidFill><a:srgbClr val="FFFFFF"/></a:solidFill>'
ODF_WHITE = '<style:style style:name="W" style:family="text"><style:text-properties fo:color="#ffffff"/></style:style>'
ODF_FEE = '<text:p>90<text:span text:style-name="W">00</text:span></text:p>'


def word(properties, before=""):
    return before + run("90") + run("00", properties)


def word_cell(table="", cell=""):
    body = f"<w:tbl><w:tblPr>{table}</w:tblPr><w:tr><w:tc><w:tcPr>{cell}</w:tcPr><w:p>{word(WHITE)}</w:p></w:tc></w:tr>"
    banded = f'<w:style w:styleId="B"><w:tblStylePr><w:tcPr>{NAVY}</w:tcPr></w:tblStylePr></w:style>'
    return docx(f"{body}</w:tbl>", styles=banded)


def box(runs, x=0, fill=""):
    place = f'<a:xfrm><a:off x="{x}" y="0"/><a:ext cx="100" cy="100"/></a:xfrm>'
    return f"<p:sp><p:spPr>{place}{fill}</p:spPr><p:txBody><a:p>{runs}</a:p></p:txBody></p:sp>"


def white_on_slide(beside):
    fee = box(slide_run("90") + slide_run("00", properties=WHITE_FILL))
    return pptx(fee + box("", beside, "<a:gradFill/>"))


def odp(*frames, fill="#ffffff"):
    place = 'svg:y="0cm" svg:width="2cm" svg:height="2cm"'
    drawn = "".join(
        f'<draw:frame svg:x="{x}cm" {place}><draw:text-box>{p}</draw:text-box></draw:frame>' for x, p in frames
    )
    common = f"""<office:automatic-styles><style:page-layout style:name="L">
        <style:page-layout-properties fo:page-width="28cm" fo:page-height="21cm"/></style:page-layout>
        <style:style style:name="D" style:family="drawing-page">
        <style:drawing-page-properties draw:fill="solid" draw:fill-color="{fill}"/></style:style>
        </office:automatic-styles><office:master-styles>
        <style:master-page style:name="M" style:page-layout-name="L" draw:style-name="D"/></office:master-styles>"""
    return odt(f'<draw:page draw:master-page-name="M">{drawn}</draw:page>', ODF_WHITE, "presentation", common)


def odt_cell(fill):
    style = '<style:style style:name="C" style:family="table-cell">'
    style += f'<style:table-cell-properties fo:background-color="{fill}"/></style:style>'
    cell = f'<table:table-cell table:style-name="C">{ODF_FEE}</table:table-cell>'
    return odt(f"<table:table><table:table-row>{cell}</table:table-row></table:table>", ODF_WHITE + style)


def page(style, around="", sheet=""):
    return html(f'<div style="{around}">90<span style="{style}">00</span></div>', sheet)


def equation(*runs):
    return docx("<m:oMath><m:r><m:t>90</m:t></m:r>" + "".join(runs) + "</m:oMath>")


UNSEEN = {
    "docx white": docx(word(WHITE)),
    "docx tiny": docx(word('<w:sz w:val="2"/>')),
    "docx black on black": docx(word('<w:color w:val="000000"/><w:highlight w:val="black"/>')),
    "docx plain cell": word_cell(),
    "docx equation": equation("<m:r><w:rPr><w:vanish/></w:rPr><m:t>00</m:t></m:r>"),
    "docx deleted in an equation": equation("<w:del><m:r><m:t>00</m:t></m:r></w:del>"),
    "pptx white": white_on_slide(beside=500),
    "pptx tiny": pptx(slide_run("90") + slide_run("00", 'sz="100"')),
    "pptx off the slide": pptx(box(slide_run("90")) + box(slide_run("00"), 901)),
    "odt white": odt_span("90", "00", "", 'fo:color="#fefefe"'),
    "odt tiny": odt_span("90", "00", "", 'fo:font-size="2pt"'),
    "odt plain cell": odt_cell("transparent"),
    "odp white": odp((1, ODF_FEE)),
    "odp off the slide": odp((1, "<text:p>90</text:p>"), (-3, "<text:p>00</text:p>")),
    "rtf white": rtf(COLOURS + r"90{\cf1 00}"),
    "rtf tiny": rtf(r"90{\fs2 00}"),
    "rtf equation": rtf(r"{\mmath{\*\moMath{\mr 90}{\mr\v 00}}}"),
    "html white": page("color: #FFF"),
    "html by a class": page("", sheet="div { background: rgb(0, 0, 128) } span { color: #000080 }"),
    "html tiny": page("font-size: 1px"),
    "html off the page": page("position: absolute; left: -9999px"),
}
SEEN = {
    "docx shaded run": docx(word(WHITE + NAVY)),
    "docx shaded paragraph": docx(word(WHITE, f"<w:pPr>{NAVY}</w:pPr>")),
    "docx shaded cell": word_cell(cell=NAVY),
    "docx banded table": word_cell(table='<w:tblStyle w:val="B"/>'),
    "docx outline": docx(word(WHITE + "<w:outline/>")),
    "docx cover": docx(word(WHITE) + '<w:r><w:drawing><wp:anchor behindDoc="1"/></w:drawing></w:r>'),
    "docx small print": docx(word('<w:sz w:val="10"/>')),
    "pptx over a shape": white_on_slide(beside=50),
    "pptx moved placeholder": pptx(
        box(slide_run("9000", properties=WHITE_FILL)).replace(
            "<p:sp>", "<p:sp><p:nvSpPr><p:nvPr><p:ph/></p:nvPr></p:nvSpPr>"
        )
        + box("", 500, "<a:gradFill/>")
    ),
    "pptx partly on the slide": pptx(box(slide_run("9000"), 850)),
    "odt highlighted": odt_span("90", "00", "", 'fo:color="#ffffff" fo:background-color="#000080"'),
    "odt shaded cell": odt_cell("#000080"),
    "odp dark master": odp((1, ODF_FEE), fill="#000080"),
    "rtf shaded paragraph": rtf(COLOURS + r"\cbpat2 90{\plain\cf1 00}"),
    "rtf cell": rtf(COLOURS + r"\trowd\clcbpat2\cellx9\intbl 90{\cf1 00}\cell\row"),
    "html dark": page("color: white", "background: navy"),
    "html over a picture": page("color: white", "background-image: url(a.png)"),
    "html selector that is not followed": page("color: white", sheet="div:first-child { background: #000 }"),
    "html with no body tag": b"<style>body { background: navy } p { color: white }</style><p>9000",
    "html outside sheet": page("color: white", sheet="@import url(a.css);"),
    "html size set back": html('<div style="font-size: 0"><span style="font: 14px Arial">9000</span></div>'),
}


@pytest.mark.parametrize("case", UNSEEN)
def test_text_that_cannot_be_seen_is_left_out_and_counted(case):
    read = extracted(UNSEEN[case])
    assert shown(UNSEEN[case]) == "90" and "passage was left out" in read.warnings[0] and not read.losses
    assert shown(UNSEEN[case], include_hidden=True).endswith(": 00]")


@pytest.mark.parametrize("case", SEEN)
def test_text_that_may_be_seen_is_sent(case):
    assert (shown(SEEN[case]), extracted(SEEN[case]).warnings) == ("9000", ())


def test_white_text_still_keeps_its_neighbours_apart():
    assert shown(docx(run("1") + run("x", WHITE) + run("2") + run(" ", WHITE) + run("3"))) == "1 2 3"


def test_a_picture_shows_where_text_has_no_size_and_a_tracking_pixel_is_no_loss():
    read = extracted(html('<div style="font-size:0"><img alt="Sale"><img src="t" style="width:1px;height:1px"></div>'))
    assert (read.text, read.warnings, read.losses) == (b"[image: Sale]\n", (), ())
