"""A ccache for a host that has none: conda-forge's build, kept in the state folder or a mirror.

It needs no root and no compiler, and runs on any Linux with glibc 2.17. The user's conda client
knows where the channel is, and checks what it downloads.
"""

import platform
import shutil
from contextlib import suppress
from pathlib import Path

from forgebuild.plan.plan import Plan
from forgebuild.sources.mirror import Mirror
from forgebuild.stage.compile_cache import OLDEST_CCACHE, find_ccache, wants_cache
from forgebuild.system.events import Emit, Notice
from forgebuild.system.files import flush_file_system, replacing
from forgebuild.system.home import Home
from forgebuild.system.programs import run_program

_CLIENTS = ("micromamba", "mamba", "conda")
_PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64", "ppc64le": "linux-ppc64le"}
_IN_MIRROR = "ccache"
_SECONDS = 180
_LONG_CPU_MINUTES = 5


def provide_ccache(
    plan: Plan, home: Home, mirror: Mirror | None, emit: Emit, *, offline: bool
) -> None:
    """For a build on this machine. If that fails, the build goes on without."""
    arch = platform.machine()
    if not _may_install(plan) or find_ccache(home):
        return
    if mirror and (packed := mirror.root / _IN_MIRROR / arch).is_dir():
        _copy(packed, home.own_ccache / arch)
    elif not offline:
        _install(arch, home.own_ccache / arch, emit)


def fetch_ccache(plan: Plan, arch: str, home: Home, mirror: Mirror | None, emit: Emit) -> None:
    """For a long build on other nodes, which may have neither a ccache nor a network."""
    arch = platform.machine() if plan.profile.cross else arch
    minutes = sum(stage.build.cpu_minutes or 0 for stage in plan.stages.values())
    is_for_elsewhere = minutes >= _LONG_CPU_MINUTES and (mirror or arch != platform.machine())
    if not _may_install(plan) or (find_ccache(home) and not is_for_elsewhere):
        return
    if not (folder := home.own_ccache / arch).is_dir():
        _install(arch, folder, emit)
    if mirror and folder.is_dir():
        _copy(folder, mirror.root / _IN_MIRROR / arch)


def _may_install(plan: Plan) -> bool:
    return wants_cache(plan.profile) and plan.profile.cache.install


def _install(arch: str, folder: Path, emit: Emit) -> None:
    client = next(filter(None, map(shutil.which, _CLIENTS)), None)
    if not client or arch not in _PLATFORMS or folder.exists():
        return
    emit(Notice("ccache", f"installing conda-forge's into {folder}"))
    with replacing(folder.with_name(f"{arch}.download")) as scratch:
        argv = ["env", f"CONDA_SUBDIR={_PLATFORMS[arch]}", client, "create", "--yes", "--quiet"]
        argv += ["--prefix", str(scratch), "--override-channels", "--channel", "conda-forge"]
        done = run_program([*argv, f"ccache>={OLDEST_CCACHE}"], timeout=_SECONDS)
        if done.status:
            cause = done.complaint.splitlines()[-1]
            emit(Notice("ccache", f"warning: {client} could not install it: {cause}"))
        else:
            _copy(scratch, folder)


def _copy(origin: Path, folder: Path) -> None:
    """The program finds its libraries by a relative path. Of several jobs, the first one wins."""
    if folder.exists():
        return
    with suppress(OSError), replacing(folder) as scratch:
        for part in ("bin", "lib"):
            shutil.copytree(origin / part, scratch / part, symlinks=True)
        flush_file_system(scratch)
