"""A prefix as it stands, with what its user added or changed, ready to be sent elsewhere."""

import os
import shutil
import stat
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
from forgebuild.prefix.transfer import allowed_bits, copy_file, in_parallel
from forgebuild.prefix.update import Delivery
from forgebuild.system.errors import ForgeError
from forgebuild.system.events import Emit, Notice
from forgebuild.system.trees import Contents, describe, folders_of, parents, scan, walk

_SOFTWARE = ("bin/", "lib/", "lib64/", "libexec/", "sbin/", "share/")


class Inventory(msgspec.Struct, frozen=True):
    root: Path
    manifest: Manifest
    files: Contents
    changes: Changes
    private: dict[str, int]  # The user's files that not all could read, with the bits allowed.
    origins: dict[str, str]  # For the few that are not to be read from the root.

    def origin(self, name: str) -> str:
        return self.origins.get(name) or f"{self.root}/{name}"

    def damage(self, name: str) -> ForgeError:
        return ForgeError(
            f"{self.root / name} is damaged: it is not what the manifest lists, and no newer",
            "Run the build or copy that made it again. If you changed it yourself, `touch` it.",
        )

    def delivery(self, source: str = "") -> Delivery:
        def write(name: str, path: str) -> None:
            allowed = self.private.get(name, 0o777)
            copy_file(self.origin(name), path, self.files[name], allowed=allowed)

        text = (self.root / MANIFEST).read_text(encoding="utf-8")
        changes = msgspec.structs.replace(self.changes, source=source)
        return Delivery(self.files, write, self.damage, text, read_history(self.root), changes)


def files_in(prefix: Path) -> dict[str, os.stat_result]:
    found = (pair for pair in walk(prefix) if not f"{pair[0]}/".startswith(".forgebuild/"))
    return dict(sorted(found))


@contextmanager
def take_inventory(root: Path, emit: Emit) -> Iterator[Inventory]:
    """Files that are no newer than the manifest are not read. Whoever sends them verifies them."""
    manifest = whole_manifest(root)
    listed, statuses = manifest.files, files_in(root)
    written_at = (root / MANIFEST).stat().st_mtime_ns
    brought = read_changes(root).files

    def is_as_listed(name: str) -> bool:
        entry, status = listed.get(name), statuses[name]
        is_old_file = stat.S_ISREG(status.st_mode) and status.st_mtime_ns <= written_at
        return bool(entry and entry.kind == "file" and is_old_file and name not in brought)

    others = [name for name in statuses if not is_as_listed(name)]
    read = dict(zip(others, in_parallel(lambda n: describe(root / n), others), strict=True))
    files = {name: read.get(name) or listed[name] for name in statuses}
    _report_changes(root, listed, files, emit)
    with TemporaryDirectory(prefix="forgebuild-") as scratch:
        added = [name for name in others if listed.get(name) != files[name]]
        moved = _relocated(root, added, Path(scratch))
        files = dict(sorted((files | moved).items()))
        yield Inventory(
            root=root,
            manifest=manifest,
            files=files,
            changes=Changes(
                {name: entry for name, entry in files.items() if listed.get(name) != entry},
                tuple(name for name in listed if name not in files),
            ),
            private=_private(root, added, listed),
            origins={name: f"{scratch}/{name}" for name in moved},
        )


def _private(root: Path, added: list[str], listed: Contents) -> dict[str, int]:
    """Each added file that its own mode, or that of an added folder, keeps from someone."""
    folders = folders_of(added) - folders_of(listed if added else ())
    own = {name: allowed_bits((root / name).lstat().st_mode) for name in (*added, *folders)}
    bits = {name: min(own.get(each, 0o777) for each in (name, *parents(name))) for name in added}
    return {name: allowed for name, allowed in bits.items() if allowed != 0o777}


def _report_changes(root: Path, listed: Contents, files: Contents, emit: Emit) -> None:
    missing = [name for name, e in listed.items() if name not in files and e.kind != "folder"]
    changed = [name for name, entry in files.items() if listed.get(name, entry) != entry]
    for names, what in ((missing, "removed"), (changed, "changed")):
        if names:
            shown = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")
            emit(Notice("source", f"warning: {what} since it was built, and so taken: {shown}"))


def _relocated(root: Path, names: list[str], scratch: Path) -> Contents:
    """Put a movable version of each that names the prefix, as pip's scripts do, in `scratch`."""
    names = [n for n in names if n.startswith(_SOFTWARE) and not n.endswith(".pyc")]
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
    """The path by which a file knows the prefix: the present one, a link to it or an old one."""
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
