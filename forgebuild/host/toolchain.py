"""A profile's own toolchain: locked conda packages, installed in the state folder."""

import os
import platform
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from forgebuild.spec.profile import Profile
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import data_digest, remove
from forgebuild.system.home import Home

TOOLCHAIN_FACT = "compiler toolchain"  # The name of its digest in a stage's key.
_LAYOUT = 1  # Raised when `adapt` changes what a toolchain builds.


class NotInstalled(ForgeError):
    """There is no compiler yet, but a build would install one."""


def toolchain_packages(profile: Profile, arch: str) -> Mapping[str, str]:
    """Return the checksum of each file that a machine of this architecture installs."""
    return profile.toolchain.packages.get(arch, {}) if profile.toolchain else {}


def toolchain_digest(profile: Profile) -> str:
    """Return what identifies the toolchain in a key, or nothing if the profile has none."""
    if not profile.toolchain:
        return ""
    checksums = sorted(toolchain_packages(profile, platform.machine()).values())
    return data_digest([_LAYOUT, checksums])[:12]


def toolchain_folder(profile: Profile) -> Path | None:
    """Return where the toolchain is, or will be once it is installed."""
    if not profile.toolchain:
        return None
    return Home.locate(profile.data_area).toolchains / toolchain_digest(profile)


def toolchain_sysroot(profile: Profile) -> Path | None:
    """Return the folder of the C library that the toolchain compiles against."""
    if not (folder := toolchain_folder(profile)):
        return None
    return folder / (profile.cross.triple if profile.cross else _own_triple()) / "sysroot"


def is_in_a_toolchain(path: str) -> bool:
    """Tell whether a path leads into a toolchain's folder, in any user's state folder."""
    return bool(re.search(r"/toolchains/[0-9a-f]{12}(/|$)", path))


def brings_program(profile: Profile, name: str) -> bool:
    """Tell whether the toolchain has a package of this name, without installing it."""
    files = toolchain_packages(profile, platform.machine())
    return any(Path(file).name.rsplit("-", 2)[0] == name for file in files)


def require_toolchain(profile: Profile) -> None:
    if not (folder := toolchain_folder(profile)) or folder.is_dir():
        return
    if not toolchain_packages(profile, platform.machine()):
        raise ForgeError(
            f"the profile {profile.name} has no toolchain that runs on {platform.machine()}",
            "Build with this machine's compiler, by --profile native.",
        )
    raise NotInstalled(
        f"the toolchain of the profile {profile.name} is not installed yet",
        "`forgebuild build` installs it.",
    )


def add_programs_to_path(profile: Profile) -> None:
    """Put the toolchain last on this process's PATH, since the host may have no `patch`."""
    folders = os.environ.get("PATH", os.defpath).split(":")
    if (toolchain := toolchain_folder(profile)) and f"{toolchain}/bin" not in folders:
        os.environ["PATH"] = ":".join([*folders, f"{toolchain}/bin"])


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


def adapt(folder: Path) -> None:
    """Make a conda environment act as a system's compiler does, and offer no library of its own."""
    for specs in folder.glob("lib/gcc/*/*/specs"):
        specs.unlink()  # It would put the environment's lib into every output's search path.
    _hide_libraries(folder)
    programs = folder / "bin"
    if (programs / "pkg-config.bin").exists():  # The script before it adds the host's folders.
        (programs / "pkg-config.bin").replace(programs / "pkg-config")
    for program in list(programs.glob(f"{_own_triple()}-*")):
        short = programs / program.name.removeprefix(f"{_own_triple()}-")
        if not short.exists():
            short.symlink_to(program.name)
    for emulator in list(programs.glob("qemu-execve-*")):
        script = programs / emulator.name.replace("-execve", "")
        shutil.copyfile(Path(__file__).with_name("qemu.sh"), script)
        script.chmod(0o755)


def _hide_libraries(folder: Path) -> None:
    """Keep builds from the libraries that only the tools need, such as zstd and libcrypt."""
    for name in ("include", "lib/pkgconfig", "lib/cmake", "share/pkgconfig"):
        remove(folder / name)
    of_gcc = {file.name for file in folder.glob("lib/gcc/*/*/lib*")}
    for library in (*folder.glob("lib/lib*.so"), *folder.glob("lib/lib*.a")):
        if library.name not in of_gcc:
            library.unlink()


def _own_triple() -> str:
    return f"{platform.machine()}-conda-linux-gnu"
