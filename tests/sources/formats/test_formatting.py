"""What a document's formatting means reaches its text, alike in every format."""

import pytest

from tests.sources.markup import docx, extracted, field, html, odt, odt_span, pptx, rtf, run, shape, shown, slide_run
from tests.sources.samples import epub, read_bytes


def word_span(before, text, after, properties):
    """Directly, and by a style that is based on one that is defined after it."""
    styles = '<w:style w:styleId="T"><w:basedOn w:val="U"/></w:style>'
    styles += f'<w:style w:styleId="U"><w:rPr>{properties}</w:rPr></w:style>'
    return [
        docx(run(before) + run(text, own) + run(after), styles=styles) for own in (properties, '<w:rStyle w:val="T"/>')
    ]


def css_span(before, text, after, declaration):
    by_class = f'<p>{before}<span class="a b">{text}</span>{after}</p>'
    return [
        html(f'{before}<span style="{declaration}">{text}</span>{after}'),
        html(by_class, f"p > span.b {{ {declaration} }} div .a {{ display: none }}"),
        epub(f'<link href="../a.css"/>{by_class}', **{"book/a.css": f".b {{ {declaration} }}"}),
    ]


def everywhere(before, text, after, *, word, slide, odf, control, css, tag):
    return [
        *word_span(before, text, after, word),
        *([pptx(slide_run(before) + slide_run(text, slide) + slide_run(after))] if slide else []),
        odt_span(before, text, after, odf),
        rtf(f"{before}{{{control} {text}}}{after}"),
        rtf(rf"{before}{control} {text}\plain {after}"),
        *css_span(before, text, after, css),
        html(f"{before}<{tag}><b>{text}</b></{tag.split()[0]}>{after}"),
    ]


RAISED = {"word": '<w:vertAlign w:val="superscript"/>', "slide": 'baseline="30000"', "control": r"\super"}
RAISED |= {"odf": 'style:text-position="33% 58%"', "css": "vertical-align: super", "tag": "sup"}
LOWERED = {"word": '<w:vertAlign w:val="subscript"/>', "slide": 'baseline="-25000"', "control": r"\sub"}
LOWERED |= {"odf": 'style:text-position="sub 58%"', "css": "vertical-align: sub", "tag": "sub"}
STRUCK = {"word": "<w:strike/>", "slide": 'strike="sngStrike"', "control": r"\strike", "tag": "del"}
STRUCK |= {"odf": 'style:text-line-through-style="solid"', "css": "text-decoration: underline line-through"}
HIDDEN = {"word": "<w:vanish/>", "slide": "", "control": r"\v", "odf": 'text:display="none"'}
HIDDEN |= {"css": "display: none !important", "tag": "span hidden"}


@pytest.mark.parametrize(
    ("parts", "marks", "expected"),
    [
        (("2", "5", " bytes"), RAISED, "2^5 bytes"),
        (("x", "n+1", "y"), RAISED, "x^(n+1)y"),
        (("2", "3", "4"), RAISED, "2^(3)4"),
        (("the 21", "st", " day"), RAISED, "the 21st day"),
        (("101", "2", " is five"), LOWERED, "101_2 is five"),
        (("Pay within ", "ninety ", "thirty days"), STRUCK, "Pay within ~~ninety~~ thirty days"),
    ],
)
def test_scripts_and_struck_text_are_marked(parts, marks, expected):
    assert {shown(data) for data in everywhere(*parts, **marks)} == {expected}


def test_hidden_text_is_left_out_and_counted_or_included_and_marked():
    for data in everywhere("Fee 90", "00", " EUR", **HIDDEN):
        assert (shown(data), shown(data, include_hidden=True)) == ("Fee 90 EUR", "Fee 90[hidden: 00] EUR")
        assert extracted(data).warnings == ("1 hidden passage was left out; set `input.include_hidden` to include it",)
        assert not extracted(data).losses and not extracted(data, include_hidden=True).warnings


CHANGES = (
    '<text:tracked-changes><text:changed-region text:id="c"><text:deletion>{}</text:deletion></text:changed-region>'
)
CHANGES += "</text:tracked-changes><text:p>Pay {}20</text:p>"
DELETIONS = [
    docx(run("Pay ") + f"<w:del><w:r><w:delText>10</w:delText></w:r></w:del><w:ins>{run('20')}</w:ins>"),
    docx(run("Pay ") + f"<w:moveFrom>{run('10')}</w:moveFrom><w:moveTo>{run('20')}</w:moveTo>"),
    odt(CHANGES.format("<text:p>10</text:p>", '<text:change text:change-id="c"/>')),
    odt(CHANGES.format("", '<text:change-start text:change-id="c"/>10<text:change-end text:change-id="c"/>')),
    rtf(r"Pay {\deleted\revauthdel1 10}{\revised 20}"),
]


def test_a_tracked_deletion_is_never_live():
    for data in DELETIONS:
        assert (shown(data), shown(data, include_hidden=True)) == ("Pay 20", "Pay [deleted: 10]20")
        assert extracted(data).warnings[0].startswith("1 deleted passage was left out")


SECRET_BOX = "<draw:frame><draw:text-box><text:p>secret</text:p></draw:text-box></draw:frame>"
HIDDEN_PAGE = '<style:style style:name="H" style:family="drawing-page">'
HIDDEN_PAGE += '<style:drawing-page-properties presentation:visibility="hidden"/></style:style>'
FIRST_PAGE = '<w:p/><w:sectPr><w:headerReference w:type="first" r:id="header"/></w:sectPr>'
HIDING = {
    "pptx slide": pptx(slide_run("secret"), 'show="0"'),
    "pptx shape": pptx(shape(f"<a:p>{slide_run('secret')}</a:p>", '<p:cNvPr hidden="1"/>')),
    "odp slide": odt(f'<draw:page draw:style-name="H">{SECRET_BOX}</draw:page>', HIDDEN_PAGE, "presentation"),
    "odt section": odt('<text:section text:display="none"><text:p>secret</text:p></text:section>'),
    "odt paragraph": odt('<text:p><text:hidden-paragraph text:is-hidden="true"/>secret</text:p>'),
    "odt field": odt('<text:p><text:hidden-text text:string-value="secret" text:is-hidden="true"/></text:p>'),
    "docx paragraph style": docx(
        '<w:pPr><w:pStyle w:val="H"/></w:pPr>' + run("secret"),
        styles='<w:style w:styleId="H"><w:rPr><w:vanish/></w:rPr></w:style>',
    ),
    "docx note of hidden text": docx(
        '<w:r><w:rPr><w:vanish/></w:rPr><w:footnoteReference w:id="7"/></w:r>',
        footnotes=f'<w:footnote w:id="7"><w:p>{run("secret")}</w:p></w:footnote>',
    ),
    "docx deleted row": docx(
        f"<w:tbl><w:tr><w:trPr><w:del/></w:trPr><w:tc><w:p>{run('secret')}</w:p></w:tc></w:tr></w:tbl>"
    ),
    "docx hidden row": docx(
        f"<w:tbl><w:tr><w:trPr><w:hidden/></w:trPr><w:tc><w:p>{run('secret')}</w:p></w:tc></w:tr></w:tbl>"
    ),
    "docx header that is switched off": docx(f"<w:p></w:p>{FIRST_PAGE}", header=f"<w:p>{run('secret')}</w:p>"),
    "rtf note of hidden text": rtf(r"{\v{\footnote\plain secret}}"),
    "html template": html("<template><p>secret</p></template>"),
    "html visibility": html('<div style="visibility:hidden"><p>secret</div>'),
    "html no size": html('<div style="font-size:0px">secret</div>'),
    "html mail preview": html('<div style="max-height:0;overflow:hidden">secret</div>'),
    "html on a wide screen": html('<p id="m">secret', "@media screen and (min-width: 40em) { #m { display: none } }"),
}


@pytest.mark.parametrize("data", HIDING.values(), ids=HIDING)
def test_whatever_a_file_hides_is_counted_and_no_loss(data):
    assert shown(data) == "" and " left out; set" in extracted(data).warnings[0] and not extracted(data).losses
    assert "[hidden: secret]" in shown(data, include_hidden=True).replace("deleted", "hidden")


SHOWING = [
    docx(run("seen", '<w:vanish w:val="0"/><w:strike w:val="false"/><w:webHidden/>')),
    docx(run("seen", "<w:rPrChange><w:rPr><w:vanish/></w:rPr></w:rPrChange>")),
    docx("<w:pPr><w:rPr><w:vanish/></w:rPr></w:pPr>" + run("seen")),
    odt_span("", "seen", "", 'style:text-position="0% 100%" style:text-line-through-style="none"'),
    rtf(r"\v\strike\v0\strike0 seen"),
    html('<p class="tab on">seen', ".tab.on { display: block } .tab { display: none }"),
    html("<p>seen", "@media print { p { display: none } } @media (max-width: 600px) { p { display: none } }"),
    html("<p>seen", "body { display: none } p:empty, p::after { display: none } /* p { display: none } */"),
    html('<p style="font-size:0"><b style="font-size:9pt">seen</b>'),
    html("<ul><li hidden><li style='list-style:none'>seen</ul>"),
    html("<p hidden><p>seen<!-- <style>p { display: none }</style> -->"),
]


def test_what_only_looks_hidden_is_sent():
    assert [shown(data) for data in SHOWING] == ["seen"] * len(SHOWING)


def test_a_symbol_font_gives_the_characters_that_it_draws():
    files = [
        docx('<w:r><w:sym w:font="Symbol" w:char="F0A3"/></w:r>' + run("5 m", '<w:rFonts w:ascii="Symbol"/>')),
        pptx(slide_run("\uf0a35 \uf06d", "", '<a:sym typeface="Symbol"/>')),
        odt_span("", "\uf0a35 m", "", 'style:font-name="Symbol"'),
        rtf(r"{\f1\'a35 \u-3987?}"),
        rtf(r'{\field{\*\fldinst SYMBOL 163 \\f "Symbol"}{\fldrslt}}5 \f1 m'),
        html('<font face="Symbol">&#163;5 m</font>'),
    ]
    assert {shown(data) for data in files} == {"≤5 μ"}
    assert shown(rtf(r"\f2 JLl\'d8\'e0\'f0\'fb\'fc\'fe")) == "☺☹●➢→⇨✗✓☑"
    unknown = extracted(docx('<w:r><w:sym w:font="Some Icons" w:char="F041"/></w:r>'))
    assert "1 symbol was not read" in unknown.losses[0]


@pytest.mark.parametrize(("on", "box"), [(1, "☒"), (0, "☐")])
def test_a_check_box_keeps_its_state(on, box):
    control = f'<form:checkbox form:id="c" form:current-state="{"checked" if on else "unchecked"}"/>'
    parameter = f'<field:param field:name="Checkbox_Checked" field:value="{str(bool(on)).lower()}"/>'
    form = rf"{{\*\formfield{{\fftype1\ffres{on}\ffdefres{1 - on}}}}}"
    files = [
        docx(field("FORMCHECKBOX", form=f'<w:checkBox><w:default w:val="1"/><w:checked w:val="{on}"/></w:checkBox>')),
        docx(f'<w:sdt><w:sdtPr><w14:checkbox><w14:checked w14:val="{on}"/></w14:checkbox></w:sdtPr></w:sdt>'),
        docx(f'<w:r><w:sym w:font="Wingdings" w:char="{"F0FD" if on else "F0A8"}"/></w:r>'),
        odt(
            f"<office:forms><form:form>{control}</form:form></office:forms><text:p>"
            '<draw:control draw:control="c"/></text:p>'
        ),
        odt(
            "<text:p>"
            f'<field:fieldmark field:type="vnd.oasis.opendocument.field.FORMCHECKBOX">{parameter}'
            "</field:fieldmark></text:p>"
        ),
        rtf(rf"{{\field{{\*\fldinst{{ FORMCHECKBOX }}{{{form}}}}}{{\fldrslt}}}}"),
        html(f"<input type=checkbox {'checked' * on}>"),
        html(f'<span role="checkbox" aria-checked="{str(bool(on)).lower()}"></span>'),
    ]
    assert {shown(data) for data in files} == {box}


def test_a_form_gives_what_was_chosen():
    entries = '<w:ddList><w:result w:val="1"/><w:listEntry w:val="No"/><w:listEntry w:val="Yes"/></w:ddList>'
    assert shown(docx(field("FORMDROPDOWN", form=entries))) == "Yes"
    page = "<select><option>No<option selected>Yes</select><input value=7><input type=password value=x>"
    assert shown(html(page)) == "No [selected] Yes [7]"


def test_a_link_keeps_its_address():
    files = [
        docx(f'<w:hyperlink r:id="hyperlink">{run("Terms")}</w:hyperlink>' + run(" apply.")),
        docx(field(r' HYPERLINK \o "tip" "https://example.org/a" ', run("Terms")) + run(" apply.")),
        docx(f'<w:fldSimple w:instr="HYPERLINK https://example.org/a">{run("Terms")}</w:fldSimple>' + run(" apply.")),
        pptx(slide_run("Terms", "", '<a:hlinkClick r:id="hyperlink"/>') + slide_run(" apply.")),
        odt('<text:p><text:a xlink:href="https://example.org/a">Terms</text:a> apply.</text:p>'),
        rtf(r'{\field{\*\fldinst{HYPERLINK "https://example.org/a"}}{\fldrslt\plain Terms}} apply.'),
        html(
            '<a href="https://example.org/a">Terms</a> <a href="data:text/plain;base64,QUJD">apply</a><a href="#top">.'
        ),
    ]
    assert {shown(data) for data in files} == {"Terms apply. <https://example.org/a>"}
    assert shown(html('<a href="a.pdf">One</a>, <a href="b.pdf">two</a>')) == "One, two (One: <a.pdf>) (two: <b.pdf>)"


UNREAD = [
    (rtf(r"a{\*\shppict{\pict\pngblip 89504e47}}{\nonshppict{\pict\wmetafile8 0100}}"), "picture"),
    (rtf(r"a{\shp{\*\shpinst{\sp{\sn pib}{\sv{\pict 89504e47}}}}}"), "picture"),
    (rtf(r"a{\object\objemb{\*\objdata 0105}{\result{\pict 0100}}}"), "embedded object"),
    (
        docx(run("a") + "<w:r><w:object><v:shape><v:imagedata r:id='i'/></v:shape><o:OLEObject/></w:object></w:r>"),
        "embedded object",
    ),
    (docx(f"<w:p>{run('a')}</w:p><w:altChunk/>"), "embedded object"),
    (odt("<text:p>a<draw:frame><draw:object-ole/><draw:image/></draw:frame></text:p>"), "embedded object"),
    (
        odt(
            "<text:p>a<draw:frame><draw:image><office:binary-data>QUJD</office:binary-data>"
            "</draw:image></draw:frame></text:p>"
        ),
        "picture",
    ),
    (html('a<img src="data:image/png;base64,QUJD"><img src="dot.gif" width="1">'), "picture"),
    (epub('a<img src="map.png"/>'), "picture"),
]


def test_what_is_seen_but_not_read_is_a_loss():
    for data, kind in UNREAD:
        assert (shown(data), extracted(data).losses) == (
            "a",
            (f"1 {kind} was not read; export the file as a PDF to include it",),
        )


SAVED_ELSEWHERE = {
    "WordPad, in another code page": b"{\\rtf1\\ansi\\ansicpg1251 \\'c4\\'e0\\par\r\n\\'ed\\'e5\\'f2\\par\r\n}\r\n\0",
    "Word, by the font": rtf(r"{\f3\'c4\'e0\par \'ed\'e5\'f2}"),
    "TextEdit": b"{\\rtf1\\ansi\\cocoartf2761\n{\\fonttbl\\f0\\fswiss\\fcharset0 Helvetica;\\f1\\fnil Symbol;}\n"
    b"{\\*\\expandedcolortbl;;}\n\\f0 \\uc0\\u1044 \\u1072 \\\n\\u1085 \\u1077 \\u1090 }",
    "two bytes a letter": b"{\\rtf1\\ansicpg932 \\'84\\'44\\'84p\\par\\uc2\\u1085\\'84\\'7e\\'84\r\n\\'75\\'84\\'84}",
    "a script, in UTF-8": "{\\rtf1\\ansi Да\\par нет}".encode(),
    "with a copy for old readers": rtf(r"{\upr{??}{\*\ud{\u1044?\u1072?}}}\par\u1085?\u1077?\u1090?"),
}


@pytest.mark.parametrize("data", SAVED_ELSEWHERE.values(), ids=SAVED_ELSEWHERE)
def test_rtf_gives_the_same_text_whoever_saved_it(data):
    assert shown(data) == "Да\nнет" and not extracted(data).losses


@pytest.mark.parametrize("data", [rtf("a b")[:-1], rtf(r"a b}\par c")])
def test_rtf_that_ends_early_says_so(data):
    assert (shown(data), extracted(data).losses) == ("a b", ("it ends early, and may be damaged",))


@pytest.mark.parametrize(
    "data", [rtf(r"90{\v 00}"), html("90<b hidden>00</b>"), docx(run("90") + run("00", "<w:vanish/>"))]
)
def test_the_setting_reaches_every_reader(data):
    assert read_bytes(data).text == b"90\n" and not read_bytes(data).partly_read
    assert read_bytes(data, include_hidden=True).text == b"90[hidden: 00]\n"
