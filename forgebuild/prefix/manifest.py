"""What a prefix says about itself, in `.forgebuild/`."""

from pathlib import Path
from typing import Any

import msgspec

from forgebuild.prefix.runtime import Runtime
from forgebuild.spec.fields import OptionValue
from forgebuild.system.files import read_record
from forgebuild.system.trees import Contents

MANIFEST = ".forgebuild/manifest.json"
HISTORY = ".forgebuild/history.json"


class PatchRecord(msgspec.Struct, frozen=True):
    name: str
    sha256: str


class CheckRecord(msgspec.Struct, frozen=True):
    run: str
    expect: str | None


class StageRecord(msgspec.Struct, frozen=True):
    name: str
    version: str
    license: str
    optimize: str
    options: dict[str, OptionValue]
    depends: tuple[str, ...]
    patches: tuple[PatchRecord, ...]
    checks: tuple[CheckRecord, ...]
    key: str
    output: str
    inputs: dict[str, Any]
    leftovers: tuple[str, ...]
    files: Contents


class Manifest(msgspec.Struct, frozen=True):
    stack: str
    profile: str
    from_host: tuple[str, ...]
    runtime: Runtime
    stages: tuple[StageRecord, ...]
    generated: Contents

    @property
    def files(self) -> Contents:
        listings = (*(stage.files for stage in self.stages), self.generated)
        return {name: entry for listing in listings for name, entry in listing.items()}


class Origin(msgspec.Struct, frozen=True):
    host: str
    finished: str


class History(msgspec.Struct, frozen=True):
    """The only file that differs between two builds of the same thing."""

    stages: dict[str, Origin]


def read_manifest(prefix: Path) -> Manifest | None:
    return read_record(prefix / MANIFEST, Manifest)
