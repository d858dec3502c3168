"""`forge.lock` as it is written: the commit of each git ref, and the packages of each pip list."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import force_setattr

from forgebuild.system.errors import InputError
from forgebuild.system.files import data_digest, read_record

if TYPE_CHECKING:
    from forgebuild.spec.pip_list import PipList

PIP_STAGES = "pip-"  # How the names of a pip list's stages begin.
_MOST_BYTES = 64 << 20


class ResolveInputs(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a pip list was resolved from. The resolution stands for as long as this is the same."""

    requirements: tuple[str, ...]
    local_metadata: tuple[str, ...]
    python: str
    provided: tuple[str, ...]
    # A digest of the constraints, hashes and options. The first release's locks have none, so
    # they match no list, and are converted: the list is resolved again with their pins held.
    settings: str = ""
    indexes: tuple[str, ...] = ()  # A digest of each that the list names: a path may hold a token.

    def __post_init__(self) -> None:
        """Hash the names of indexes, which the list gives, and earlier releases wrote down."""
        digests = (
            n if n.startswith("sha256:") else f"sha256:{data_digest(n)[:16]}" for n in self.indexes
        )
        force_setattr(self, "indexes", tuple(digests))


class Project(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a package's source says about itself."""

    digest: str  # Of the files that say it.
    requires: tuple[str, ...] = ()
    requires_python: str = ""
    build_requires: tuple[str, ...] = ()
    has_build_system: bool = True  # Without that table, it may import anything in the stack.
    compiles: bool = False
    # What `git describe` says of it. Earlier releases wrote a version, which serves as a tag.
    describe: str = msgspec.field(default="", name="scm_version")


class LockedPackage(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    version: str
    file: str = ""
    sha256: str = ""
    address: str = ""  # As it was written, for a package that is from no index.
    commit: str = ""
    extras: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()  # The names of what it imports at run time.
    # The rest is for a package that is built from source.
    project: Project | None = None
    tools: "tuple[LockedPackage, ...]" = ()  # Its build requirements, which only it sees.
    uses: tuple[str, ...] = ()  # The prefix's packages that it is built against.

    def with_tools(self) -> Iterator["LockedPackage"]:
        yield self
        for tool in self.tools:
            yield from tool.with_tools()


class Resolution(msgspec.Struct, frozen=True, omit_defaults=True):
    resolved_for: ResolveInputs
    packages: tuple[LockedPackage, ...]
    python: str = ""  # The interpreter's own version, which its recipe's may not be.
    glibc: str = ""  # The wheels run on this one, and on any later.


class ListedPackages(msgspec.Struct, frozen=True):
    """A stack's pip list, with what the lock has for it on one architecture."""

    pip_list: "PipList"
    arch: str
    resolution: Resolution | None  # None unless the lock covers the list as it is now.


class Pins(msgspec.Struct, frozen=True):
    git: dict[str, dict[str, str]] = {}  # By address, then by branch or tag.
    pip: dict[str, dict[str, Resolution]] = {}  # By stack, then by architecture.


def read_pins(path: Path) -> Pins:
    if path.is_file() and path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path}: larger than 64 MiB", "Restore it, or delete it to lock anew.")
    return read_record(path, Pins) or Pins()
