"""Removes secrets from all that is stored or shown: locks, manifests, logs, reports and scripts.

The rules list what may travel. Of an address, that is its scheme, host and path, and the parts of
a fragment that pip defines.
"""

import re

from forgebuild.system.files import data_digest

# The second form is for a password with a bare slash. A port or a variable after the colon is none.
_LOGIN = re.compile(r"(?<=://)(?:[^/\s]*@|[^/\s:\[]*:(?!\d*/|\$)\S*?@)")
_LOGIN_WITHOUT_SCHEME = re.compile(r"(?<![^\s\"'=])(?!git:)[\w.%-]+:[^\s/@\"']+@(?=[\w-]+[.:]\w)")
_UP_TO_THE_END = r"[^\s\"'<>#]*?(?=[:,.;)]*(?:[\s\"'<>#]|$))"
# HTTP libraries also quote a path and its query without the host.
_QUERY = re.compile(rf"(://[^\s\"'?]*)\?{_UP_TO_THE_END}|(/[\w.%+~-]*)\?[\w%-]+={_UP_TO_THE_END}")
_FRAGMENT_PART = re.compile(
    r"(://[^\s\"'#]*(?:#\S*?)?)[#&](?!(?:egg|subdirectory|sha\d+|md5)=)[\w-]+=[^\s\"'&]*"
)


def without_secrets(text: str) -> str:
    """Return the text without the logins and queries of its addresses."""
    text = _LOGIN_WITHOUT_SCHEME.sub("", _LOGIN.sub("", text))
    return _without_private_fragments(_QUERY.sub(lambda found: found[1] or found[2], text))


def lock_address(address: str) -> str:
    """Return an address that holds no secret, and still changes when it names another file.

    A query may hold a token or choose a version, so a digest takes its place. The user of an SSH
    address stays: it is no secret, and the address does not work without it.
    """
    if not re.match(r"[\w+]*ssh://[^/:]*@", address):
        address = _LOGIN.sub("", address)
    if query := re.match(r"[^?#]*\?(?!hidden-\w+(?:#|$))([^#]*)", address):
        digest = data_digest(query[1])[:8]
        address = f"{address[: query.start(1)]}hidden-{digest}{address[query.end(1) :]}"
    return _without_private_fragments(address)


def _without_private_fragments(text: str) -> str:
    while (shorter := _FRAGMENT_PART.sub(r"\1", text)) != text:
        text = shorter
    return text
