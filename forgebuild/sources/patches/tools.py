"""The two programs that apply a diff. Each changes every file that it should, or none."""

import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from forgebuild.sources import git
from forgebuild.spec import diffs
from forgebuild.system.files import PARTIAL
from forgebuild.system.programs import run_program
from forgebuild.system.trees import discard, walk

_GNU_PATCH = (
    *("patch", "--force", "--get=0", "--reject-file=-", "--read-only=ignore"),
    *("--quoting-style=literal", "--version-control=simple"),
)
_PROGRESS = r"patching |checking |Hunk #\d+ |\d+ out of |[|(]|-{9}|The text leading|Perhaps you"


class Outcome(msgspec.Struct, frozen=True):
    """What came of a try. Files are named from the folder that was patched."""

    applied: bool
    changed: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()  # On hunks that applied at another line, or with fuzz.
    misfits: tuple[tuple[str, int], ...] = ()  # Each a file, and the number of a hunk in it.
    complaints: tuple[str, ...] = ()


def gnu_patch(text: str, folder: Path, strip: int, fuzz: int) -> Outcome:
    """Apply it, and undo a failure from the backups, as patch changes one file at a time."""
    with TemporaryDirectory(dir=folder, prefix=PARTIAL) as backups:
        outcome = _gnu_patch(text, folder, strip, fuzz, "--backup", f"--prefix={backups}/")
        saved = [name for name, _ in walk(Path(backups))]
        if not outcome.applied:
            for name in saved:
                _restore(Path(backups, name), folder, name)
    return msgspec.structs.replace(outcome, changed=tuple(saved))


def would_apply(text: str, folder: Path, strip: int, fuzz: int, *, reverse: bool = False) -> bool:
    options = ["--dry-run", "--reverse"] if reverse else ["--dry-run"]
    return _gnu_patch(text, folder, strip, fuzz, *options).applied


def _gnu_patch(text: str, folder: Path, strip: int, fuzz: int, *options: str) -> Outcome:
    env = {name: value for name, value in os.environ.items() if name != "POSIXLY_CORRECT"}
    argv = [*_GNU_PATCH, f"--strip={strip}", f"--fuzz={fuzz}", *options]
    done = run_program(argv, cwd=folder, env=env | {"LC_ALL": "C"}, stdin=os.fsencode(text))
    remarks, misfits, file = [], [], ""
    for line in done.stdout.splitlines():
        if found := re.match(r"patching file (.*?)( \((renamed|copied|read) from .*)?$", line):
            file = found[1]
        elif found := re.match(r"Hunk #(\d+) FAILED", line):
            misfits.append((file, int(found[1])))
        elif found := re.match(
            r"Hunk #(\d+) succeeded at \d+( with fuzz)?.*?(offset [^)]*|$)", line
        ):
            place = f" at {found[3]}" if found[3] else ""
            remarks.append(f"hunk {found[1]} of {file} applied{found[2] or ''}{place}")
    lines = (done.stdout + done.stderr).splitlines()
    complaints = [
        line.removeprefix("patch: **** ") for line in lines if not re.match(_PROGRESS, line)
    ]
    # --force would put a new file's lines in front of those of a file that is already there.
    is_forced = "already exists!  Applying it anyway" in done.stdout
    applied = done.status == 0 and not is_forced and bool(done.stdout)
    return Outcome(applied, (), tuple(remarks), tuple(misfits), tuple(filter(None, complaints)))


def _restore(backup: Path, folder: Path, name: str) -> None:
    """Put a file back. An empty backup stands for a file that the patch made."""
    discard(folder, name)
    if backup.lstat().st_size:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        backup.rename(folder / name)


def git_apply(text: str, folder: Path, strip: int, fuzz: int) -> Outcome:
    diff = diffs.parse(text)
    argv = ["git", "-c", "core.quotePath=false", "apply", "--verbose", "--whitespace=nowarn"]
    argv += ["--numstat", "-z", "--apply", f"-p{strip}"]
    if fuzz:
        context = max((hunk.context for hunk in diff.hunks), default=0)
        argv.append(f"-C{max(0, context - fuzz)}")
    # Inside some outer repository, git would skip every file and report success.
    env = git.environment() | {"GIT_DIR": os.devnull}
    done = run_program(argv, cwd=folder, env=env, stdin=os.fsencode(text))
    remarks, file = [], ""
    for line in done.stderr.splitlines():
        if line.startswith("Checking patch "):
            file = line.removeprefix("Checking patch ").removesuffix("...")
        elif found := re.match(r"Hunk #(\d+) succeeded at \d+ \((offset .*)\)", line):
            remarks.append(f"hunk {found[1]} of {file} applied at {found[2]}")
        elif line.startswith("Context reduced"):
            remarks.append(f"a hunk of {file} applied with fuzz")
    misfits = [
        (name, number)
        for name, start in re.findall(r"(?m)^error: patch failed: (.*):(\d+)$", done.stderr)
        for each in diff.files
        for number, hunk in enumerate(each.hunks, 1)
        if name in each.names_at(strip) and hunk.start == int(start)
    ]
    errors = re.findall(r"(?m)^(?:error|fatal): (?!while searching|patch failed)(.*)", done.stderr)
    return Outcome(
        applied=done.status == 0 and "Skipped patch" not in done.stderr,
        changed=tuple(entry.split("\t", 2)[-1] for entry in done.stdout.split("\0") if entry),
        remarks=tuple(remarks),
        misfits=tuple(misfits),
        complaints=tuple(errors or [done.complaint]),
    )
