"""A prefix as it stands, with what its user added or changed, ready to be sent elsewhere."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from forgebuild.prefix.manifest import (
    MANIFEST,
    Changes,
    Manifest,
    read_changes,
    read_history,
    whole_manifest,
)
from forgebuild.prefix.python import is_software
from forgebuild.prefix.update import Delivery
from forgebuild.system.copying import blocks_of, copy_file, in_parallel, write_file
from forgebuild.system.errors import ForgeError
from forgebuild.system.events import Emit, Notice
from forgebuild.system.trees import (
    Contents,
    allowed_bits,
    closed_files,
    describe,
    is_untouched,
    require_shallow,
    scan,
    walk,
)
from forgebuild.system.units import some_of

Statuses = dict[str, os.stat_result]


class Inventory(msgspec.Struct, frozen=True):
    root: Path
    manifest: Manifest
    manifest_text: str
    files: Contents
    changes: Changes
    origins: dict[str, str]  # For the few that are not to be read from the root.
    heads: dict[str, bytes] = {}  # What takes the place of a file's first bytes.

    def origin(self, name: str) -> str:
        return self.origins.get(name) or f"{self.root}/{name}"

    def blocks(self, name: str) -> Iterator[bytes]:
        """Yield a file's content. Whoever sends it verifies it."""
        with open(self.origin(name), "rb", buffering=0) as stream:
            if head := self.heads.get(name):
                yield head + stream.read()[len(head) :]
            yield from blocks_of(stream)

    def damage(self, name: str) -> ForgeError:
        return _damaged(self.root / name)

    def delivery(self, source: str = "") -> Delivery:
        def write(name: str, path: str) -> bool:
            if name in self.heads:
                return write_file(path, self.files[name], self.blocks(name), None)
            # With its time, by which Python judges bytecode, and `copy` tells an edit from damage.
            return copy_file(self.origin(name), path, self.files[name], keep_time=True)

        return Delivery(
            stack=self.manifest.stack,
            files=self.files,
            write=write,
            damage=self.damage,
            manifest=self.manifest_text,
            history=read_history(self.root),
            changes=msgspec.structs.replace(self.changes, source=source),
        )


def files_in(prefix: Path) -> Statuses:
    """Return the status of each file, link and empty folder, apart from forgebuild's records."""
    found = (pair for pair in walk(prefix) if not f"{pair[0]}/".startswith(".forgebuild/"))
    return dict(sorted(found))


@contextmanager
def take_inventory(root: Path, emit: Emit) -> Iterator[Inventory]:
    """Yield the prefix as it stands. Only files touched since the manifest was written are read."""
    manifest = whole_manifest(root)
    listed, statuses = manifest.files, files_in(root)
    require_shallow(statuses, root)
    files = _entries(root, listed, statuses)
    _report_changes(listed, files, emit)
    with TemporaryDirectory(prefix="forgebuild-") as scratch:
        edited = [name for name, entry in files.items() if listed.get(name) != entry]
        moved = _relocated(root, edited, Path(scratch))
        files |= moved
        for name, allowed in _closed_by_user(root, listed, statuses).items():
            files[name] = files[name].closed_to(allowed)
        yield Inventory(
            root=root,
            manifest=manifest,
            manifest_text=(root / MANIFEST).read_text(encoding="utf-8"),
            files=files,
            changes=Changes(
                {name: entry for name, entry in files.items() if listed.get(name) != entry},
                tuple(name for name in listed if name not in files),
            ),
            origins={name: f"{scratch}/{name}" for name in moved},
        )


def _entries(root: Path, listed: Contents, statuses: Statuses) -> Contents:
    """Describe each file. Other content counts as an edit if it is newer than the manifest."""
    since = (root / MANIFEST).stat().st_mtime_ns
    brought = read_changes(root).files
    touched = [
        name
        for name, status in statuses.items()
        if name in brought or name not in listed or not is_untouched(status, listed[name], since)
    ]
    files = {name: listed[name] for name in statuses if name in listed}
    described = in_parallel(lambda name: describe(f"{root}/{name}"), touched)
    for name, found in zip(touched, described, strict=True):
        entry, status = listed.get(name), statuses[name]
        if entry and entry.content == found:
            continue
        is_old = status.st_mtime_ns <= since and name not in brought
        if entry and is_old and entry.kind == found.kind == "file" and entry.sha256 != found.sha256:
            raise _damaged(root / name)
        files[name] = found
    return dict(sorted(files.items()))


def _damaged(path: Path) -> ForgeError:
    return ForgeError(
        f"{path} is damaged: it is not what the manifest lists, and no newer",
        "Run the build or copy that made it again. If you put it there yourself, `touch` it.",
    )


def _closed_by_user(root: Path, listed: Contents, statuses: Statuses) -> dict[str, int]:
    """Return the bits allowed to each file that others cannot read.

    The umask closed the manifest as much as the build's files, so of those, only more counts.
    """
    usual = allowed_bits((root / MANIFEST).stat().st_mode)
    closed = closed_files(root, {name: status.st_mode for name, status in statuses.items()})
    return {name: bits for name, bits in closed.items() if name not in listed or bits < usual}


def _report_changes(listed: Contents, files: Contents, emit: Emit) -> None:
    missing = [name for name, e in listed.items() if name not in files and e.kind != "folder"]
    changed = [name for name, entry in files.items() if listed.get(name, entry) != entry]
    for names, what in ((missing, "removed"), (changed, "changed")):
        if names:
            shown = some_of(names, 3)
            emit(Notice("source", f"warning: {what} since it was built, and so taken: {shown}"))


def _relocated(root: Path, names: list[str], scratch: Path) -> Contents:
    """Put a movable version of each that names the prefix, as pip's scripts do, in `scratch`."""
    names = [name for name in names if is_software(name) and not name.endswith(".pyc")]
    if not names:
        return {}
    from forgebuild.prefix.relocate.place import Place
    from forgebuild.prefix.relocate.tree import relocate_entry

    for name in names:
        if prefix := prefix_named_in(root, name):
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(root / name, scratch / name, follow_symlinks=False)
            relocate_entry(Place(prefix, prefix, name, scratch), {})
    return scan(scratch)


def prefix_named_in(root: Path, name: str) -> Path | None:
    """Return the path by which a file knows the prefix: the present one, a link or an old one."""
    from forgebuild.prefix.relocate.scripts import interpreter_of
    from forgebuild.prefix.relocate.tree import mentions

    if (path := root / name).is_symlink():
        return root if Path(os.readlink(path)).is_relative_to(root) else None
    if not path.is_file():
        return None
    with path.open("rb") as stream:
        interpreter = Path(interpreter_of(os.fsdecode(stream.read(4096))) or "")
    if interpreter.parent.name == "bin" and (root / "bin" / interpreter.name).exists():
        earlier = interpreter.parents[1]
        if not earlier.exists() or (earlier / ".forgebuild").is_dir():
            return earlier
    return root if mentions(path, [str(root)]) else None
