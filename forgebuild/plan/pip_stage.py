"""The stage that installs a stack's `pip` list."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from forgebuild.builders import python
from forgebuild.spec.catalog import beside
from forgebuild.spec.recipe import Build
from forgebuild.spec.selection import Selection, StackFile
from forgebuild.spec.stage import PipPackages, PlacedSource, Stage, Wheels
from forgebuild.system.errors import InputError
from forgebuild.toolchain.compiler import Machine

NAME = "pip-packages"


def pip_stage(selection: Selection, others: tuple[str, ...], machine: Machine) -> Stage | None:
    """It depends on all the other stages, so that pip sees what the stack already holds."""
    entries = [(entry, file) for file in selection.lineage for entry in file.stack.pip]
    if not entries:
        return None
    file = selection.lineage[-1].path
    packages = PipPackages(
        stack=selection.name,
        requirements=tuple(_requirement(*pair) for pair in entries if not _is_local(pair[0])),
        local=tuple(_local(*pair) for pair in entries if _is_local(pair[0])),
        arch=machine.arch,
        glibc=selection.profile.glibc or machine.libc,
    )
    return Stage(
        name=NAME,
        version="locked",
        recipe_file=file,
        license="",
        # Other people's packages were not written with relaxed arithmetic in mind.
        optimize="none" if selection.profile.optimize == "none" else "release",
        options={},
        sources=(PlacedSource(packages),),
        patches=(),
        # pip counts its own tools as installed, so a package that needs one must still get it.
        depends=(*others, *python.BUILDER.depends, *python.BUILDER.build_depends),
        build_depends=(),
        requires=(),
        build=Build(system="python"),
        checks=(),
        activate={},
    )


def knowing(stage: Stage, below: Sequence[Stage]) -> Stage:
    """With what its dependencies will install, so that it can be resolved before they are built."""
    (placed,) = stage.sources
    assert isinstance(placed.source, PipPackages)
    interpreter = next((s.version for s in below if s.name in python.BUILDER.depends), "")
    provided = tuple(sorted(package for other in below for package in _packages(other)))
    source = replace(placed.source, python=interpreter, provided=provided)
    return replace(stage, sources=(PlacedSource(source),))


def _packages(stage: Stage) -> tuple[str, ...]:
    sets = [placed.source for placed in stage.sources if isinstance(placed.source, Wheels)]
    wheels = tuple("==".join(f.name.split("-")[:2]) for each in sets for f in each.files)
    is_package = stage.build.system in ("python", "scikit-build")
    return stage.provides or wheels or ((f"{stage.name}=={stage.version}",) if is_package else ())


def _is_local(entry: str) -> bool:
    return entry.startswith((".", "/", "~"))


def _requirement(entry: str, file: StackFile) -> str:
    if not entry[:1].isalnum() or any(character in entry for character in "@/\n"):
        raise InputError(
            f"{file.origin}: pip cannot take {entry!r}",
            'Write a requirement such as "pandas==1.5.3", or a path that starts with "./".',
        )
    return entry


def _local(entry: str, file: StackFile) -> Path:
    if not (path := beside(file.path, entry)).exists():
        raise InputError(
            f"{file.origin}: the pip package {path} is missing",
            "A relative path starts from the folder that holds the stack.",
        )
    return path
