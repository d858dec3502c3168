"""Where a suite runs: its tests, its test-only packages, and a private copy of the prefix."""

import os
import socket
import time
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from msgspec.structs import asdict, replace
from packaging.utils import canonicalize_name

from forgebuild.evidence.suites.results import ShardResult, cases_of
from forgebuild.evidence.suites.suite import Shard, Suite
from forgebuild.evidence.verify import check_environment
from forgebuild.host.emulation import with_preload
from forgebuild.prefix.checks import run_check
from forgebuild.prefix.manifest import Manifest, StageRecord
from forgebuild.sources.archives import inside
from forgebuild.sources.fetcher import Fetcher
from forgebuild.sources.patches.apply import apply_patch
from forgebuild.spec.stage import Check, PlacedSource
from forgebuild.system.errors import CommandFailed, ForgeError
from forgebuild.system.files import fresh_folder, real_path, remove
from forgebuild.system.process import Supervisor
from forgebuild.system.stop import Stop


class _Hung(Exception):
    """A command ran past its timeout."""


class Workspace(msgspec.Struct, frozen=True):
    suite: Suite
    manifest: Manifest  # Of the copy.
    copy: Path
    folder: Path
    tier: str
    timeout: float
    stop: Stop

    @property
    def record(self) -> StageRecord:
        return next(stage for stage in self.manifest.stages if stage.name == self.suite.name)

    def lay_out(self, fetcher: Fetcher) -> None:
        """Put the tests, the test-only packages and the suite's own files in place."""
        for name in ("tests", "packages", "files"):
            fresh_folder(self.folder / name)
        if self.suite.from_source:
            self._take_tests(fetcher)
        if self.suite.wheels:
            self._unpack_wheels(self.suite.wheels, fetcher)
        for name, text in self.suite.files.items():
            (self.folder / "files" / name).write_bytes(os.fsencode(text))
        (self.folder / "left-out").write_text("".join(f"{t}\n" for t in self.suite.left_out))

    def prepare(self, log: Path) -> None:
        if self.suite.prepare:
            self._run_step("prepare", self.suite.prepare, log)

    def discover(self, log: Path) -> list[str]:
        """Return the further test files of the full tier."""
        if not self.suite.discover:
            return []
        self._run_step("discover", f'{{\n{self.suite.discover}\n}} > "$SUITE/../discovered"', log)
        lines = os.fsdecode((self.folder / "discovered").read_bytes()).splitlines()
        if not (files := [line for line in lines if line.strip()]):
            raise ForgeError(
                f"{self.suite.path}: 'discover' printed no test file", "Correct that command."
            )
        return files

    def run(self, shard: Shard, key: str, log: Path) -> ShardResult:
        started = time.monotonic()
        with TemporaryDirectory(dir=self.folder) as scratch:
            report = Path(scratch, "report.xml")
            given = {"FILE": shard.file, "PART": shard.part, "PARTS": shard.parts, "REPORT": report}
            status = self._status(self.suite.run, {n: str(v) for n, v in given.items()}, log)
            cases = cases_of(self.suite, shard, report, status)
        host, seconds = socket.gethostname(), time.monotonic() - started
        return ShardResult(**asdict(cases), key=key, host=host, seconds=seconds, log=str(log))

    def _take_tests(self, fetcher: Fetcher) -> None:
        """Take only the named parts, so that no test imports the package from its source."""
        source, stage = self.folder / "source", self.suite.stage
        if self.suite.own_source:
            self._unpack(self.suite.own_source, source, fetcher)
        else:
            fetcher.lay_out(stage, [each.pin for each in self.record.sources], source)
            for patch in stage.patches:
                apply_patch(patch, source)
        for name in self.suite.from_source:
            if not os.path.lexists(inside(source, name)):
                raise ForgeError(
                    f"{self.suite.path}: the source of {stage.name} has no {name!r}",
                    "Correct 'from_source'.",
                )
            destination = inside(self.folder / "tests", name)
            remove(destination)
            destination.parent.mkdir(parents=True, exist_ok=True)
            inside(source, name).rename(destination)
        remove(source)

    def _unpack_wheels(self, wheels: PlacedSource, fetcher: Fetcher) -> None:
        """Unpack all but those that the prefix has, since its own version is under test."""
        installed = {canonicalize_name(n) for s in self.manifest.stages for n in s.python_packages}
        self._unpack(wheels, self.folder / "wheels", fetcher)
        for wheel in sorted((self.folder / "wheels").iterdir()):
            if canonicalize_name(wheel.name.partition("-")[0]) not in installed:
                with zipfile.ZipFile(wheel) as archive:
                    archive.extractall(self.folder / "packages")

    def _unpack(self, placed: PlacedSource, to: Path, fetcher: Fetcher) -> None:
        pin = fetcher.known_pin(placed.source)
        assert pin, "it was fetched"
        fetcher.lay_out(replace(self.suite.downloads, sources=(placed,)), [pin], to)

    def _run_step(self, key: str, command: str, log: Path) -> None:
        if self._status(command, {}, log) != 0:
            raise ForgeError(f"{self.suite.path}: '{key}' failed", f"Its output is in {log}")

    def _status(self, command: str, variables: dict[str, str], log: Path) -> int | None:
        """Run a command in the activated copy. Return None if it had to be ended as hung."""
        deadline = time.monotonic() + self.timeout

        def watch_the_clock() -> None:
            if time.monotonic() > deadline:
                raise _Hung

        remove(log)
        # Outside the state folder, since the path of a Unix socket has room for 107 bytes.
        with TemporaryDirectory(prefix="forgebuild-", ignore_cleanup_errors=True) as name:
            home = real_path(name)
            env = self._environment(home) | variables
            supervisor = Supervisor(str(log), log, self.stop, on_tick=watch_the_clock)
            check = Check(f'cd "$SUITE/../tests"\n{command}', None, {})
            try:
                run_check(check, home / "start", env, supervisor)
            except _Hung:
                return None
            except CommandFailed as failure:
                return failure.status
        return 0

    def _environment(self, home: Path) -> dict[str, str]:
        env = check_environment(self.copy, self.manifest, self.record, home)
        del env["PYTHONDONTWRITEBYTECODE"]  # The copy is ours to write to.
        (home / "tmp").mkdir()
        return with_preload(env, home) | {
            "PREFIX": str(self.copy),
            "TMPDIR": str(home / "tmp"),
            "TIER": self.tier,
            "SUITE": str(self.folder / "files"),
            "LEFT_OUT": str(self.folder / "left-out"),
            "PYTHONPATH": f"{self.folder / 'packages'}:{self.folder / 'files'}",
            "PYTHONUNBUFFERED": "1",  # Or a crash takes the end of the log with it.
            "PYTHONHASHSEED": "0",  # Or the parts of a file could collect different tests.
            "OMP_NUM_THREADS": "1",  # A shard has one job of the pool.
        }
