"""Takes back the last update of a copy, with nothing but what the copy itself holds.

First what the update brought is taken away, and then what it displaced is renamed back. The folder
counts as incomplete meanwhile, and after a kill the same command continues.
"""

import os
from pathlib import Path

from msgspec.structs import replace

from forgebuild.prefix import journal
from forgebuild.prefix.actions import Action, Destination
from forgebuild.prefix.journal import INCOMING, UNDO, UpdateJournal, read_journal
from forgebuild.prefix.manifest import PENDING, whole_manifest
from forgebuild.prefix.python import is_bytecode, users_files
from forgebuild.prefix.update import report_saved_files, writing
from forgebuild.system.errors import InputError
from forgebuild.system.events import Emit, Notice
from forgebuild.system.files import flush_file_system, remove
from forgebuild.system.stop import Stop
from forgebuild.system.trees import Contents, all_folders


def undo_copy(folder: Path, emit: Emit, stop: Stop) -> None:
    """Bring back the state before the folder's last update, finished or not."""
    _require_prefix(folder)
    with writing(folder, folder.name, emit, stop):
        if _was_only_begun(folder):
            remove(folder / INCOMING)
            text = "the last update had not changed anything yet, and is now dropped"
        elif notes := _last_update(folder):
            _undo(folder, notes, emit)
            text = "it is as it was before the last update"
        elif journal.remove_earlier_states(folder, but=UpdateJournal()):  # An undoing's last step.
            text = "it is as it was before the last update"
        else:
            raise _nothing_to_undo(folder)
    emit(Notice(folder.name, text))


def preview_undo(folder: Path) -> list[Action]:
    """Return what `undo_copy` would do. It only reads."""
    _require_prefix(folder)
    if _was_only_begun(folder):
        return []
    if not (notes := _last_update(folder)):
        raise _nothing_to_undo(folder)
    return _actions(folder, notes, _earlier_files(folder, notes))


def _require_prefix(folder: Path) -> None:
    if not (folder / PENDING).exists():
        whole_manifest(folder)


def _was_only_begun(folder: Path) -> bool:
    return (folder / INCOMING).exists() and not (folder / PENDING).exists()


def _last_update(folder: Path) -> UpdateJournal | None:
    notes = read_journal(folder, PENDING) or read_journal(folder, UNDO)
    if notes and not (notes.number and (folder / notes.before).is_dir()):
        raise _nothing_to_undo(folder)
    return notes


def _nothing_to_undo(folder: Path) -> InputError:
    return InputError(
        f"{folder} has no update to undo",
        "Only the last `forgebuild copy` over an earlier copy can be undone, and only once.",
    )


def _earlier_files(folder: Path, notes: UpdateJournal) -> Contents:
    return whole_manifest(folder / notes.before).files


def _actions(folder: Path, notes: UpdateJournal, earlier: Contents) -> list[Action]:
    """Return what leaves, and then what comes back. What the user has made since then stays."""
    destination = Destination(folder, notes.files, set(notes.brought))
    returning = {
        name: saved_as
        for saved_as, name in reversed(notes.moves.items())
        if os.path.lexists(folder / saved_as)
    }
    theirs = users_files(folder, notes.files, destination.is_ours)
    arrived = [
        name
        for name in notes.files
        if destination.is_ours(name) or (is_bytecode(name) and destination.has(name))
    ]
    removals = destination.removals([n for n in arrived if n in returning or n not in theirs])
    # Bytecode that the update left alone stays, although its source may be exchanged.
    leaving = {a.name: a for a in removals if a.name in notes.files or a.name not in earlier}
    obstacles = {action.name: action for action in destination.obstacles(returning, leaving)}
    restorations = (Action("restore", name, saved_as=saved) for name, saved in returning.items())
    return [*leaving.values(), *obstacles.values(), *restorations]


def _undo(folder: Path, notes: UpdateJournal, emit: Emit) -> None:
    earlier = _earlier_files(folder, notes)
    actions = _actions(folder, notes, earlier)
    leaving = {each.name: each.saved_as for each in actions if each.verb != "restore"}
    returning = {each.saved_as: each.name for each in actions if each.verb == "restore"}
    journal.note(folder, notes)
    remove(folder / UNDO)
    remove(folder / INCOMING)
    journal.carry_out(folder, leaving.items())
    report_saved_files(actions, folder.name, emit)
    staying = all_folders(earlier).difference(returning.values())
    journal.remove_empty_folders(folder, [*notes.files, *leaving], staying)
    # From here on, a file that has the name and the content of an arrival is an earlier one.
    journal.note(folder, replace(notes, files={}))
    journal.carry_out(folder, returning.items())
    journal.remove_empty_folders(folder, notes.moves, staying)
    flush_file_system(folder)
    journal.restore_records(folder, notes)
    journal.finish(folder, UpdateJournal())
