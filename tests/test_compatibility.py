"""What each release stored opens whole. The release itself, taken from git, writes it.

Its stages may be built again, since keys gain inputs.
"""

import copy
import json
import os
import platform
import shutil
import subprocess
import sys
import zipfile

import pytest
from support import samples
from support.project import (
    CHECKOUT,
    Project,
    git,
    repository,
    run,
    sha256,
    snapshot,
    wait_for,
)

from forgebuild.store.remote.artifact import receive_artifact
from forgebuild.store.remote.folder import FolderRemote
from forgebuild.store.store import Store

RELEASES = ("cc8238f", "99e6e16")


@pytest.fixture(scope="session", params=RELEASES)
def released_code(request, tmp_path_factory):
    release = request.param
    folder = tmp_path_factory.mktemp("released")
    archive = ["git", "archive", "-o", folder / "code.tar", release, "forgebuild", "recipes"]
    if subprocess.run([*archive, "patches"], cwd=CHECKOUT, capture_output=True).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this clone lacks {release}")
    run("tar", "-xf", "code.tar", cwd=folder)
    # Under PYTHONDONTWRITEBYTECODE, each of its commands would compile it again.
    run(sys.executable, "-m", "compileall", "-q", folder / "forgebuild")
    where = "import forgebuild; print(forgebuild.__file__)"
    imported = run(sys.executable, "-c", where, cwd="/", env={"PYTHONPATH": str(folder)})
    assert imported.startswith(str(folder))
    return folder


def as_released(project, code):
    """Return the same project, driven by the released command."""
    released = copy.copy(project)
    released.env = project.env | {"PYTHONPATH": str(code)}
    return released


@pytest.fixture(scope="module")
def stored(tmp_path_factory, released_code):
    """A project in which the release built, packed, published, mirrored and pushed a stack.

    Its archive is gone, and its git branch has moved on.
    """
    project = Project(tmp_path_factory.mktemp("stored"))
    tarball = project.tarball("greet", samples.GREET_FILES)
    source = f'[source]\nurl = "{tarball.as_uri()}"\nsha256 = "{sha256(tarball)}"'
    project.recipe("greet", f'[build]\nsystem = "make"\n{source}')
    link = '$CC $CFLAGS hello.c $LDFLAGS -lgreet -o "$PREFIX/bin/hello"'
    project.script(
        "hello",
        f'mkdir -p "$PREFIX/bin"; {link}',
        top='depends = ["greet"]',
        rest='[source]\ngit = "../origin"\nref = "main"\n[[check]]\nrun = "hello"',
    )
    origin = repository(project.root / "origin", {"hello.c": samples.HELLO_C})
    project.stack("hello")
    (project.root / "remote").mkdir()

    released = as_released(project, released_code)
    released.build("stack.toml", "--prefix", "old")
    released.forge("pack", "old", "-o", "old.tar.zst")
    released.forge("publish", "old", "site", "--version", "1")
    released.forge("fetch", "stack.toml", "--mirror", "mirror")
    released.forge("push", "stack.toml", "--remote", "./remote")

    tarball.unlink()
    (origin / "hello.c").write_text("#error the branch has moved")
    git(origin, "commit", "-qam", "two")
    return project


@pytest.fixture
def newcomer(stored, tmp_path):
    """The same project, with an empty state folder."""
    project = copy.copy(stored)
    project.home = tmp_path / "state"
    project.env = stored.env | {"FORGEBUILD_HOME": str(project.home)}
    return project


def test_its_state_folder_keeps_its_stages_and_gives_a_build(stored, tmp_path):
    old = stored.json("store")["builds"]
    assert [build["name"] for build in old if build["size"]] == ["greet", "hello"]
    stored.forge("gc", "--yes")
    assert stored.json("store")["builds"] == old
    assert "this forgebuild has another" in stored.forge("why", "stack.toml").stdout
    stored.forge("build", "stack.toml", "--offline", "--prefix", tmp_path / "new")
    assert run(tmp_path / "new/bin/hello") == "Hello"
    stored.forge("gc", "--yes")  # The old prefix still uses the old stages.
    assert {build["key"] for build in old} < {b["key"] for b in stored.json("store")["builds"]}


def test_its_interrupted_stage_is_built_whole(project, watched, released_code):
    samples.units(project, "make")
    watched.hang_at("unit4.c")
    with as_released(project, released_code).running("build", "units", "-j", "1", *watched.args):
        wait_for(watched.hanging)
    assert run(project.build("units", *watched.args) / "bin/units") == "21"


def test_its_prefix_is_verified_reported_and_copied(newcomer, tmp_path):
    assert newcomer.json("verify", "old")["ok"]
    assert newcomer.json("audit", "old")["ok"]
    assert "greet" in newcomer.forge("report", "old").stdout
    bill = json.loads(newcomer.forge("report", "old", "--format", "cyclonedx").stdout)
    assert [component["name"] for component in bill["components"]] == ["greet", "hello"]
    newcomer.forge("copy", "old", tmp_path / "copy")
    assert snapshot(tmp_path / "copy") == snapshot(newcomer.root / "old")


def test_its_pack_is_unpacked(newcomer, tmp_path):
    newcomer.forge("copy", "old.tar.zst", tmp_path / "copy")
    assert snapshot(tmp_path / "copy") == snapshot(newcomer.root / "old")


def test_its_published_version_is_recognised(newcomer):
    before = snapshot(newcomer.root / "site")
    newcomer.forge("publish", "old", "site", "--version", "1")
    assert snapshot(newcomer.root / "site") == before


def test_its_mirror_and_lock_file_give_a_build_that_updates_its_prefix(newcomer, tmp_path):
    lock = (newcomer.root / "forge.lock").read_text()
    run("cp", "-a", newcomer.root / "old", prefix := tmp_path / "prefix")
    newcomer.build("stack.toml", "--mirror", "mirror", "--offline", "--prefix", prefix)
    assert run(prefix / "bin/hello") == "Hello"
    assert newcomer.json("verify", prefix, "--files-only")["added"] == []
    assert (newcomer.root / "forge.lock").read_text() == lock


def test_its_pushed_stages_are_compared_and_can_be_received_whole(newcomer, tmp_path):
    planned = newcomer.forge("plan", "stack.toml", "--remote", "./remote").stdout
    assert "unlike the remote's: this forgebuild has another" in planned
    remote, store = FolderRemote(newcomer.root / "remote"), Store(tmp_path / "store")
    for name, file in (("greet", "lib/libgreet.so"), ("hello", "bin/hello")):
        (address,) = remote.builds_of(name)
        with remote.get(address) as folder:
            built = receive_artifact(folder, address, "remote", store, tmp_path / "scratch")
        assert sha256(store.files(built.output) / file) == sha256(newcomer.root / "old" / file)


def write_wheel(folder, version):
    folder.mkdir(exist_ok=True)
    info = f"tiny-{version}.dist-info"
    files = {
        "tiny.py": f"print({version!r})",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: tiny\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in (*files, f"{info}/RECORD"))
    with zipfile.ZipFile(folder / f"tiny-{version}-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)


def test_its_pins_of_pip_packages_hold(python_project, released_code):
    project, wheels = python_project, python_project.root / "wheels"
    # A mirror holds the versions that were the defaults then.
    tools = ("pip@23.2.1", "setuptools@65.5.0", "wheel@0.37.1")
    as_released(project, released_code).forge("fetch", project.stack(*tools))
    project.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels)}
    stack = project.stack("python", *tools, rest='pip = ["tiny"]')
    project.edit("recipes/python.toml", '"1.0"', f'"{platform.python_version()}"')
    write_wheel(wheels, "1.0")
    as_released(project, released_code).forge("fetch", stack, "--mirror", "mirror")
    shutil.rmtree(wheels)
    shutil.rmtree(project.home / "downloads")
    write_wheel(wheels, "2.0")
    prefix = project.build(stack, "--mirror", "mirror", "--offline")
    assert run(prefix / "bin/python3", "-c", "import tiny") == "1.0"
