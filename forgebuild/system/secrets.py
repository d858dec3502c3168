"""Removes secrets from all that is stored or shown: locks, keys, manifests, logs and reports.

The rules list what may travel. Of an address, that is its scheme, host and path, and the parts of
a fragment that pip defines. Of a variable, it is a value made of words, numbers, flags and paths.
Commands are too varied for that, so in them a value goes if its name or its form marks it.

What is stored depends on these rules alone. A build's programs may print a secret anywhere and
without its name, so those that were read are also remembered, and masked in logs and messages.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

WITHHELD = "<withheld>"
_SHORTEST = 6  # A shorter value is a switch, such as `true`, whatever its name.

_END = r"[^\s\"'<>#\\]*?(?=[:,.;)]*(?:[\s\"'<>#\\]|$))"
# Each pattern ends with the group `secret`, which must go. None is compiled before it is needed.
_LOGINS = (
    # The second form is for a password with a bare slash. A port after the colon is none.
    r"://(?P<secret>[^/\s\"]*@|[^/\s\":\[]*:(?!\d*/|\$)[^\s\"]*?@)",
    r"(?<![^\s\"'=])(?!git:)(?P<secret>[\w.%-]+:[^\s/@\"']+@)(?=[\w-]+[.:]\w)",
)
_QUERIES = (
    rf"://[^\s\"'?]*(?P<secret>\?(?!hidden-\w{{8}}\b){_END})",
    # HTTP libraries quote a path and its query without the host.
    rf"/[\w.%+~-]*(?P<secret>\?[\w%-]+={_END})",
)
_FRAGMENT = (
    r"://[^\s\"'#]*(?:#\S*?)??(?P<secret>[#&](?!(?:egg|subdirectory|sha\d+|md5)=)[\w-]+=[^\s\"']*)"
)
_SECRET_NAME = (
    r"(?:TOKEN|SECRETS?|PASS(?:WORD|WD|PHRASE)|CREDENTIALS?|APIKEY|COOKIE"
    r"|(?<![A-Za-z])(?:KEY|PASS|PAT|AUTH))(?![A-Za-z])"
)
_VALUE = r"[\"']?(?P<secret>(?![$/~.<-])[^\s\"';]{6,})"
_IN_COMMANDS = (
    rf"{_SECRET_NAME}[A-Z\d_]*(?::STRING)?={_VALUE}",
    rf"(?i)--[\w-]*?{_SECRET_NAME}[\w-]*={_VALUE}",
    rf"(?i)--[\w-]*(?:token|password|secret|api-?key) +{_VALUE}",
    rf"(?i)(?:authorization: *\w+ +|[\w]-(?:token|key): *){_VALUE}",
    rf"\bcurl\b[^\n]*? (?:-u|--user) +[\"']?[^\s:]*:{_VALUE}",
    r"\b(?P<secret>(?:gh[opsu]_|github_pat_|glpat-|hf_)[A-Za-z\d_-]{20,})",
)
_WORTH_A_LOOK = r"://|@|\?|token|secret|pass|cred|key|cookie|pat\b|pat_|auth|gh._|hf_"
# Tables whose values only travel if they are plain.
_VARIABLES = ("env", "check_env", "cmake")
_FLAG_OR_PATH = r"(?<![^\s:;,='\"])[-/~$][^\s:;,]*"
_PLAIN_WORD = r"\w{1,7}|[A-Za-z]{1,16}\d{0,2}|\d{1,10}"

_known: set[str] = set()


def without_secrets(text: str) -> str:
    """Return the text without the logins, queries and private fragments of its addresses."""
    for pattern in (*_LOGINS, *_QUERIES, _FRAGMENT):
        text = _removed(pattern, text)
    return _with_path_hidden(text)


def lock_address(address: str) -> str:
    """Return an address that holds no secret, and still changes when it names another file.

    A query may hold a token or choose a version, so a digest takes its place. The user of an SSH
    address stays: it is no secret, and the address does not work without it.
    """
    if not re.match(r"[\w+]*ssh://[^/:]*@", address):
        address = _removed(_LOGINS[0], address)
    if query := re.match(r"[^?#]*\?(?!hidden-\w+(?:#|$))([^#]*)", address):
        digest = _digest(query[1])[:8]
        address = f"{address[: query.start(1)]}hidden-{digest}{address[query.end(1) :]}"
    return _with_path_hidden(_removed(_FRAGMENT, address))


def public(data: Any) -> Any:
    """Return text, or the data of a TOML or JSON file, with only what may travel."""
    return _map_values(data, _without)


def public_line(line: str) -> str:
    """Return a line of a file that could not be parsed, with only what may travel."""
    name, _, value = line.partition("=")
    return f"{name}= {WITHHELD}" if is_secret(name, value.strip()) else str(public(line))


def fingerprinted(data: Any) -> Any:
    """Return `public(data)` with a digest beside each gap, so that a key follows the secret."""

    def with_digest(text: str, secrets: list[str]) -> str:
        return f"{_without(text, secrets)}<{_digest(text)[:16]}>" if secrets else text

    return _map_values(data, with_digest)


def is_secret(name: str, value: str) -> bool:
    """Return whether a variable surely holds a secret, and not just a value that is not plain."""
    return bool(_secrets_in(value, name, is_variable=False))


def sure_secrets(data: Any) -> set[str]:
    """Return the secrets that are marked as such and are no ordinary words, to search files for."""
    found: set[str] = set()

    def note(text: str, secrets: list[str]) -> str:
        found.update(secret for secret in secrets if not _is_plain(secret))
        return text

    _map_values(data, note)
    return found


def remember_secrets(data: Any) -> None:
    """Have `masked` hide whatever `public` would take from this data."""

    def note(text: str, secrets: list[str]) -> str:
        for secret in {*secrets, *(s for each in secrets for s in _bare_parts(each))}:
            if len(secret) >= _SHORTEST:
                _known.update((secret, unquote(secret), json.dumps(secret)[1:-1]))
        return text

    _map_values(data, note)


def masked(text: str) -> str:
    """Return the text with each remembered secret withheld."""
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, f"{WITHHELD}@" if secret.endswith("@") else WITHHELD)
    return text


@contextmanager
def masking(log: Path) -> Iterator[Callable[[bytes], None]]:
    """Yield a function that appends to a log, with each remembered secret withheld."""
    held_back = ""

    def write(block: bytes) -> None:
        nonlocal held_back
        text = masked(held_back + os.fsdecode(block))
        # The block may end in the middle of a secret.
        starts = (secret[:length] for secret in _known for length in range(1, len(secret)))
        held_back = max(filter(text.endswith, starts), key=len, default="")
        file.write(os.fsencode(text.removesuffix(held_back)))

    with log.open("ab", buffering=0) as file:
        try:
            yield write
        finally:
            file.write(os.fsencode(held_back))


def _map_values(
    data: Any, change: Callable[[str, list[str]], str], name: str = "", table: str = ""
) -> Any:
    """Return the data with each text changed. `change` also gets the secrets in it."""
    if isinstance(data, str):
        return change(data, _secrets_in(data, name, is_variable=table in _VARIABLES))
    if isinstance(data, dict):
        # The names in these tables are of files and addresses, and say nothing of their values.
        is_named = name not in ("harmless_traces", "wheels", "files", "dependencies")
        return {k: _map_values(v, change, k if is_named else "", name) for k, v in data.items()}
    if not isinstance(data, list | tuple):
        return data
    if name in _VARIABLES and all(isinstance(pair, list | tuple) for pair in data):
        return [[key, _map_values(value, change, key, name)] for key, value in data]
    names = ["", *(_as_option(word) for word in data)]
    return [_map_values(item, change, option) for item, option in zip(data, names, strict=False)]


def _as_option(word: object) -> str:
    """Return the word if it is an option whose value is the next word."""
    return word if isinstance(word, str) and re.fullmatch(r"--[\w-]+", word) else ""


@lru_cache(maxsize=4096)  # Every stage has much the same variables.
def _secrets_in(text: str, name: str, *, is_variable: bool) -> list[str]:
    if len(text) < _SHORTEST:
        return []
    if re.search(_SECRET_NAME, name, re.IGNORECASE) and not _names_a_place(text):
        return [text]
    secrets = []
    if re.search(_WORTH_A_LOOK, text.lower()):
        for pattern in (*_LOGINS, *_QUERIES, _FRAGMENT, *_IN_COMMANDS):
            matches = filter(_is_literal, re.finditer(pattern, text))
            secrets += [found["secret"] for found in matches]
        secrets += _tokens_in_paths(text)
    if is_variable and not secrets and not _is_plain(text):
        return [text]
    return secrets


def _names_a_place(value: str) -> bool:
    """Return whether a value only says where a secret is: in a variable, or in a file."""
    is_path = value.startswith(("/", "~", ".", "--")) and not re.search(r"[A-Za-z\d+]{14}", value)
    return is_path or value.startswith(("$", WITHHELD))


def _is_literal(found: re.Match[str]) -> bool:
    """Return false for an SSH user's name, and for a login that comes from a variable."""
    secret = found["secret"]
    is_ssh_user = found.string.endswith("ssh", 0, found.start()) and ":" not in secret
    return not is_ssh_user and not re.fullmatch(r"([^:]*:)?\$\{?\w+\}?@", secret)


def _is_plain(value: str) -> bool:
    words = re.findall(r"[A-Za-z\d]+", re.sub(_FLAG_OR_PATH, "", value))
    return all(re.fullmatch(_PLAIN_WORD, word) for word in words)


def _without(text: str, secrets: list[str]) -> str:
    """Take the secrets out. An address stays usable by one who has their own login."""
    if text not in secrets:
        text = _with_path_hidden(text)
    for secret in sorted(secrets, key=len, reverse=True):
        is_of_address = secret != text and (secret.endswith("@") or secret[0] in "?#&")
        text = text.replace(secret, "" if is_of_address else WITHHELD)
    return text


def _with_path_hidden(text: str) -> str:
    """Put a digest in place of a token in a path, which may be all that tells two files apart."""
    for token in _tokens_in_paths(text):
        text = text.replace(f"/{token}/", f"/hidden-{_digest(token)[:8]}/")
    return text


def _tokens_in_paths(text: str) -> list[str]:
    """Return the folders of addresses that look random, or follow a folder that announces one."""
    tokens = []
    for path in re.findall(r"https?://[^\s\"'?#/]*(/[^\s\"'?#]*)", text):
        tokens += re.findall(r"/(?:t|token)/([\w-]{16,})/", path)
        tokens += filter(_looks_random, re.findall(r"/([\w-]{14,})(?=/)", path))
    return tokens


def _looks_random(name: str) -> bool:
    """Tell a token from a checksum, which has one case, and from a name, which has longer words."""
    part = max(re.split("[_-]", name), key=len)
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", part)
    return (
        len(part) >= 14 and part not in (part.lower(), part.upper()) and 3 * len(words) > len(part)
    )


def _bare_parts(secret: str) -> Iterator[str]:
    """Yield the parts of a login or a query that are no ordinary words, and so safe to mask."""
    return (part for part in re.split(r"[:@?#&=]", secret) if not _is_plain(part))


def _removed(pattern: str, text: str) -> str:
    return re.sub(pattern, lambda found: found[0][: found.start("secret") - found.start()], text)


def _digest(text: str) -> str:
    return hashlib.sha256(json.dumps(text).encode()).hexdigest()
