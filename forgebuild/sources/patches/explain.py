"""Saying why a patch does not apply, and what would make it apply."""

from collections.abc import Sequence
from pathlib import Path

from forgebuild.sources.patches.strip import changed_files, levels_that_fit
from forgebuild.sources.patches.tools import Outcome, would_apply
from forgebuild.spec import diffs
from forgebuild.spec.stage import Patch
from forgebuild.system.errors import ForgeError
from forgebuild.system.text import to_text


def refusal(
    patch: Patch, text: str, folder: Path, strip: int, failures: Sequence[Outcome]
) -> ForgeError:
    """Both sides of each hunk that does not fit, or else what the programs said."""
    diff = diffs.parse(text)
    misfits = next((failure.misfits for failure in failures if failure.misfits), ())
    lines = [
        line
        for name, number in misfits
        for file in changed_files(diff)
        if name in file.names_at(strip) and number <= len(file.hunks) and (folder / name).is_file()
        for line in _compare(name, number, file.hunks[number - 1], folder / name)
    ]
    if not lines:
        lines = [f"  hunk {number} of {name} does not fit" for name, number in misfits]
        lines += [f"  {line}" for failure in failures for line in dict.fromkeys(failure.complaints)]
    message = "\n".join([f"{patch.path} does not apply:", *lines])
    return ForgeError(message, _remedy(patch, text, folder, strip))


def _remedy(patch: Patch, text: str, folder: Path, strip: int) -> str:
    for level in levels_that_fit(changed_files(diffs.parse(text)), folder):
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
