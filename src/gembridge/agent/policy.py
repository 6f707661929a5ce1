"""The permissions as policy files for the CLI. Nothing is decided here.

A warm process serves callers with different approvals, so its policy has it ask about every step.
A one-shot run cannot ask, so its policy spells out what the permissions would answer, and allows nothing by default.
"""

import os
import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path

from gembridge.agent import shell
from gembridge.agent.permissions import IGNORED, LISTING_TOOLS, NO_LISTING, OUTSIDE, TOOLS, Permissions
from gembridge.agent.scan import Scan, scan
from gembridge.agent.search import THROUGH_LINK, SearchRules
from gembridge.errors import JsonObject, UsageError
from gembridge.settings import read_text
from gembridge.sources.locate.protected import PROTECTED_NAMES, protected_places

# All are above the 300 of `tools.allowed` in the CLI's settings. Among rules that match, the highest wins.
_USERS_DENIAL, _DENIAL, _NARROW_GRANT, _NARROW_DENIAL, _GRANT, _FALLBACK = 999, 990, 980, 970, 960, 950

_FILE_TOOLS = [*TOOLS["read"], *TOOLS["search"], *TOOLS["edit"]]
_PATH = r'(?i)\x00"(?:file|dir)_path":'
_GLOB = r'\x00"include_pattern":"'
_COMMAND = r'\x00"command":"'
# A model names these whether or not the folder has any. The CLI skips a rule that is too long, so the list is cut.
_USUAL_KINDS, _MOST_KINDS = ("py", "js", "jsx", "ts", "tsx", "md"), 40
# The CLI skips a rule whose pattern repeats a group, so `(?:x|)` stands for `(?:x)?` in this file.
_ANY_FOLDER = r"(?:[^\x00]*[/\\]|)"


def asking_policy(users_policies: Iterable[Path]) -> str:
    return _toml(
        *_common(users_policies),
        _rule([tool for tools in TOOLS.values() for tool in tools], "ask_user", _GRANT - 1),
        # Without a pattern, the CLI would run the commands that it thinks safe, such as `cat`, unasked.
        _rule(TOOLS["execute"], "ask_user", _GRANT, pattern="command"),
    )


def deciding_policy(permissions: Permissions, users_policies: Iterable[Path], stale: Mapping[Path, str]) -> str:
    """`stale` are the files that may be read but not written, each with the reason."""
    granted = [tool for action, tools in TOOLS.items() if not permissions.against(action) for tool in tools]
    rules = [*_common(users_policies), _rule(granted, "allow", _GRANT - 1)]
    # The CLI decodes these after the policy has judged the path.
    disguised = _PATH + r'"[^\x00]*(?:%[0-9a-f]{2}|\\u0000)'
    rules.append(_rule(_FILE_TOOLS, "deny", _DENIAL, disguised, "Write the path plainly."))
    if not permissions.may_list:
        rules.append(_rule(list(LISTING_TOOLS), "deny", _DENIAL, reason=NO_LISTING))
    found = scan(permissions, permissions.cwd)
    rules.extend(_denials(permissions, found))
    for path, reason in stale.items():
        rules.append(_rule(TOOLS["edit"], "deny", _DENIAL, _naming(path.relative_to(permissions.cwd)), reason))
    if permissions.against("execute"):
        rules += [*_searches(found), *_listed_commands(permissions)]
    else:
        anything = _rule(TOOLS["execute"], "allow", _GRANT, pattern="command")
        rules.append(anything | {"allowRedirection": True, "allowCommandSubstitution": True})
    return _toml(*rules)


def _common(users_policies: Iterable[Path]) -> Iterator[JsonObject]:
    yield from _users_denials(users_policies)
    yield _rule("*", "deny", _FALLBACK)
    # The CLI hands the pattern to `git grep` as a bare argument, and one of Git's options runs a command.
    yield _rule("grep_search", "deny", _DENIAL, r'\x00"pattern":"-', "Write a leading dash as [-].")
    yield _rule(TOOLS["execute"], "deny", _DENIAL, r'\x00"dir_path":"[^\x00]*\]', "Use no bracket in dir_path.")
    ambiguous = r"""\x00"include_pattern":"[^\x00]*[' ]|\x00"dir_path":"[^\x00]*\x27"""
    yield _rule("grep_search", "deny", _DENIAL, ambiguous, "Use no quote in the path, and no space in the glob.")


def _users_denials(places: Iterable[Path]) -> Iterator[JsonObject]:
    """Our file replaces the user's. What they forbid stays forbidden; what they allow is for `approval` to say."""
    for place in places:
        for file in sorted(place.glob("*.toml")) if place.is_dir() else filter(Path.is_file, [place]):
            try:
                rules = tomllib.loads(read_text(file)).get("rule", [])
                yield from [rule | {"priority": _USERS_DENIAL} for rule in rules if rule.get("decision") == "deny"]
            except (tomllib.TOMLDecodeError, AttributeError, TypeError) as error:
                raise UsageError("bad_config", f"{file} is not a valid policy: {error}.", "Correct it.") from None


def _searches(found: Scan) -> Iterator[JsonObject]:
    """The globs and folders that the rules allow, among those that a fixed pattern can name."""
    rules = SearchRules(found)
    if found.exits:
        into_folder = _GLOB + r"(?:[^*\x00]|\*[^*\x00]|\*\*[^/\x00]|\*\*/)[^\x00]*/|" + _GLOB + r"\*?/"
        yield _rule("grep_search", "deny", _DENIAL, into_folder, THROUGH_LINK)
    if not (reason := rules.against("")):
        return
    yield _rule("grep_search", "deny", _NARROW_DENIAL, "pattern", reason)
    counts = Counter(os.path.splitext(name)[1][1:] for name in found.names)
    kinds = dict.fromkeys([*_USUAL_KINDS, *(kind for kind, _ in counts.most_common())])
    safe = (kind for kind in kinds if _is_plain(kind, 7) and not rules.against(f"*.{kind}"))
    if kind := "|".join(islice(safe, _MOST_KINDS)):
        several = rf"\{{(?:{kind})" + f"(?:,(?:{kind})|)" * 3 + r"\}"
        for ending in (f"(?:{kind})", several):
            yield _rule("grep_search", "allow", _NARROW_GRANT, rf'{_GLOB}[\w*-][\w*/-]*\.{ending}"\x00')
    linked = {name.parts[0] for name in found.links}
    # The CLI drops any match outside dir_path, so the glob does not matter here.
    for name in found.names:
        if (
            _is_plain(name, 100)
            and name not in linked
            and (found.folder / name).is_dir()
            and not rules.against("", name)
        ):
            yield _rule("grep_search", "allow", _NARROW_GRANT, rf'\x00"dir_path":"(?:\./|){name}(?:/[\w/-]*|)"\x00')


def _listed_commands(permissions: Permissions) -> Iterator[JsonObject]:
    for command in permissions.commands:
        words = _COMMAND + "".join(map(_literal, command)) + f"(?: [ {shell.PLAIN}]*|)"
        yield _rule(TOOLS["execute"], "allow", _NARROW_GRANT, words + r'"\x00')
    if permissions.commands:
        yield _rule(TOOLS["execute"], "deny", _NARROW_DENIAL, "command", shell.rule_for(permissions.commands))
        # A pattern cannot resolve a path, so any that might lead out of the folder is refused.
        leaving = _COMMAND + rf"[^\x00]*(?:{shell.NOT_PLAIN}|[ =:,](?:-\w|)(?:/|\.\.[/ \x22])|/\.\.)"
        yield _rule(TOOLS["execute"], "deny", _DENIAL, leaving, OUTSIDE)
        yield _rule(TOOLS["execute"], "deny", _DENIAL, r'\x00"dir_path":"(?:[^."]|\.[^"])', "Leave out dir_path.")


def _is_plain(name: str, longest: int) -> bool:
    return len(name) <= longest and bool(re.fullmatch(r"[\w-]+", name, re.ASCII))


def _denials(permissions: Permissions, found: Scan) -> Iterator[JsonObject]:
    """A policy sees a path only as the model wrote it, so what exists is judged now and denied by its name."""
    cwd, may_edit = permissions.cwd, not permissions.against("edit")
    places = (
        Path(os.path.realpath(place)) for place in protected_places(permissions.settings, permissions.tools_files)
    )
    # The folder itself may be a protected place, or the first part of one.
    names = {Path(*Path(name).parts[start:]) for name in PROTECTED_NAMES for start in range(4)}
    names |= {place.relative_to(cwd) for place in places if place.is_relative_to(cwd)}
    barred = set(found.barred)
    names |= {name for name in barred if barred.isdisjoint(name.parents)}
    for link in found.links:
        target = Path(os.path.realpath(cwd / link))
        inside = list(names) if target != cwd and target.is_dir() else ()
        beneath = (cwd / name for name in inside if (cwd / name).is_relative_to(target))
        names |= {link, *(link / path.relative_to(target) for path in beneath)}
    denied = []
    for name in sorted(names):
        if (reason := permissions.against_reading(cwd / name)) and reason != OUTSIDE:
            yield _rule(_FILE_TOOLS, "deny", _DENIAL, _naming(name), reason)
        elif may_edit and (reason := permissions.against_writing(cwd / name)):
            yield _rule(TOOLS["edit"], "deny", _DENIAL, _naming(name), reason)
        if reason and permissions.against("execute") and permissions.commands and name.name:
            argument = rf"(?i){_COMMAND}[^\x00]*[ =:,/](?:-\w|){_part(name.name)}[ =:,/\x22]"
            yield _rule(TOOLS["execute"], "deny", _DENIAL, argument, reason)
        # The CLI does not look for a misnamed file in an ignored folder.
        if reason and not (reason == IGNORED and (cwd / name).is_dir()):
            denied.append(name)
    if may_edit:
        yield from _against_guessing(permissions, found, denied)


def _against_guessing(permissions: Permissions, scanned: Scan, denied: list[Path]) -> Iterator[JsonObject]:
    """Given a relative path that does not exist, `replace` edits the file in any folder that ends with it."""
    found, barred, cwd = scanned.names, set(scanned.barred), permissions.cwd
    names = {name.name.casefold() for name in denied}
    # A virtual environment has both a link and a large folder named `python3.12`.
    folders = {name.name.casefold() for name in denied if not (cwd / name).is_file()}
    split = ((name, name.casefold().split(os.sep)) for name in found)
    suspects = (Path(name) for name, parts in split if parts[-1] in names or not folders.isdisjoint(parts))
    guarded = {name for name in suspects if name in barred or permissions.against_writing(cwd / name)}
    endings = {name.name for name in guarded if len(name.parts) > 1}
    relative = _PATH + r'"[\s@]*(?:[^/:\x00][^:\x00]*[/\\]|)'
    for ending in sorted(endings):
        yield _rule("replace", "deny", _NARROW_DENIAL, rf'{relative}{_part(ending)}[. ]*"', "Give the absolute path.")
    for name in (Path(name) for name in found if os.path.basename(name) in endings):
        if name not in guarded and re.fullmatch(r"[\w./-]{1,200}", name.as_posix()):
            exact = "".join(map(_literal, name.as_posix()))
            yield _rule("replace", "allow", _NARROW_GRANT, rf'\x00"file_path":"{exact}"\x00')


def _naming(name: Path) -> str:
    """A pattern for any path argument that passes through the parts of `name` in order, however it is spelt."""
    parts = [_part(part) for part in name.parts[-3:]]
    steps = (r"[. ]*[/\\]" + _ANY_FOLDER).join(parts)
    return _PATH + (rf'"[\s@]*{_ANY_FOLDER}{steps}[. ]*["/\\:]' if parts else "")


def _part(name: str) -> str:
    return "".join(map(_literal, name[:40])) + (r"[^\x00]*" if name[40:] else "")


def _literal(character: str) -> str:
    # Arguments are matched as JSON, which escapes quotes, backslashes and control characters.
    if character in '"\\' or not character.isprintable():
        return r"[^\x00]{1,6}"
    return character if re.match(r"\w", character) else rf"\x{{{ord(character):x}}}"


def _rule(
    tools: str | list[str], decision: str, priority: int, pattern: str | None = None, reason: str | None = None
) -> JsonObject:
    rule = {"toolName": tools, "decision": decision, "priority": priority}
    return rule | {key: value for key, value in (("argsPattern", pattern), ("denyMessage", reason)) if value}


def _toml(*rules: JsonObject) -> str:
    import tomlkit

    return tomlkit.dumps({"rule": list(rules)})
