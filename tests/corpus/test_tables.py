"""SQL on tables and logs, through the `lookup` tool and `gembridge sql`, with no key."""

import datetime
import gzip
import json
import random

import anyio
import duckdb
import openpyxl
import psutil
import pytest

from gembridge.corpus.tables import database
from tests.sources import samples
from tests.support.world import until

pytestmark = pytest.mark.slow
SECRET = "AIza" + "SyD4f8Kq2" * 4
CLEAN = "zip,item,price\n00420,tea,1234.5\n10115,rye,0.25\n"
AS_SAVED = {
    "clean.csv": CLEAN,
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "pipes.csv": CLEAN.replace(",", "|"),
    "german.csv": "zip;item;price\r\n00420;tea;1.234,50 €\r\n10115;rye;0,25 €\r\n",
    "declared.csv": "sep=;\n" + CLEAN.replace(",", ";"),
    "titled.csv": "Price list,,\nMarch 2026,,\n,,\n" + CLEAN + ",,\n\nTotal,,1234.75\n",
    "marked.csv": "\ufeff" + CLEAN.replace("\n", "\n\n"),
    "wide.csv": CLEAN.encode("utf-16"),
    "spaced.csv": 'zip, item, price\n00420, tea, "$1,234.50"\n10115, rye , $0.25\n',
    "ended.csv": "# exported today\n" + CLEAN.replace("\n", ",\n"),
    "units.csv": CLEAN.replace("price\n", "price\n,,EUR\n"),
    "pasted.csv": f"```csv\n{CLEAN}```\n",
    "japanese.csv": CLEAN.replace("1234.5", "１２３４．５"),
    "ledger.csv": CLEAN.replace("1234.5", "1235").replace("0.25", "0.25-"),
    "twice.csv": CLEAN.replace("10115", "zip,item,price\n10115"),
    "packed.jsonl.gz": gzip.compress(
        b'{"zip":"00420","item":"tea","price":1234.5}\n\n{"price":0.25,"item":"rye","zip":"10115"}'
    ),
    "listed.json": json.dumps(
        [{"zip": "00420", "item": "tea", "price": 1234.5}, {"zip": "10115", "item": "rye", "price": 0.25}], indent=2
    ),
}


def children():
    return [one for one in psutil.Process().children() if "gembridge.corpus.tables.child" in one.cmdline()]


@pytest.fixture
async def sql(world, gemini):
    del world.env["GEMINI_API_KEY"]
    async with world.connect() as agent:

        async def query(text, *, fails=False, kind="sql", paths=(".",), **options):
            query.reply, failed = await agent.raw("lookup", kind=kind, query=text, paths=list(paths), **options)
            assert failed == fails, query.reply
            return query.reply["message"] if fails else query.reply["result"].split("\n")

        yield query
    assert gemini.calls == []


async def test_a_table_is_the_same_however_it_was_saved(sql, world):
    samples.write(world.project, AS_SAVED)
    world.write(
        "book.xlsx",
        samples.workbook(
            Q1=[["Prices"], [], ["zip", "item", "price"], ["00420", "tea", 1234.5], ["10115", "rye", 0.25]]
        ),
    )
    rows = "FROM (VALUES ('00420', 'tea', 1234.5), ('10115', 'rye', 0.25)) t(zip, item, price)"
    duckdb.sql(f"COPY ({rows}) TO '{world.project / 'columns.parquet'}'")
    names = [*(name.partition(".")[0] for name in AS_SAVED), "book_Q1", "book", "columns"]
    each = (f"SELECT '{name}', count(*), min(zip), max(item), sum(price) FROM \"{name}\"" for name in names)
    found = await sql(" UNION ALL ".join(each))
    assert found[-len(names) :] == [f"{name},2,00420,tea,1234.75" for name in names]
    assert sql.reply["report"].endswith("nothing left out")


async def test_counts_equal_the_truth_and_a_late_value_decides_the_type(sql, world):
    chance = random.Random(1)
    rows = [(n, chance.choice([200, 200, 404, 500]), chance.randrange(10_000)) for n in range(30_000)]
    lines = (f'{n},{status},{cents / 100},"two\nlines",{n if n < 29_999 else "x"}\n' for n, status, cents in rows)
    world.write("hits.csv", "id,status,paid,note,late\n" + "".join(lines))
    failed = [cents for _, status, cents in rows if status == 500]
    assert (await sql("SELECT count(*), sum(paid) FROM hits WHERE status = 500"))[
        -1
    ] == f"{len(failed)},{sum(failed) / 100}"

    digest = "\n".join(await sql("", kind="digest"))
    assert "Table hits (hits.csv): 30,000 rows, 5 columns." in digest and "id BIGINT: 0 to 29999" in digest
    assert f"500 x{len(failed)}" in digest and "late VARCHAR" in digest and "First rows:\n0," in digest

    assert (await sql("FROM hits", max_tokens=300))[0].endswith(" of 30,000 rows.")
    assert sql.reply["meta"]["left_out"] and sql.reply["meta"]["total_rows"] == 30_000


async def test_rows_that_do_not_parse_are_counted_and_take_no_others_with_them(sql, world):
    world.write("a.csv", 'n,n,\n1,x,y\n2,x,y,extra\n3,"open,y\n4,x,y\nrubbish\n5,x\n6,"x",y\n7,x,y\n')
    world.write("b.jsonl", '{"n": 1, "n": 2}\n{"n": \n[1]\n{"n": 3, "user": {"id": 7}}\n')
    world.write("c.json", '[{"n": 1},\n{"n": 2},\n{"n"')
    found = await sql(
        "SELECT (SELECT list(n) FROM a WHERE n_2 = 'x') AS a, "
        "(SELECT sum(n) + sum(b.user.id) FROM b), (SELECT sum(n) FROM c)"
    )
    assert found[-1] == '"[1, 4, 5, 6, 7]",12,3'
    assert found[1:4] == [
        "a lacks 3 rows that did not parse, the first at a.csv:3.",
        "b lacks 2 rows that did not parse, the first at b.jsonl:2.",
        "c lacks 1 row that did not parse, the first at c.json:3.",
    ]
    assert "incomplete" in sql.reply["report"] and world.run("sql", "SELECT column3 FROM a").returncode == 1


async def test_a_cell_may_be_long_and_a_column_empty(sql, world):
    world.write("a.csv", f"n,none,words\n1,,{'x y' * 100_000}\n2,,z\n")
    assert (await sql("SELECT sum(n), count(none), max(length(words)) FROM a"))[-1] == "3,0,300000"


async def test_what_could_be_read_two_ways_is_said(sql, world):
    world.write("a.csv", 'when,size,cost\n01/02/2026,"1,234",$5\n03/04/2026,"2,345",€5\n')
    world.write("b.csv", "when,at\n01/02/2026,2026-03-01T10:00:00+02:00\n13/04/2026,2026-03-01T09:00:00Z\n")
    found = await sql('SELECT typeof(a."when"), size, cost, b."when", b."at" FROM a POSITIONAL JOIN b LIMIT 1')
    assert found[-1] == "VARCHAR,1234,$5,2026-02-01,2026-03-01 08:00:00"
    assert "day and month cannot be told apart" in found[1] and "decimal mark was taken to be a point" in found[2]


async def test_one_column_with_decimal_commas_is_one_column(sql, world):
    world.write("a.csv", "Betrag\n1,50\n2,25\n10\n1.000,25\n")
    assert float((await sql("SELECT sum(Betrag) FROM a"))[-1]) == 1014


async def test_a_secret_behind_json_escapes_is_masked_before_a_query_decodes_it(sql, world):
    token = "\\u0067hp_" + "a1B2" * 9
    world.write("a.jsonl", f'{{"x": "\\u003c {token} \\u003e", "y": "a\\u003db password\\u003dq7Zk2Xv9 ok"}}\n')
    assert (await sql("FROM a"))[-1] == "< [REDACTED] >,a=b password=[REDACTED] ok"


async def test_json_keeps_its_own_types_and_no_date_is_guessed(sql, world):
    world.write("a.jsonl", '{"t": "2026-03-01T10:00:00+02:00", "d": "01-02-2026 10:00:00", "id": "7", "s": " "}\n')
    found = await sql("SELECT hour(t), d, typeof(id), length(s) FROM a")
    assert found[-1] == "8,01-02-2026 10:00:00,VARCHAR,1"


async def test_a_sheet_gives_its_stored_values_whatever_their_formats(sql, world):
    numbers = [
        "0",
        "0.0%",
        "0%",
        "#,##0.00",
        "00000",
        '0 "kg"',
        "$#,##0.00;($#,##0.00)",
        "0.00E+00",
        "# ?/?",
        '#,##0,"K"',
        ";;;",
        '"A-"0',
        "0;0",
        "#,##0.000 [$€-407]",
        "###-####",
    ]
    dates = ["yyyy-mm-dd", "mm/dd/yy", "mmm yy", "mmmm d, yyyy", "dddd yyyy-mm-dd", "d.m.yyyy h:mm AM/PM"]
    values = [0.03456, -1234.5, 42, 5551234, 0.5, 1.8, -7]
    days = [datetime.datetime(2026, 1, 2 + n, 13 * (n % 2), 5 * (n % 2)) for n in range(len(values))]
    sheet = (book := openpyxl.Workbook()).active
    sheet.append([f"c{at}" for at in range(len(numbers + dates))])
    for row, (value, day) in enumerate(zip(values, days, strict=True), 2):
        for column, code in enumerate(numbers + dates, 1):
            sheet.cell(row, column, value if code in numbers else day).number_format = code
    sheet["A2"].comment, sheet.row_dimensions[3].hidden = openpyxl.comments.Comment("see [=9]", "me"), True
    world.write("book.xlsx", samples.saved(book.save))
    rows = json.loads(world.run("sql", "FROM book", "--json").stdout)["result"]["rows"]
    assert rows == [[value] * len(numbers) + [str(day)] * len(dates) for value, day in zip(values, days, strict=True)]


async def test_a_clash_adds_the_folder_and_a_mistake_gives_the_names(sql, world):
    samples.write(world.project, dict.fromkeys(["eu/sales.csv", "us/sales.csv", "Q1 plan.csv", "order.csv"], CLEAN))
    assert (await sql('SELECT count(*) FROM eu_sales, us_sales, "Q1 plan", q1_plan, "order"'))[-1] == "32"
    message = await sql("FROM sales", fails=True)
    assert "does not exist" in message and all(name in message for name in ("eu_sales", "us_sales", '"order"'))
    assert "does not exist" in await sql("FROM eu_sales", paths=["order.csv"], fails=True)


async def test_a_query_sees_only_screened_text_and_changes_nothing(sql, world):
    world.write("users.csv", f"name,password,note\nann,hunter2hunter2,{SECRET}\nbob,swordfish99,none\n")
    rows = f"SELECT 'ann' AS name, 'hunter2hunter2' AS password, '{SECRET}' AS note, [1, 2] AS tags FROM range(3)"
    duckdb.sql(f"COPY ({rows}) TO '{world.project / 'more.parquet'}'")
    found = "\n".join(await sql("FROM users UNION ALL BY NAME FROM more"))
    assert found.startswith("5 rows") and SECRET not in found and "hunter2" not in found and "[1,2]" in found
    file = world.project / "users.csv"
    for query in (
        f"FROM '{file}'",
        f"FROM read_text('{file}')",
        f"COPY users TO '{world.project / 'out.csv'}'",
        "SELECT 1; DROP VIEW users",
        "SELECT current_setting('allowed_paths') FROM users",
        "FROM pg_settings, users",
        "FROM query('FROM duckdb_settings()')",
    ):
        message = await sql(query, fails=True)
        assert SECRET not in message and str(world.home) not in message, query
    assert not (world.project / "out.csv").exists()


async def test_a_query_is_killed_at_its_limits(sql, world, monkeypatch):
    world.write("a.csv", CLEAN)
    monkeypatch.setattr(database, "MOST_MEMORY_MB", 200)
    assert "memory" in (await sql("SELECT length(repeat(range::TEXT, 400000000)) FROM range(1)", fails=True)).lower()
    monkeypatch.setattr(database, "MOST_SECONDS", 0.3)
    assert "stopped after 0.3 s" in await sql("SELECT max(hash(range)) FROM range(1000000000000)", fails=True)
    assert not children()


async def test_a_cancel_kills_the_query(sql, world):
    world.write("a.csv", CLEAN)
    async with anyio.create_task_group() as group:
        group.start_soon(sql, "SELECT max(hash(range)) FROM range(1000000000000)")
        await until(children)
        [child] = children()
        group.cancel_scope.cancel()
    with anyio.fail_after(database.MOST_SECONDS / 2):
        await until(lambda: not child.is_running())


async def test_the_lines_of_logs_keep_their_numbers_times_and_templates(sql, world):
    lines = [
        f"2026-03-01 10:{n // 60:02}:{n % 60:02} {'ERROR' if n % 10 == 9 else 'INFO'} served order {n}\n"
        for n in range(300)
    ]
    lines[199] += 'Traceback (most recent call last):\n  File "a.py", line 1, in f\nValueError: ERROR\n\n'
    lines[270] = lines[270].replace("10:04", "10:01")
    world.write("app.log", "".join(lines))
    assert (await sql("SELECT count(*), count(*) FILTER (level = 'error'), max(line) FROM lines"))[-1] == "304,30,304"
    assert (await sql("SELECT template, count(*) FROM lines GROUP BY 1 ORDER BY 2 DESC LIMIT 1"))[
        -1
    ] == "INFO served order <*>,270"
    assert (await sql("SELECT path, line, time FROM lines WHERE text LIKE 'Value%'"))[
        -1
    ] == "app.log,203,2026-03-01 10:03:19"
    assert (await sql("SELECT min(line), count(*) FROM lines", since="10:04:00"))[-1] == "245,59"


def test_the_command_prints_a_table_or_csv_with_no_formula(world):
    piped = "name,n\n=1+1,-5\n@cmd,10\n\x1b[2Jplain,\n"
    query = "SELECT * FROM stdin WHERE name < 'a' ORDER BY n"
    table = world.run("sql", query, "-", stdin=piped).stdout
    assert "\x1b" not in table and [line.split() for line in table.splitlines()[2:4]] == [
        ["=1+1", "-5"],
        ["@cmd", "10"],
    ]
    done = world.run("sql", "SELECT * FROM stdin", "-", "--csv", "--max-rows", 2, stdin=piped)
    assert done.stdout == "name,n\n'=1+1,-5\n'@cmd,10\n" and "2 of 3 rows" in done.stderr


async def test_a_row_whose_secret_was_a_number_is_kept(sql, world):
    rows = [{"n": 1, "password": 83749201, "note": "a [REDACTED] b"}, {"n": 2, "password": SECRET}]
    world.write("each.jsonl", "\n".join(map(json.dumps, rows)))
    world.write("listed.json", json.dumps(rows, indent=1))
    found = await sql("SELECT sum(n), max(password), max(note) FROM (FROM each UNION ALL FROM listed)")
    assert "6,[REDACTED],a [REDACTED] b" in found and "incomplete" not in sql.reply["report"]


async def test_a_failed_sum_says_why_its_column_is_text(sql, world):
    world.write("dirty.csv", "a,b\n1,2\nx,3\n4,5\n")
    assert "a is text, since not all of its values are numbers" in await sql("SELECT sum(a) FROM dirty", fails=True)
