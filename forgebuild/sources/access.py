"""Which places fetching may reach."""

import os
from urllib.parse import urlsplit

import msgspec

from forgebuild.spec.profile import Profile


class Unavailable(Exception):
    """One location could not supply a file; the next may."""


class TransientError(Unavailable):
    """The same location may do better in a moment, or after the seconds that it has asked for."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class BadStart(Exception):
    """What an earlier try left cannot be the start of this file."""


class Access(msgspec.Struct, frozen=True):
    registries_only: bool = False
    offline: bool = False
    debian_mirror: str | None = None

    @classmethod
    def of(cls, profile: Profile, *, offline: bool = False) -> "Access":
        by_variable = os.environ.get("FORGEBUILD_REGISTRIES_ONLY", "") not in ("", "0")
        debian_mirror = os.environ.get("FORGEBUILD_DEBIAN_MIRROR") or profile.debian_mirror
        return cls(profile.registries_only or by_variable, offline, debian_mirror)

    def allow_registry(self) -> None:
        if self.offline:
            raise Unavailable("not tried, because of --offline")

    def allow(self, address: str) -> None:
        host = _host(address)
        if host is None:
            return
        self.allow_registry()
        if self.registries_only and host not in ("localhost", "127.0.0.1", "::1"):
            raise Unavailable(
                "not tried, because fetching is confined to this machine's registries"
            )


def _host(address: str) -> str | None:
    """Return the address's host, or None for a file on this machine."""
    if address.startswith(("file://", "/")):
        return None
    if "://" in address:
        # Parsers disagree on where a backslash ends the host, so it counts as no known host.
        return "" if "\\" in address else urlsplit(address).hostname or ""
    return address.partition(":")[0].rpartition("@")[2]  # git's user@host:path
