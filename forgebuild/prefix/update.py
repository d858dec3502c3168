"""Bringing a user's folder up to date, without ever deleting a file of theirs.

All that is new is first written and verified in `.forgebuild/incoming`, and only then renamed
into place. A failure therefore leaves the earlier tree as it was, and a second try continues.
"""

import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Literal

import msgspec

from forgebuild.prefix.manifest import (
    CHANGES,
    HISTORY,
    MANIFEST,
    PENDING,
    Changes,
    History,
    read_changes,
    read_manifest,
)
from forgebuild.prefix.python import rival_packages, users_files, with_bytecode
from forgebuild.prefix.transfer import create, in_parallel, keep_right, make_folders
from forgebuild.system.errors import Damaged, ForgeError, InputError
from forgebuild.system.events import Emit, Notice, Progress, StageIdle, StepStarted
from forgebuild.system.files import (
    flush,
    flush_file_system,
    read_bytes,
    read_record,
    record_text,
    remove,
    remove_partial_files,
    write_durably,
    write_record,
)
from forgebuild.system.lease import lease
from forgebuild.system.stop import Stop
from forgebuild.system.trees import (
    Contents,
    Entry,
    describe,
    discard,
    folders_of,
    parents,
    still_holds,
)
from forgebuild.system.units import size

UNPACKED = ".forgebuild/unpacked"  # For an image, while it is the source of an update.


class _Pending(msgspec.Struct, frozen=True):
    files: dict[str, list[Entry]]


class Delivery(msgspec.Struct, frozen=True):
    """What a folder is to hold, and where that comes from."""

    files: Contents
    write: Callable[[str, str], None]  # Writes the regular file of this name, to this new path.
    damage: Callable[[str], ForgeError]  # For a file that does not come out as listed.
    manifest: str
    history: History
    changes: Changes
    is_stream: bool = False  # Whether files can only be written one by one, in their order.


class Step(msgspec.Struct, frozen=True):
    """What an update does to one file."""

    action: Literal["add", "replace", "remove", "set aside"]
    name: str
    size: int = 0


def require_usable(folder: Path) -> None:
    """Refuse a folder that is someone else's, or that cannot be written."""
    existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise InputError(f"{existing} is not a folder", "Choose another destination.")
    names = os.listdir(folder) if existing == folder else []
    if names and ".forgebuild" not in names:
        raise InputError(
            f"{folder} is not empty, and is not a forgebuild prefix",
            "Choose a new or empty folder. Nothing was changed.",
        )
    records = folder / ".forgebuild"
    # By its mode too, since root may write anything.
    if names and not (records.stat().st_mode & 0o222 and os.access(records, os.W_OK)):
        raise InputError(
            f"{folder} is read-only, as a published version is", "Choose another destination."
        )
    if not names and not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"{existing} is not writable", "Choose another destination.")


def require_room(folder: Path, count: int, total: int) -> None:
    """A quota does not show here. Running into one is as safe, only later."""
    free = os.statvfs(folder)
    has_inodes = not free.f_files or free.f_favail > count  # Some file systems count none.
    if not has_inodes or free.f_bavail * free.f_frsize < total + count * free.f_frsize // 2:
        inodes = f" and {free.f_favail} files" if free.f_files else ""
        raise ForgeError(
            f"{size(total)} in {count} files do not fit in {folder}, "
            f"which has room for {size(free.f_bavail * free.f_frsize)}{inodes}",
            "Free some space, then run the same command again. A pack needs only one file.",
        )


@contextmanager
def updating(folder: Path, label: str, emit: Emit, stop: Stop) -> Iterator["Update"]:
    """Of many processes that want the same, one does the work, and the others find it done."""
    require_usable(folder)
    lock = folder / ".forgebuild/lease"
    with lease(lock, stop, lambda owner: emit(Notice(label, f"waiting for {owner}"))):
        remove_partial_files(lock.parent)
        remove(folder / UNPACKED)
        try:
            yield Update(folder, label, emit, stop)
        finally:
            emit(StageIdle(label))


class Update:
    def __init__(self, folder: Path, label: str, emit: Emit, stop: Stop) -> None:
        self._folder, self._label, self._emit, self._stop = folder, label, emit, stop
        self._incoming = folder / ".forgebuild/incoming"
        old = read_manifest(folder)
        self._pending = read_record(folder / PENDING, _Pending)
        self.variant = old.variant if old else ""
        self._held = old.files if old else {}
        self._written_at = (folder / MANIFEST).stat().st_mtime_ns if old else 0

    def preview(self, delivery: Delivery) -> list[Step]:
        """What `apply` would do to each file, in the order of their names. It only reads."""
        wanted, missing = delivery.files, self._missing(delivery)
        if not self._has_work(wanted, missing):
            return []
        missing = self._with_files_behind_links(missing, wanted)
        ours = self._versions(self._pending.files if self._pending else {})
        in_the_way = {name for _, names in self._rivals(wanted, missing, ours) for name in names}
        removed = set(self._obsolete(wanted, ours, in_the_way))
        steps = [Step("remove", name) for name in removed]
        for name in folders_of(missing) - removed:
            path = self._folder / name
            is_no_folder = path.is_symlink() or (path.exists() and not path.is_dir())
            if is_no_folder and not self._is_behind_link(name):
                in_the_way.add(name)
        for name in missing:
            exists = os.path.lexists(self._folder / name) and not self._is_behind_link(name)
            is_ours = exists and self._is_one_of(name, ours.get(name, []))
            if exists and not is_ours:
                in_the_way.add(name)
            steps.append(Step("replace" if is_ours else "add", name, wanted[name].size))
        steps = [Step("set aside", name) for name in in_the_way] + steps
        return sorted(steps, key=lambda step: step.name)

    def apply(self, delivery: Delivery) -> bool:
        """Whether anything had to be done."""
        wanted, missing = delivery.files, self._missing(delivery)
        records = {HISTORY: record_text(delivery.history, indent=1), MANIFEST: delivery.manifest}
        if not self._has_work(wanted, missing):
            for name, text in records.items():
                if not self._says(name, text):
                    write_durably(self._folder / name, text)
            remove(self._incoming)
            return False
        missing = self._with_files_behind_links(missing, wanted)
        self._receive(delivery, missing)
        self._sync_incoming()
        self._stop.check()
        self._put_in_place(wanted, missing)
        flush_file_system(self._folder)
        if delivery.changes:
            write_record(self._folder / CHANGES, delivery.changes)
        else:
            (self._folder / CHANGES).unlink(missing_ok=True)
        for name, text in records.items():
            write_durably(self._folder / name, text)
        (self._folder / PENDING).unlink()
        flush(self._incoming.parent)
        return True

    def _missing(self, delivery: Delivery) -> list[str]:
        """The files that are not in place. It also settles which earlier files count as ours."""
        brought = read_changes(self._folder)
        if brought.source and brought.source == delivery.changes.source:
            self._held = brought.applied_to(self._held)
        elif brought:
            self._written_at = 0  # What was written then is not what the manifest lists.
        return [name for name, e in delivery.files.items() if not self._is_in_place(name, e)]

    def _has_work(self, wanted: Contents, missing: list[str]) -> bool:
        return bool(missing or self._pending or self._held != wanted)

    def _with_files_behind_links(self, missing: list[str], wanted: Contents) -> list[str]:
        """A link where a folder belongs is set aside, so all that it led to is needed too."""
        links = {name for name in folders_of(wanted) if os.path.islink(f"{self._folder}/{name}")}
        if not links:
            return missing
        known = set(missing)
        return [name for name in wanted if name in known or links.intersection(parents(name))]

    def _sync_incoming(self) -> None:
        try:
            flush_file_system(self._folder)
        except OSError:
            # The files may still read well from memory, and a second sync would report nothing.
            remove(self._incoming)
            raise

    def _says(self, name: str, text: str) -> bool:
        with suppress(Damaged):
            return read_bytes(self._folder / name) == text.encode()
        return False

    def _is_in_place(self, name: str, entry: Entry) -> bool:
        since = self._written_at if self._held.get(name) == entry else 0
        return still_holds(f"{self._folder}/{name}", entry, since)

    def _receive(self, delivery: Delivery, names: list[str]) -> None:
        wanted = delivery.files
        needed = {name: wanted[name] for name in names}
        arrived = keep_right(self._incoming, needed)  # What an earlier try left.
        names = [name for name in names if name not in arrived]
        total = sum(wanted[name].size for name in names)
        self._emit(StepStarted(self._label, f"writing {size(total)} in {len(names)} files"))
        require_room(self._folder, len(names) + len(folders_of(names)), total)
        make_folders(self._incoming, names)

        def receive(name: str) -> int:
            self._stop.check()
            if not create(f"{self._incoming}/{name}", wanted[name], partial(delivery.write, name)):
                raise delivery.damage(name)
            return wanted[name].size

        sizes = map(receive, names) if delivery.is_stream else in_parallel(receive, names)
        for count, done in enumerate(itertools.accumulate(sizes)):
            if count % 64 == 0:
                self._emit(Progress(self._label, done, total, "B"))

    def _put_in_place(self, wanted: Contents, missing: list[str]) -> None:
        ours = self._note_pending({name: wanted[name] for name in missing})
        self._set_aside_packages(wanted, missing, ours)
        if obsolete := self._obsolete(wanted, ours, set()):
            self._emit(Notice(self._label, f"removing {len(obsolete)} files"))
        for name in obsolete:
            for each in with_bytecode(self._folder, name):
                if each not in wanted:
                    discard(self._folder, each)
        self._merge("", wanted, ours)
        remove(self._incoming)

    def _obsolete(
        self, wanted: Contents, ours: dict[str, list[Entry]], set_aside: set[str]
    ) -> list[str]:
        """Our files that are no longer wanted.

        If the user has upgraded a package, a file that both versions have is theirs now.
        """
        names = [
            name
            for name in ours.keys() - wanted.keys()
            if self._is_one_of(name, ours[name]) and not self._is_behind_link(name)
        ]
        if not names:
            return []
        theirs = users_files(
            self._folder,
            ours,
            lambda record: record in set_aside or self._is_one_of(record, ours.get(record, [])),
        )
        return [name for name in names if name not in theirs]

    def _rivals(
        self, wanted: Contents, missing: list[str], ours: dict[str, list[Entry]]
    ) -> list[tuple[str, list[str]]]:
        """Each Python package of the user's that is in the way, with the files that are theirs."""
        absent = set(missing)

        def is_ours(name: str) -> bool:
            is_in_place = name in wanted and name not in absent
            return is_in_place or self._is_one_of(name, ours.get(name, []))

        def is_theirs(name: str) -> bool:
            is_file = (self._folder / name).is_file()
            return is_file and not is_ours(name) and not self._is_behind_link(name)

        packages = rival_packages(self._folder, wanted, absent, is_ours)
        return [(package, list(filter(is_theirs, names))) for package, names in packages]

    def _set_aside_packages(
        self, wanted: Contents, missing: list[str], ours: dict[str, list[Entry]]
    ) -> None:
        """A Python package goes as a whole, since a mixture of two versions cannot be imported."""
        for package, names in self._rivals(wanted, missing, ours):
            saved = self._free_name(f".forgebuild/{package}")
            for name in names:
                if (path := self._folder / name).is_file():  # Two packages may list one file.
                    (self._folder / saved / name).parent.mkdir(parents=True, exist_ok=True)
                    path.rename(self._folder / saved / name)
                    discard(self._folder, name)
            self._emit(Notice(self._label, f"your {package} was in the way, and is now in {saved}"))

    def _note_pending(self, arriving: Contents) -> dict[str, list[Entry]]:
        """Returns each version of each file that forgebuild may have put here."""
        written = dict(self._pending.files) if self._pending else {}
        for name, entry in arriving.items():
            written[name] = [*written.get(name, ()), entry]
        write_record(self._folder / PENDING, _Pending(written))
        return self._versions(written)

    def _versions(self, written: dict[str, list[Entry]]) -> dict[str, list[Entry]]:
        inside = {n: e for n, e in written.items() if n[:1] != "/" and ".." not in n.split("/")}
        return inside | {n: [entry, *inside.get(n, ())] for n, entry in self._held.items()}

    def _merge(self, folder: str, wanted: Contents, ours: dict[str, list[Entry]]) -> None:
        """A folder that is new moves in with one rename."""
        for child in os.listdir(self._incoming / folder):
            name = f"{folder}/{child}" if folder else child
            path = self._folder / name
            is_folder = path.is_dir() and not path.is_symlink()
            if name not in wanted and is_folder:
                self._merge(name, wanted, ours)
                continue
            is_ours = self._is_one_of(name, ours.get(name, []))
            if os.path.lexists(path) and (not is_ours or (is_folder and os.listdir(path))):
                self._set_aside(name)
            elif is_ours and (is_folder or name not in wanted or wanted[name].kind == "folder"):
                remove(path)  # A rename cannot turn a file into a folder, nor the reverse.
            (self._incoming / name).rename(path)

    def _is_one_of(self, name: str, entries: list[Entry]) -> bool:
        path = self._folder / name
        return os.path.lexists(path) and describe(path) in entries

    def _is_behind_link(self, name: str) -> bool:
        return any((self._folder / folder).is_symlink() for folder in parents(name))

    def _set_aside(self, name: str) -> None:
        saved = self._free_name(name)
        (self._folder / name).rename(self._folder / saved)
        self._emit(Notice(self._label, f"your {name} was in the way, and is now {saved}"))

    def _free_name(self, name: str) -> str:
        names = (f"{name}.saved-{number}" for number in itertools.count(1))
        return next(name for name in names if not os.path.lexists(self._folder / name))
