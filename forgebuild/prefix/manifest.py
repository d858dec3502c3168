"""What a prefix says about itself, in `.forgebuild/`."""

import re
from pathlib import Path
from typing import Any

import msgspec

from forgebuild.host.toolchain import TOOLCHAIN_FACT
from forgebuild.prefix.project import CarriedProject
from forgebuild.prefix.runtime import Runtime
from forgebuild.spec.fields import OptionValue
from forgebuild.spec.issues import KnownIssue
from forgebuild.spec.stage import Check
from forgebuild.store.store import FlagCoverage
from forgebuild.system.activity import Activity
from forgebuild.system.errors import Damaged, InputError
from forgebuild.system.files import data_digest, read_or_none, read_record
from forgebuild.system.trees import Contents, is_one_tree
from forgebuild.system.variables import Assignments

MANIFEST = ".forgebuild/manifest.json"
HISTORY = ".forgebuild/history.json"
CHANGES = ".forgebuild/changes.json"
# Present while an update is being put in place. It lists what that may have written.
PENDING = ".forgebuild/pending.json"
PACKAGE_RECORD = re.compile(r"site-packages/([^/-]+)-([^/]+)\.dist-info/METADATA$")


class PatchRecord(msgspec.Struct, frozen=True):
    name: str
    sha256: str


class SourceRecord(msgspec.Struct, frozen=True):
    dir: str
    locations: tuple[str, ...]
    pin: str
    is_archive: bool  # If so, the pin is the checksum of the file.


class StageRecord(msgspec.Struct, frozen=True):
    name: str
    version: str
    summary: str
    license: str
    optimize: str
    flags: tuple[str, ...]
    flushes_denormals: bool
    flag_coverage: FlagCoverage | None = msgspec.field(name="arrival")
    options: dict[str, OptionValue]
    depends: tuple[str, ...]
    requires: dict[str, str]  # What the host provided, each with the version that was found.
    sources: tuple[SourceRecord, ...]
    patches: tuple[PatchRecord, ...]
    checks: tuple[Check, ...]
    check_env: Assignments
    measure: tuple[str, ...]
    harmless_traces: dict[str, str]
    key: str
    output: str
    inputs: dict[str, Any]
    files: Contents
    cpe: str = ""
    is_closed: bool = False  # Others cannot read its recipe, so its commands are left out here.

    @property
    def is_prebuilt(self) -> bool:
        """Whether it came as wheels, which its flags never touched."""
        names = [name for source in self.sources[:1] for name in source.locations]
        return bool(names) and all(name.endswith(".whl") for name in names)

    @property
    def python_packages(self) -> dict[str, str]:
        """The version of each, by name."""
        records = (PACKAGE_RECORD.search(name) for name in self.files if name.endswith("METADATA"))
        return {found[1]: found[2] for found in records if found}


class Manifest(msgspec.Struct, frozen=True):
    stack: str
    profile: str
    optimize: str
    blas: str
    accelerator: str
    compiler: str
    emulator: tuple[str, ...]
    from_host: tuple[str, ...]
    runtime: Runtime
    known_issues: tuple[KnownIssue, ...]
    stages: tuple[StageRecord, ...]
    generated: Contents
    variant: str = ""
    project: CarriedProject | None = None

    @property
    def files(self) -> Contents:
        listings = (*(stage.files for stage in self.stages), self.generated)
        return {name: entry for listing in listings for name, entry in listing.items()}

    @property
    def toolchain(self) -> str:
        """The digest of the toolchain that built it, or nothing if the host's compiler did."""
        facts = self.stages[0].inputs.get("host", {}) if self.stages else {}
        return str(facts.get(TOOLCHAIN_FACT, ""))

    @property
    def developed(self) -> list[str]:
        """The stages that `--develop` built, which may differ from a clean build."""
        return [stage.name for stage in self.stages if "develop" in stage.inputs]

    @property
    def digest(self) -> str:
        """Identifies the build: what its stages installed, and how it is activated."""
        return data_digest([[stage.output for stage in self.stages], self.generated])


class Changes(msgspec.Struct, frozen=True):
    """How the source of a copy differed from its manifest, by its user's doing."""

    files: Contents = {}  # Added or changed.
    removed: tuple[str, ...] = ()
    source: str = ""  # Only a later copy from there may update or remove these files.

    def __bool__(self) -> bool:
        return bool(self.files or self.removed)

    def applied_to(self, listed: Contents) -> Contents:
        gone = set(self.removed)
        return {name: entry for name, entry in listed.items() if name not in gone} | self.files


class Origin(msgspec.Struct, frozen=True, omit_defaults=True):
    """Where, when and how a stage was built."""

    host: str
    finished: str
    seconds: float
    needs: tuple[str, ...]
    taken_from: str = ""  # Its address in a remote, if the build of this prefix did not make it.
    signed_by: str = ""
    compiled: int = 0
    cached: int = 0
    activity: Activity | None = None


class FailedTest(msgspec.Struct, frozen=True):
    test: str
    message: str
    log: str


class SuiteRecord(msgspec.Struct, frozen=True):
    """What one run of a stage's test suite found."""

    name: str
    tier: str
    build: str  # The manifest's digest.
    host: str  # Several, with commas, if the run kept results from other hosts.
    finished: str
    emulated: bool
    altered: bool  # Whether files of the build had been changed or removed.
    passed: int = 0
    failed: int = 0  # Without the known failures.
    known: int = 0
    skipped: int = 0
    seconds: float = 0
    failures: tuple[FailedTest, ...] = ()
    known_failures: dict[str, str] = {}  # The cause of each, by the test's name.
    left_out: dict[str, str] = {}  # The same, for those that are known to crash.
    now_passing: tuple[str, ...] = ()


class History(msgspec.Struct, frozen=True, omit_defaults=True):
    """The only file that differs between two builds of the same thing."""

    stages: dict[str, Origin] = {}
    tests: tuple[SuiteRecord, ...] = ()

    def tests_of(self, manifest: Manifest) -> list[SuiteRecord]:
        """Return the test results of this build, and not of an earlier one in the same folder."""
        return [record for record in self.tests if record.build == manifest.digest]


def read_manifest(prefix: Path) -> Manifest | None:
    manifest = read_record(prefix / MANIFEST, Manifest)
    if manifest:
        require_inside(manifest.files, prefix / MANIFEST)
    return manifest


def require_inside(files: Contents, origin: object) -> None:
    """Refuse a listing that points outside the tree, since it may have come from anywhere."""
    if not is_one_tree(files):
        raise Damaged(f"{origin} lists a path outside the tree", "Get the tree again.")


def whole_manifest(prefix: Path) -> Manifest:
    is_begun = (prefix / ".forgebuild").is_dir() and not (prefix / MANIFEST).exists()
    if is_begun or (prefix / PENDING).exists():
        raise InputError(f"{prefix} is incomplete", "Finish the build or copy that was writing it.")
    if not (manifest := read_manifest(prefix)):
        raise InputError(
            f"{prefix} is not a forgebuild prefix: it has no {MANIFEST}",
            "Give the folder that `forgebuild build` printed.",
        )
    return manifest


def read_history(prefix: Path) -> History:
    return read_or_none(prefix / HISTORY, History) or History()


def read_changes(prefix: Path) -> Changes:
    changes = read_or_none(prefix / CHANGES, Changes) or Changes()
    require_inside(changes.files, prefix / CHANGES)
    return changes
