"""No change to a document makes its reader crash, hang or fill the memory."""

import io
import random
import re
import tracemalloc
import zipfile

import pytest

from gembridge.sources.formats.html.page import read_page
from gembridge.sources.formats.text import Extracted
from gembridge.sources.unreadable import Unreadable
from tests.sources.markup import docx, extracted, field, html, odt, pptx, rtf, run, shape, slide_run
from tests.sources.samples import SAVED, epub, zipped

MATH = "<m:oMath><m:f><m:num><m:r><m:t>3</m:t></m:r></m:num><m:den><m:rad><m:e/></m:rad></m:den></m:f></m:oMath>"
PAGE = (
    '<ol start="2" reversed><li value="3"><a href="a">1<sup>2</sup></a></ol><pre>a\nb</pre>\n<table><thead><tr>'
    '<td rowspan="2" colspan="2" class="a">x\n<td><table><tr><td>1<td>2</table><tbody><tr><td hidden>&#65;</table>'
    '<math><mmultiscripts><mi>x</mi><mprescripts/><mn>1</mn></mmultiscripts></math><input type="radio" checked>'
)
CHART = '<c:ser><c:cat><c:lvl><c:pt idx="0"><c:v>a</c:v></c:pt></c:lvl></c:cat><c:val><c:pt idx="1"/></c:val></c:ser>'
SAMPLES = {
    **{name: (SAVED / name).read_bytes() for name in ("report.docx", "report.odt", "report.rtf", "deck.odp")},
    "docx": docx(
        '<w:tbl><w:tr><w:trPr><w:gridBefore w:val="1"/></w:trPr><w:tc><w:tcPr>'
        '<w:gridSpan w:val="2"/><w:vMerge/></w:tcPr>'
        f'<w:p>{MATH}<w:r><w:sym w:char="F041"/>'
        f"</w:r>{field('SYMBOL 97')}{field('EQ 1', run('1'))}</w:p></w:tc></w:tr></w:tbl>"
    ),
    "pptx": pptx(
        shape(f'<a:p><a:pPr lvl="1"><a:buAutoNum startAt="2"/></a:pPr>{slide_run("a")}<a14:m>{MATH}</a14:m></a:p>')
        + '<a:tbl><a:tr><a:tc gridSpan="2" rowSpan="2"/><a:tc hMerge="1"/></a:tr></a:tbl><c:chart r:id="chart"/>',
        chart=CHART,
    ),
    "odt": odt(
        '<table><table-row number-rows-repeated="2"><table-cell number-columns-repeated="2" number-rows-spanned="2">'
        '<list><list-item start-value="2"><h outline-level="1">a<s c="2"/></h></list-item>'
        "</list></table-cell></table-row></table>"
    ),
    "rtf": rtf(
        r"\trowd\trleft0\clvmrg\cellx9\intbl\itap2 a\nestcell\nestrow\itap1\cell\row\pard\uc1\u55357?\u56832?\f3\'c4"
        r"{\field{\*\fldinst SYMBOL 97{\*\formfield\ffres1}}{\fldrslt}}{\*\moMath{\mf{\mnum 1}}}"
        r"{\pict\bin1 x}{\footnote b}"
    ),
    "html": html(PAGE, "@media (min-width: 1px) { table > .a:not(.b), [hidden] { display: none } }"),
    "epub": epub(PAGE),
}
NUMBERS = (b"0", b"-1", b"999", b"55296", b"2147483647", b"9" * 5000, b"", "²".encode())
MOST_MEMORY = 64 << 20


def changed(part, chance):
    """Mostly so that it still parses: another number, or an element, group or word doubled, dropped or moved."""
    pattern = chance.choice(
        (rb"\d+", rb"\d+", rb"<([\w:]+)[^<>]*>.{0,200}?</\1>|<[^<>]*/>|\{[^{}]*\}|\\\w+", rb"(?s).")
    )
    places = list(re.finditer(pattern, part[:20_000]))
    if not places:
        return part
    place, other = chance.choice(places), chance.choice(places)[0]
    new = chance.choice(NUMBERS if place[0].isdigit() else (b"", other, place[0] * 30, place[0] + other, b"\xff"))
    return part[: place.start()] + new + part[place.end() :]


def mutated(data, chance):
    parts = {"": data}
    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as package:
            parts = {name: package.read(name) for name in package.namelist()}
    [name] = chance.choices(list(parts), [min(len(part), 3000) for part in parts.values()])
    for _ in range(chance.choice((1, 2, 6))):
        parts[name] = changed(parts[name], chance)
    return zipped(parts) if name else data[:6] + parts[name][6:]


def read_or_refuse(data):
    try:
        if data.startswith(b"<"):
            read_page(Extracted(data))
        extracted(data, include_hidden=len(data) % 2).text.decode()
    except Unreadable as problem:
        assert problem.fix


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLES)
def test_a_mutated_document_is_read_or_refused(name):
    chance = random.Random(name)
    for _ in range(30 if "." in name else 120):
        read_or_refuse(mutated(SAMPLES[name], chance))


HUGE = "2000000000"
CYCLE = '<w:style w:styleId="a"><w:basedOn w:val="a"/></w:style>'
EXTREMES = {
    "repeated rows": odt(
        f'<table><table-row number-rows-repeated="{HUGE}"><table-cell number-columns-repeated="{HUGE}">'
        f'<p>{"a" * 99}<s c="{HUGE}"/></p></table-cell></table-row></table>'
    ),
    "wide spans": html(f"<table><tr><td>a<td colspan={HUGE} rowspan={HUGE}>{'b' * 99}" + "<tr><td>c" * 1000),
    "far point": pptx('<c:chart r:id="chart"/>', chart=CHART.replace('"1"', f'"{HUGE}"')),
    "style based on itself": docx(run("a", '<w:rStyle w:val="a"/>'), styles=CYCLE),
    "fields never ended": docx('<w:r><w:fldChar w:fldCharType="begin"/></w:r>' * 1000),
    "deep lists": odt("<list><list-item>" * 1000 + "</list-item></list>" * 1000),
    "deep groups": rtf("{" * 5000),
    "deep rtf tables": rtf(rf"\itap{HUGE} a\nestcell\bin{HUGE} "),
    "deep rtf equation": rtf(r"{\*\moMath" + r"{\mf" * 190),
    "deep tables": html("<table><tr><td>a<td>" * 1000),
    "deep equation": html("<math>" + "<mtable><mtr><msqrt>" * 1000),
    "deep roots": html("<math>" + "<msqrt>" * 1000),
    "tags never closed": html("<font>a" * 2000 + "<!--<a <" * 2000),
    "selector with many ways to fail": html("<div>" * 100 + "<p>a", "b " + "div " * 40 + "p { display: none }"),
}


@pytest.mark.slow
@pytest.mark.parametrize("data", EXTREMES.values(), ids=EXTREMES)
def test_counts_spans_and_nesting_are_bounded(data):
    tracemalloc.start()
    try:
        read_or_refuse(data)
        assert tracemalloc.get_traced_memory()[1] < MOST_MEMORY
    finally:
        tracemalloc.stop()
