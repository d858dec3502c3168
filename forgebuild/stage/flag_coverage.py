"""Whether the optimisation level reached the compiler, judged by the build's own record."""

import json
from collections.abc import Collection, Iterator
from pathlib import Path

from forgebuild.plan.toolchain.flags import final_level
from forgebuild.stage.workdir.slot import Slot
from forgebuild.store.store import FlagCoverage
from forgebuild.system.errors import ForgeError

_RECORDS = ("build", "source/build", "source/build/*/*", "source/_skbuild/*/cmake-build")
_UNITS = (".c", ".cc", ".cpp", ".cxx", ".C")


def measure(
    slot: Slot, cflags: str, cxxflags: str, intended: Collection[str]
) -> FlagCoverage | None:
    """Compare each unit's level with ours. Return None if the build system records no commands.

    A unit with one of the `intended` lower levels is not counted.
    """
    for_c, for_cxx = final_level(cflags.split()), final_level(cxxflags.split())
    levels = {name: level for name, level in _levels(slot) if level not in intended}
    cancelled = {}
    for name, level in levels.items():
        asked = for_c if name.endswith(".c") else for_cxx
        # Raising -O2 is a project's own business. Any other change undoes what the user chose.
        if level != asked and (asked, level) != ("-O2", "-O3"):
            cancelled[name] = level or "no level"
    return FlagCoverage(for_c or "", len(levels), cancelled) if levels else None


def complaint(coverage: FlagCoverage | None) -> str | None:
    if not (coverage and coverage.cancelled):
        return None
    name, level = next(iter(coverage.cancelled.items()))
    count = f"{len(coverage.cancelled)} of {coverage.units} files"
    return f"{coverage.level} does not reach {count}: {name} is compiled with {level}"


def require(coverage: FlagCoverage | None) -> None:
    """Refuse a build that holds most files back. Projects do that to single ones, with reason."""
    if coverage and 2 * len(coverage.cancelled) > coverage.units:
        raise ForgeError(
            complaint(coverage) or "",
            "The last level on a command line wins. Patch the build files so that they add none, "
            'or give the recipe max_optimize = "release".',
        )


def _levels(slot: Slot) -> Iterator[tuple[str, str | None]]:
    for folder in _RECORDS:
        for record in slot.work.glob(f"{folder}/compile_commands.json"):
            for file, words in _commands(record):
                if file.endswith(_UNITS):
                    yield file.removeprefix(f"{slot.source}/"), final_level(words)


def _commands(record: Path) -> list[tuple[str, list[str]]]:
    try:
        entries = json.loads(record.read_bytes())
        return [(e["file"], e.get("arguments") or e["command"].split()) for e in entries]
    except (ValueError, KeyError, TypeError, AttributeError):  # Not a file that we can judge by.
        return []
