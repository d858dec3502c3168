"""Writes the compiler's wrapper for one stage, with all that is the same for each of its units."""

import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from forgebuild.plan.task import Task
from forgebuild.plan.toolchain.compiler import Compiler
from forgebuild.plan.toolchain.families import FAMILIES
from forgebuild.spec.profile import Profile
from forgebuild.stage import wrapper
from forgebuild.stage.compile_cache import CompileCache
from forgebuild.stage.tracer.preload import tracer_library, tracer_settings
from forgebuild.stage.workdir.slot import Slot
from forgebuild.system import proc
from forgebuild.system.files import data_digest, file_digest

Settings = dict[str, str | Sequence[str]]  # Shell variables and arrays.

_PACKAGE = Path(__file__).parents[1]


def stage_settings(slot: Slot, profile: Profile, compiler: Compiler) -> Settings:
    """Return the settings that the wrapper needs with or without the cache."""
    path_map = FAMILIES[compiler.family].path_map_flag(profile.compiler, compiler.version)
    return {
        "LAUNCHER": [str(slot.tools / "launcher")] if profile.compiler.launcher else [],
        "WORK_TREE": str(slot.work),
        "TRACER": tracer_library(slot, profile),
        "FORGE_TRACE": tracer_settings(slot),
        "PATH_MAP_FLAG": path_map or "",
        "SYSROOT_IN_FLAGS": "=" if profile.cross or profile.toolchain else "",
        "IS_GCC": "1" if compiler.family == "gcc" else "",
        "IS_FORTRAN": "",
        "CCACHE": "",
    }


def fortran_settings(sysroot: str, empty_folder: Path) -> Settings:
    """Return what differs for Fortran, whose compilers lack several flags of C's."""
    return {
        "IS_FORTRAN": "1",
        "SYSROOT_IN_FLAGS": sysroot,
        "EMPTY_FOLDER": str(empty_folder),
        "PATH_MAP_FLAG": "",
        "LAUNCHER": [],
        "CCACHE": "",
    }


def cache_settings(
    slot: Slot, task: Task, profile: Profile, compile_cache: CompileCache, env: Mapping[str, str]
) -> Settings:
    """Return the further settings for the cache. `env` is what the stage's commands start from."""

    def program(*names: str) -> str:
        found = (shutil.which(name, path=env["PATH"]) for name in names)
        return next(filter(None, found), names[-1])

    facts = {name: fact for name, fact in task.facts.items() if name.startswith("compiler")}
    # A stage's key has only the release of the system's assembler.
    assembler = program("as")
    content = file_digest(assembler) if os.access(assembler, os.R_OK) else ""
    variables = compile_cache.settings() | {"CCACHE_TEMPDIR": str(slot.scratch / "ccache")}
    return {
        "CCACHE": compile_cache.program,
        "CACHE_VARIABLES": [f"{name}={value}" for name, value in variables.items()],
        "CACHE_TOOLS": str(slot.tools / "cache"),
        "SCRATCH": str(slot.scratch / "ccache"),
        "USERS_UMASK": proc.umask(),  # Builds run with 022, which would shut a group out.
        "UNIT_LOG": str(slot.unit_log),
        "IDENTITY": data_digest([wrapper.VERSION, facts, content, profile.compiler.launcher]),
        "COMPILER_FOLDERS": f"{env.get('GCC_EXEC_PREFIX', '')}:{env.get('COMPILER_PATH', '')}",
        "ASSEMBLER": assembler,
        "AWK": program("mawk", "awk"),  # mawk is the quickest.
        "SHA256SUM": program("sha256sum"),
    }


def compiler_script(command: str, settings: Settings, env: Mapping[str, str]) -> str:
    """Return the wrapper for one compiler. It is a single file, since it is read for each unit."""
    # By its path, so that no dependency's program takes the place of the one in the key.
    program, *flags = command.split()
    compiler = [shutil.which(program, path=env["PATH"]) or program, *flags]
    names = ("cross", "flags", "arguments", "cache", "compiler")
    parts = (f"wrapper/{name}.sh" for name in names)
    return joined({"COMPILER": compiler} | settings, "pool/take_job.sh", *parts)


def joined(settings: Settings, *files: str) -> str:
    """Return a script that sets these variables, and goes on with these files of this package."""
    lines = []
    for name, value in settings.items():
        text = shlex.quote(value) if isinstance(value, str) else f"({shlex.join(value)})"
        lines.append(f"{name}={text}")
    return "\n".join([*lines, *((_PACKAGE / file).read_text() for file in files)])
