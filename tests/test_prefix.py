"""The folder that the user gets: activating it, updating it and copying it."""

import pytest
from support import samples
from support.project import need, run, snapshot


@pytest.fixture
def prefix(project):
    samples.note(project, "a")
    samples.note(project, "b")
    return project.build(project.stack("a", "b"))


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_activate_finds_itself_and_deactivate_undoes_it(project, shell):
    need(shell)
    samples.greet(project, top="""activate = { DATA = "$PREFIX/a b", TEXT = "`id` $x 'y'" }""")
    samples.hello(project)
    moved = project.move_away(project.build("hello"), "it's $moved")
    (project.root / "link").symlink_to(moved)
    script = """
        set -eu
        export DATA=mine PYTHONHOME=/x
        before=$(env | grep -v ^_= | sort)
        source link/activate
        source link/activate
        (cd / && hello)
        printf '%s\\n' "$DATA" "$TEXT" "${PYTHONHOME-unset}" "$CMAKE_PREFIX_PATH"
        deactivate
        test "$before" = "$(env | grep -v ^_= | sort)"
    """
    printed = run(shell, "-c", script, cwd=project.root).splitlines()
    assert printed == ["Hello", f"{moved}/a b", "`id` $x 'y'", "unset", str(moved)]


def test_an_update_removes_only_what_forgebuild_put_there(project, prefix):
    (prefix / "share/mine").write_text("mine")
    project.build(project.stack("a"))
    assert sorted(path.name for path in (prefix / "share").iterdir()) == ["a", "mine"]


def test_a_users_edit_is_set_aside_and_a_deleted_file_comes_back(project, prefix):
    (prefix / "share/a").write_text("edit\n")
    (prefix / "share/b").unlink()
    assert "share/a.saved-1" in project.forge("build", "stack.toml").stderr
    texts = {path.name: path.read_text() for path in (prefix / "share").iterdir()}
    assert texts == {"a": "text\n", "a.saved-1": "edit\n", "b": "text\n"}


def test_a_file_can_become_a_folder_and_back(project):
    for install in ("touch x", "mkdir x; touch x/y", "ln -s y x", "mkdir x", "touch x"):
        project.script("pkg", f'cd "$PREFIX"; {install}')
        updated = project.build("pkg")
        assert snapshot(updated) == snapshot(project.build("pkg", "--prefix", f"new/{install}"))


def test_a_copy_is_equal_and_brings_the_users_additions(project, prefix):
    project.write("install/demo/share/added", "added", mode=0o600)
    copy = project.root / "home/my copy"
    assert project.forge("copy", prefix, copy).stdout == f"{copy}\n"
    assert snapshot(copy).items() > snapshot(prefix).items()
    (prefix / "share/added").write_text("changed")
    assert "in the way" not in project.forge("copy", prefix, copy).stderr
    assert (copy / "share/added").read_text() == "changed"
    (prefix / "share/added").unlink()
    assert ".forgebuild/copied.saved-2" in project.forge("copy", prefix, copy).stderr
    assert {n: what for n, what in snapshot(copy).items() if "saved" not in n} == snapshot(prefix)


def test_copying_again_updates_and_keeps_the_users_files(project, prefix):
    project.forge("copy", prefix, "copy")
    project.write("copy/share/mine", "mine")
    samples.note(project, "a", "newer")
    project.build(project.stack("a"))
    project.forge("copy", prefix, "copy")
    texts = {path.name: path.read_text() for path in (project.root / "copy/share").iterdir()}
    assert texts == {"a": "newer\n", "mine": "mine"}


@pytest.mark.parametrize(
    ("source", "destination", "said"),
    [
        ("install/demo", "recipes", "not empty"),
        ("install/demo", "install/demo/below", "overlap"),
        ("install/demo", "stack.toml", "not a folder"),
        ("recipes", "copy", "not a forgebuild prefix"),
    ],
)
def test_copy_refuses_and_changes_nothing(project, prefix, source, destination, said):
    before = snapshot(project.root)
    assert said in project.forge("copy", source, destination, status=2).stderr
    assert snapshot(project.root) == before
