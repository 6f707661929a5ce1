"""Passwords that only one program's syntax marks as such."""

from collections.abc import Iterator

from gembridge.screening import values
from gembridge.screening.rules.rule import Passage, Rule, compiled, matching
from gembridge.screening.spans import Span

_WORD = rb"""(?: '([^'\n]{1,200}+)' | \\?"([^"\\\n]{1,200}+)\\?" | ([^\s"'\\]{1,200}+) )"""
# Words of a command line, also as a JSON list.
_SPACE = rb"""(?:\ |["'],\ ?["'])"""
_USER = rb"""["']?[^\s:"']{0,80}+:"""
# Each program, and the option that its password follows.
_OPTIONS = (
    (rb"mysql", rb"-p(?=[^\s\"]|\"[^,])"),
    (rb"mariadb", rb"-p(?=[^\s\"]|\"[^,])"),
    (rb"sshpass", rb"-p" + _SPACE + b"?"),
    (rb"login", rb"-p" + _SPACE),
    (rb"mongo", rb"-p" + _SPACE),
    (rb"sqlcmd", rb"-P" + _SPACE),
    (rb"redis-cli", rb"-a" + _SPACE),
    (rb"ldap(?:search|add|modify|delete|whoami)", rb"-w" + _SPACE),
    (rb"zip", rb"-P" + _SPACE),
    (rb"curl", rb"(?:-u|--(?:proxy-)?user)(?:=|" + _SPACE + b")?" + _USER),
    (rb"curl", rb"-b" + _SPACE + rb"""["']?[\w.-]{1,80}+="""),
    (rb"openssl", rb"-pass(?:in|out)?" + _SPACE + rb"pass:"),
)
_IDENTIFIED_BY = rb"""identified\ (?:with\ \w{1,40}\ )? by\ (?=['"][^'"\n]{1,200}+['"](?!\.))"""
_USER_THEN = rb"""\(["'][^"'\n]{1,80}+["'],\ ?(?=["'][^"'\n]{1,200}+["']\))"""
_PIPED_TO_A_LOGIN = rb"\ ?\|(?=\ ?sudo\ -s|[^|\n]{0,200}--password-stdin)"
_VALUE_THEN_NAME = rb'value="([^"\n]{3,200}+)"\ (?:name|key|type)="[\w.]{0,40}password"'
_SECRET_DATA = rb"\n(?P<indent>[+-]?\ {0,20})(?:data|stringData):\r?\n(?:(?:(?P=indent)|[+\ -])\ [^\n]*+\n?)*+"
_ENTRY = rb"""(?m)^[+-]?\ ++(?:[\w.-]++:\ ++)?["']?([^\s"'|>][^\r\n"']*+)"""


def _is_password(value: bytes) -> bool:
    is_ports = bool(compiled(rb"[\d.]+:[\d:]+|\d{1,5}").fullmatch(value))
    return not (is_ports or values.is_placeholder(value) or values.is_setting(value) or values.is_prose(value))


def _option(program: bytes, option: bytes) -> Rule:
    # The search stops at the program's next mention, which is searched from in turn.
    between = rb"(?:(?!%s\S{0,8}\ )(?:[^\n|;&]|(?<=\\)\n)){0,300}?" % program
    pattern = program + rb"""[\w.]{0,12}+["']?,?(?=\ )""" + between + rb"""[\ "']""" + option + _WORD

    def find(passage: Passage) -> Iterator[Span]:
        for found in compiled(pattern).finditer(passage.text):
            if found.lastindex and _is_password(found[found.lastindex]):
                yield found.span(found.lastindex)

    # Only with an option after it, or each `POST /login` in a log would set it off.
    return Rule(program + rb"""[\w.]*["']?,? (?:(?:[^\n]|\\\n)*["' ])?-[a-z-]""", find)


def _kubernetes_secrets(passage: Passage) -> Iterator[Span]:
    """Every value of a Secret, whatever its name."""
    text, start = passage.text, 0
    for boundary in compiled(rb"\n[+-]?(?:---|-\ apiVersion:)|\Z").finditer(text):
        if compiled(rb"kind:\ Secret\s").search(text, start, boundary.end()):
            for data in compiled(_SECRET_DATA).finditer(text, start, boundary.start()):
                for entry in compiled(_ENTRY).finditer(text, text.index(b":", data.start()), data.end()):
                    if not (entry[1].endswith((b":", b"|", b"|-")) or values.is_placeholder(entry[1])):
                        yield entry.span(1)
        start = boundary.start()


RULES = (
    *(_option(program, option) for program, option in _OPTIONS),
    matching(rb"identified (?:with \w+ )?by", _IDENTIFIED_BY + _WORD, _is_password),
    *(
        matching(call + rb"""\(["']""", call + _USER_THEN + _WORD, _is_password)
        for call in (b"auth", b"auth=", b"login")
    ),
    # The addresses of Oracle's and Go's database drivers.
    matching(rb"jdbc:oracle:", rb"jdbc:oracle:\w{1,10}+:\w{1,80}+/([^\s@]{1,200}+)@", _is_password),
    matching(rb"@(?:tcp|unix)\(", rb""":([^\s:"']{1,200}?)@(?:tcp|unix)\(""", _is_password),
    matching(rb"--password-stdin|sudo -s", rb"echo\ (?:-n\ )?" + _WORD + _PIPED_TO_A_LOGIN, _is_password),
    matching(rb'" (?:name|key|type)="[\w.]*password', _VALUE_THEN_NAME, _is_password),
    matching(rb"convertto-securestring ", rb"""convertto-securestring\ (?:-string\ )?(?=["'])""" + _WORD, _is_password),
    # A line of `.pgpass`.
    matching(rb":[56]43\d:", rb":[56]43\d:[\w*-]{1,63}+:[\w*@.-]{1,63}+:(\S{3,}+)", _is_password),
    Rule(rb"kind: Secret\s", _kubernetes_secrets, whole=True),
)
