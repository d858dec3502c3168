"""Applying a patch exactly, or saying exactly why it does not apply."""

import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from forgebuild.sources.patches.explain import refusal
from forgebuild.sources.patches.strip import strip_level
from forgebuild.sources.patches.tools import Outcome, git_apply, gnu_patch
from forgebuild.spec import diffs
from forgebuild.spec.stage import Patch
from forgebuild.system.errors import ForgeError

# Changes that a diff mentions without holding them. Both programs pass over these in silence.
_NOT_CARRIED = {
    r"Binary files .* differ": "Write it with `git diff --binary`.",
    r"Only in [^ :]+(/[^:]*)?: |File .* is a .* while file |Symbolic links .* differ": (
        "Write it with `diff -ruN`, or with `git diff`."
    ),
    r"\d+(,\d+)?[acd]\d+(,\d+)?$": "That is a diff without context. Write it with `diff -u`.",
    r"(index \S+|(new|deleted) file mode) 160000": (
        "A patch cannot move a submodule. Put that commit in [[extra_sources]]."
    ),
}
# The first line of a hunk in a context diff, or in a diff that was indented.
_HIDDEN_FROM_GIT = r"\*{15}$|\s+@@ -\d"


def apply_patch(patch: Patch, tree: Path) -> list[str]:
    """Apply it to the tree. Returns a remark for each hunk that moved or needed fuzz."""
    if diffs.digest(data := patch.path.read_bytes()) != patch.sha256:
        raise ForgeError(f"{patch.path} changed during the build", "Run the same command again.")
    if not (folder := tree / patch.dir).is_dir():
        raise ForgeError(
            f"{patch.path} is for the folder {patch.dir}, which the source does not have",
            "Correct the patch's dir.",
        )
    likely, *others = diffs.readings(data)
    try:
        return _apply_all(patch, likely, folder)
    except ForgeError:
        for text in others:
            with suppress(ForgeError):
                return _apply_all(patch, text, folder)
        raise


def _apply_all(patch: Patch, text: str, folder: Path) -> list[str]:
    if not text.endswith("\n"):  # Lost when it was pasted.
        text += "\n"
    return [remark for commit in diffs.messages(text) for remark in _apply(patch, commit, folder)]


def _apply(patch: Patch, text: str, folder: Path) -> tuple[str, ...]:
    """GNU patch takes the most forms. git adds binary changes, and hunks with lopsided context."""
    diff = diffs.parse(text)
    _require_complete(patch, diff)
    strip = strip_level(patch, text, folder) if patch.strip is None else patch.strip
    named = {name for file in diff.files for name in file.names_at(strip)}
    kept_times = _times_to_keep(folder, named)
    tools = [] if "GIT binary patch" in diff.other_lines else [gnu_patch]
    if not (tools and any(re.match(_HIDDEN_FROM_GIT, line) for line in _after_message(diff))):
        tools.append(git_apply)
    failures: list[Outcome] = []
    for tool in tools:
        outcome = tool(text, folder, strip, patch.fuzz)
        if outcome.applied:
            _settle(folder, outcome.changed, kept_times)
            return outcome.remarks
        failures.append(outcome)
    raise refusal(patch, text, folder, strip, failures)


def _require_complete(patch: Patch, diff: diffs.Diff) -> None:
    if diff.strays:
        raise ForgeError(
            f"{patch.path} has a line beyond the end of its hunk: {diff.strays[0] or '(blank)'}",
            "Correct the counts in that hunk's @@ line, or remove the line.",
        )
    if any(hunk.start > 1 and not hunk.expected for hunk in diff.hunks):
        raise ForgeError(
            f"{patch.path} has a hunk without context lines, so its place cannot be verified",
            "Write it with `diff -u`, and not -U0.",
        )
    for pattern, hint in _NOT_CARRIED.items():
        for line in _after_message(diff):
            if re.match(pattern, line):
                raise ForgeError(
                    f"{patch.path} names a change that it cannot make: {line}",
                    f"{hint} If that change is not wanted, remove the line.",
                )


def _after_message(diff: diffs.Diff) -> list[str]:
    """What comes before git's first header is a commit message, and may say anything."""
    lines = diff.other_lines
    first = next((n for n, line in enumerate(lines) if line.startswith("diff --git ")), 0)
    return lines[first:]


def _times_to_keep(folder: Path, names: Collection[str]) -> dict[Path, int]:
    """The times of autotools' inputs whose output the patch changes too.

    With a new time, make would run the very version of autotools that made the release.
    """
    paths = {folder / name for name in names}

    def has_patched_output(path: Path) -> bool:
        if path.suffix == ".am":
            return path.with_suffix(".in") in paths
        is_input = path.suffix == ".m4" or path.name in ("configure.ac", "configure.in")
        return is_input and any(parent / "configure" in paths for parent in path.parents)

    return {p: p.stat().st_mtime_ns for p in paths if has_patched_output(p) and p.is_file()}


def _settle(folder: Path, changed: Collection[str], kept_times: Mapping[Path, int]) -> None:
    """Make modes independent of the umask, and times of the order of files in the patch."""
    files = [p for name in changed if (p := folder / name).is_file() and not p.is_symlink()]
    now = max((path.stat().st_mtime_ns for path in files), default=0)
    for path in files:
        path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
        os.utime(path, ns=(kept_times.get(path, now),) * 2)
