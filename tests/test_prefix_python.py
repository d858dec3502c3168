"""A prefix's Python packages, beside those that its user installs."""

import shutil
import sys

import pytest
from support import samples
from support.project import need, run

VERSION = f"python{sys.version_info.major}.{sys.version_info.minor}"
SITE = f"lib/{VERSION}/site-packages"


def install(root, project, version, modules):
    """Write a package's files as pip does."""
    info = f"{project}-{version}.dist-info"
    files = dict.fromkeys([*modules, f"{info}/METADATA"], f"VERSION = '{version}'\n")
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"])
    for name, text in files.items():
        (root / SITE / name).parent.mkdir(parents=True, exist_ok=True)
        (root / SITE / name).write_text(text)


@pytest.mark.parametrize("theirs", ["My.Pkg", "my_pkg_fork"])
def test_a_package_that_the_user_replaced_is_set_aside_whole(project, theirs):
    install(project.root / "src/x", "my_pkg", "1", ["pkg/__init__.py", "pkg/part.py"])
    project.script("x", 'cp -r lib "$PREFIX"', files={})
    prefix = project.build("x")
    project.forge("copy", prefix, copy := project.root / "copy")
    shutil.rmtree(copy / SITE)
    modules = ["pkg/__init__.py", "pkg/part/__init__.py", "../../../bin/tool"]
    install(copy, theirs, "2", modules)
    install(copy, "other", "3", ["other.py"])
    show = "import pkg.part, other; print(pkg.VERSION, pkg.part.VERSION, other.VERSION)"
    assert run(sys.executable, "-c", show, cwd=copy / SITE) == "2 2 3"

    assert f"your {theirs}-2 was in the way" in project.forge("copy", prefix, copy).stderr
    assert run(sys.executable, "-c", show, cwd=copy / SITE) == "1 1 3"
    found = sorted(path.stem for path in (copy / SITE).glob("*.dist-info"))
    assert found == ["my_pkg-1", "other-3"]
    saved = copy / f".forgebuild/{theirs}-2.saved-1"
    assert all((saved / SITE / name).is_file() for name in modules)
    assert "up to date" in project.forge("copy", prefix, copy).stderr


def test_a_package_that_the_user_upgraded_stays_whole_when_the_stack_drops_it(project):
    install(project.root / "src/x", "pkg", "1", ["pkg/__init__.py", "pkg/part.py"])
    project.script("x", 'cp -r lib "$PREFIX"', files={})
    project.script("y", 'touch "$PREFIX/y"')
    prefix = project.build(project.stack("x", "y"))
    shutil.rmtree(prefix / SITE)
    install(prefix, "pkg", "2", ["pkg/__init__.py", "pkg/part.py"])
    shutil.copy(project.root / "src/x" / SITE / "pkg/part.py", prefix / SITE / "pkg")  # Unchanged.
    project.build(project.stack("y"))
    show = "import pkg.part; print(pkg.VERSION, pkg.part.VERSION)"
    assert run(sys.executable, "-c", show, cwd=prefix / SITE) == "2 1"


@pytest.fixture
def real_python(project):
    """A prefix with a copy of the system's CPython, which reaches its library by links."""
    library = run("/usr/bin/python3", "-c", "import os; print(os.path.dirname(os.__file__))")
    name = library.rpartition("/")[2]
    install = f"""
        cd "$PREFIX"; mkdir -p bin lib/{name}/site-packages; cp /usr/bin/{name} bin/py
        ln -s $(ls -d {library}/* | grep -v -e packages$ -e py$) lib/{name}
        cp {library}/*.py lib/{name}
        # Debian's build looks in dist-packages.
        ln -s site-packages lib/{name}/dist-packages
        echo "print('stack')" > lib/{name}/site-packages/both.py
    """
    project.script("x", install)
    return project.move_away(project.build("x"), "moved")


def test_the_users_own_packages_come_after_the_stacks(project, real_python):
    python, env = real_python / "bin/py", {"HOME": project.root}
    folder = run(python, "-m", "site", "--user-site", env=env)
    for name in ("both", "mine"):
        project.write(f"{folder}/{name}.py", "print('user')")
    assert run(python, "-c", "import both, mine", env=env).split() == ["stack", "user"]


def test_a_venv_that_is_made_through_a_link_belongs_to_the_prefix(project, real_python):
    (link := project.root / "python3").symlink_to(real_python / "bin/py")
    run(link, "-m", "venv", "--without-pip", project.root / "v")
    show = "import sys; print(sys.base_prefix)"
    assert run(project.root / "v/bin/python", "-c", show) == str(real_python)


IMPORT = """
import sys
opened = []
sys.addaudithook(lambda event, args: event == "open" and opened.append(str(args[0])))
import module
print(module.TEXT, *(path.split(".")[-1] for path in opened[:2]))
"""


@pytest.mark.parametrize("way", ["a.tar", "a.squashfs", "publish"])
def test_shipped_bytecode_needs_no_source_and_an_edit_still_counts(project, way):
    samples.stand_in_python(project)
    install = f'cd "$PREFIX"; mkdir -p {SITE}; echo "TEXT = \'old\'" > {SITE}/module.py'
    project.script("x", install, top='depends = ["python"]')
    prefix, copy = project.build("x"), project.root / "copy"
    project.forge("copy", prefix, copy)
    if way == "publish":
        project.forge("publish", prefix, "site", "--version", "1")
        project.forge("publish", prefix, "site", "--version", "1")
    else:
        need("mksquashfs" if way.endswith("fs") else "tar")
        project.forge("pack", prefix, "-o", way)
    assert run(sys.executable, "-c", IMPORT, cwd=copy / SITE) == "old pyc py"
    project.forge("copy", "site/x/1" if way == "publish" else way, copy)
    trees = [copy]
    if way == "a.tar":
        run("tar", "xf", way, cwd=project.root)
        trees.append(project.root / "x")
    elif way == "a.squashfs":
        run("unsquashfs", way, cwd=project.root)
        trees.append(project.root / "squashfs-root")
    for tree in trees:
        assert run(sys.executable, "-c", IMPORT, cwd=tree / SITE) == "old pyc"
        project.forge("verify", "--files-only", tree)
        project.edit(tree / SITE / "module.py", "old", "new")
        assert run(sys.executable, "-c", IMPORT, cwd=tree / SITE) == "new pyc py"
