"""Packages from conda-forge, each named by its file and its checksum. No conda client is needed."""

import asyncio
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from forgebuild.sources import web
from forgebuild.sources.access import Access
from forgebuild.system.errors import ForgeError
from forgebuild.system.events import OnBytes
from forgebuild.system.files import PARTIAL, flush_file_system, remove_partial_files, replacing
from forgebuild.system.lease import lease
from forgebuild.system.secrets import without_secrets
from forgebuild.system.stop import Stop

_CHANNEL = "conda-forge"
_PLATFORMS = {"x86_64": "linux-64"}  # Conda names the others as Linux does.
_OLDEST_SYSTEM = {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}
_SOLVE_SECONDS = 60


def site_mirror() -> str | None:
    """Return the server that holds the channel for this machine, if conda's variable names one."""
    return os.environ.get("CONDA_CHANNEL_ALIAS") or None


def download(file: str, to: Path, access: Access, on_bytes: OnBytes) -> None:
    """Download a file, such as `linux-64/make-4.4.1-h1114479_4.conda`, from the channel."""
    access.allow_registry()
    web.download(f"{_channel_url()}/{file}", to, on_bytes, lambda address: None)


def lock(requirement: str, arch: str) -> dict[str, str]:
    """Return the checksum of each file that a package needs on this architecture."""
    import rattler

    system = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in _OLDEST_SYSTEM.items()
    ]
    platforms = [rattler.Subdir(_PLATFORMS.get(arch, f"linux-{arch}")), rattler.Subdir("noarch")]

    async def solve(cache: Path) -> list[rattler.RepoDataRecord]:
        solving = rattler.solve(
            [_channel_url()],
            [requirement],
            gateway=rattler.Gateway(cache_dir=cache),
            platforms=platforms,
            virtual_packages=system,
        )
        return await asyncio.wait_for(solving, _SOLVE_SECONDS)

    try:
        with TemporaryDirectory() as cache:
            records = asyncio.run(solve(Path(cache)))
    except Exception as error:  # rattler's errors have no common base.
        raise ForgeError(
            f"cannot look up {requirement} for {arch}: {_cause(error)}", _how_to_reach()
        ) from error
    return {f"{each.subdir}/{each.file_name}": (each.sha256 or b"").hex() for each in records}


def install(
    downloads: Mapping[str, Path],
    folder: Path,
    stop: Stop,
    adapt: Callable[[Path], None] = lambda folder: None,
) -> None:
    """Make `folder` an environment of these files, whole or not at all.

    Of several jobs, the first one does it. `adapt` may change it before it takes its name.
    """
    with lease(folder.parent / "install.lease", stop):
        if folder.is_dir():
            return
        remove_partial_files(folder.parent)
        with (
            replacing(folder) as new,
            TemporaryDirectory(dir=folder.parent, prefix=PARTIAL) as scratch,
        ):
            try:
                asyncio.run(_link(downloads, new, folder, Path(scratch)))
            except Exception as error:  # rattler's errors have no common base.
                raise ForgeError(
                    f"cannot install conda-forge's packages in {folder}: {_cause(error)}",
                    "See that there is room, and run the same command again.",
                ) from error
            adapt(new)
            flush_file_system(new)


async def _link(downloads: Mapping[str, Path], new: Path, final: Path, scratch: Path) -> None:
    import rattler

    records = []
    for file, download in downloads.items():
        named = scratch / Path(file).name  # The name tells the kind of archive.
        named.symlink_to(download)
        record = await rattler.RepoDataRecord.from_package_archive(named)
        record.url = named.as_uri()
        records.append(record)
    await rattler.install(
        records,
        new,
        cache_dir=scratch / "unpacked",
        alternative_target_prefix=final,
        execute_link_scripts=False,
        show_progress=False,
    )


def _channel_url() -> str:
    if mirror := site_mirror():
        return f"{mirror.rstrip('/')}/{_CHANNEL}"
    from rattler import Channel

    return Channel(_CHANNEL).base_url.rstrip("/")


def _how_to_reach() -> str:
    return f"If your site has a mirror of {_CHANNEL}, name its server in CONDA_CHANNEL_ALIAS."


def _cause(error: Exception) -> str:
    return without_secrets(" ".join(str(error).split()) or type(error).__name__)
