"""The leash as policy files for the CLI.

A warm process serves callers with different approvals, so its policy has it ask about every step that matters.
A one-shot run cannot ask, so its policy spells out the answers, and allows nothing by default.
"""

import os
import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from gembridge.agent import leash as reasons
from gembridge.agent.leash import Leash
from gembridge.agent.search import THROUGH_LINK, TOO_WIDE, unsearchable
from gembridge.agent.survey import Survey, survey
from gembridge.errors import JsonObject, UsageError
from gembridge.settings import read_text
from gembridge.sources.protected import PROTECTED_NAMES, protected_places

# All are above the 300 of `tools.allowed` in the CLI's settings. Among rules that match, the highest wins.
_USERS_DENIAL, _DENIAL, _NARROW_GRANT, _NARROW_DENIAL, _GRANT, _FALLBACK = 999, 990, 980, 970, 960, 950

_HARMLESS = ["glob", "list_directory", "update_topic", "write_todos", "activate_skill", "get_internal_docs"]
_WRITERS = ["write_file", "replace"]
_WEB = ["web_fetch", "google_web_search"]
_BACKGROUND = ["list_background_processes", "read_background_output"]
_PATH = r'(?i)\x00"(?:file|dir)_path":'
_GLOB = r'\x00"include_pattern":"'
# A model names these whether or not the folder has any. The CLI skips a rule that is too long, so the list is cut.
_USUAL_KINDS, _MOST_KINDS = ("py", "js", "jsx", "ts", "tsx", "md"), 40
# The CLI skips a rule whose pattern repeats a group, so `(?:x|)` stands for `(?:x)?` in this file.
_ANY_FOLDER = r"(?:[^\x00]*[/\\]|)"


def asking_policy(users_policies: Iterable[Path]) -> str:
    return _toml(
        *_common(users_policies),
        _rule(["read_file", "grep_search", *_WRITERS, *_WEB], "ask_user", _GRANT),
        # Without a pattern, the CLI would run the commands that it thinks safe, such as `cat`, unasked.
        _rule("run_shell_command", "ask_user", _GRANT, pattern="command"),
        _rule("run_shell_command", "ask_user", _GRANT - 1),
    )


def deciding_policy(leash: Leash, users_policies: Iterable[Path]) -> str:
    rules = [*_common(users_policies), _rule(["read_file", "grep_search"], "allow", _GRANT)]
    # The CLI decodes these after the policy has judged the path.
    disguised = _PATH + r'"[^\x00]*(?:%[0-9a-f]{2}|\\u0000)'
    rules.append(_rule(["read_file", "grep_search", *_WRITERS], "deny", _DENIAL, disguised, "Write the path plainly."))
    found = survey(leash, leash.cwd)
    rules.extend(_denials(leash, found))
    if leash.approval != "all":
        rules.extend(_searches(found))
    if leash.approval != "read_only":
        rules.append(_rule(_WRITERS, "allow", _GRANT))
    if leash.approval == "all":
        shell = _rule("run_shell_command", "allow", _GRANT, pattern="command")
        rules += [shell | {"allowRedirection": True, "allowCommandSubstitution": True}]
        rules += [_rule("run_shell_command", "allow", _GRANT - 1), _rule(_WEB, "allow", _GRANT)]
    return _toml(*rules)


def _common(users_policies: Iterable[Path]) -> Iterator[JsonObject]:
    yield from _users_denials(users_policies)
    # This covers plan mode, whose exit approves everything, and the CLI's own sub-agents, whose steps we cannot see.
    yield _rule("*", "deny", _FALLBACK)
    yield _rule(_HARMLESS + _BACKGROUND, "allow", _GRANT)
    # The CLI hands the pattern to `git grep` as a bare argument, and one of Git's options runs a command.
    yield _rule("grep_search", "deny", _DENIAL, r'\x00"pattern":"-', "Write a leading dash as [-].")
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


def _searches(found: Survey) -> Iterator[JsonObject]:
    """As `against_titled_search` would answer, for the globs and folders that a fixed rule can know to be safe."""
    if found.exits:
        into_folder = _GLOB + r"(?:[^*\x00]|\*[^*\x00]|\*\*[^/\x00]|\*\*/)[^\x00]*/|" + _GLOB + r"\*?/"
        yield _rule("grep_search", "deny", _DENIAL, into_folder, THROUGH_LINK)
    if not (secret := unsearchable(found)):
        return
    yield _rule("grep_search", "deny", _NARROW_DENIAL, "pattern", TOO_WIDE)
    taken = {part.rpartition(".")[2].casefold() for name in secret for part in name.parts}
    kinds = Counter(os.path.splitext(name)[1][1:] for name in found.names)
    safe = [kind for kind, _ in kinds.most_common() if _is_plain(kind, 7) and kind.casefold() not in taken]
    safe = [*(kind for kind in _USUAL_KINDS if kind not in taken and kind not in safe), *safe]
    kind = "|".join(safe[:_MOST_KINDS])
    if kind:
        several = rf"\{{(?:{kind})" + f"(?:,(?:{kind})|)" * 3 + r"\}"
        for ending in (f"(?:{kind})", several):
            yield _rule("grep_search", "allow", _NARROW_GRANT, rf'{_GLOB}[\w*-][\w*/-]*\.{ending}"\x00')
    tainted = {name.parts[0].casefold() for name in (*secret, *found.links)}
    # The CLI drops any match outside dir_path, so the glob does not matter here.
    for name in found.names:
        if _is_plain(name, 100) and name.casefold() not in tainted and (found.folder / name).is_dir():
            yield _rule("grep_search", "allow", _NARROW_GRANT, rf'\x00"dir_path":"(?:\./|){name}(?:/[\w/-]*|)"\x00')


def _is_plain(name: str, longest: int) -> bool:
    return len(name) <= longest and bool(re.fullmatch(r"[\w-]+", name, re.ASCII))


def _denials(leash: Leash, found: Survey) -> Iterator[JsonObject]:
    """A policy sees a path only as the model wrote it, so what exists is judged now and denied by its name."""
    cwd = leash.cwd
    places = (Path(os.path.realpath(place)) for place in protected_places(leash.settings, leash.tools_files))
    # The folder itself may be a protected place, or the first part of one.
    names = {Path(*Path(name).parts[start:]) for name in PROTECTED_NAMES for start in range(4)}
    names |= {place.relative_to(cwd) for place in places if place.is_relative_to(cwd)}
    secret = set(found.secret)
    names |= {name for name in secret if secret.isdisjoint(name.parents)}
    for link in found.links:
        target = Path(os.path.realpath(cwd / link))
        inside = list(names) if target != cwd and target.is_dir() else ()
        beneath = (cwd / name for name in inside if (cwd / name).is_relative_to(target))
        names |= {link, *(link / path.relative_to(target) for path in beneath)}
    denied = []
    for name in sorted(names):
        if leash.against_reading(cwd / name) == reasons.CREDENTIALS:
            yield _rule(["read_file", "grep_search", *_WRITERS], "deny", _DENIAL, _naming(name), reasons.CREDENTIALS)
        elif leash.approval != "read_only" and (reason := leash.against_writing(cwd / name)):
            yield _rule(_WRITERS, "deny", _DENIAL, _naming(name), reason)
        else:
            continue
        denied.append(name)
    if leash.approval != "read_only":
        yield from _against_guessing(leash, found.names, denied)


def _against_guessing(leash: Leash, found: list[str], denied: list[Path]) -> Iterator[JsonObject]:
    """Given a relative path that does not exist, `replace` edits the file in any folder that ends with it."""
    names = {name.name.casefold() for name in denied}
    # A virtual environment has both a link and a large folder named `python3.12`.
    folders = {name.name.casefold() for name in denied if not (leash.cwd / name).is_file()}
    split = ((name, name.casefold().split(os.sep)) for name in found)
    suspects = (Path(name) for name, parts in split if parts[-1] in names or not folders.isdisjoint(parts))
    guarded = {name for name in suspects if leash.against_writing(leash.cwd / name)}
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
