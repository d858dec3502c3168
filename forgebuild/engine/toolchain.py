"""The programs that forgebuild brings from conda-forge: a profile's toolchain, and ccache.

Both are locked downloads, which are mirrored like any source. A build needs its toolchain, but
goes on without ccache.
"""

import platform
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from forgebuild.engine.request import Request, make_request
from forgebuild.host.toolchain import adapt, toolchain_folder, toolchain_packages
from forgebuild.sources.access import Access
from forgebuild.sources.fetcher import Fetcher
from forgebuild.sources.mirror import Mirror
from forgebuild.spec.catalog import BUNDLED
from forgebuild.spec.document import Document
from forgebuild.spec.profile import Toolchain
from forgebuild.spec.stage import Archive
from forgebuild.stage.compile_cache import OLDEST_CCACHE, find_ccache, wants_cache
from forgebuild.system.errors import ForgeError, Stopped
from forgebuild.system.events import (
    Emit,
    Notice,
    StageIdle,
    StepStarted,
    download_progress,
)
from forgebuild.system.files import read_or_none, write_record
from forgebuild.system.stop import Stop

_RETRY_SECONDS = 24 * 3600
_LONG_CPU_MINUTES = 5


class _CcacheLock(msgspec.Struct, frozen=True):
    packages: dict[str, str]


def with_toolchain(request: Request, fetcher: Fetcher, emit: Emit, stop: Stop) -> Request:
    """Install the profile's toolchain if it is missing, and return the request that has it."""
    profile = request.plan.profile
    folder, packages = toolchain_folder(profile), toolchain_packages(profile, platform.machine())
    if not folder or not packages or folder.is_dir():
        return request
    from forgebuild.sources import conda

    emit(Notice("toolchain", f"installing {len(packages)} packages from conda-forge in {folder}"))
    with request.home.in_use(stop):
        conda.install(_fetch("toolchain", packages, fetcher, emit, stop), folder, stop, adapt)
    return replace(make_request(request.selection), arguments=request.arguments)


def provide_ccache(
    request: Request, mirror: Mirror | None, emit: Emit, stop: Stop, *, offline: bool
) -> None:
    """Install ccache for a build on this machine, if it has none.

    After a failure the network is left alone for a day, since each try may take minutes.
    """
    folder = request.home.own_ccache / platform.machine()
    if not _wants_ccache(request) or folder.is_dir() or find_ccache(request.home):
        return
    from forgebuild.sources import conda

    failure = folder.with_suffix(".failed")
    has_failed = failure.exists() and time.time() - failure.stat().st_mtime < _RETRY_SECONDS
    offline = offline or has_failed or not _may_ask_for_ccache(request)
    fetcher = request.fetcher(stop, offline=offline, mirror=mirror)
    try:
        packages = _ccache_packages(request, platform.machine(), fetcher, mirror)
        conda.install(_fetch("ccache", packages, fetcher, emit, stop), folder, stop)
    except Stopped:
        raise
    except (ForgeError, OSError) as error:
        if not offline:
            _warn_of_ccache(error, emit)
            with suppress(OSError):
                write_record(failure, {})
    else:
        emit(Notice("ccache", f"installed conda-forge's in {folder}"))


def fetch_toolchain(
    request: Request, fetcher: Fetcher, emit: Emit, stop: Stop, mirror: Mirror | None = None
) -> None:
    """Download the toolchain for nodes that have no network, and add it to `mirror`."""
    for arch in _building_machines(request):
        packages = toolchain_packages(request.plan.profile, arch)
        _fetch("toolchain", packages, fetcher, emit, stop, mirror)


def fetch_ccache(
    request: Request, fetcher: Fetcher, emit: Emit, stop: Stop, mirror: Mirror | None = None
) -> None:
    """Download ccache if this machine lacks it, or if a long build will run on other nodes."""
    if not _wants_ccache(request) or not _may_ask_for_ccache(request):
        return
    machines = _building_machines(request)
    minutes = sum(stage.build.cpu_minutes or 0 for stage in request.plan.stages.values())
    is_for_elsewhere = bool(mirror) or machines != [platform.machine()]
    if find_ccache(request.home) and not (is_for_elsewhere and minutes >= _LONG_CPU_MINUTES):
        return
    for arch in machines:
        try:
            packages = _ccache_packages(request, arch, fetcher, mirror)
            _fetch("ccache", packages, fetcher, emit, stop, mirror)
        except Stopped:
            raise
        except ForgeError as error:
            _warn_of_ccache(error, emit)
            continue
        if mirror:
            write_record(_lock_file(mirror.root, arch), _CcacheLock(dict(packages)))


def _building_machines(request: Request) -> list[str]:
    """Return the architectures on which the profile can build."""
    profile = request.plan.profile
    machines = {platform.machine() if profile.cross else request.machine.arch}
    if profile.toolchain:  # On the target itself, its cross build is a native one.
        machines.add(request.machine.arch)
    return sorted(machines)


def _fetch(
    name: str,
    packages: Mapping[str, str],
    fetcher: Fetcher,
    emit: Emit,
    stop: Stop,
    mirror: Mirror | None = None,
) -> dict[str, Path]:
    """Download the packages, add them to `mirror`, and return where each one is."""

    archives = {file: Archive(sha256.lower(), conda=file) for file, sha256 in packages.items()}
    missing = [archive for archive in archives.values() if not fetcher.has_intact(archive)]
    if missing and not fetcher.access.offline:
        emit(StepStarted(name, f"fetch {len(missing)} packages"))
    try:
        for archive in missing:
            fetcher.fetch(archive, download_progress(name, emit, stop))
    except Stopped:
        raise
    except ForgeError as error:
        raise ForgeError(
            error.message,
            "If your site has a mirror of conda-forge, name its server in CONDA_CHANNEL_ALIAS. "
            "Or run `forgebuild fetch STACK --mirror DIR` where there is a network.",
        ) from error
    finally:
        emit(StageIdle(name))
    if mirror:
        for archive in archives.values():
            fetcher.add_to(mirror, archive, update=False)
    return {file: fetcher.downloaded(archive) for file, archive in archives.items()}


def _ccache_packages(
    request: Request, arch: str, fetcher: Fetcher, mirror: Mirror | None
) -> Mapping[str, str]:
    """Return the bundled lock. For another architecture, one is made on first use and kept."""
    from forgebuild.sources import conda

    bundled = Document.read(BUNDLED / "recipes/tools/ccache.toml").decode(Toolchain)
    if arch in bundled.packages:
        return bundled.packages[arch]
    for root in (*([mirror.root] if mirror else []), request.home.root):
        if lock := read_or_none(_lock_file(root, arch), _CcacheLock):
            return lock.packages
    if fetcher.access.offline:
        raise ForgeError(f"no ccache is locked for {arch}", "Run `forgebuild fetch`.")
    lock = _CcacheLock(conda.lock(f"ccache>={OLDEST_CCACHE}", arch))
    write_record(_lock_file(request.home.root, arch), lock)
    return lock.packages


def _lock_file(root: Path, arch: str) -> Path:
    return root / "ccache" / f"{arch}.json"


def _wants_ccache(request: Request) -> bool:

    return wants_cache(request.plan.profile) and request.plan.profile.cache.install


def _may_ask_for_ccache(request: Request) -> bool:
    """Tell whether conda-forge may be asked, although the user has not named ccache.

    It is one of this machine's registries only if a mirror is set up, or the profile uses it.
    """

    from forgebuild.sources.conda import site_mirror

    profile = request.plan.profile
    return not Access.of(profile).registries_only or bool(site_mirror() or profile.toolchain)


def _warn_of_ccache(error: Exception, emit: Emit) -> None:
    cause = error.message if isinstance(error, ForgeError) else str(error)
    emit(Notice("ccache", f"warning: {' '.join(cause.split())}"))
