"""An update of a copy loses nothing of the user's, and can be taken back."""

import os
import random
import shutil
import stat
from contextlib import suppress

import pytest
from support import samples
from support.project import run, snapshot

from forgebuild.prefix.ship.copy import copy_prefix, preview_copy
from forgebuild.prefix.ship.undo import undo_copy
from forgebuild.system.errors import InputError
from forgebuild.system.stop import Stop

SITE = "lib/python3.11/site-packages"
OLD = f"""
    mkdir -p d e/gone {SITE}; echo same > d/same; echo old > d/changed; echo old > e/gone/file
    echo old > edited; touch becomes-folder; mkdir becomes-file empty; touch becomes-file/x
    ln -s d link; echo same > mode
"""
NEW = f"""
    mkdir -p d becomes-folder {SITE}/p-2.dist-info; echo same > d/same; echo new > d/changed
    echo new > edited; echo new > theirs; touch becomes-folder/x becomes-file; ln -s theirs link
    echo same > mode; chmod +x mode; cd {SITE}; echo 2 > p.py; echo p.py,, > p-2.dist-info/RECORD
"""


def version(project, name, install):
    project.script("pkg", f'cd "$PREFIX"\n{install}')
    return project.build("pkg", "--prefix", name)


def in_use(project, source):
    """A copy in which its user has worked."""
    project.forge("copy", source, copy := project.root / "copy")
    for name in ("edited", "theirs", "becomes-file/mine", "results/run.csv", f"{SITE}/p.py"):
        project.write(copy / name, f"my {name}")
    project.write(f"{copy}/{SITE}/p-1.dist-info/RECORD", "p.py,,\n")
    return copy


def test_undo_brings_back_the_earlier_state_from_the_copy_alone(project):
    copy, new = in_use(project, version(project, "old", OLD)), version(project, "new", NEW)
    before, inode = snapshot(copy), (copy / "d/same").stat().st_ino
    project.forge("copy", new, copy)
    (kept,) = copy.glob(".forgebuild/before-*")
    assert (kept / "d/changed").exists()
    assert not (kept / "d/same").exists()
    for folder in ("old", "new", "state"):
        shutil.rmtree(project.root / folder)
    updated = snapshot(copy)
    assert "restore   edited" in project.forge("copy", "--undo", "-n", copy).stdout
    assert snapshot(copy) == updated
    project.forge("copy", "--undo", copy)
    assert snapshot(copy) == before
    assert (copy / "d/same").stat().st_ino == inode
    assert not kept.exists()
    assert "no update to undo" in project.forge("copy", "--undo", copy, status=2).stderr


def test_undo_keeps_what_the_user_did_after_the_update(project):
    project.forge("copy", version(project, "old", OLD), copy := project.root / "copy")
    project.forge("copy", version(project, "new", NEW), copy)
    for name in ("d/changed", "theirs", "becomes-folder/later"):
        project.write(copy / name, "later")
    assert "d/changed.saved-1" in project.forge("copy", "--undo", copy).stderr
    for name in ("d/changed.saved-1", "theirs", "becomes-folder.saved-1/later"):
        assert (copy / name).read_text() == "later"
    project.forge("verify", "--files-only", copy)


class Killed(BaseException):
    pass


def killed_at(monkeypatch, count, work):
    """Stop `work` for good before its Nth change to a folder. Returns whether it got that far."""
    calls = iter(range(count))

    def guarded(function):
        def call(*args, **keywords):
            if "lease" not in str(args) and next(calls, None) is None:
                raise Killed
            return function(*args, **keywords)

        return call

    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "unlink", "rmdir"):
            patch.setattr(os, name, guarded(getattr(os, name)))
        try:
            work()
        except Killed:
            return True
    return False


@pytest.mark.slow
def test_after_a_kill_at_any_point_both_the_update_and_its_undoing_finish(project, monkeypatch):
    start, new = in_use(project, version(project, "old", OLD)), version(project, "new", NEW)
    copy, choices = project.root / "trial", random.Random(1)
    monkeypatch.setattr("forgebuild.prefix.update.flush_file_system", lambda folder: None)
    monkeypatch.setattr("forgebuild.prefix.ship.undo.flush_file_system", lambda folder: None)

    def update():
        copy_prefix(new, copy, lambda event: None, Stop(), replace=False)

    def undo():
        undo_copy(copy, lambda event: None, Stop())

    def reset():
        run("rm", "-rf", copy)
        run("cp", "-a", start, copy)

    reset()
    before, planned = snapshot(copy), preview_copy(new, copy, print, Stop(), replace=False)
    update()
    after = snapshot(copy)
    assert all(action.saved_as in after for action in planned if action.verb == "set aside")
    for interrupted in (update, undo):
        for count in range(1000):
            reset()
            if interrupted is undo:
                update()
            if not killed_at(monkeypatch, count, interrupted):
                break
            if choices.random() < 0.5 and snapshot(copy) != before:
                update()
                assert snapshot(copy) == after, count
            with suppress(InputError):  # The killed undoing may have done all but its last step.
                undo()
            assert snapshot(copy) == before, (interrupted, count)
        assert count > 20


def test_copy_refuses_to_replace_another_stack_unless_asked(project):
    samples.note(project, "a")
    samples.note(project, "b")
    project.forge("copy", project.build("a"), "copy")
    before = snapshot(project.root / "copy")
    assert "holds the stack a" in project.forge("copy", project.build("b"), "copy", status=2).stderr
    assert snapshot(project.root / "copy") == before
    project.forge("copy", "--replace", "install/b", "copy")
    assert os.listdir(project.root / "copy/share") == ["b"]


def test_the_last_copy_of_a_users_file_outlives_any_number_of_updates(project):
    source = version(project, "source", "touch 0")
    for name in ("results/run.csv", "bin/tool", "notes"):
        project.write(source / name, f"my {name}")
    project.forge("copy", source, copy := project.root / "copy")
    for number in "12":
        shutil.rmtree(source)
        project.write(version(project, "source", f"touch {number}") / "notes", number)
        project.forge("copy", source, copy)
    assert (copy / "results/run.csv").read_text() == "my results/run.csv"
    assert (copy / "notes").read_text() == "2"
    for name in ("bin/tool", "notes"):
        assert (copy / ".forgebuild/copied.saved-1" / name).read_text() == f"my {name}"


def test_going_back_says_where_the_users_file_is(project):
    old, new = version(project, "old", "touch a"), version(project, "new", "touch a b")
    project.forge("copy", old, "copy")
    project.write("copy/b", "mine")
    project.forge("copy", new, "copy")
    assert "still in b.saved-1" in project.forge("copy", old, "copy").stderr


def test_a_changed_mode_reaches_the_copy_and_a_file_with_an_old_time_is_noticed(project):
    source = version(project, "source", "mkdir d; echo a | tee runs closed d/inside swapped")
    project.forge("copy", source, copy := project.root / "copy")
    modes = {"runs": 0o755, "closed": 0o600, "d": 0o700}
    for name, mode in modes.items():
        (source / name).chmod(mode)
    project.forge("copy", source, copy)
    found = [stat.S_IMODE((copy / name).stat().st_mode) for name in ("runs", "closed", "d/inside")]
    assert found == [0o755, 0o600, 0o600]
    (source / "closed").chmod(0o644)
    project.forge("copy", source, copy)
    assert stat.S_IMODE((copy / "closed").stat().st_mode) == 0o644
    assert not list(copy.rglob("*saved*"))
    os.utime(project.write(source / "swapped", "b\n"), (1e9, 1e9))
    assert "swapped is damaged" in project.forge("copy", source, copy, status=1).stderr
