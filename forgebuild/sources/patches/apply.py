"""Applying a patch exactly, or saying exactly why it does not apply."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from forgebuild.sources.patches.tools import Outcome, git_apply, gnu_patch, would_apply
from forgebuild.spec import diffs
from forgebuild.spec.stage import Patch
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import to_text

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
    """Try GNU patch, which takes most forms, then git, for binary changes and lopsided context."""
    diff = diffs.parse(text)
    _require_complete(patch, diff)
    strip = _strip_level(patch, text, folder) if patch.strip is None else patch.strip
    named = {name for file in diff.files for name in file.names_at(strip)}
    kept_times = _times_to_keep(folder, named)
    if "GIT binary patch" in diff.other_lines:
        tools = [git_apply]
    elif any(re.match(_HIDDEN_FROM_GIT, line) for line in _after_message(diff)):
        tools = [gnu_patch]
    else:
        tools = [gnu_patch, git_apply]
    failures: list[Outcome] = []
    for tool in tools:
        outcome = tool(text, folder, strip, patch.fuzz)
        if outcome.applied:
            _settle(folder, outcome.changed, kept_times)
            return outcome.remarks
        failures.append(outcome)
    raise _refusal(patch, text, folder, strip, failures)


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
    """Return the lines outside hunks, without the commit message, which may say anything."""
    lines = diff.other_lines
    first = next((n for n, line in enumerate(lines) if line.startswith("diff --git ")), 0)
    return lines[first:]


def _times_to_keep(folder: Path, names: Collection[str]) -> dict[Path, int]:
    """Note the times of autotools' inputs whose output the patch changes too.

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


def _strip_level(patch: Patch, text: str, folder: Path) -> int:
    """Find how many leading folders to drop, so that the files are there and the hunks fit."""
    diff = diffs.parse(text)
    changed = _changed_files(diff)
    for file in changed:
        if not _levels_that_fit([file], folder):
            raise ForgeError(
                f"{patch.path} changes {file.new}, which is not in the source",
                "Check that the patch is for this version. If it is for a sub-folder, list it as "
                f'{{ file = "{patch.name}", dir = "FOLDER" }}.',
            )
    levels = _levels_that_fit(changed, folder)
    if len(levels) == 1:
        return levels[0]
    if all(map(_compares_two_trees, diff.files)):
        return 1
    applying = [level for level in levels if would_apply(text, folder, level, patch.fuzz)]
    if len(applying) == 1:
        return applying[0]
    raise ForgeError(
        f"{patch.path} does not show how many leading folders to strip from its paths",
        f'List it as {{ file = "{patch.name}", strip = 0 }}, or with strip = 1.',
    )


def _changed_files(diff: diffs.Diff) -> list[diffs.FileDiff]:
    """List the files that have to be in the source already."""
    made = {file.new for file in diff.files if file.is_new}
    with_changes = [file for file in diff.files if file.hunks or file.is_context_diff]
    return [file for file in with_changes if not made & {file.old, file.new}]


def _levels_that_fit(files: list[diffs.FileDiff], folder: Path) -> list[int]:
    """List each level at which all are found, unless a lower one finds the same files."""
    deepest = max((name.count("/") for file in files for name in (file.old, file.new)), default=-1)
    levels: dict[tuple[frozenset[Path], ...], int] = {}
    for level in range(deepest + 1):
        found = tuple(
            frozenset(folder / n for n in file.names_at(level) if os.path.isfile(folder / n))
            for file in files
        )
        if all(found):
            levels.setdefault(found, level)
    return list(levels.values())


def _compares_two_trees(file: diffs.FileDiff) -> bool:
    """Tell whether it is from `diff -ru old new`."""
    return file.old != file.new and diffs.stripped(file.old, 1) == diffs.stripped(file.new, 1) != ""


def _refusal(
    patch: Patch, text: str, folder: Path, strip: int, failures: Sequence[Outcome]
) -> ForgeError:
    """Show both sides of each hunk that does not fit, or else what the programs said."""
    diff = diffs.parse(text)
    misfits = next((failure.misfits for failure in failures if failure.misfits), ())
    lines = [
        line
        for name, number in misfits
        for file in _changed_files(diff)
        if name in file.names_at(strip) and number <= len(file.hunks) and (folder / name).is_file()
        for line in _compare(name, number, file.hunks[number - 1], folder / name)
    ]
    if not lines:
        lines = [f"  hunk {number} of {name} does not fit" for name, number in misfits]
        lines += [f"  {line}" for failure in failures for line in dict.fromkeys(failure.complaints)]
    message = "\n".join([f"{patch.path} does not apply:", *lines])
    return ForgeError(message, _remedy(patch, text, folder, strip))


def _remedy(patch: Patch, text: str, folder: Path, strip: int) -> str:
    for level in _levels_that_fit(_changed_files(diffs.parse(text)), folder):
        if level != strip and would_apply(text, folder, level, patch.fuzz):
            return f'It applies if you list it as {{ file = "{patch.name}", strip = {level} }}.'
    if would_apply(text, folder, strip, 0, reverse=True):
        return "The source already has this change. Take the patch out of the list."
    for fuzz in range(patch.fuzz + 1, 3):
        if would_apply(text, folder, strip, fuzz):
            return (
                f'It applies if you list it as {{ file = "{patch.name}", fuzz = {fuzz} }}. '
                "Check first that the lines found are the ones that it means."
            )
    return "Correct the patch. `forgebuild patch refresh` moves a series to another version."


def _compare(name: str, number: int, hunk: diffs.Hunk, file: Path) -> list[str]:
    lines = to_text(file.read_bytes(), errors="replace").removesuffix("\n").split("\n")
    at = diffs.closest(hunk, lines)
    found = lines[at : at + max(1, len(hunk.expected))]

    def listed(these: list[str], others: list[str]) -> list[str]:
        visible = str.maketrans({"\r": "\\r", "\t": "\\t"})
        return [f"    {' ' if line in others else '!'} {line.translate(visible)}" for line in these]

    return [
        f"  hunk {number} of {name} expects, at line {hunk.start}:",
        *listed(hunk.expected, found),
        f"  but found, at line {at + 1}:",
        *listed(found, hunk.expected),
    ]
