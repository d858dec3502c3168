"""Makes a sysroot from Debian's packages for another architecture. It needs no root."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from forgebuild.system.errors import ForgeError, InputError
from forgebuild.system.programs import run_program

# What every program needs in order to link and run: the C, C++ and OpenMP libraries.
_BASE = ("libc6-dev", "libstdc++6", "libgomp1")
_UNPACK = 'dpkg-deb --fsys-tarfile "$1" | tar -x --keep-directory-symlink --no-same-owner -C "$2"'
# apt keeps this machine's mirrors and keys, but gets a state of its own and runs no hooks.
_SETTINGS = """\
Dir::State "{state}"; Dir::State::status "{state}/status"; Dir::Cache "{state}";
APT::Install-Recommends "false"; APT::Sandbox::User "root"; Debug::NoLocking "true";
#clear APT::Architectures;
APT::Architecture "{arch}"; APT::Architectures {{ "{arch}"; }};
#clear APT::Update;
#clear DPkg;
"""


def make_sysroot(folder: Path, arch: str, packages: Sequence[str]) -> int:
    """Make the folder, whole or not at all, and return the number of packages in it."""
    if os.path.lexists(folder):
        raise InputError(f"{folder} exists already", "Name a new folder, or delete that one.")
    if not shutil.which("apt-get"):
        raise ForgeError(
            "this machine has no apt",
            "Make the sysroot on a Debian machine, or copy the target's /usr into one.",
        )
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}.") as scratch:
        files = _download(Path(scratch, "apt"), arch, [*_BASE, *packages])
        root = Path(scratch, "root")
        for name in ("bin", "sbin", "lib"):
            (root / "usr" / name).mkdir(parents=True)
            (root / name).symlink_to(f"usr/{name}")
        for file in files:
            done = run_program(["bash", "-o", "pipefail", "-c", _UNPACK, "unpack", file, root])
            if done.status:
                raise ForgeError(f"cannot unpack {file.name}: {done.complaint}", "Try again.")
        _make_links_relative(root)
        _add_links_for_clang(root)
        root.rename(folder)
    return len(files)


def _download(state: Path, arch: str, packages: Sequence[str]) -> list[Path]:
    """Download the packages and all that they depend on, and return the files."""
    for name in ("lists", "archives"):
        (state / name / "partial").mkdir(parents=True)
    (state / "status").touch()
    (state / "apt.conf").write_text(_SETTINGS.format(state=state, arch=arch))
    for words in (["update", "--error-on=any"], ["install", "--download-only", "--", *packages]):
        done = run_program(["apt-get", "-qy", "-c", state / "apt.conf", *words])
        if done.status:
            raise ForgeError(
                f"apt-get {words[0]} failed: {done.complaint}",
                f"See that the packages' names are right, and that apt's mirrors carry {arch}.",
            )
    return sorted(state.glob("archives/*.deb"))


def _make_links_relative(root: Path) -> None:
    """Rewrite each absolute link, which would lead to this machine's file."""
    for parent, folders, files in os.walk(root):
        for link in (Path(parent, name) for name in (*folders, *files)):
            if link.is_symlink() and (target := os.readlink(link)).startswith("/"):
                link.unlink()
                link.symlink_to(os.path.relpath(f"{root}{target}", parent))


def _add_links_for_clang(root: Path) -> None:
    # It looks for its OpenMP beside itself, where this machine's is, and then here.
    for link in root.glob("usr/lib/*/libomp5.so"):
        link.with_name("libomp.so").symlink_to(link.name)
    # It reaches the C++ headers by lib/gcc/../.., which ninja shortens without following the link
    # lib. Ninja would take each such header for missing, and compile every unit on every run.
    for headers in (*root.glob("usr/include/c++"), *root.glob("usr/include/*/c++")):
        link = root / headers.relative_to(root / "usr")
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(headers, link.parent))
