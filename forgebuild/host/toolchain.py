"""A profile's own toolchain: locked conda packages, installed in the state folder."""

import platform
from pathlib import Path

from forgebuild.sources.fetcher import Fetcher
from forgebuild.spec.profile import Profile
from forgebuild.spec.stage import Archive
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import (
    data_digest,
    flush_file_system,
    remove,
    remove_partial_files,
    replacing,
)
from forgebuild.system.home import Home
from forgebuild.system.lease import lease
from forgebuild.system.stop import Stop

_LAYOUT = 1  # Raised when `_adapt` changes what a toolchain builds.


def toolchain_archives(profile: Profile, arch: str) -> list[Archive]:
    """Return the packages that run on a machine of this architecture."""
    packages = profile.toolchain.packages.get(arch, {}) if profile.toolchain else {}
    return [Archive(sha256.lower(), conda=file) for file, sha256 in packages.items()]


def toolchain_digest(profile: Profile) -> str:
    """Return what identifies the toolchain in a key, or nothing if the profile has none."""
    checksums = sorted(each.sha256 for each in toolchain_archives(profile, platform.machine()))
    return data_digest([_LAYOUT, checksums])[:12] if profile.toolchain else ""


def toolchain_folder(profile: Profile) -> Path | None:
    if not profile.toolchain:
        return None
    return Home.locate(profile.data_area).toolchains / toolchain_digest(profile)


def toolchain_sysroot(profile: Profile) -> Path | None:
    """Return the folder of the C library that the toolchain compiles against."""
    if not (folder := toolchain_folder(profile)):
        return None
    return folder / (profile.cross.triple if profile.cross else _own_triple()) / "sysroot"


def require_toolchain(profile: Profile) -> None:
    if not (folder := toolchain_folder(profile)) or folder.is_dir():
        return
    if not toolchain_archives(profile, platform.machine()):
        raise ForgeError(
            f"the profile {profile.name} has no toolchain that runs on {platform.machine()}",
            "Build with this machine's compiler, by --profile native.",
        )
    raise ForgeError(
        f"the toolchain of the profile {profile.name} is not installed yet",
        "`forgebuild build` and `forgebuild fetch` install it.",
    )


def install_toolchain(profile: Profile, fetcher: Fetcher, stop: Stop) -> None:
    """Install the packages, which have been fetched. Of several jobs, the first one does it."""
    from forgebuild.sources import conda

    folder = toolchain_folder(profile)
    assert folder
    archives = toolchain_archives(profile, platform.machine())
    with lease(folder.parent / "install.lease", stop, lambda owner: None):
        if folder.is_dir():
            return
        remove_partial_files(folder.parent)
        with replacing(folder) as scratch:
            packages = {str(each.conda): fetcher.downloaded(each) for each in archives}
            conda.install(packages, scratch, folder)
            _adapt(scratch)
            flush_file_system(scratch)


def lasting_paths(profile: Profile) -> dict[str, str]:
    """Return what a prefix says in place of each of the toolchain's folders.

    Its programs and its C library stand for those of the system on which the prefix runs.
    """
    folder, sysroot = toolchain_folder(profile), toolchain_sysroot(profile)
    if not (folder and sysroot):
        return {}
    paths = {f"{folder}/bin/": "/usr/bin/"}
    for spelling in (str(folder), f"{folder}/bin/.."):
        paths[spelling] = "/nonexistent"
        for top in ("/usr/", "/lib/", "/lib64/"):
            paths[f"{spelling}/{sysroot.relative_to(folder)}{top}"] = top
    return paths


def _adapt(folder: Path) -> None:
    """Make a conda environment act as a system's compiler does, and offer no library of its own."""
    for specs in folder.glob("lib/gcc/*/*/specs"):
        specs.unlink()  # It would put the environment's lib into every output's search path.
    for name in ("include", "lib/pkgconfig", "lib/cmake", "share/pkgconfig"):
        remove(folder / name)
    of_gcc = {file.name for file in folder.glob("lib/gcc/*/*/lib*")}
    for library in (*folder.glob("lib/lib*.so"), *folder.glob("lib/lib*.a")):
        if library.name not in of_gcc:
            library.unlink()
    programs = folder / "bin"
    if (programs / "pkg-config.bin").exists():  # The script before it adds the host's folders.
        (programs / "pkg-config.bin").replace(programs / "pkg-config")
    for program in programs.glob(f"{_own_triple()}-*"):
        short = programs / program.name.removeprefix(f"{_own_triple()}-")
        if not short.exists():
            short.symlink_to(program.name)


def _own_triple() -> str:
    return f"{platform.machine()}-conda-linux-gnu"
