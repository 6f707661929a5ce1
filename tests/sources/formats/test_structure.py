"""Equations, numbered lists, tables and charts keep their meaning, alike in every format."""

import re

import pytest

from tests.sources.markup import docx, extracted, field, html, odt, pptx, rtf, run, shape, shown, slide_run
from tests.sources.samples import epub


def xml(outline, prefix=""):
    """`f{num{3}}` is the element `f` around `num` around the text 3."""
    opened = []

    def tag(found):
        if found[1]:
            opened.append(prefix + found[1])
            return f"<{opened[-1]}>"
        return f"</{opened.pop()}>"

    return re.sub(r" ?(\w+)\{|\}", tag, outline)


EQUATIONS = [
    ("3/4", "f{num{r{3}} den{r{4}}}", "mfrac{mn{3} mn{4}}"),
    ("2^5", "sSup{e{r{2}} sup{r{5}}}", "msup{mn{2} mn{5}}"),
    ("(a+b)/(2c)", "f{num{r{a+b}} den{r{2c}}}", "mfrac{mrow{mi{a} mo{+} mi{b}} mrow{mn{2} mi{c}}}"),
    ("1 3/4", "r{1} f{num{r{3}} den{r{4}}}", "mn{1} mfrac{mn{3} mn{4}}"),
    ("(1/2)x", "f{num{r{1}} den{r{2}}} r{x}", "mfrac{mn{1} mn{2}} mi{x}"),
    ("(1/2)/3", "f{num{f{num{r{1}} den{r{2}}}} den{r{3}}}", "mfrac{mfrac{mn{1} mn{2}} mn{3}}"),
    ("x^2 3", "sSup{e{r{x}} sup{r{2}}} r{3}", "msup{mi{x} mn{2}} mn{3}"),
    ("2 3^4", "r{2} sSup{e{r{3}} sup{r{4}}}", "mn{2} msup{mn{3} mn{4}}"),
    ("(a+b)^2", "sSup{e{d{e{r{a+b}}}} sup{r{2}}}", "msup{mfenced{mrow{mi{a} mo{+} mi{b}}} mn{2}}"),
    ("√(x+1)", "rad{deg{} e{r{x+1}}}", "msqrt{mi{x} mo{+} mn{1}}"),
    ("8^(1/3)", "rad{deg{r{3}} e{r{8}}}", "mroot{mn{8} mn{3}}"),
    (
        "∑_(i=1)^n i",
        "nary{naryPr{chr{∑}} sub{r{i=1}} sup{r{n}} e{r{i}}}",
        "munderover{mo{∑} mrow{mi{i} mo{=} mn{1}} mi{n}} mi{i}",
    ),
    (
        "[1, 2; 3, 4]",
        "m{mr{e{r{1}} e{r{2}}} mr{e{r{3}} e{r{4}}}}",
        "mtable{mtr{mtd{mn{1}} mtd{mn{2}}} mtr{mtd{mn{3}} mtd{mn{4}}}}",
    ),
]


@pytest.mark.parametrize(("expected", "office", "mathml"), EQUATIONS, ids=[row[0] for row in EQUATIONS])
def test_an_equation_keeps_its_meaning(expected, office, mathml):
    omml = xml(f"oMath{{{office}}}", "m:").replace("<m:chr>∑</m:chr>", '<m:chr m:val="∑"/>')
    omml = re.sub("<m:r>(.*?)</m:r>", r"<m:r><m:t>\1</m:t></m:r>", omml)
    math = xml(f"math{{semantics{{mrow{{{mathml}}} annotation{{again}}}}}}")
    controls = re.sub(r" ?(\w+)\{", r"{\\m\1 ", office).replace("∑", r"\u8721?")
    files = [
        docx(omml),
        pptx(f"<a14:m>{omml}</a14:m>"),
        rtf(rf"{{\mmath{{\*\moMath{controls}}}{{\mmathPict{{\*\shppict{{\pict 00}}}}}}}}"),
        odt('<text:p><draw:frame><draw:object xlink:href="./F"/><draw:image/></draw:frame></text:p>', F=math),
        html(math),
        epub(math.replace("<", "<m:").replace("<m:/", "</m:")),
    ]
    assert {(shown(data), extracted(data).losses) for data in files} == {(expected, ())}


def test_an_equation_field_and_the_digit_before_an_equation():
    assert shown(docx(field(r"EQ \f(\r(2),a+b)"))) == "(√(2))/(a+b)"
    assert shown(html("1" + xml("math{mfrac{mn{3} mn{4}}}"))) == "1 3/4"


def test_clauses_keep_their_numbers():
    clauses = [(0, "a"), (1, "b"), (1, "c"), (0, "d"), (1, "e")]
    level = '<w:lvl w:ilvl="{}"><w:start w:val="{}"/><w:numFmt w:val="{}"/><w:lvlText w:val="{}"/></w:lvl>'
    levels = level.format(0, 4, "decimal", "%1.") + level.format(1, 1, "lowerRoman", "%2.")
    numbering = f'<w:abstractNum w:abstractNumId="0">{levels}</w:abstractNum>'
    numbering += '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>'
    paragraph = '<w:p><w:pPr><w:numPr><w:ilvl w:val="{}"/><w:numId w:val="1"/></w:numPr>{}</w:pPr>{}</w:p>'
    deleted = paragraph.format(0, "<w:rPr><w:del/></w:rPr>", f"<w:del>{run('gone')}</w:del>")
    schemes = ['type="arabicPeriod" startAt="4"', 'type="romanLcPeriod"']
    on_slide = (
        f'<a:p><a:pPr lvl="{n}"><a:buAutoNum {schemes[n]}/></a:pPr>{slide_run(text)}</a:p>' for n, text in clauses
    )
    style = (
        '<text:list-style style:name="L">'
        '<text:list-level-style-number text:level="1" style:num-format="1" style:num-suffix="." text:start-value="4"/>'
        '<text:list-level-style-number text:level="2" style:num-format="i" style:num-suffix="."/></text:list-style>'
    )
    lists = xml("L{I{p{a} list{I{p{b}} I{p{c}}}}} L{I{p{d} list{I{p{e}}}}}").replace("I>", "list-item>")
    lists = lists.replace("</L>", "</list>").replace("<L>", '<list style-name="L" continue-numbering="true">')
    table = (
        r"{\*\listtable{\list{\listlevel\levelnfc0\levelstartat4{\leveltext\'02\'00.;}}"
        r"{\listlevel\levelnfc2{\leveltext\'02\'01.;}}\listid7}}{\*\listoverridetable{\listoverride\listid7\ls1}}"
    )
    files = [
        docx(deleted + "".join(paragraph.format(n, "", run(text)) for n, text in clauses), numbering=numbering),
        pptx(shape("".join(on_slide))),
        odt(lists, style),
        odt(
            f"<draw:page><draw:frame><draw:text-box>{lists}</draw:text-box></draw:frame></draw:page>",
            style,
            "presentation",
        ),
        rtf(table + "".join(rf"\pard\ls1\ilvl{n} {text}\par" for n, text in clauses)),
        html(
            "<ol start=4><li>a<ol type=i><li><p>b<li>c</ol><li hidden>x<li>d<ol class=r><li>e</ol></ol>",
            ".r { list-style: lower-roman }",
        ),
    ]
    assert [shown(data) for data in files] == ["4. a\ni. b\nii. c\n5. d\ni. e"] * len(files)


def test_headings_and_lists_that_count_their_own_way():
    level = '<text:outline-level-style text:level="{0}" style:num-format="1" text:display-levels="{0}"/>'
    outline = (
        f"<office:styles><text:outline-style>{level.format(1)}{level.format(2)}</text:outline-style></office:styles>"
    )
    headings = "".join(f'<text:h text:outline-level="{n}">h</text:h>' for n in (1, 2, 1, 2, 2))
    assert shown(odt(headings, common=outline)) == "1 h\n1.1 h\n2 h\n2.1 h\n2.2 h"
    assert (
        shown(html("<ol reversed><li>a<ul><li>b</ul><li>c</ol><ol><li value=9>d<li>e</ol>"))
        == "2. a\n- b\n1. c\n9. d\n10. e"
    )
    assert (
        shown(rtf(r"{\listtext\f2\'fc\tab}done\par{\listtext\f1\'b7\tab}dot\par{\pntext 7)\tab}old"))
        == "✓ done\n- dot\n7) old"
    )


# Each cell is its text and how it is merged: it spans columns or rows, or is covered from the left or from above.
GRID = [
    [("Region", ""), ("Sales", "columns"), ("", "left")],
    [("North", "rows"), ("", ""), ("5", "rows")],
    [("", "above"), ("a|b", ""), ("", "above")],
    [("", ""), ("", ""), ("9", "")],
]


def grid(row, cell, **marks):
    """A cell whose mark is None is not written."""
    written = (
        [cell.format(marks.get(how, ""), text) for text, how in cells if marks.get(how, "") is not None]
        for cells in GRID
    )
    return "".join(row.format("".join(cells)) for cells in written)


def test_every_value_stays_under_its_heading():
    in_word = {"columns": '<w:gridSpan w:val="2"/>', "rows": '<w:vMerge w:val="restart"/>', "above": "<w:vMerge/>"}
    in_slide = {"columns": 'gridSpan="2"', "rows": 'rowSpan="2"', "above": 'vMerge="1"', "left": 'hMerge="1"'}
    in_odf = {"columns": 'number-columns-spanned="2"', "rows": 'number-rows-spanned="2"', "above": "x", "left": "x"}
    odf = grid("<table-row>{}</table-row>", "<table-cell {}><p>{}</p></table-cell>", **in_odf)
    files = [
        docx(
            "<w:tbl>"
            + grid(
                "<w:tr>{}</w:tr>", "<w:tc><w:tcPr>{}</w:tcPr><w:p>" + run("{}") + "</w:p></w:tc>", left=None, **in_word
            )
            + "</w:tbl>"
        ),
        pptx(
            "<a:tbl>"
            + grid(
                "<a:tr>{}</a:tr>", "<a:tc {}><a:txBody><a:p>" + slide_run("{}") + "</a:p></a:txBody></a:tc>", **in_slide
            )
            + "</a:tbl>"
        ),
        odt("<table>" + odf.replace("<table-cell x><p></p></table-cell>", "<covered-table-cell/>") + "</table>"),
        rtf(
            r"\trowd\cellx1000\cellx3000\intbl Region\cell Sales\cell\row"
            r"\trowd\clvmgf\cellx1000\cellx2000\clvmgf\cellx3000 North\cell\cell 5\cell\row"
            r"\cell a|b\cell\cell\trowd\clvmrg\cellx1005\cellx2000\clvmrg\cellx3000\row"
            r"\trowd\trleft2000\cellx3000 9\cell\row\pard"
        ),
        html("<table>" + grid("<tr>{}", "<td {}>{}", columns="colspan=2", rows="rowspan=2", above=None, left=None)),
    ]
    for data in files:
        rows = [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)] for line in shown(data).split("\n")]
        assert rows == [
            ["Region", "Sales", "Sales"],
            ["North", "", "5"],
            ["North", r"a\|b", "5 (merged)"],
            ["", "", "9"],
        ]


def test_a_nested_table_stays_in_its_cell():
    outline = "T{R{C{P{a}} C{T{R{C{P{1}} C{P{2}}} R{C{P{3}} C{P{4}}}}} C{P{z}}}}"

    def named(**tags):
        return xml(re.sub("[TRCP]", lambda found: tags[found[0]], outline)).replace("_", "-")

    inner = r"\itap2 {}\nestcell {}\nestcell{{\*\nesttableprops\trowd\cellx5\cellx9\nestrow}}{{\nonesttables\par}}"
    files = [
        docx(re.sub(r"<p>(.)", "<p>" + run(r"\1"), named(T="tbl", R="tr", C="tc", P="p")).replace("tbl>", "w:tbl>")),
        odt(named(T="table", R="table_row", C="table_cell", P="p")),
        html(named(T="table", R="tr", C="td", P="p")),
        rtf(rf"\intbl a\cell{inner.format(1, 2)}{inner.format(3, 4)}\itap1\cell z\cell\row"),
    ]
    assert {shown(data) for data in files} == {"a | [table: (1; 2) (3; 4)] | z"}


def test_a_row_that_starts_late_and_cells_that_repeat():
    late = f'<w:tr><w:trPr><w:gridBefore w:val="2"/></w:trPr><w:tc><w:p>{run("9")}</w:p></w:tc></w:tr>'
    assert shown(docx(f"<w:tbl>{late}</w:tbl>")) == " |  | 9"
    row = '<table-cell number-columns-repeated="2"/><table-cell><p>9</p></table-cell>'
    assert shown(odt(f'<table><table-row number-rows-repeated="2">{row}</table-row></table>')) == " |  | 9\n |  | 9"


def points(*values):
    return "".join(f'<c:pt idx="{n}"><c:v>{value}</c:v></c:pt>' for n, value in enumerate(values) if value)


def chart(*series):
    return "".join(
        f"<c:ser><c:tx><c:v>{name}</c:v></c:tx><c:cat>{categories}</c:cat><c:val>{values}</c:val></c:ser>"
        for name, categories, values in series
    )


def test_a_gap_in_a_chart_shifts_nothing():
    months = points("May", "June")
    both = chart(("A", months, points("", 2)), ("B", months, points(3, 4)))
    table = xml("R{C{} C{p{A}} C{p{B}}} R{C{p{May}} N{p{NaN}} C{p{3}}} R{C{p{June}} C{p{2}} C{p{4}}}")
    table = re.sub("[CN]>", "table-cell>", table.replace("<N>", '<table-cell value="NaN">')).replace("R>", "table-row>")
    files = [
        pptx('<c:chart r:id="chart"/>', chart=both),
        docx('<w:r><w:drawing><c:chart r:id="chart"/></w:drawing></w:r>', chart=both),
        odt(
            '<draw:frame><draw:object xlink:href="C"/></draw:frame>', C=xml("d{body{chart{chart{table{%s}}}}}") % table
        ),
    ]
    assert {shown(data) for data in files} == {"[chart]\nCategory | A | B\nMay |  | 3\nJune | 2 | 4"}
    years = f"<c:lvl>{points('Q3', 'Q4', 'Q1')}</c:lvl><c:lvl>{points(2025, '', 2026)}</c:lvl>"
    grouped = pptx('<c:chart r:id="chart"/>', chart=chart(("A", years, points(1, 2, 3))))
    assert shown(grouped).endswith("2025 Q3 | 1\n2025 Q4 | 2\n2026 Q1 | 3")
    assert "1 chart was not read" in extracted(pptx('<c:chart r:id="chart"/>', chart="")).losses[0]


def test_a_slide_has_the_numbering_and_the_words_of_its_layout():
    place = '<p:nvPr><p:ph idx="1"/></p:nvPr>'
    numbered = shape('<a:lstStyle><a:lvl1pPr><a:buAutoNum type="alphaUcParenR"/></a:lvl1pPr></a:lstStyle>', place)
    notice = shape(f"<a:p>{slide_run('Draft')}</a:p>")
    layout = f"<p:cSld><p:spTree>{numbered}{notice}</p:spTree></p:cSld>"
    assert (
        shown(pptx(shape(f"<a:p>{slide_run('x')}</a:p>" * 2, place), slideLayout=layout))
        == "A) x\nB) x\n[slide master]\nDraft"
    )


def test_a_chart_gives_its_numbers_as_it_shows_them():
    days, shares = "<c:formatCode>yyyy-mm-dd</c:formatCode>" + points(46023), "<c:formatCode>0.0%</c:formatCode>"
    data = pptx('<c:chart r:id="chart"/>', chart=chart(("A", days, shares + points(0.035))))
    assert shown(data).endswith("\n2026-01-01 | 3.5%")


def test_a_page_that_numbers_and_lays_out_by_css():
    style = "ol { list-style-type: none } .a > li:before { content: '' counter(a, upper-roman) '. ' }"
    style += '.b > li::before { content: counter(a, decimal) "." counter(b, decimal) " "; display: none }'
    lists = '<ol class="a" start="4"><li>x</ol><ol class="b"><li>y<li>z</ol>'
    assert shown(html(lists, style)) == "IV. x\n4.1 y\n4.2 z"
    assert shown(html("<ol><li>x<ol><li>y</ol></ol>", 'li:before { content: counters(n, ".") }')) == "1 x\n1.1 y"
    assert shown(html('<div style="display:flex"><span>12</span><span>34</span></div>')) == "12\n34"


def test_a_comment_on_a_slide_is_not_taken_for_its_text():
    page = "<draw:page><officeooo:annotation><text:p>Check</text:p></officeooo:annotation></draw:page>"
    assert shown(odt(page, kind="presentation")) == "[comments]\nCheck"
