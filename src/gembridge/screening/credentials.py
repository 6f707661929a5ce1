"""Files that exist to hold secrets, and are withheld whole."""

import re
from pathlib import PurePath

_NAME = re.compile(
    r"""
      \.env([._-].*)? | .+\.env | \.envrc | \.flaskenv | \.dev\.vars
    | id_(rsa|dsa|ecdsa|ed25519)([_-][^.]*)? | ssh_host_\w+_key
    | .+\.(pem|key|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx?|keychain(-db)?|ovpn|tfstate|tfvars(\.json)?|kubeconfig)
    | [._]netrc | \.(npmrc|pypirc|pgpass|my\.cnf|htpasswd|git-credentials|dockercfg|s3cfg|boto|vault-token)
    | kubeconfig | pgpass\.conf | secring\.gpg | oauth_creds\.json | application_default_credentials\.json
    | \.?(credentials|secrets?)\.(json|ya?ml|toml|ini|cfg|csv|properties|tfrc\.json)
    | (client_secret|service[_-]?account|.*firebase-adminsdk).*\.json | .*accesskeys\.csv
    """,
    re.VERBOSE | re.DOTALL,
)
_PLACE = re.compile(
    r"""
    (^|/)( \.ssh/(?!config$|known_hosts|.*\.pub$) | \.(gnupg|password-store|azure|config/gcloud)/
         | ( \.(aws|gem|cargo)/credentials | \.kube/config | \.docker/config\.json | gh/hosts\.yml
           | \.(codex|composer)/auth\.json | etc/g?shadow-? | proc/.+/environ )$ )
    """,
    re.VERBOSE,
)
_COPY = re.compile(r"(\.(bak|backup|old|orig|save|txt)|~| copy| \(\d+\))$")
_COMPRESSED = re.compile(r"\.(gz|bz2|xz|zst)$")
_TEMPLATE = re.compile(r"[._-](example|sample|template|dist)(\.|$)")
_PRIVATE_KEY = re.compile(
    rb"\s*(-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----\s|PuTTY-User-Key-File-\d"
    rb'|\{\s*"type":\s*"(service_account|authorized_user)")'
)


def is_credential_file(path: PurePath) -> bool:
    """By its name and place. A template such as `.env.example` is not one."""
    return is_credential_path(path.as_posix())


def is_credential_path(path: str) -> bool:
    """The same, for a path written with `/`."""
    path = _COMPRESSED.sub("", path.lower())
    name = path.rpartition("/")[2]
    if (_NAME.fullmatch(name) or _NAME.fullmatch(_COPY.sub("", name))) and not _TEMPLATE.search(name):
        return True
    return bool(_PLACE.search(path))


def is_private_key(text: bytes) -> bool:
    """A key file under any name."""
    return len(text) < 1 << 15 and bool(_PRIVATE_KEY.match(text))
