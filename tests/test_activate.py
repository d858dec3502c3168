"""`activate` in a shell that its user also changes."""

import os
import sys

import pytest
from support.project import need, run

from forgebuild.prefix.activation.scripts import activate_script
from forgebuild.prefix.runtime import Runtime, Setting

SETTINGS = (
    Setting("PATH", "prepend", "$PREFIX/bin"),
    Setting("LIST", "prepend", "$PREFIX/a:$PREFIX/b"),
    Setting("DATA", "set", "$PREFIX/data"),
    Setting("THREADS", "default", "4"),
)
PATH = "/usr/bin:/bin"


@pytest.fixture(params=["bash", "zsh"])
def shell(request, tmp_path):
    """Types lines at an interactive shell, beside the prefixes `p` and `q` and the venv `v`."""
    need(request.param)
    for name in "pq":
        (tmp_path / name).mkdir()
        runtime = Runtime(SETTINGS, os.uname().machine, stack_limit_kb=4000)
        (tmp_path / name / "activate").write_text(activate_script(runtime))
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "v")
    argv = ["bash", "--norc", "-i"] if request.param == "bash" else ["zsh", "-fi"]

    def type_lines(*lines):
        env = {"PATH": PATH, "HOME": tmp_path}
        text = "\n".join(["set -u", *lines, "true\n"])
        printed = run(*argv, input=text, cwd=tmp_path, env=env, start_new_session=True)
        return printed.replace(f"{tmp_path}/", "").splitlines()

    return type_lines


def test_deactivate_keeps_what_was_changed_after_activate(shell):
    assert shell(
        "export DATA=before; . p/activate",
        "PATH=/mpi:$PATH:/last; LIST=$PWD/p/a:/mine:$PWD/p/b; THREADS=9; ulimit -S -s 3000",
        "deactivate; echo $PATH $LIST $THREADS $DATA; ulimit -S -s",
    ) == [f"/mpi:{PATH}:/last /mine 9 before", "3000"]


def test_deactivate_leaves_nothing_behind(shell):
    state = "{ env | grep -v ^_=; typeset -f; trap; alias; ulimit -s; set | grep -a ^_forge; }"
    assert shell(
        "deactivate() { echo mine; }; export LIST= PYTHONHOME=/x",
        f"{state} | sort > before",
        ". p/activate; . q/activate; echo $PATH $LIST; deactivate",
        f"{state} | sort | diff before -; deactivate",
    ) == [f"q/bin:{PATH} q/a:q/b", "mine"]


def test_aliases_and_functions_neither_reach_activate_nor_are_lost(shell):
    names = "readlink grep uname export unset local hash ulimit typeset set shift deactivate"
    assert shell(
        "uname() { echo other; }; readlink() { echo /other; }",
        *(f"alias {name}='echo aliased'" for name in names.split()),
        ". p/activate 2>&1",
        "echo $PATH; forgebuild_deactivate; echo $PATH ${LIST-unset}",
        "grep",
    ) == [f"p/bin:{PATH}", f"{PATH} unset", "aliased"]


def test_a_venv_on_top_comes_off_first(shell):
    show = "echo $PATH"
    lines = [". p/activate", ". v/bin/activate", show, "deactivate", show, "deactivate", show]
    assert shell(*lines) == [f"v/bin:p/bin:{PATH}", f"p/bin:{PATH}", PATH]


def test_the_prefix_can_be_taken_from_under_a_venv(shell):
    assert shell(
        ". p/activate; . v/bin/activate; forgebuild_deactivate; echo $PATH",
        "deactivate; echo $PATH",
    ) == [f"v/bin:{PATH}", PATH]


def test_activate_takes_the_place_of_a_venv(shell):
    assert shell(". v/bin/activate; . p/activate; echo $PATH; deactivate; echo $PATH") == [
        f"p/bin:{PATH}",
        PATH,
    ]


def test_a_scripts_own_trap_and_exit_statuses_are_kept(tmp_path):
    (tmp_path / "activate").write_text(activate_script(Runtime(SETTINGS, os.uname().machine)))
    (tmp_path / "fails").write_text("return 3")
    script = ". ./activate; . ./fails || echo $?; deactivate; trap : RETURN; . ./activate"
    script += "; trap -p RETURN"
    assert run("bash", "-euc", script, cwd=tmp_path).splitlines() == ["3", "trap -- ':' RETURN"]


def test_run_gives_one_command_the_settings_of_any_copy(project):
    install = """
        mkdir "$PREFIX/bin"; printf '#!/bin/sh\\necho "$DATA|$1|$2"; exit $3\\n' > show
        install show "$PREFIX/bin"
    """
    project.script("x", install, top='activate.DATA = "$PREFIX/data"')
    moved = project.move_away(project.build("x"))
    (link := project.root / "link").symlink_to(moved / "run")
    assert run(link, "show", "a b", "$x", "0", env={"PATH": ""}) == f"{moved}/data|a b|$x"
    statuses = 'echo in | "$0" cat; "$0" show "" "" 7 > /dev/null; echo $?; "$0" absent; echo $?'
    assert run("sh", "-c", statuses, moved / "run").split() == ["in", "7", "127"]


def test_a_prefix_that_path_cannot_hold_is_refused(shell):
    typed = ("cp -r p a:b", "source a:b/activate 2>&1; echo $?", "echo $PATH ${DATA-none}")
    error, _, status, variables = shell(*typed)
    assert "PATH cannot hold a:b" in error
    assert (status, variables) == ("1", f"{PATH} none")
