"""Real sources from this machine's registries, built by forgebuild as it is installed for users."""

import json
import platform
import re
import shutil
import sys
import time

import pytest
from support import samples
from support.project import CHECKOUT, need, run, snapshot, wait_for
from support.roots import (
    bare_root,
    files_naming_a_toolchain,
    in_root,
    need_roots,
    without_build_tools,
)

EXTENSION = """
    #include <Python.h>
    static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "tiny", "compiled in the copy"};
    PyMODINIT_FUNC PyInit_tiny(void) { return PyModule_Create(&module); }
"""


@pytest.mark.slow
def test_installed_from_a_wheel_it_has_its_recipes_and_patches(project):
    python = f"{platform.machine()}={sys._base_executable}"
    run(CHECKOUT / "install.sh", project.root / "installed", python, env=project.env)
    project.command = [project.root / "installed/bin/forgebuild"]
    script = project.forge("submit", "zlib", "--scheduler=slurm", "--dry-run").stdout
    assert f"exec {project.command[0]} build zlib" in script
    pytorch = project.stages("plan", "pytorch")["pytorch"]
    assert pytorch["recipe"].startswith(str(project.root / "installed"))
    assert "installed-onednn.patch" in pytorch["patches"]
    samples.greet(project)
    samples.hello(project)
    prefix = project.build(project.stack("hello", "zlib"))
    assert run(prefix / "bin/hello") == "Hello"
    assert (prefix / "lib/libz.so").exists()


@pytest.mark.slow
def test_starter_builds_with_no_network_is_shared_and_works_from_a_copy(
    project, conan, conan_server
):
    """With the portable profile, and in one test, since the build takes minutes."""
    need_roots()
    without_build_tools(project)
    stack = ("starter", "--profile=portable")
    project.forge("fetch", *stack, "--mirror", "mirror")
    shutil.rmtree(project.home)
    offline = ("build", *stack, "--mirror", "mirror", "--offline", "--prefix", "first")
    run("unshare", "-rn", *project.command, *offline, cwd=project.root, env=project.env)

    conan("remote", "login", "site", "tester", "-p", "secret")
    project.forge("push", *stack, "--remote", "site")
    shutil.rmtree(project.home)
    done = project.forge("build", *stack, "--remote", "site", "--mirror=mirror")
    assert not re.search(r"(?<!toolchain)(?<!ccache): (fetch|patch|build|install)", done.stderr)
    prefix = project.root / "install/starter"
    assert snapshot(prefix) == snapshot(project.root / "first")

    # CPython's quick tier. The stage came from the remote, so its source is not here yet.
    done = project.forge("test", *stack, "--mirror=mirror", "--offline", "--json", status=None)
    (suite,) = json.loads(done.stdout)["suites"]
    assert (suite["failures"], suite["now_passing"], done.returncode) == ([], [], 0)
    assert suite["name"] == "python" and suite["passed"] > 4000

    assert files_naming_a_toolchain(prefix) == []
    root = bare_root(project, platform.machine())
    project.forge("copy", prefix, "copy")
    project.move_away(prefix, "unused")
    copy = project.move_away(project.root / "copy")
    python = copy / "bin/python"
    assert run(python, "-V") == "Python 3.13.5"
    assert "works" in run(python, CHECKOUT / "recipes/python/check.py", env={"PREFIX": copy})
    assert str(copy) in run(copy / "bin/pip", "--version")
    modules = "ssl, lzma, sqlite3, ctypes, readline, curses, uuid"
    maps = run(python, "-c", f"import {modules}; print(open('/proc/self/maps').read())")
    for library in ("ssl", "lzma", "sqlite3", "ffi", "z", "readline", "ncursesw", "uuid"):
        assert f"{copy}/lib/lib{library}" in maps

    check = (CHECKOUT / "recipes/python/check.py").read_text()
    assert "works" in in_root(root, copy, "env", "PREFIX=/mnt", "python3", "-c", check)
    assert in_root(root, copy, "pip", "--version").startswith("pip ")

    project.write("tiny/tiny.c", EXTENSION)
    setup = "from setuptools import *; setup(ext_modules=[Extension('tiny', ['tiny.c'])])"
    folder = project.write("tiny/setup.py", setup).parent
    run(python, "setup.py", "build_ext", "--inplace", cwd=folder)
    assert (
        run(python, "-c", "import tiny; print(tiny.__doc__)", cwd=folder) == "compiled in the copy"
    )

    run(python, "-m", "venv", "--copies", project.root / "venv")
    assert run(project.root / "venv/bin/python", "-c", "import sys; print(sys.base_prefix)") == str(
        copy
    )


@pytest.mark.slow
def test_with_clang_libjpeg_is_ours_and_tcmalloc_leaves_openmp_quiet(project):
    need("clang")
    stack = project.stack("libjpeg", "tcmalloc")
    copy = project.move_away(project.build(stack, "--set", "compiler.cc=clang"))
    assert f"libjpeg.so.62 => {copy}/" in run("ldd", copy / "bin/cjpeg")
    source = project.write("threads.c", "int main(void) {\n#pragma omp parallel\n;\n}")
    # With an RPATH, as the stack's own programs have, libomp finds its race detector.
    run("clang", "-fopenmp", "-Wl,--disable-new-dtags", source, "-o", project.root / "threads")
    command = 'source "$0/activate"; "$1" 2>&1'
    assert run("bash", "-c", command, copy, project.root / "threads") == ""


def trial(stack, *options, stage, kill_after=0, use="", marks=pytest.mark.hours):
    """The build is killed so many seconds into `stage`. `use` must then work in a copy."""
    name = " ".join([stack, *options])
    return pytest.param([stack, *options], stage, kill_after, use, marks=marks, id=name)


@pytest.mark.parametrize(
    ("arguments", "stage", "kill_after", "use"),
    [
        trial("zlib", stage="zlib", use="pkg-config --exists zlib", marks=pytest.mark.slow),
        trial("zlib", "--profile=a64fx-cross", stage="zlib", marks=pytest.mark.slow),
        trial("onednn@3.7.2", "--optimize=none", stage="onednn", kill_after=120),
        trial("pytorch-debian", "--optimize=none", stage="pytorch", kill_after=600),
        trial("tensorflow-horovod", stage="horovod", kill_after=30),
        trial("modelzoo-pytorch", stage="python", kill_after=10),
        trial("forge.toml", "--optimize=none", stage="python", use="python3 use.py"),
    ],
)
def test_a_stack_builds_offline_survives_a_kill_and_verifies_in_a_moved_copy(
    project, arguments, stage, kill_after, use
):
    """The recipes' checks do the work, such as training on two ranks. CI runs the tiny stacks."""
    shutil.copytree(CHECKOUT / "tests/forty_packages", project.root, dirs_exist_ok=True)
    project.forge("fetch", *arguments, "--mirror=mirror")
    shutil.rmtree(project.home)
    offline = (*arguments, "--mirror=mirror", "--offline")

    def has_begun():
        log = (project.root / "running.log").read_text()
        assert child.poll() is None, log
        return f" {stage}: build\n" in log

    with project.running("build", *offline) as child:
        wait_for(has_begun, seconds=6 * 3600)
        time.sleep(kill_after)
    assert project.states(*arguments)[stage] == "interrupted"
    project.forge("copy", project.build(*offline), "copy")
    project.move_away(project.root / "install", "unused")
    copy = project.move_away(project.root / "copy")

    findings = project.json("verify", copy)["findings"]
    checks = {(each["topic"], each["verdict"]) for each in findings if "check of" in each["topic"]}
    assert (f"check of {stage}", "ok") in checks
    assert {verdict for _, verdict in checks} == {"ok"}
    if use:
        run(copy / "run", *use.split(), cwd=project.root)
