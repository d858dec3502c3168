"""Brings a user's folder up to date, without ever deleting a file of theirs.

All that is new is first written and verified in `.forgebuild/incoming`, and only then renamed
into place. A failure therefore leaves the earlier tree as it was, and a second try continues.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from forgebuild.prefix import journal
from forgebuild.prefix.actions import Action, Destination, Versions
from forgebuild.prefix.journal import INCOMING, UpdateJournal, read_journal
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
from forgebuild.system.copying import Write, sync_tree
from forgebuild.system.errors import Damaged, ForgeError, InputError
from forgebuild.system.events import Emit, Notice, Progress, StageIdle, StepStarted
from forgebuild.system.files import (
    flush_file_system,
    read_bytes,
    record_text,
    remove,
    remove_partial_files,
    write_durably,
    write_record,
)
from forgebuild.system.lease import lease
from forgebuild.system.stop import Stop
from forgebuild.system.trees import Contents, all_folders, folders_of, parents, still_holds
from forgebuild.system.units import size

UNPACKED = ".forgebuild/unpacked"  # For an image, while it is the source of an update.


class Delivery(msgspec.Struct, frozen=True):
    """What a folder is to hold, and where that comes from."""

    stack: str
    files: Contents
    write: Write
    damage: Callable[[str], ForgeError]  # For a file that does not come out as listed.
    manifest: str
    history: History
    changes: Changes
    is_stream: bool = False  # Whether files can only be written one by one, in their order.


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
    """Refuse what the file system has no room for. A quota shows only later, and as safely."""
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
def writing(folder: Path, label: str, emit: Emit, stop: Stop) -> Iterator[None]:
    """Be the folder's only writer, and clear what a killed one left."""
    require_usable(folder)
    lock = folder / ".forgebuild/lease"
    with lease(lock, stop, lambda owner: emit(Notice(label, f"waiting for {owner}"))):
        remove_partial_files(lock.parent)
        remove(folder / UNPACKED)
        try:
            yield
        finally:
            emit(StageIdle(label))


@contextmanager
def updating(folder: Path, label: str, emit: Emit, stop: Stop) -> Iterator["Update"]:
    """Yield the folder's update. Of many processes, one does the work and the rest find it done."""
    with writing(folder, label, emit, stop):
        yield Update(folder, label, emit, stop)


def report_saved_files(actions: list[Action], label: str, emit: Emit) -> None:
    """Tell the user where each of their files has gone, or each set of files that went together."""
    sets: Counter[str] = Counter()
    for action in actions:
        if action.verb == "set aside" and action.saved_as.startswith(".forgebuild/"):
            sets[action.saved_as.split("/")[1]] += 1
        elif action.verb == "set aside":
            emit(Notice(label, f"your {action.name} was in the way, and is now {action.saved_as}"))
    for folder, count in sets.items():
        package = folder.rpartition(".saved-")[0]
        if package == "copied":
            text = f"{count} of your own files from an earlier copy are now in .forgebuild/{folder}"
        else:
            text = f"your {package} was in the way, and is now in .forgebuild/{folder}"
        emit(Notice(label, text))


def _same_source(changes: Changes, delivery: Delivery) -> bool:
    """Return whether the user's changes came from this source, which alone may update them."""
    return bool(changes.source) and changes.source == delivery.changes.source


class Update:
    def __init__(self, folder: Path, label: str, emit: Emit, stop: Stop) -> None:
        self._folder, self._label, self._emit, self._stop = folder, label, emit, stop
        self._pending = read_journal(folder, PENDING)
        self.held = read_manifest(folder)

    def preview(self, delivery: Delivery) -> list[Action]:
        """Return what `apply` would do. It only reads."""
        held, missing = self._compare(delivery)
        return self._actions(held, missing, delivery)

    def apply(self, delivery: Delivery, *, keep_state: bool = False) -> bool:
        """Update the folder, and return whether a file had to change.

        With `keep_state`, the update can be undone.
        """
        held, missing = self._compare(delivery)
        if not (missing or self._pending or held != delivery.files):
            self._write_records(delivery)
            remove(self._folder / INCOMING)
            return False
        self._receive(delivery, missing)
        self._stop.check()
        actions = self._actions(held, missing, delivery)
        notes = self._pending or journal.begin(self._folder, keep_state=keep_state)
        notes = self._displace(actions, notes)
        gone = [*held, *notes.files, *notes.moves.values(), *(each.name for each in actions)]
        journal.remove_empty_folders(self._folder, gone, all_folders(delivery.files))
        notes = self._put_in_place(delivery, missing, notes)
        flush_file_system(self._folder)
        if delivery.changes:
            write_record(self._folder / CHANGES, delivery.changes)
        else:
            (self._folder / CHANGES).unlink(missing_ok=True)
        self._write_records(delivery, always=True)
        journal.finish(self._folder, notes)
        return True

    def _compare(self, delivery: Delivery) -> tuple[Contents, Contents]:
        """Return the files that the records list, and the wanted ones that are not in place."""
        held, written_at = {}, 0
        if self.held:
            held, written_at = self.held.files, (self._folder / MANIFEST).stat().st_mtime_ns
        if _same_source(changes := read_changes(self._folder), delivery):
            held = changes.applied_to(held)
        elif changes:
            written_at = 0  # What was written then is not what the manifest lists.
        if self._pending:
            written_at = 0  # An undoing may have brought older files back.
        root, wanted = str(self._folder), delivery.files
        # A link where a folder belongs is set aside, so all that it led to is needed too.
        links = {name for name in folders_of(wanted) if os.path.islink(f"{root}/{name}")}

        def is_in_place(name: str) -> bool:
            entry, path = wanted[name], f"{root}/{name}"
            if links and links.intersection(parents(name)):
                return False
            if (earlier := held.get(name)) == entry:
                return still_holds(path, entry, written_at)
            if entry.mtime or (earlier and earlier.content == entry.content):
                return False  # Its time or its mode is to change.
            return still_holds(path, entry, since=0)

        return held, {name: entry for name, entry in wanted.items() if not is_in_place(name)}

    def _actions(self, held: Contents, missing: Contents, delivery: Delivery) -> list[Action]:
        """Return the plan. A file goes where a killed try meant to save it, with its fellows."""
        actions = self._destination(held, delivery).actions(delivery.files, missing)
        moves = self._pending.moves if self._pending else {}
        meant = {name: to for to, name in moves.items() if not os.path.lexists(self._folder / to)}
        return [
            replace(action, saved_as=meant[action.name])
            if action.saved_as and ".saved-" in meant.get(action.name, "")
            else action
            for action in actions
        ]

    def _destination(self, held: Contents, delivery: Delivery) -> Destination:
        """Return the folder, with each version of each file that forgebuild may have put there."""
        changes = read_changes(self._folder)
        brought = set()
        if _same_source(changes, delivery):
            for name, entry in changes.files.items():
                if name not in delivery.files or delivery.files[name].sha256 != entry.sha256:
                    brought.add(name)
        written: Versions = {name: [entry] for name, entry in held.items()}
        if self._pending:
            brought.update(self._pending.brought)
            earlier = read_manifest(self._folder / self._pending.before)
            if earlier:
                for name, entry in earlier.files.items():
                    written.setdefault(name, []).append(entry)
            for name, entries in self._pending.files.items():
                written.setdefault(name, []).extend(entries)
        return Destination(self._folder, written, brought)

    def _write_records(self, delivery: Delivery, *, always: bool = False) -> None:
        """Write the manifest last. Its time is when every file was known to be right."""
        records = {HISTORY: record_text(delivery.history, indent=1), MANIFEST: delivery.manifest}
        for name, text in records.items():
            with suppress(Damaged):
                if not always and read_bytes(self._folder / name) == text.encode():
                    continue
            write_durably(self._folder / name, text)

    def _receive(self, delivery: Delivery, missing: Contents) -> None:
        """Write the missing files in the incoming folder, unless an earlier try has."""
        incoming = self._folder / INCOMING
        sync_tree(
            incoming,
            missing,
            delivery.write,
            delivery.damage,
            self._stop,
            in_order=delivery.is_stream,
            watch=partial(self._with_progress, missing),
        )
        try:
            flush_file_system(self._folder)
        except OSError:
            # The files may still read well from memory, and a second sync would report nothing.
            remove(incoming)
            raise

    def _with_progress(
        self, files: Contents, names: list[str], written: Iterator[str]
    ) -> Iterator[str]:
        done, total = 0, sum(files[name].size for name in names)
        self._emit(StepStarted(self._label, f"writing {size(total)} in {len(names)} files"))
        require_room(self._folder, len(names), total)
        for count, name in enumerate(written):
            done += files[name].size
            if count % 64 == 0:
                self._emit(Progress(self._label, done, total, "B"))
            yield name

    def _displace(self, actions: list[Action], notes: UpdateJournal) -> UpdateJournal:
        """Take away all that leaves. What an earlier try of this update put there is not kept."""
        moves = {action.name: action.saved_as for action in actions if action.verb != "add"}
        if notes.number:
            for name in moves.keys() - notes.files.keys():
                moves[name] = moves[name] or f"{notes.before}/{name}"
        if moves:
            kept = {new_name: name for name, new_name in moves.items() if new_name}
            notes = replace(notes, moves=notes.moves | kept)
            journal.note(self._folder, notes)
            journal.carry_out(self._folder, moves.items())
        report_saved_files(actions, self._label, self._emit)
        self._report_removals([action.name for action in actions if action.verb == "remove"])
        return notes

    def _report_removals(self, names: list[str]) -> None:
        """Say too what the user once had in their place, since that may be wanted again now."""
        if not names:
            return
        self._emit(Notice(self._label, f"removing {len(names)} files"))
        saved = [f"{name}.saved-1" for name in names]
        for folder in self._folder.glob(".forgebuild/*.saved-*"):
            if any(os.path.lexists(f"{folder}/{name}") for name in names):
                saved.append(f".forgebuild/{folder.name}")
        for name in saved:
            if os.path.lexists(f"{self._folder}/{name}"):
                self._emit(Notice(self._label, f"what you had there before is still in {name}"))

    def _put_in_place(
        self, delivery: Delivery, missing: Contents, notes: UpdateJournal
    ) -> UpdateJournal:
        """Rename the incoming files into the folder. A folder that is new moves in as a whole."""
        arriving = {name: [*notes.files.get(name, ()), entry] for name, entry in missing.items()}
        brought = {*notes.brought, *(missing.keys() & delivery.changes.files.keys())}
        notes = replace(notes, files=notes.files | arriving, brought=tuple(sorted(brought)))
        journal.note(self._folder, notes)
        incoming, folders = self._folder / INCOMING, [""]
        for folder in folders:
            for child in os.listdir(incoming / folder):
                name = f"{folder}/{child}" if folder else child
                if name not in missing and os.path.isdir(f"{self._folder}/{name}"):
                    folders.append(name)
                else:
                    os.rename(f"{incoming}/{name}", f"{self._folder}/{name}")
        remove(incoming)
        return notes
