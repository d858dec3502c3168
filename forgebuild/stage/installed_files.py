"""Telling a stage's own files from its dependencies' in the private prefix."""

import mmap
import os
import sys
from pathlib import Path

import msgspec

from forgebuild.prefix.layout import RESERVED, Layout, collision
from forgebuild.spec.stage import Stage
from forgebuild.system.errors import ForgeError, InputError
from forgebuild.system.files import remove
from forgebuild.system.linkage import machines_in
from forgebuild.system.trees import Contents, names_in, require_shallow, still_holds


def added_files(prefix: Path, dependencies: Layout) -> list[str]:
    return sorted(name for name in names_in(prefix) if name not in dependencies)


def finished_files(folder: Path) -> Contents:
    """Return the listing of the files that the wheel cache has put in `folder`, if it has."""
    listing = folder / "contents.json"
    return msgspec.json.decode(listing.read_bytes(), type=Contents) if listing.exists() else {}


def make_writable(prefix: Path) -> None:
    """Let an install's files be moved or deleted, and remove an install that is too deep."""
    for folder, _, _ in os.walk(prefix):
        try:
            require_shallow([os.path.relpath(folder, prefix) + "/"], "what it installed")
        except InputError:
            remove(prefix)
            raise
        if not os.access(folder, os.W_OK):
            os.chmod(folder, os.stat(folder).st_mode | 0o700)


def require_something(stage: Stage, prefix: Path, dependencies: Layout) -> None:
    """Refuse an empty install by a build system. Only a recipe's own text may mean that."""
    is_usual = stage.build.system not in ("script", "python") and stage.build.install is None
    if is_usual and not added_files(prefix, dependencies):
        raise ForgeError(
            "it installed nothing into $PREFIX",
            "See in the log where the files went. Give the build its prefix in `args`, or give "
            "the recipe an `install` of its own.",
        )


def require_no_own_code(stage: Stage, prefix: Path, installed: list[str]) -> None:
    """Refuse code for this machine in a cross build, since a step used the wrong compiler."""
    if stage.is_wheels:
        return  # Nothing was compiled, and a wheel may carry helpers for several machines.
    own = machines_in(Path(sys.executable))
    for name in installed:
        if not (path := prefix / name).is_symlink() and path.is_file() and machines_in(path) & own:
            raise ForgeError(
                f"{stage.name} installed {name}, which is for this machine and not for the target",
                "Make its build use $CC and $CXX, or build it on the target machine.",
            )


def close_files_with(secrets: set[str], prefix: Path, installed: list[str]) -> list[str]:
    """Close to others each file that holds one of these, so that it is never published or pushed.

    Builds often record their arguments and variables. Returns the files' names.
    """
    closed = []
    for name in installed if secrets else ():
        path = prefix / name
        if path.is_symlink() or not path.is_file() or not path.stat().st_size:
            continue
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            if any(data.find(os.fsencode(secret)) >= 0 for secret in secrets):
                path.chmod(path.stat().st_mode & 0o700)
                closed.append(name)
    return closed


def require_no_strays(build: Path, work: Path) -> None:
    """Refuse what CMake says that it installed outside the work tree, which no copy would have."""
    manifest = build / "install_manifest.txt"
    for line in manifest.read_bytes().splitlines() if manifest.exists() else []:
        path = Path(os.fsdecode(line))
        if path.exists() and not path.parent.resolve().is_relative_to(work.resolve()):
            raise ForgeError(
                f"it installed outside $PREFIX, so copies would lack {path}",
                "Give that file a folder under $PREFIX, in `args` or by a patch. If copies do not "
                "need it, remove it in `after_install`.",
            )


def require_only_additions(stage: str, prefix: Path, dependencies: Layout, since: int) -> None:
    """Refuse a change to the dependencies, which were last known to be right at `since`."""
    for name, item in dependencies.items():
        if not still_holds(f"{prefix}/{name}", item.entry, since):
            raise ForgeError(
                f"{stage} changed or removed {name}, which belongs to {item.owner}",
                f"Each path has one owner. Stop {stage} from installing it; the store is intact.",
            )
    for name in RESERVED:
        if (prefix / name).exists():
            raise collision(name, "forgebuild", stage)
