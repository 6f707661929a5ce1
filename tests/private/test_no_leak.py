"""A marker in a private file reaches the private provider, and no other, by any path."""

import gzip
import json
from email.message import EmailMessage

import pytest

from gembridge import Bridge
from gembridge.server.tool import ServerOptions
from tests.fake_gemini import faults
from tests.private.planted import FILE, MARKER, NAME, TEXT, commit, git, has_leaked
from tests.sources import samples
from tests.support.world import CHAIN, log_text

pytestmark = pytest.mark.slow


def files(**named):
    """Write these, and ask about them."""

    def prepare(world):
        return {"paths": [str(world.write(name, content)) for name, content in named.items()]}

    return prepare


def file(name, content=TEXT, **arguments):
    return lambda world: files(**{name: content})(world) | arguments


def linked(link, target, *paths):
    def prepare(world):
        world.write("plain/notes.txt", TEXT)
        (world.project / link).parent.mkdir(parents=True, exist_ok=True)
        (world.project / link).symlink_to(world.project / target)
        return {"paths": list(paths or [link])}

    return prepare


def changed(*moves, **arguments):
    def prepare(world):
        commit(world)
        world.write("src/app.py", "print('new')\n")
        if moves:
            git(world, "mv", *moves)
        world.write(moves[-1] if moves else FILE, TEXT + "four\n")
        return {"diff": "HEAD", **arguments}

    return prepare


def mail(filename):
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = "a@example.com", "b@example.com", "Hello"
    message.set_content("See the attachment.")
    message.add_attachment(TEXT.encode(), maintype="text", subtype="plain", filename=filename)
    return message.as_bytes()


def unified(name=FILE):
    return f"--- a/{name}\n+++ b/{name}\n@@ -1 +1 @@\n-old\n+{MARKER}\n"


PATHS = {
    "named": lambda _: {"paths": [FILE]},
    "in a folder": lambda _: {"paths": ["."]},
    "by a glob": lambda _: {"paths": ["**/*.txt"]},
    "by an absolute path": file(FILE),
    "deep down": file("a/b/customers/c/d.txt"),
    "in other letters": file("x/CUSTOMERS/a.txt"),
    "by its suffix": file("src/books.Ledger"),
    "a range of lines": lambda _: {"paths": [f"{FILE}:2-2"]},
    "a range of pages": lambda w: {"paths": [f"{w.write('customers/a.pdf', samples.pdf('One', MARKER))}#page=2"]},
    "a window of a log": file("customers/a.log", log_text(30, {21: "zebra"}), since="10:00:10"),
    "each": lambda _: {"paths": ["."], "each": True},
    "notes and a merge": file("customers/big.log", log_text(60, {21: "zebra"}), chunk_tokens=1500),
    "a table": file("customers/a.csv", f"name,owed\n{MARKER},3\n"),
    "a link to it": linked("src/link.txt", FILE),
    "a private link": linked("x/customers/link.txt", "plain/notes.txt"),
    "a private link beside its target": linked("x/customers/link.txt", "plain/notes.txt", "plain", "x"),
    "a private link to a folder": linked("x/customers", "plain"),
    "a glob through such a link": linked("x/customers", "plain", "x/customers/*.txt"),
    "a member": file("a.zip", samples.zipped({FILE: TEXT})),
    "a member's member": file("a.zip", samples.zipped({"b.zip": samples.zipped({FILE: TEXT})})),
    "a member with a long path": file("a.zip", samples.zipped({f"customers/{'long/' * 60}a.txt": TEXT})),
    "a private archive": file("customers/a.zip", samples.zipped({"a.txt": TEXT})),
    "an attachment": file("a.eml", mail("a.ledger")),
    "a change": changed(),
    "a rename out": changed(FILE, "src/moved.txt"),
    "a rename out, narrowed": changed(FILE, "src/moved.txt", paths=["src"]),
    "a patch": file("a.patch", unified()),
    "a patch in a folder": lambda w: {"paths": [str(w.write("x/a.patch", unified()).parent)]},
    "a compressed patch": file("a.patch.gz", gzip.compress(unified().encode())),
    "a patch with whole paths": file("a.patch", unified().replace("a/", "/srv/").replace("b/", "/srv/")),
    "a patch with wrong counts": file("a.patch", unified() + "+more\n"),
    "a quoted name": file("a.patch", f'diff --cc "a/\\303\\251 b.ledger"\n++{MARKER}\n'),
    "a quoted patch": file("a.txt", "".join(f"> {line}\n" for line in unified().splitlines())),
    "a coloured diff": file("a.txt", f"\x1b[1mdiff --git a/{FILE} b/{FILE}\x1b[m\n[-old-]{{+{MARKER}+}}\n"),
    "a merge's diff": file("a.diff", f"diff --cc {FILE}\n@@@ -1,1 -1,1 +1,1 @@@\n++{MARKER}\n"),
    "a context diff": file("a.txt", f"*** {FILE}\t2026\n--- new.txt\t2026\n***************\n! {MARKER}\n"),
    "a normal diff": file("a.txt", f"diff -r old/{FILE} new/{FILE}\n1c1\n< old\n---\n> {MARKER}\n"),
    "Subversion's diff": file("a.txt", f"Index: {FILE}\n====\n+{MARKER}\n"),
    "the flag": file("plain.txt", private=True),
    "private: false": lambda _: {"paths": ["."], "private": False},
    "overflow": lambda _: {"paths": ["."], "overflow": "lite+gemma"},
    "an encoding": lambda _: {"paths": ["."], "encoding": "cp1252"},
    "a negated exclude": lambda _: {"paths": ["."], "exclude": ["!customers/**"]},
}


@pytest.mark.parametrize("path", PATHS)
async def test_the_marker_reaches_only_the_private_provider(world, local, elsewhere, path):
    arguments = PATHS[path](world)
    async with world.connect() as agent:
        answer = await agent.answer("analyze_files", task="Who owes?", **arguments)
        if not {"each", "chunk_tokens"} & set(arguments):
            await agent.answer("investigate", task="Who owes?", **arguments)
        if not {"each", "chunk_tokens", "private", "overflow"} & set(arguments):
            found, _ = await agent.raw("lookup", kind="grep", query="FACT|owes", **arguments)
            assert MARKER not in str(found)
            assert "private" in str(found)
    assert MARKER in local.seen
    assert elsewhere() == "[[], []]"
    assert " · private · " in answer["report"]
    assert "only a private provider" in answer["meta"]["warnings"][0]


@pytest.mark.parametrize("inside", ["customers", "shortcut/customers"])
def test_wherever_the_command_starts(world, local, elsewhere, inside):
    world.write(f"plain/{NAME}.txt", TEXT)
    (world.project / "shortcut").mkdir()
    (world.project / "shortcut/customers").symlink_to(world.project / "plain")
    world.project /= inside
    world.env["PWD"] = str(world.project)
    # A private provider needs no terminal either.
    world.configure(consent="human")
    assert MARKER in world.run("ask", "Who?", f"{NAME}.txt").stdout
    assert MARKER in world.run("ask", "Who?", "-", stdin=unified(f"{NAME}.txt")).stdout
    assert elsewhere() == "[[], []]"


def test_a_pipe_and_the_plan(world, local, elsewhere):
    world.configure(consent="human")
    assert MARKER in world.run("investigate", "Who?", "-", "--private", stdin=TEXT).stdout
    assert MARKER in world.run("investigate", "And?", "-c").stdout
    assert "consent: human" in world.run("ask", "Who?", "src").stderr
    shown = world.run("ask", "Who?", ".", "--show-request")
    assert "local/tiny" in shown.stderr
    assert FILE in shown.stderr
    assert MARKER in world.run("search", "owes", ".").stdout
    assert elsewhere() == "[[], []]"


@pytest.mark.parametrize("arguments", [{}, {"model": CHAIN[0]}, {"model": "other/tiny"}, {"dry_run": True}])
async def test_with_no_private_provider_it_is_refused(world, elsewhere, arguments):
    if "model" not in arguments:
        world.configure(chain=[CHAIN[0], "other/tiny"])
    async with world.connect() as agent:
        refused = await agent.failure("analyze_files", task="Who?", paths=["."], **arguments)
        assert (refused["error"], has_leaked(refused)) == ("no_private_provider", False)
        assert "`exclude`" in refused["fix"]
        assert elsewhere() == "[[], []]"
        rest = await agent.answer("investigate", task="Who?", paths=["."], exclude=["customers/**"])
    assert "FACT-public" in elsewhere()
    assert not has_leaked([elsewhere(), rest])


@pytest.mark.parametrize("keeps_names", [True, False], ids=["this version", "an earlier version"])
async def test_a_pattern_holds_for_what_came_before_it(world, gemini, local, elsewhere, monkeypatch, keeps_names):
    if not keeps_names:
        monkeypatch.setattr("gembridge.app.ask.packed", lambda _names: "")
    world.configure(private=[], consent="off", chain=[CHAIN[0]])
    archive = world.write("a.zip", samples.zipped({FILE: TEXT}))
    async with world.connect() as agent:
        await agent.answer("analyze_files", task="Who?", paths=[str(archive)], session_id="early")
        gemini.cue(faults.bad_request())
        await agent.failure("analyze_files", task="Why?", paths=["."], request_id="stopped")
    gemini.calls.clear()
    world.configure(private="customers", chain=[CHAIN[0], "local/tiny"])
    assert "did not when it was planned" in world.run("jobs", "resume", "stopped").stderr
    async with world.connect() as agent:
        again = await agent.answer("analyze_files", task="Who?", paths=[str(archive)])
        await agent.answer("analyze_files", task="And?", paths=["src"], session_id="early")
    assert again["meta"]["cache_hits"] == 0
    assert len(local.chats) == 2
    assert elsewhere() == "[[], []]"


@pytest.mark.parametrize("path", ["named", "the flag"])
async def test_a_session_stays_private(world, local, elsewhere, path):
    async with world.connect() as agent:
        await agent.answer("investigate", task="Who?", session_id="s", **PATHS[path](world))
        for _ in range(2):
            await agent.answer("analyze_files", task="And?", paths=["src"], session_id="s", private=False)
            assert MARKER in local.chats[-1].text
        refused = await agent.failure("investigate", task="And?", session_id="s", model=CHAIN[0])
        assert refused["error"] == "no_private_provider"
        await agent.answer("gemini_generate", prompt="Repeat the last answer.", session_id="s")
    assert "Repeat" in elsewhere()
    assert not has_leaked(elsewhere())


async def test_an_agent_needs_consent_and_learns_no_name_before(world):
    world.write(f"customers/{NAME}.bin", b"\x7fELF\0\1\2")
    world.write(f"{NAME}.ledger", TEXT)
    world.write(".gitignore", "*.ledger\n")
    commit(world)
    assert world.run("allow", ".").returncode == 0
    assert MARKER in world.run("ask", "Who?", ".", "--request-id", "mine").stdout
    async with world.connect() as agent:
        replies = [
            await agent.call("analyze_files", task="Who?", paths=["."]),
            await agent.call("investigate", task="Who?", paths=["src"], session_id="mine"),
            await agent.call("analyze_result", request_id="mine"),
            await agent.call("analyze_result", request_id="mine", cancel=True),
        ]
        for reply in replies:
            assert "its quotes" in reply["notice"]
        plan = await agent.call("analyze_files", task="Who?", paths=["."], dry_run=True)
        assert plan["plan"]["destination"].startswith("local/tiny")
        assert not has_leaked([replies, plan, await agent.call("router_logs")])
        assert MARKER in str(await agent.answer("analyze_result", request_id="mine"))


async def test_lookup_leaves_them_out_and_counts_them(world):
    world.write(f"customers/{NAME}.csv", f"name\n{MARKER}\n")
    world.write("src/open.csv", "name\nsomeone\n")
    async with world.connect() as agent:
        digest = await agent.call("lookup", kind="digest", paths=["."])
        assert (digest["meta"]["private"], "private=2" in digest["report"]) == (2, True)
        for kind, query in (("search", "owes"), ("sql", "SELECT * FROM okap"), ("read", "okap.txt")):
            assert not has_leaked([digest, await agent.raw("lookup", kind=kind, query=query, paths=["."])])
    async with Bridge(environ=world.env) as bridge:
        assert MARKER in (await bridge.lookup("sql", world.project, f"SELECT * FROM {NAME}"))["result"]


async def test_an_image(world, local, elsewhere):
    world.write("customers/face.png", samples.picture())
    async with world.connect() as agent:
        await agent.answer("analyze_image_with_gemini", image_source="customers/face.png")
    assert (len(local.chats), elsewhere()) == (1, "[[], []]")


CAT = {"name": "t", "description": "T", "command": "cat"}
ARGUMENT = {"args": [{"name": "file", "description": "F", "type": "string"}]}
TOOLS = {
    "marked": ({**CAT, "static_flags": ["plain.txt"], "private": True}, {}),
    "its own words": ({**CAT, "static_flags": [FILE]}, {}),
    "an argument": (CAT | ARGUMENT, {"file": FILE}),
    "a folder": ({**CAT, "command": "grep", "static_flags": ["-r", "owes"], **ARGUMENT}, {"file": "."}),
    "paths": ({"name": "t", "description": "T", "paths": ["."]}, {}),
}


def serving(world, entry):
    declared = world.user_home / "declared.yaml"
    declared.write_text(json.dumps({"tools": [entry]}))
    return world.connect(serving=ServerOptions(toolsets=("commands",), tools_file=declared))


@pytest.mark.parametrize("how", TOOLS)
async def test_a_declared_tool(world, local, elsewhere, how):
    world.write("plain.txt", TEXT)
    entry, arguments = TOOLS[how]
    async with serving(world, entry | {"ask": "Who?"}) as agent:
        assert "its quotes go to the agent" in (await agent.call("t", **arguments))["notice"]
        await agent.answer("t", **arguments)
    assert (MARKER in local.seen, elsewhere()) == (True, "[[], []]")


async def test_a_listing_leaves_them_out_and_counts_them(world):
    world.write(f"{NAME}.ledger", TEXT)
    async with serving(world, {"name": "t", "description": "T", "internal_handler": "list_files"}) as agent:
        top, inside = await agent.call("t"), await agent.raw("t", path="customers")
    assert ([file["name"] for file in top["files"]], top["private"], has_leaked(inside)) == (["src"], 2, False)


@pytest.mark.parametrize(
    ("entry", "arguments"),
    [(CAT | ARGUMENT, {"file": FILE}), ({**CAT, "static_flags": ["a.patch"], "ask": "Who?"}, {})],
)
async def test_a_command_that_would_show_one_is_refused(world, elsewhere, entry, arguments):
    world.write("a.patch", unified())
    async with serving(world, entry) as agent:
        refused = await agent.failure("t", **arguments)
    assert (refused["error"], has_leaked([refused, elsewhere()])) == ("private_file", False)
