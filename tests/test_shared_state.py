"""Other users and other machines in one state folder."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import pytest
from support import samples
from support.project import CHECKOUT, Project, need, need_namespaces, run, wait_for

GROUP = 61000


@pytest.fixture
def group_project():
    """Outside pytest's folder, which only its owner may enter."""
    need("setpriv")
    if os.getuid() or sys.version_info[:2] != system_python_version():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "it takes root, and /usr/bin/python3"
        )
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        os.chown(folder, 0, GROUP)
        project.root.chmod(0o2775)
        for part in ("forgebuild", "recipes"):
            shutil.copytree(CHECKOUT / part, project.root / "code" / part)
        search = f"{project.root}/code:{sysconfig.get_path('purelib')}"
        project.env |= {"PYTHONPATH": search, "PATH": "/usr/bin:/bin", "HOME": folder}
        yield project


def system_python_version():
    return tuple(map(int, run("/usr/bin/python3", "-V").split()[1].split(".")[:2]))


def become(project, user, *before):
    switch = ["setpriv", f"--reuid={user}", f"--regid={GROUP}", "--clear-groups"]
    python = ["sh", "-c", 'umask 002; exec /usr/bin/python3 -m forgebuild "$@"', "sh"]
    project.command = [*before, *switch, *python]


def test_a_second_user_builds_on_and_gets_the_firsts_objects(group_project):
    project = group_project
    samples.units(project, "make", 2)
    read_only = 'after_install = "mkdir $PREFIX/ro; touch $PREFIX/ro/a; chmod 555 $PREFIX/ro"'
    project.edit("recipes/units.toml", "[build]", f"[build]\n{read_only}")
    become(project, 61001)
    project.build("units", "--prefix", "first")
    project.edit("src/units/unit2.c", "return 2", "return 5")
    become(project, 61002)
    assert "1 compiled, 2 from the cache" in project.forge("build", "units", "--prefix", "b").stderr
    assert run(project.root / "b/bin/units") == "6"
    assert (project.root / "b/ro/a").exists()


def test_a_live_lease_holds_where_proc_hides_its_owner(group_project):
    project = group_project
    need_namespaces()
    samples.note(project, "pkg", build=f"touch {project.root}/begun; sleep 600")
    become(project, 61001)
    with project.running("build", "pkg"):
        wait_for((project.root / "begun").exists)
        hide = 'mount -t proc -o hidepid=2 proc /proc; exec "$@"'
        become(project, 61002, "unshare", "-m", "sh", "-ec", hide, "sh")
        assert project.states("pkg") == {"pkg": "running"}


@pytest.mark.parametrize("junk", ["junk", "1 too few", None])
def test_a_damaged_lease_holds_nothing(project, junk):
    samples.note(project, "pkg")
    project.build("pkg")
    lease = project.slot("pkg") / "lease"
    lease.symlink_to(junk) if junk else lease.write_text("a file")
    project.build("pkg", "--rebuild", "pkg")


def descendants(pid):
    children = Path(f"/proc/{pid}/task").glob("*/children")
    found = [int(word) for file in children for word in file.read_text().split()]
    return [each for child in found for each in (child, *descendants(child))]


def test_a_displaced_owner_that_wakes_cannot_reach_the_result(project):
    """Each `node` has process ids of its own, as another host has."""
    need_namespaces()
    runs, root = project.write("runs", ""), project.root
    install = f"""
        echo one > "$PREFIX/file"; echo run >> {runs}; n=$(wc -l < {runs}); touch {root}/at$n
        until [ -e {root}/go$n ]; do sleep 0.05; done; echo two >> "$PREFIX/file"
    """
    project.script("pkg", install)
    need("kill")
    project.command = ["unshare", "-rpf", "--mount-proc", "--kill-child", *project.command]
    with project.running("build", "pkg") as first:
        wait_for((root / "at1").exists)
        frozen = descendants(first.pid)
        subprocess.run(["kill", "-STOP", *map(str, frozen)], capture_output=True)
        os.utime(project.slot("pkg") / "lease", (time.time() - 600,) * 2, follow_symlinks=False)
        with project.running("build", "pkg") as second:
            wait_for((root / "at2").exists)
            project.write("go1", "")
            subprocess.run(["kill", "-CONT", *map(str, frozen[::-1])], capture_output=True)
            assert first.wait() == 75
            project.write("go2", "")
            assert second.wait() == 0
    assert (root / "install/pkg/file").read_text() == "one\ntwo\n"
