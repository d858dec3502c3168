"""Wheels that are kept unpacked, relocated and compiled to bytecode, by their checksums.

A stage of wheels is made of hard links to these trees, with the listing that each one has kept.
So one more wheel costs the work of that wheel, and the trees take no space beside the store.
"""

import errno
import os
import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import mkdtemp

import msgspec

from forgebuild.pip.wheels import Interpreter, install_wheel
from forgebuild.plan.builders.python import STEPS_VERSION
from forgebuild.plan.builders.search_paths import library_folders
from forgebuild.prefix import relocate
from forgebuild.prefix.relocate.place import Place
from forgebuild.prefix.relocate.python import compile_bytecode
from forgebuild.prefix.relocate.tree import relocate_entry
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import (
    PARTIAL,
    data_digest,
    file_digest,
    flush_file_system,
    fresh_folder,
    remove,
)
from forgebuild.system.programs import run_program
from forgebuild.system.trees import Contents, describe

# Fixed, and not a share of the jobs: what a process compiled before can change its bytecode.
_MODULES_FOR_EACH_PROCESS = 200
_CANNOT_LINK = (errno.EXDEV, errno.EPERM, errno.EMLINK, errno.EOPNOTSUPP)


class InstalledWheel(msgspec.Struct, frozen=True):
    folder: Path  # It holds `files`, and `contents.json` which lists them.
    contents: Contents


class WheelCache(msgspec.Struct, frozen=True):
    folder: Path
    python: Interpreter
    bytecode_compiler: Sequence[str]
    work: Path  # The stage's work folder, which holds the prefix.
    jobs: int

    def trees(self, wheels: Mapping[Path, object], *, refresh: bool) -> list[InstalledWheel]:
        """Return each wheel's tree, unpacking those that are new. Each has its `direct_url`."""
        setting = self._setting()
        with ThreadPoolExecutor(self.jobs) as threads:
            checksums = dict(zip(wheels, threads.map(file_digest, wheels), strict=True))
        places = {w: self.folder / data_digest([checksums[w], wheels[w], setting]) for w in wheels}
        kept = {wheel: None if refresh else _read_tree(place) for wheel, place in places.items()}
        missing = {wheel: wheels[wheel] for wheel, tree in kept.items() if not tree}
        print(f"unpacking {len(missing)} of {len(wheels)} wheels")
        for wheel, tree in self._unpack_all(missing).items():
            kept[wheel] = _publish(tree, places[wheel], replace=refresh)
        return [tree for tree in kept.values() if tree]

    def _setting(self) -> list[object]:
        """Return all that shapes a tree beside its wheel. Compiled files may get a search path."""
        folders = library_folders(Path(self.python.prefix))
        libraries = sorted(path.name for folder in folders for path in folder.glob("*.so*"))
        program = os.path.relpath(self.python.program, self.python.prefix)
        python = (program, self.python.version, self.python.folders)
        return [STEPS_VERSION, relocate.VERSION, python, libraries]

    def _unpack_all(self, wheels: Mapping[Path, object]) -> dict[Path, InstalledWheel]:
        if not wheels:
            return {}
        self.folder.mkdir(parents=True, exist_ok=True)
        largest_first = sorted(wheels, key=lambda wheel: -wheel.stat().st_size)
        with ThreadPoolExecutor(self.jobs) as threads:
            unpacked = threads.map(lambda wheel: self._unpack(wheel, wheels[wheel]), largest_first)
            trees = dict(zip(largest_first, unpacked, strict=True))
            batches = [(tree, batch) for tree in trees.values() for batch in _batches(tree)]
            list(threads.map(lambda pair: self._compile(*pair), batches))
        for tree in trees.values():
            _add_bytecode_to_listing(tree)
        flush_file_system(self.folder)  # A tree's name vouches for its files, after a crash too.
        return trees

    def _unpack(self, wheel: Path, direct_url: object) -> InstalledWheel:
        folder = Path(mkdtemp(dir=self.folder, prefix=PARTIAL))
        folder.chmod(self.folder.stat().st_mode)
        files, prefix = folder / "files", Path(self.python.prefix)

        def relocate_file(name: str) -> None:
            relocate_entry(Place(self.work, prefix, name, files), {})

        return InstalledWheel(
            folder, install_wheel(wheel, self.python, files, direct_url, relocate_file)
        )

    def _compile(self, tree: InstalledWheel, modules: Sequence[str]) -> None:
        def run(argv: Sequence[str], title: str) -> None:
            done = run_program([*self.bytecode_compiler, *argv[1:]], cwd=tree.folder / "files")
            print(done.stdout, end="")
            if done.status:
                raise ForgeError(f"cannot {title}: {done.complaint}", "Check the python stage.")

        listing = self.work / f"modules-{data_digest([tree.folder.name, modules[0]])}.txt"
        compile_bytecode(Path(self.python.prefix), modules, listing, run)
        listing.unlink(missing_ok=True)


def link_together(trees: Sequence[InstalledWheel], folder: Path) -> None:
    """Make one tree of several. As with pip, the last of two wheels with one file wins."""
    origins = {name: tree for tree in trees for name in tree.contents}
    files = fresh_folder(folder) / "files"
    for parent in sorted({name.rpartition("/")[0] for name in origins}):
        os.makedirs(f"{files}/{parent}", exist_ok=True)
    for name, tree in origins.items():
        origin, link = f"{tree.folder}/files/{name}", f"{files}/{name}"
        try:
            os.link(origin, link)
        except OSError as error:
            if error.errno not in _CANNOT_LINK:
                raise ForgeError(
                    f"cannot take {name} from {tree.folder}: {error.strerror}",
                    "If that folder is damaged, run the command again with --rebuild STAGE.",
                ) from error
            shutil.copy(origin, link)
    _write_listing(
        InstalledWheel(folder, {name: tree.contents[name] for name, tree in origins.items()})
    )


def _batches(tree: InstalledWheel) -> list[list[str]]:
    """Divide the modules to compile. Test suites are a third of many wheels, and seldom run."""
    modules = sorted(n for n in tree.contents if n.endswith(".py") and "/tests/" not in n)
    starts = range(0, len(modules), _MODULES_FOR_EACH_PROCESS)
    return [modules[start : start + _MODULES_FOR_EACH_PROCESS] for start in starts]


def _add_bytecode_to_listing(tree: InstalledWheel) -> None:
    files = tree.folder / "files"
    for parent in {name.rpartition("/")[0] for name in tree.contents if name.endswith(".py")}:
        if os.path.isdir(folder := f"{files}/{parent}/__pycache__"):
            for name in os.listdir(folder):
                tree.contents[f"{parent}/__pycache__/{name}"] = describe(f"{folder}/{name}")
    _write_listing(tree)


def _write_listing(tree: InstalledWheel) -> None:
    (tree.folder / "contents.json").write_bytes(msgspec.json.encode(tree.contents, order="sorted"))


def _read_tree(folder: Path) -> InstalledWheel | None:
    try:
        listing = (folder / "contents.json").read_bytes()
        return InstalledWheel(folder, msgspec.json.decode(listing, type=Contents))
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def _publish(tree: InstalledWheel, place: Path, *, replace: bool) -> InstalledWheel:
    """Give a new tree its name. Another build may have been quicker, and be reading its own."""
    if place.exists() and (replace or not _read_tree(place)):
        remove(place.rename(tree.folder.with_name(f"{tree.folder.name}-old")))
    try:
        tree.folder.rename(place)
    except OSError:
        if not (theirs := _read_tree(place)):
            raise
        remove(tree.folder)
        return theirs
    return InstalledWheel(place, tree.contents)
