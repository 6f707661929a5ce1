"""A chart as the table behind it: a column for each series, and a row for each category."""

from collections.abc import Iterator

from gembridge.sources.formats.prose.omissions import Omissions
from gembridge.sources.formats.prose.table import row_of
from gembridge.sources.formats.sheets.numbers import number_cell
from gembridge.sources.formats.sheets.rows import cell_text
from gembridge.sources.formats.xml_tree import Node, integer


def chart_rows(chart: Node, omissions: Omissions) -> Iterator[str]:
    # Series share a table only if they have the same categories, which those of a scatter plot need not.
    tables: dict[tuple[tuple[int, str], ...], list[tuple[str, dict[int, str]]]] = {}
    for number, series in enumerate(chart.descendants("ser"), 1):
        name = " ".join(value.text for value in series.find("tx").descendants("v")) or f"Series {number}"
        columns = tables.setdefault(
            tuple(_categories(series.find("cat") or series.find("xVal"), omissions).items()), []
        )
        columns.append((name, _points(series.find("val") or series.find("yVal"))))
        if sizes := _points(series.find("bubbleSize")):
            columns.append((f"{name} (size)", sizes))
    for listed, columns in tables.items():
        categories = dict(listed)
        places = sorted(set(categories).union(*(values for _, values in columns)))
        omissions.repeat(4 * len(places) * len(columns))
        if places:
            yield from row_of(["Category", *(name for name, _ in columns)])
        for place in places:
            category = categories.get(place, "" if categories else str(place + 1))
            yield from row_of([category, *(values.get(place, "") for _, values in columns)])


def _points(data: Node) -> dict[int, str]:
    """By their index: a gap has no point."""
    code = next(data.descendants("formatCode"), Node()).text
    return {
        integer(point.get("idx")): _shown(" ".join(point.find("v").text.split()), point.get("formatCode", code))
        for point in data.descendants("pt")
    }


def _shown(stored: str, code: str) -> str:
    """A date is stored as a count of days, and 3.5% as 0.035."""
    if code in ("", "General"):
        return stored
    try:
        return cell_text(number_cell(float(stored), code))
    except ValueError:
        return stored


def _categories(data: Node, omissions: Omissions) -> dict[int, str]:
    categories, *groupings = [_points(level) for level in data.descendants("lvl")] or [_points(data)]
    for groups in groupings:
        # A group, such as a year, is named only at its first category.
        group = ""
        for place in sorted(categories):
            group = groups.get(place, group)
            categories[place] = f"{group} {categories[place]}".strip()
            omissions.repeat(len(categories[place]) + 8)
    return categories
