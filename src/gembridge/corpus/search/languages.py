"""How a definition begins in each family of languages. Where it ends is told by indentation, in `outlines`.

Each pattern is matched after a line's indentation, against at most a few hundred bytes, so that the time is linear.
"""

import re
from dataclasses import dataclass
from functools import cached_property


def _bracketed(depth: int, opening: str = r"\(", closing: str = r"\)", never: str = "") -> str:
    """A pattern for brackets and what is in them, which cannot backtrack."""
    plain = f"[^{opening}{closing}{never}]{{0,400}}+"
    inner = f"(?:{_bracketed(depth - 1, opening, closing, never)}{plain}){{0,4}}+" if depth > 1 else ""
    return f"{opening}{plain}{inner}{closing}"


_NAME = r"[A-Za-z_$\x80-\xff][\w$\x80-\xff]{0,120}+"
_GENERICS = "(?:" + _bracketed(3, "<", ">", r"\n{};") + ")?+"
_NOT_A_STATEMENT = (
    r"(?!(?:if|else|elif|for|foreach|while|do|switch|case|catch|try|return|throw|new|await|yield|goto|using|lock|with"
    r"|sizeof|assert|synchronized|function|super|typeof|import|package|when|guard|defer)\b)"
)


@dataclass(frozen=True)
class Language:
    # For each, a kind and a pattern with one group, which is the name. `N` stands for a name.
    rules: tuple[tuple[str, str], ...]
    # What may come before any of them.
    modifiers: str = ""
    # The strings and comments that can run over several lines: how each opens, and how it closes.
    quotes: tuple[tuple[bytes, bytes], ...] = ((b"/*", b"*/"),)
    comment: bytes = b"//"
    # How the lines begin that belong to the definition below them.
    leading: tuple[bytes, ...] = (b"//", b"/*", b"@", b"#[", b"[", b"template")
    # How other lines begin whose indentation says nothing.
    directives: tuple[bytes, ...] = ()
    ignores_case: bool = False
    nests_functions: bool = True

    @cached_property
    def start(self) -> re.Pattern[bytes]:
        """Group 1 is the indentation, and each rule's name follows."""
        rules = "|".join(re.sub(r"\bN\b", lambda _: _NAME, pattern) for _, pattern in self.rules)
        modifiers = f"(?:(?:{self.modifiers}) ){{0,6}}" if self.modifiers else ""
        return re.compile(rf"\n([ \t]{{0,32}}+){modifiers}(?:{rules})".encode(), re.I if self.ignores_case else 0)


def _scripted(*rules: tuple[str, str], modifiers: str = "", comment: bytes = b"#") -> Language:
    return Language(rules, modifiers, quotes=(), comment=comment, leading=(comment, b"@"))


_TRIPLE_QUOTES = ((b'"""', b'"""'), (b"'''", b"'''"))
_BACKTICKS = ((b"/*", b"*/"), (b"`", b"`"))
_TYPE = rf"[\w:.@]{{1,80}}+{_GENERICS}[\[\]?*&]{{0,6}}+[ \t]{{1,16}}+[*&]{{0,3}}+"
_CALLABLE = rf"{_NOT_A_STATEMENT}((?:N{_GENERICS}::){{0,4}}~?N){_GENERICS} ?\("
_TYPE_PARAMETERS = f"(?:template ?)?{_GENERICS} ?"
_TYPED_FUNCTION = rf"{_TYPE_PARAMETERS}{_NOT_A_STATEMENT}(?:{_TYPE}){{0,8}}{_CALLABLE}(?=[^;{{}}]{{0,600}}+\{{)"
_DECLARATION = rf"{_TYPE_PARAMETERS}{_NOT_A_STATEMENT}(?:{_TYPE}){{1,8}}{_CALLABLE}(?=[^;{{}}]{{0,600}}+;)"


_JS_FUNCTION = rf"(?:async )?(?:function\b|{_GENERICS}{_bracketed(2)}(?::[^\n=]{{1,80}}+| ?)=>|N =>)"

LANGUAGES = {
    "python": Language(
        (
            ("function", r"(?:async |cp?)?def (?:N ){0,3}(N) ?[(\[]"),
            ("class", r"(?:cdef )?class (N)"),
            ("constant", r"(?<![ \t]{5})(N)(?: ?= |=(?<=[A-Z]=)|: [^\n=]{1,120}+=)"),
        ),
        quotes=_TRIPLE_QUOTES,
        comment=b"#",
        leading=(b"#", b"@"),
    ),
    "javascript": Language(
        (
            ("function", r"function\b ?\*? ?(N)"),
            ("class", r"class (N)"),
            ("type", r"(?:interface|type|(?:const )?enum) (N)"),
            ("module", r"(?:namespace|module) (N)"),
            ("function", rf"(?:(?:const|let|var) )?((?:N\.){{0,4}}#?N)(?:: [^\n=]{{1,120}}+| ?)= ?{_JS_FUNCTION}"),
            # Without the brace, it would be a parameter's type.
            ("function", rf"(N) ?: ?{_JS_FUNCTION}(?:(?<!=>)| ?\{{\n)"),
            ("constant", r"(?:const|let|var) (N)\b(?! = require\()"),
            ("function", rf"{_NOT_A_STATEMENT}\*?(#?N){_GENERICS} ?{_bracketed(3)}(?::[^\n;{{]{{1,160}}+| ?)\{{"),
        ),
        "export|default|declare|abstract|async|public|private|protected|static|readonly|override|get|set",
        _BACKTICKS,
    ),
    "go": Language(
        (
            ("function", r"func ((?:\([^\n()]{1,120}+\) ?)?N)"),
            ("type", r"type (N)"),
            ("constant", r"(?:const|var) (N)"),
            ("constant", r"(?<=\n\t)(N)(?: {1,40}+[\w.]{1,40}+)? {1,40}+= "),
        ),
        quotes=_BACKTICKS,
    ),
    "rust": Language(
        (
            ("function", r"fn (N)"),
            ("type", r"(?:struct|enum|union|trait|type) (N)"),
            ("impl", rf"impl{_GENERICS} (?:[^\n{{]{{1,120}} for )?&?(?:N::){{0,4}}(N)"),
            ("module", r"mod (N) ?\{"),
            ("macro", r"macro_rules! ?(N)"),
            ("constant", r"(?:const|static) (?:mut )?(N):"),
        ),
        r'pub|pub\([\w: ]{1,40}\)|async|unsafe|const|default|extern|extern "\w{1,12}"',
    ),
    "java": Language(
        (
            ("class", r"(?:class|interface|@interface|enum|record|object|trait|struct|protocol|extension|actor) (N)"),
            ("function", rf"(?:fun|func|def) {_GENERICS} ?((?:N\.)?N)"),
            ("constant", r"(?:val|let|var|typealias) (N)"),
            ("constant", r"(?:(?<=final )|(?<=const )|(?<=readonly )|(?<=static ))[^\n=(){};]{1,120} (N) ?="),
            ("property", r"[\w.<>\[\]?]{1,80}+ (N)(?: \{ get\b| =>)"),
            ("function", _TYPED_FUNCTION),
            ("declaration", _DECLARATION),
        ),
        "public|private|protected|internal|static|final|abstract|sealed|open|override|data|enum|inline|suspend|partial"
        "|async|virtual|readonly|const|case|implicit|companion|default|synchronized|fileprivate|mutating",
        ((b"/*", b"*/"), (b'"""', b'"""')),
        directives=(b"#",),
    ),
    "c": Language(
        (
            ("macro", r"# {0,8}define[ \t]{1,8}(N)"),
            (
                "type",
                r"(?:typedef )?(?:class|struct|union|enum class|enum) (?:[A-Z_]{3,40} )?(N)(?=[^;(){}=*]{0,200}+\{)",
            ),
            ("type", r"typedef [^\n;(){}]{1,160}[ *](N);"),
            ("type", r"typedef \w{4,6}\s\{(?=(?:.{0,200}+\n(?!\}|\s{0,32}typedef)){0,400}+.{0,200}+\n\} ?(N))"),
            ("function", _TYPED_FUNCTION),
            ("constant", r"(?:static|const|constexpr) [^\n=(){};]{1,120}[ *](N)(?:\[\w{0,40}\])? ?="),
            ("declaration", _DECLARATION),
        ),
        directives=(b"#",),
        nests_functions=False,
    ),
    "php": Language(
        (
            ("function", r"function &?(N)"),
            ("class", r"(?:class|interface|trait|enum) (N)"),
            ("constant", r"(?:const |define\(['\"])(N)"),
        ),
        "public|private|protected|static|final|abstract|readonly",
    ),
    "ruby": _scripted(
        ("function", r"def(?:p|macro)? (?:self\.)?+(N[?!]?)"),
        ("class", r"(?:class|module|defmodule) ((?:N(?:::|\.)){0,6}N)"),
        ("constant", r"([A-Z]\w{1,80}+) {1,40}+= "),
        modifiers="private|protected",
    ),
    "shell": _scripted(
        ("function", r"(?:function|sub) ([\w:-]{1,80}+)"),
        ("function", r"([\w:-]{1,80}+) ?\(\)"),
        ("function", r"([\w.]{1,80}+) ?<- ?function"),
        ("constant", r"([A-Z][A-Z0-9_]{1,80}+)="),
        modifiers="export|readonly",
    ),
    "lua": _scripted(("function", r"function ((?:N[.:]){0,4}N!?)"), modifiers="local", comment=b"--"),
    "sql": Language(
        (
            ("table", r"create (?:\w{1,20} ){0,3}(?:table|view) (?:if not exists )?([\w.\"`\[\]]{1,160})"),
            (
                "function",
                r"create (?:\w{1,20} ){0,3}(?:function|procedure|trigger|index|type) "
                r"(?:if not exists )?([\w.\"`]{1,160})",
            ),
        ),
        comment=b"--",
        leading=(b"--",),
        ignores_case=True,
    ),
    "schema": Language(
        (
            ("type", r"(?:message|service|enum|type|input|interface|model|struct|contract) (N)"),
            ("function", r"(?:rpc|fn|function) (N)"),
            ("setting", r'(?:resource "\w{1,80}"|data "\w{1,80}"|variable|module|output) "([\w-]{1,80})"'),
        ),
        "pub",
    ),
    "settings": _scripted(
        ("section", r"\[\[?([^\n\[\]]{1,120}+)\]"),
        ("setting", r"(?<![ \t]{5})([A-Za-z_][\w.-]{0,80}+)[ \t]{0,40}+[:?+]?[:=]"),
        ("setting", r'(?<![ \t]{5})"([A-Za-z_][\w.-]{0,80}+)" ?[:=]'),
        modifiers="export|ENV|ARG",
    ),
    "other": Language(
        (
            (
                "function",
                r"[(@]?(?:def\w{0,6}+-?|fn|func?|function|sub|proc|procedure|subroutine|mixin) \(?(N[\w-]{0,80})",
            ),
            ("type", r"(?:class|type|data|newtype|struct|interface) (N)"),
            ("function", r"(?<=\n)(?:let (?:rec )?|-spec )(N)"),
            ("function", r"(?<=\n)(N) :: "),
        ),
        ignores_case=True,
    ),
}
PROSE = "prose"
# It has neither definitions nor headings.
PLAIN = "plain"
_SUFFIXES = {
    "python": "py pyi pyx pxd pyw bzl ipynb",
    "javascript": "js jsx mjs cjs ts tsx mts cts vue svelte astro",
    "go": "go",
    "rust": "rs",
    "java": "java cs kt kts scala swift groovy gradle dart",
    "c": "c h cc cpp cxx hh hpp hxx cu cuh m mm ino",
    "php": "php",
    "ruby": "rb rake gemspec ex exs cr gemfile rakefile",
    "shell": "sh bash zsh ksh fish ps1 pl pm r",
    "lua": "lua jl",
    "sql": "sql ddl",
    "schema": "proto graphql gql thrift prisma tf hcl sol zig",
    "settings": "toml ini cfg conf yaml yml json properties env mk makefile dockerfile",
    PLAIN: "csv tsv log jsonl ndjson xml svg po pot map lock diff patch dat out xls xlsx xlsm xlsb ods",
    PROSE: "md mdx markdown rst txt text adoc asciidoc org tex html htm xhtml pdf doc docx odt rtf epub ppt pptx odp"
    " eml mbox msg",
}
_BY_SUFFIX = {suffix: language for language, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_OUTER_SUFFIXES = re.compile(r"\.(?:(?:gz|bz2|xz|zst|in|\d+)(?:\.gz)?)$")
_INTERPRETER = re.compile(
    rb"#![^\n]{0,60}?\b(?:(?P<python>python)|(?P<javascript>node)|(?P<ruby>ruby)|(?P<shell>\w*sh))"
)


def language_of(label: str) -> str:
    stem, _, suffix = _OUTER_SUFFIXES.sub("", label.rpartition("/")[2].lower()).rpartition(".")
    return _BY_SUFFIX.get(suffix) or ("other" if stem and suffix.isalnum() else PROSE)


def language_of_script(text: bytes) -> str | None:
    return found.lastgroup if (found := _INTERPRETER.match(text[:100])) else None
