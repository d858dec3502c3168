"""The little that a build inherits from the user's shell, and the less that a check does."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec.structs import replace

from forgebuild.host.modules import SEARCH_PATHS
from forgebuild.host.site import OF_THE_USER, Site, profile_modules, profile_site
from forgebuild.host.toolchain import toolchain_folder
from forgebuild.spec.profile import Profile

COMPILERS = ("CC", "CXX", "FC", "MPICC", "MPICXX")
# Build systems search beside each PATH entry, and would link these environments' libraries.
ACTIVE_ENVIRONMENTS = ("VIRTUAL_ENV", "CONDA_PREFIX", "FORGEBUILD_PREFIX")
# Not Slurm's, with which mpiexec would refuse a second rank in a job of one task.
_OF_A_JOB = re.compile(r"PJM_\w+|PLE_\w+|\w+_VISIBLE_DEVICES")
_LOADER_SETTINGS = ("LD_LIBRARY_PATH", "LD_PRELOAD")


def inherited_environment(profile: Profile, externals: Site | None = None) -> dict[str, str]:
    """Return what a build starts from: kept variables, the profile's modules, then externals."""
    names = ("PATH", *OF_THE_USER, *profile.keep_env)
    env = {"PATH": os.defpath} | {name: os.environ[name] for name in names if name in os.environ}
    env |= job_variables() | _rust_folders()
    site = profile_site(profile)
    if loaded := profile_modules(profile):
        env |= {name: value for name, value in loaded.shell.items() if name in env}
        # This PATH has them already, each at the end that its module chose.
        placed = loaded.paths.get("PATH", ())
        rest = tuple(folder for folder in site.paths.get("PATH", ()) if folder not in placed)
        site = replace(site, paths=site.paths | {"PATH": rest})
    site = site.plus(externals or Site())
    env |= site.kept | site.variables
    env |= {name: _joined([*folders, env.get(name, "")]) for name, folders in site.paths.items()}
    env |= site.flags_for_externals(env)
    active = {Path(os.environ[name], "bin") for name in ACTIVE_ENVIRONMENTS if name in os.environ}
    folders = (f for f in env["PATH"].split(":") if f.startswith("/") and Path(f) not in active)
    env = {name: value for name, value in env.items() if value}
    if toolchain := toolchain_folder(profile):
        return with_usable_tmpdir(env) | {"PATH": _joined([f"{toolchain}/bin", *folders])}
    return with_usable_tmpdir(env) | {"PATH": _joined(folders)}


def _rust_folders() -> dict[str, str]:
    """Return where the user's cargo has its toolchain and crates, as builds get another HOME."""
    usual = {"RUSTUP_HOME": "~/.rustup", "CARGO_HOME": "~/.cargo"}
    folders = {name: os.environ.get(name) or os.path.expanduser(usual[name]) for name in usual}
    return {name: folder for name, folder in folders.items() if os.path.isdir(folder)}


def with_usable_tmpdir(env: Mapping[str, str]) -> dict[str, str]:
    """Drop a TMPDIR that cannot be written here, as when a job has the login node's."""
    return {n: v for n, v in env.items() if n != "TMPDIR" or os.access(f"{v}/.", os.W_OK)}


def job_variables() -> dict[str, str]:
    """Return what tells the MPI and GPU programs of a check their share of the machine."""
    return {name: os.environ[name] for name in filter(_OF_A_JOB.fullmatch, os.environ)}


def with_inherited_paths(env: Mapping[str, str], inherited: Mapping[str, str]) -> dict[str, str]:
    """Put the site's search paths and flags after a stage's own, which would hide them."""
    merged = dict(env)
    for name, value in inherited.items():
        if name in (*SEARCH_PATHS, "LD_RUN_PATH") and name != "PATH":
            merged[name] = _joined([env.get(name, ""), value])
        elif name in ("CPPFLAGS", "LDFLAGS") and value not in env.get(name, ""):
            merged[name] = f"{env.get(name, '')} {value}"
    return merged


def without_builders_libraries(env: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Return a check's environment, in which only `activate` leads programs to libraries.

    Compilers may need the others in order to start, so each gets a script in `folder`.
    """
    merged = {name: value for name, value in env.items() if name not in _LOADER_SETTINGS}
    if libraries := env.get("LD_LIBRARY_PATH"):
        for name in COMPILERS:
            command, *flags = env[name].split()
            if not (program := shutil.which(command, path=env["PATH"])):
                continue
            (script := folder / name / Path(program).name).parent.mkdir(parents=True, exist_ok=True)
            setting = shlex.quote(f"LD_LIBRARY_PATH={libraries}")
            script.write_text(f'#!/bin/sh\nexec env {setting} {shlex.quote(program)} "$@"\n')
            script.chmod(0o755)
            merged[name] = " ".join([str(script), *flags])
    return merged


def _joined(lists: Iterable[str]) -> str:
    """Join search paths without empty entries, which would mean the current folder."""
    return ":".join(dict.fromkeys(entry for text in lists for entry in text.split(":") if entry))
