import base64
import json
import os
import random
import string
from pathlib import PurePath
from urllib.parse import quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gembridge.screening import Screener, scrub
from gembridge.screening.credentials import is_credential_file
from gembridge.screening.known import secret_values
from gembridge.settings import load_settings
from gembridge.sources.documents import Skipped
from tests.screening import planted
from tests.sources.samples import read_bytes, read_paths, word, workbook, write

NOISE = "q7Zk2Xv9Lm4Rt8Wb3Nc6Yd1Hf5Jg0PsAe7Uo2Ix9Vz4Kq8Tn"
KEY = "AIza" + NOISE[:35]
BODY = [base64.b64encode(random.Random(line).randbytes(48)).decode() for line in range(3)] + ["c2hvcnQ="]
BEGIN, END = (f"-----{word} RSA PRIVATE KEY-----" for word in ("BEGIN", "END"))
PREFIXES = [
    "AIza",
    "AQ.",
    "ya29.",
    "ghp_",
    "github_pat_",
    "glpat-",
    "xoxb-1",
    "sk_live_",
    "sk-",
    "sk-ant-",
    "hf_",
    "npm_",
]


def masked(text):
    return Screener().mask_text(text)


@pytest.mark.parametrize(
    "secret", [*(prefix + NOISE for prefix in PREFIXES), "AKIA" + NOISE[:16].upper(), f"eyJ{NOISE}.eyJ{NOISE}.{NOISE}"]
)
def test_a_providers_key_is_masked(secret):
    assert masked(f"é use '{secret}', then\n{secret}") == ("é use '[REDACTED]', then\n[REDACTED]", 2)


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("postgres://app:{}@db.test:5432/main", "hunter2"),
        ("redis://:{}@cache.test", "p@ss"),
        ("smtp://me@mail.test:{}@smtp.test/a@b", "a/b#c?d"),
        ("mysql://app:{}@db.test", "a:/b::c:"),
        ("https://go.test:8443/?to=ftp://app:{}@db.test", "hunter2"),
        ("amqp://app:{}@queue.test", "123456"),
        ("Authorization: Bearer {}", NOISE),
        ('"authorization": "Basic {}"', "dXNlcjpwYXNz"),
        ("aws_secret_access_key = {}", NOISE[:20] + "/" + NOISE[20:39]),
        ('{{\\"apiKey\\": \\"{}\\"}}', "0123456789abcdef0a1b2c3d4e5f6a7b"),
        ("GET /a?X-Amz-Signature={}&b=1", NOISE),
        ("https://hooks.slack.com/services/{}", f"T0/B0/{NOISE}"),
        ("AWS_SECRET_ACCESS_KEY={}", "wJalrXUtnFEMI/K7MDENG/bPxRfiCY" + "EXAMPLEKEY"),
        ("SECRET_KEY = '{}'", "django-insecure-8x!k2@v#q9$z7^w1&m4*p0(r5)t3-y6+u=b"),
        ('password: "{}"', "p@9Xk!2#vLq8$Zr7wT1m"),
        ("- DB_PASSWORD={}\n", "Tr0ub4dor&3xK9!mQ2zLp"),
        ('API_KEY: str = "{}"', NOISE),
        ('os.environ["ENCRYPTION_KEY"] = "{}"', NOISE),
        ("<password>{}</password>", NOISE),
        ("Server=db;Pwd={};", NOISE),
        ("Authorization: Token {}", NOISE),
        ("git clone https://{}@git.test/a.git", NOISE),
        ("GET /maps?key={}&q=1", NOISE),
        ("key%3D{}", KEY),
        ("http://host.test:80/?key={}&to=a@b", KEY),
    ],
)
def test_a_secret_is_known_by_what_stands_around_it(text, secret):
    assert masked(text.format(secret)) == (text.format("[REDACTED]"), 1)


@pytest.mark.parametrize("between", ["\n", "\\n", '\\n" +\n    "', "\n2026-01-01 12:00:00 INFO ", "\n# ", " "])
@pytest.mark.parametrize("end", [[END], []])
def test_a_private_key_is_masked_and_every_line_keeps_its_number(between, end):
    text = "before\n" + between.join([BEGIN, *BODY[: 3 + len(end)], *end]) + "\nafter"
    result, count = masked(text)
    assert not any(line[:8] in result for line in BODY)
    assert (count, result.count("\n")) == (1, text.count("\n"))
    assert result.startswith("before\n") and result.endswith("\nafter")


@pytest.mark.parametrize(
    "text",
    [
        "postgres://app:${DB_PASSWORD}@db.test and mysql://{user}:{password}@{host} and a://b:%s@c and a://b:****@c",
        "http://localhost:5173/@vite/client http://[::1]:80/@me http://host:${port}/@fs ssh://git@host.test:22/a.git",
        "token = self.refresh_token_provider_v2\nprivate_key: Ed25519PrivateKey\napi_key = settings.GOOGLE_API_KEY",
        "password = os.environ.get('PASSWORD'); secret: /run/secrets/database-2; max_token = 10000000000000000000",
        "task-management-and-scheduling-for-everyone sk-learn-is-not-a-key-but-a-long-name",
        "commit 3f786850e387550fdab836ed7e6dc881de23001b, id 123e4567-e89b-12d3-a456-426614174000",
        f'if line == "{BEGIN}":\n    inside = True\nelif line == "{END}":',
        'token = "{prefix}-{n2x}:{a1b}{c3d}" secret: "arn:aws:sm:us-east-1:1a2b3c" TOKEN = "[a-z0-9_]+|[A-Z]{2}"',
        "DB_PASSWORD=$POSTGRES_PASSWORD_2 OLDPWD=/home/me/projects/site2 password: '${DB_PASSWORD_V2:-x}'",
        "secret: /nix/store/a7f3c9e1b2d4a7f3c9e1-app/key private_key=keys/a7f3c9e1b2d4/id PWD=/a7f3c9e1b2d4",
        "session_id=123e4567-e89b-12d3-a456-426614174000 Unexpected token: export",
        'package="git+ssh://${origin%%:*}/${origin#*:}${version:+@v$version}" or r"://[^:/]*:([^/]*)@"',
        'pass=1200 PASS=$((PASS+1)) "resetPassword":"Reset" <label for="password">Kennwort</label>',
        "student,pass,score\nann,Distinction,3\n",
        "secret: myapp-tls",
        "Send a Bearer authentication-token-of-your-own.",
    ],
)
def test_ordinary_source_is_left_alone(text):
    assert masked(text) == (text, 0)


PIECES = [KEY, BEGIN, END, *BODY, "\n", " ", "://", "a:", "@", "token=", NOISE, '"', "é", "😀", "Bearer "]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_masking_keeps_lines_and_valid_text_and_lets_no_key_through(text):
    result, _ = masked(text)
    assert result.count("\n") == text.count("\n")
    assert KEY not in result


def test_a_long_variable_is_masked_to_its_end_and_one_inside_a_harmless_value_is_found():
    assert masked(f"DB_PASS=!{NOISE * 20} next") == ("DB_PASS=[REDACTED] next", 1)
    assert masked(f"{'_PASS=' * 100}!{NOISE}") == ("_PASS=[REDACTED]", 1)


def test_scrubbing_takes_known_secrets_whatever_their_shape():
    assert scrub(f"plainword plainwords {KEY}", ["", "plainword", "plainwords"]) == " ".join(["[REDACTED]"] * 3)


def test_a_password_in_the_settings_is_known_even_where_its_url_is_irregular(tmp_path):
    urls = {"GEMBRIDGE_DATABASE_URL": "postgresql://app:pa[ss@word@db.test/a", "HTTPS_PROXY": "me:hunter2@proxy.test:1"}
    assert set(load_settings({"GEMBRIDGE_HOME": str(tmp_path), **urls}).secrets) == {"pa[ss@word", "hunter2"}


@pytest.mark.parametrize(
    "data",
    [f"a {KEY}".encode("utf-16"), word(f"a {KEY}"), workbook(A=[["a", KEY], ["b", "c"]])],
    ids=["utf-16", "docx", "xlsx"],
)
def test_secrets_are_masked_after_extraction(data):
    document = read_bytes(data)
    assert document.redactions == 1
    assert KEY.encode() not in document.text + document.header


@pytest.mark.parametrize(
    "name",
    [
        ".env",
        ".ENV.local",
        "prod.env",
        "id_rsa",
        "id_ed25519.bak",
        "tls.key",
        "a.pem",
        ".npmrc",
        "x/.aws/credentials",
        ".ssh/work",
        "client_secret_1.json",
        "terraform.tfstate.backup",
        ".kube/config",
    ],
)
def test_credential_files_are_known_by_name(name):
    assert is_credential_file(PurePath(name))


@pytest.mark.parametrize(
    "name", [".env.example", "id_rsa.pub", ".ssh/config", "credentials.py", "secrets.md", "env.py", "key.go", "config"]
)
def test_their_lookalikes_are_not(name):
    assert not is_credential_file(PurePath(name))


def test_credential_files_are_withheld_even_when_named_unless_screening_is_off(tmp_path):
    write(
        tmp_path, {".env": "A=1", "deploy": "\n".join([BEGIN, *BODY, END]), "ours/config.yaml": "a: 1", "ours.py": KEY}
    )
    options = {"private": (tmp_path / "ours",)}

    def withheld(items):
        return [item.path for item in items if isinstance(item, Skipped) and item.withheld]

    assert withheld(read_paths(tmp_path, ".", ".env", **options)) == [".env", "deploy", "ours/config.yaml"]
    assert read_bytes(b"A=1", "C:\\app\\.env").withheld
    unscreened = read_paths(tmp_path, ".", screen_secrets=False, **options)
    assert withheld(unscreened) == ["ours/config.yaml"]
    assert unscreened[2].text == KEY.encode()


@pytest.mark.skipif(os.name == "nt", reason="needs links")
@pytest.mark.parametrize(("link", "target"), [("notes.txt", ".env"), (".env", "settings")])
@pytest.mark.parametrize("named", [True, False])
def test_a_link_does_not_disguise_a_credential_file(tmp_path, link, target, named):
    (write(tmp_path, {target: "A=1"}) / link).symlink_to(target)
    [item] = read_paths(tmp_path, link if named else ".")
    assert item.withheld


@pytest.mark.parametrize("name", ["app.log", "app.yaml", ""])
@pytest.mark.parametrize(
    "text",
    [
        "password: {}\n",
        "config.yml:12:  password: {}\n",
        "10:00 login user=ann password={} from=10.0.0.7",
        "user=ann&password={}&next=/home",
        "deploy --password {} --yes",
        '["deploy", "--token", "{}"]',
        "Cookie: lang=en; sessionid={}; a=b",
        '{{"name": "X-Api-Key", "value": "{}"}}',
        '{{"value": "{}", "name": "password"}}',
        '{{"text": "{{\\"password\\":\\"{}\\"}}"}}',
        'Content-Disposition: form-data; name="password"\r\n\r\n{}\r\n--boundary',
        "POSTGRES_PASSWORD: ${{POSTGRES_PASSWORD:-{}}}",
        "machine a.test login ann password {}",
        "db.test:5432:shop:ann:{}",
        "curl -b 'sessionid={}' https://a.test",
        '<wsse:Password Type="text">{}</wsse:Password>',
        '{{"name": "user[password]", "value": "{}"}}',
        'connecting with password "{}"',
        "app:{}@tcp(db.test:3306)/shop",
        "define( 'DB_PASSWORD', '{}' );",
        '#define WIFI_PASSWORD "{}"',
        'char password[] = "{}";',
        'var password string = "{}"',
        'password: Final[str] = "{}"',
        'password = SecretStr("{}")',
        'password: process.env.PW || "{}"',
        "args:\n  - --password\n  - {}\n",
        "deploy --password \\\n  {}",
        "password:\n  {}\n",
        "<password>\n  {}\n</password>",
        '<property value="{}" name="password"/>',
        "echo {} | docker login --password-stdin",
        "PASSWORD_DB={}",
        "my app/secrets.yml:3:{}\n",
        "mysql -u root -p{} shop",
        "requests.get(url, auth=('ann', '{}'))",
        "user,password,role\nann,{},admin\n",
        'user, password, role,\n\n"ann\nlee", {}, admin,\n',
        "User: | ann\nPassword: | {}\n",
        "Host,db1,prod\nUser,ann,\nPassword,{},\n",
        "./deploy/.env:3:{}\n",
        "数据库密码：{}\n",
        "pass\u200bword={}",
        "\\u001b[36mpassword\\u001b[0m={} done",
    ],
)
def test_a_word_is_a_secret_where_a_password_stands(text, name):
    result = Screener().mask_text(text.format("tulips"), name)
    assert result == (text.format("[REDACTED]"), 1)
    assert Screener().mask_text(result[0], name) == (result[0], 0)


def test_a_passphrase_is_masked_to_its_end():
    assert masked("password: correct horse battery  # old\n") == ("password: [REDACTED]  # old\n", 1)


@pytest.mark.parametrize("name", ["app.py", ""])
@pytest.mark.parametrize(
    "text",
    [
        "def login(user: str, password: str, api_key: SecretStr | None = None):\n    password: str\n",
        "connect(password=password, token=self.token, api_key=load_key())",
        "password = getpass('Password: ')\nif password is None:\n    pass\n",
        "parser.add_argument('--password', '-p', help='The password')",
    ],
)
def test_code_that_only_handles_a_password_is_left_alone(text, name):
    assert Screener().mask_text(text, name) == (text, 0)


@pytest.mark.parametrize("alphabet", [planted.BASE62, planted.LETTERS, planted.BASE62 + string.punctuation])
def test_none_of_500_random_passwords_gets_through(alphabet):
    chance = random.Random(0)
    values = [planted.drawn(chance, alphabet, 16) for _ in range(500)]
    result, count = masked("".join(f"db_password={value}\n" for value in values))
    assert (count, [value for value in values if value[:8] in result or value[8:] in result]) == (500, [])


@pytest.mark.slow
def test_fewer_than_one_marked_secret_in_a_hundred_is_missed():
    chance = random.Random(0)
    secrets = [secret for _ in range(100) for secret in planted.marked(chance)]
    missed = [secret for secret in secrets if secret.shows_in(Screener().mask_text(secret.text, secret.name)[0])]
    assert len(missed) < len(secrets) / 100, missed


def test_paths_package_names_and_digests_are_left_alone():
    chance = random.Random(0)
    lines = [line for _ in range(20) for line in planted.lookalikes(chance)]
    # A translation of the word cannot be told from a password.
    assert {text for name, text in lines if Screener().mask_text(text, name)[1]} == {'"password": "Kennwort"\n'}


@pytest.mark.parametrize(
    "printed",
    [str, lambda value: json.dumps(value)[1:-1], quote_plus, lambda value: planted.encoded(f"ann:{value}")],
    ids=["plain", "JSON", "URL", "base64"],
)
def test_a_known_value_is_masked_as_a_program_prints_it_even_with_screening_off(printed):
    value = 'tu"lips & more/roses'
    result, count = Screener((value,), enabled=False).mask_text(f"got {printed(value)} back")
    assert (count, printed(value)[8:-4] in result) == (1, False)


def test_only_variables_that_hold_a_secret_are_known():
    harmless = {"POSTGRES_PASSWORD": "postgres", "TOKEN_TTL": "3600", "PASSWORD_POLICY": "strict", "SESSION": "main"}
    secret = {"GH_PAT": "roses", "DSN": "host=a password=tulips user=b", "URL": "db://a:lilies@c/d"}
    assert set(secret_values({**harmless, **secret}.items())) == {"roses", "tulips", "lilies"}


def test_what_head_prints_of_a_credential_file_is_withheld():
    assert masked("==> .env <==\nA=b\n\n==> a <==\nc\n") == ("==> .env <==\n[REDACTED]\n\n==> a <==\nc\n", 1)


def test_a_short_known_value_is_masked_only_as_a_whole_word():
    assert Screener(("rose",)).mask_text("rose, prose, roses") == ("[REDACTED], prose, roses", 1)


def test_the_secret_variables_of_our_own_environment_are_known_unless_they_are_mere_words(tmp_path):
    environ = {
        "GEMBRIDGE_HOME": str(tmp_path),
        "JIRA_TOKEN": "Tulips-42",
        "PGPASSWORD": "postgres",
        "SITE": "Roses-420",
    }
    screener = Screener.from_settings(load_settings(environ))
    assert screener.mask_text("Tulips-42 postgres Roses-420") == ("[REDACTED] postgres Roses-420", 1)


def test_text_too_dense_to_judge_is_masked_and_keeps_its_ordinary_values():
    result, _ = masked('{"token":"the"}\n' * 5000 + f'pwd=tulips\n{{"token":"{NOISE}"}}')
    assert result == '{"token":"the"}\n' * 5000 + 'pwd=[REDACTED]\n{"token":"[REDACTED]"}'


def test_a_secret_is_found_wherever_a_long_text_is_cut_for_the_search():
    entry = f'{{\n"name": "X-Api-Key",\n"size": 0}}\n{{\n"name": "password",\n"value": "tulips"}}\n{"x" * 301}\n'
    result, count = masked(entry * 3000)
    assert (count, "tulips" in result) == (3000, False)
