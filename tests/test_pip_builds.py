"""Packages of the `pip` list that are built from source, each as a stage of its own."""

import json
import platform
import re
import shutil

import pytest
from support import samples
from support.packages import FROM_TAG, NATIVE, Index, source_files
from support.project import git, repository, run, sha256, snapshot


@pytest.fixture
def index(project):
    """With empty recipes for pip's tools, which these stages do not use."""
    samples.stand_in_python(project)
    for name in ("pip", "setuptools", "wheel"):
        project.script(name, "true")
    return Index(project)


def value(prefix, module, name):
    return run(prefix / "bin/python3", "-c", f"import {module}; print({module}.{name})")


def rebuilt(project, *args):
    said = project.forge("build", "stack.toml", *args).stderr
    return set(re.findall(r"(\S+): install\n", said))


def test_an_sdist_builds_offline_with_tools_that_stay_out_of_the_prefix(project, index):
    index.wheel("helper", "1.0"), index.wheel("helper", "2.0"), index.wheel("late", "1.0")
    index.sdist("generator")
    index.wheel("pkg", "1.0")
    index.sdist(
        "pkg",
        tools=["helper>=2", "generator"],
        also=["late"],
        imports=["helper", "late", "generator"],
        files={"x.c": "int answer(void) { return 42; }"},
    )
    stack = index.stack("--no-binary=pkg", "pkg -C speed=high", "helper<2")
    project.forge("fetch", stack, "--mirror", "mirror")
    for folder in (index.folder, project.home):
        shutil.rmtree(folder)
    (project.root / "forge.lock").unlink()
    prefix = project.move_away(project.build(stack, "--mirror", "mirror", "--offline"))
    assert value(prefix, "pkg", "BUILT") == str(
        {"helper": "2.0", "late": "1.0", "generator": "1.0"}
    )
    assert value(prefix, "pkg", "SET") == str({"speed": "high"})
    installed = {path.name for path in prefix.glob("lib/*/site-packages/*.*") if path.is_file()}
    assert installed == {"pkg.py", "_pkg.so", "helper.py"}
    assert value(prefix, "helper", "V") == "1.0"


def test_an_edited_list_is_the_reason_and_its_old_versions_are_noticed(project, index):
    index.wheel("plain", "1.0"), index.wheel("plain", "2.0")
    prefix = project.build(index.stack("plain<2"))
    run("cp", "-a", prefix, mixed := project.root / "mixed")
    index.stack("plain>1")
    why = project.forge("why", "stack.toml").stdout
    assert "pip-packages: the pip list is not the one that is locked" in why
    assert "cmake" not in why
    assert "prefix: removing" in project.forge("build", "stack.toml").stderr
    run("cp", "-aT", prefix, mixed)
    said = project.forge("verify", "--files-only", str(mixed), status=1).stdout
    assert "plain-1.0.dist-info is a second version" in said


def test_a_package_whose_code_is_generated_gets_the_stacks_libraries(project, index):
    project.script("library", "true")
    for name, file in (("template", "x.pyx.in"), ("generated", "meson.build"), ("pure", "x.txt")):
        index.local(name, files={file: ""})
    index.local("bound", files={"setup.py": "setup(cffi_modules=['make.py:ffi'])"})
    index.fetch("./template", "./generated", "./pure", "./bound", stages=["library"])
    stages = project.stages("plan", "stack.toml").values()
    assert {s["name"] for s in stages if "library" in s["depends"]} == {
        "pip-template",
        "pip-generated",
        "pip-bound",
    }


@pytest.mark.slow
def test_a_change_rebuilds_only_what_uses_it(project, index):
    for version in ("1.0", "2.0"):
        index.wheel("arrays", version, tag=NATIVE), index.wheel("plain", version)
    index.sdist("ext", tools=["arrays>=2"], requires=["arrays", "plain"], imports=["arrays"])
    index.local("mine", requires=["ext"])
    prefix = project.build(index.stack("arrays<2", "plain<2", "./mine"))
    assert value(prefix, "ext", "BUILT") == str({"arrays": "1.0"})

    project.write("mine/mine.py", "V = 'edited'")
    assert rebuilt(project, "--offline") == {"pip-mine"}
    assert value(prefix, "mine", "V") == "edited"
    index.stack("arrays<2", "plain>1", "./mine")
    assert rebuilt(project) == {"pip-packages"}
    index.stack("arrays>1", "plain>1", "./mine")
    assert rebuilt(project) == {"pip-arrays", "pip-ext"}
    assert value(prefix, "ext", "BUILT") == str({"arrays": "2.0"})


@pytest.mark.slow
def test_a_stack_patches_a_package_and_links_it_to_its_library(project, index):
    install = 'mkdir -p "$PREFIX/lib"; $CC -shared -fPIC a.c -o "$PREFIX/lib/libanswer.so"'
    project.script("answer", install, files={"a.c": "int answer(void) { return 42; }"})
    index.wheel("helper", "1.0"), index.wheel("helper", "2.0")
    code = "int answer(void);\nint ask(void) { return answer(); }\n"
    index.sdist("pkg", tools=["helper>1"], imports=["helper"], files={"x.c": code})
    diff = "--- a/x.c\n+++ b/x.c\n@@ -2 +2 @@\n-{0}(); }}\n+{0}() + 1; }}\n"
    project.write("patches/pip-pkg/more.patch", diff.format("int ask(void) { return answer"))
    rest = """
        [recipe.pip-pkg]
        extra_patches = ["more.patch"]
        build.ldflags = ["-lanswer"]
        build_requires = ["helper<2"]
    """
    prefix = project.move_away(project.build(index.stack("pkg", stages=["answer"], rest=rest)))
    (library,) = prefix.glob("lib/*/site-packages/_pkg.so")
    assert value(prefix, "ctypes", f"CDLL({str(library)!r}).ask()") == "43"
    assert value(prefix, "pkg", "BUILT") == str({"helper": "1.0"})


@pytest.mark.slow
def test_a_file_that_flags_name_is_an_input_of_a_package_with_build_tools(project, index):
    index.wheel("helper", "1.0")
    index.sdist("pkg", tools=["helper"], files={"x.c": "int ask(void) { return ANSWER; }\n"})
    header = project.write("answer.h", "#define ANSWER 1\n")
    stack = index.stack("pkg", rest=f'[recipe.pip-pkg]\nbuild.cflags = ["-include", "{header}"]')
    project.build(stack)
    header.write_text("#define ANSWER 2\n")
    prefix = project.build(stack)
    (library,) = prefix.glob("lib/*/site-packages/_pkg.so")
    assert value(prefix, "ctypes", f"CDLL({str(library)!r}).ask()") == "2"


@pytest.mark.slow
def test_a_check_can_import_what_its_package_needs_only_at_run_time(project, index):
    index.wheel("needed", "1.0"), index.wheel("other", "1.0"), index.wheel("other", "2.0")
    index.sdist("pkg", requires=["needed"], files={"pkg.py": "import needed"})
    rest = """[recipe.pip-pkg]\ncheck = [{ run = "python3 -c 'import pkg'" }]"""
    project.build(index.stack("pkg", "other<2", rest=rest))
    index.stack("pkg", "other>1", rest=rest)
    assert rebuilt(project) == {"pip-packages"}


@pytest.mark.slow
def test_an_extension_with_an_undefined_symbol_fails_its_stage(project, index):
    uses = "void *lost(char *);\nvoid *PyInit__pkg() { return lost(0); }"
    index.local("pkg", files={"x.c": uses})
    said = project.forge("build", index.stack("./pkg"), status=1).stderr
    assert re.search("_pkg cannot be imported: .*undefined symbol: lost", said)
    project.edit("pkg/x.c", "lost", "PyModule_New")
    assert rebuilt(project) == {"pip-pkg"}


@pytest.mark.slow
def test_a_git_address_stays_at_its_commit_until_it_is_updated(project, index):
    files = {f"python/{name}": text for name, text in source_files("mine").items()}
    origin = repository(project.root / "origin", files)
    stack = index.stack(f"git+{origin.as_uri()}@main#subdirectory=python")
    prefix = project.build(stack)
    project.write("origin/python/mine.py", "V = 'new'")
    git(origin, "commit", "-qam", "two")
    assert rebuilt(project) == set()
    assert "moved mine" in project.forge("fetch", stack, "--update").stderr
    assert rebuilt(project, "--offline") == {"pip-mine"}
    assert value(prefix, "mine", "V") == "new"


@pytest.mark.slow
def test_a_requirement_that_only_the_build_shows_is_not_left_out(project, index):
    index.wheel("hidden", "1.0")
    index.sdist("pkg", really_requires=["hidden"])
    project.forge("fetch", stack := index.stack("pkg"))
    assert "fitting hidden" in project.forge("build", stack, "--offline", status=1).stderr
    assert value(project.build(stack), "hidden", "V") == "1.0"


@pytest.mark.slow
def test_a_setup_py_that_imports_the_stack_is_asked_once_that_is_built(python_project):
    project, index = python_project, Index(python_project)
    index.wheel("dep", "1.0")
    site = """$(python3 -c 'import site; print(site.getsitepackages()[0])')"""
    project.script("core", f"echo 'NEEDS = [\"dep\"]' > {site}/core.py", top='depends = ["python"]')
    text = "import core, setuptools\nsetuptools.setup(name='ext', install_requires=core.NEEDS)"
    project.write("ext/setup.py", text)
    stack = index.stack("./ext", stages=["core"])
    assert "pyproject.toml" in project.forge("fetch", stack, status=1).stderr
    assert value(project.build(stack), "dep", "V") == "1.0"

    project.edit("ext/setup.py", "core.NEEDS", "[]")
    project.forge("fetch", stack)
    assert index.locked().keys() == {"ext"}


def installed(prefix):
    return {path.stem for path in prefix.glob("lib/*/site-packages/*.dist-info")}


@pytest.mark.slow
def test_config_settings_follow_their_markers(project, index):
    index.sdist("pkg")
    lines = ("pkg; python_version < '3' -C simd=old", "pkg; python_version > '3' -C simd=new")
    assert value(project.build(index.stack(*lines)), "pkg", "SET") == str({"simd": "new"})


@pytest.mark.slow
def test_packages_of_one_namespace_may_be_in_different_stages(project, index):
    marker = "__path__ = __import__('pkgutil').extend_path(__path__, __name__)"
    for name, *requires in ("a", "ba", "c"):
        files = {"ns/__init__.py": f"{marker}  # {name}", f"ns/{name}.py": "", "LICENSE": "Free"}
        index.wheel(name, "1.0", *requires, tag=NATIVE, files=files)
    index.local("mine", tools=["a", "c"], requires=["a", "c"])
    prefix = project.build(index.stack("b", "./mine"))
    run(prefix / "bin/python3", "-c", "import ns.a, ns.b, ns.c")
    project.forge("verify", prefix)

    index.wheel("c", "2.0", tag=NATIVE, files={"ns/__init__.py": f"{marker}\nV = 2"})
    said = project.forge("build", index.stack("b", "c>1", "./mine"), status=1).stderr
    assert "both install" in said


@pytest.mark.slow
def test_a_folders_new_version_must_suit_wheels_and_constraints(project, index):
    index.local("mine", is_dynamic=True, version="2.0")
    index.wheel("user", "1.0", "mine>1"), index.wheel("user", "2.0", "mine<2")
    assert installed(project.build(index.stack("./mine", "user"))) == {"mine-2.0", "user-1.0"}
    project.write("limits.txt", "mine<3")
    project.forge("fetch", stack := index.stack("./mine", "-c limits.txt"))
    index.local("mine", is_dynamic=True, version="3.0")
    assert "limits.txt:1 needs mine<3" in project.forge("build", stack, status=1).stderr


@pytest.mark.slow
def test_a_requirement_that_a_folder_drops_leaves_the_prefix(project, index):
    index.wheel("dep", "1.0", files={"tools/__init__.py": ""})
    index.local("mine", really_requires=["dep"])
    prefix = project.build(index.stack("./mine"))
    run(prefix / "bin/python3", "-O", "-c", "import tools")
    index.local("mine")
    project.build("stack.toml", "--offline")
    assert installed(prefix) == {"mine-1.0"}
    assert not list(prefix.glob("lib/*/site-packages/tools"))


@pytest.mark.slow
def test_a_folders_version_follows_its_tags(project, index):
    index.wheel("tags_scm", "1.0")
    folder = repository(
        project.root / "mine",
        source_files("mine", ["tags-scm"], is_dynamic=True, version_is=FROM_TAG),
    )
    git(folder, "tag", "v1.5")
    assert installed(project.build(index.stack("./mine"))) == {"mine-1.5"}
    lock = (project.root / "forge.lock").read_text()
    git(folder, "commit", "--allow-empty", "-qm", "two"), git(folder, "tag", "v2.5")
    assert installed(project.build("stack.toml")) == {"mine-2.5"}
    assert (project.root / "forge.lock").read_text() == lock


@pytest.mark.slow
def test_a_checkout_of_another_version_is_developed_in_place_of_an_sdist(project, index):
    (
        index.wheel("tags_scm", "1.0"),
        index.wheel("dep", "1.0"),
        index.sdist("pkg", tools=["tags-scm"]),
    )
    files = source_files("pkg", ["tags-scm"], ["dep"], is_dynamic=True, version_is=FROM_TAG)
    git(repository(project.root / "work", files), "tag", "v3.0")
    stack = index.stack("pkg==1.0")
    done = project.forge("build", stack, "--develop", "pip-pkg=work")
    assert "needs pkg==1.0, and the prefix has 3.0" in done.stderr
    assert installed(prefix := project.root / "install/demo") == {"pkg-3.0", "dep-1.0"}
    said = project.forge("build", stack, "--develop=pip-dep=work", status=2).stderr
    assert "--no-binary=dep" in said
    project.build(stack)
    assert installed(prefix) == {"pkg-1.0"}


@pytest.mark.slow
def test_a_package_in_a_subdirectory_is_developed_from_either_folder(project, index):
    files = {f"python/{name}": text for name, text in source_files("mine").items()}
    stack = index.stack(f"git+{repository(project.root / 'o', files).as_uri()}#subdirectory=python")
    for folder in ("o", "o/python"):
        project.write("o/python/mine.py", f"V = {folder!r}")
        assert value(project.build(stack, f"--develop=pip-mine={folder}"), "mine", "V") == folder


@pytest.mark.slow
def test_an_sdist_that_builds_another_version_than_is_asked_for_fails(project, index):
    index.sdist("pkg", version="2.0")
    said = project.forge("build", index.stack("pkg==1.0"), status=1).stderr
    assert "pkg 1.0 builds as version 2.0" in said


@pytest.mark.slow
def test_two_stacks_may_list_folders_of_one_name(project, index):
    for folder, name in (("site/pkg", "theirs"), ("pkg", "mine")):
        for file, text in source_files(name).items():
            project.write(f"{folder}/{file}", text)
    project.write("site/base.toml", 'name = "base"\npip = ["./pkg"]')
    prefix = project.build(index.stack("./pkg", rest='extends = "site/base.toml"'))
    assert installed(prefix) == {"theirs-1.0", "mine-1.0"}


@pytest.mark.parametrize(("level", "given"), [("debug", "debug"), ("fast", "release")])
def test_the_level_is_the_profiles_but_at_most_release(project, index, level, given):
    index.sdist("pkg")
    index.fetch("pkg")
    assert project.stages("plan", "stack.toml", "--optimize", level)["pip-pkg"]["optimize"] == given


@pytest.mark.slow
def test_an_sdist_that_builds_as_another_version_gives_way_to_an_older_one(project, index):
    (
        index.sdist("pkg", "1.3"),
        index.sdist("pkg", "1.4", version="0.0"),
        index.sdist("pkg", "1.5", version="0.0"),
    )
    assert installed(project.build(index.stack("pkg"))) == {"pkg-1.3"}
    assert index.locked() == {"pkg": "1.3"}


@pytest.mark.slow
@pytest.mark.parametrize("is_in_git", [True, False])
def test_a_project_reads_its_parent_folder_and_no_data_beside_it(project, index, is_in_git):
    seen = "open('../VERSION').read() + '+' + '.'.join(sorted(os.listdir('..')))"
    files = source_files(
        "mine", is_dynamic=True, version_is=seen, files={"setup.py": "'../VERSION'"}
    )
    files = {"VERSION": "1.2", **{f"python/{name}": text for name, text in files.items()}}
    repository(project.root / "repo", files)
    if not is_in_git:
        shutil.rmtree(project.root / "repo/.git")
    project.write("repo/data/large.bin", "")
    beside = ".git.VERSION.python" if is_in_git else "VERSION.python"
    assert installed(project.build(index.stack("-e repo/python"))) == {f"mine-1.2+{beside}"}


@pytest.mark.slow
def test_a_git_address_is_described_by_git_and_recorded_for_pip_freeze(project, index, server):
    said = (
        "subprocess.check_output('git describe --tags; git rev-parse HEAD', shell=True, text=True)"
    )
    files = source_files(
        "mine", is_dynamic=True, version_is=f"'1+' + re.sub(r'\\W', '.', {said}[:-1])"
    )
    git(origin := repository(project.root / "origin", files), "tag", "v1.2")
    git(origin, "commit", "--allow-empty", "-qm", "two")
    commit = git(origin, "rev-parse", "HEAD")
    digest = index.wheel("far", "5", folder=server.folder)
    url = f"{server.url}/far-5-py3-none-any.whl"
    prefix = project.build(
        index.stack(f"git+{origin.as_uri()}@main", url.replace("//", "//secret@"))
    )
    assert installed(prefix) == {f"mine-1+v1.2.1.g{commit[:7]}.{commit}", "far-5"}
    (record,) = prefix.glob("lib/*/site-packages/*/direct_url.json")
    assert json.loads(record.read_text()) == {
        "url": url,
        "archive_info": {"hashes": {"sha256": digest}},
    }


@pytest.mark.slow
@pytest.mark.parametrize("written", ["${KEY}", "s3cretZq7XWb2KpLm"])
def test_a_token_in_the_path_of_an_address_reaches_no_lock_or_prefix(
    project, index, server, written
):
    project.env["KEY"] = "s3cretZq7XWb2KpLm"
    (server.folder / project.env["KEY"]).symlink_to(".")
    index.wheel("far", "5", folder=server.folder)
    prefix = project.build(index.stack(f"{server.url}/{written}/far-5-py3-none-any.whl"))
    files = [project.root / "forge.lock", *(path for path in prefix.rglob("*") if path.is_file())]
    assert [path for path in files if b"s3cret" in path.read_bytes()] == []


@pytest.mark.slow
def test_a_version_from_the_stacks_variable_is_the_one_that_is_locked(project, index):
    files = source_files("mine", is_dynamic=True, version_is="os.environ['MY_VERSION']")
    origin = repository(project.root / "origin", files)
    stack = index.stack(
        f"git+{origin.as_uri()}", rest='recipe.pip-mine.build.env.MY_VERSION = "4.2"'
    )
    assert installed(project.build(stack)) == {"mine-4.2"}


@pytest.mark.slow
def test_two_packages_may_ship_a_stray_tests_folder_but_not_one_module(project, index):
    index.wheel("a", "1.0", files={"tests/conftest.py": "A = 1", "util.py": "A = 1"})
    index.local("mine", also_installs={"tests/conftest.py": "B = 1"})
    project.build(stack := index.stack("a", "./mine"))
    index.local("mine", also_installs={"util.py": "B = 1"})
    said = project.forge("build", stack, status=1).stderr
    assert re.search(r"util\.py\n.*\[recipe\.pip-\w+\], build.after_install", said)


def test_each_wheel_is_unpacked_once_and_the_result_equals_a_clean_build(project, index):
    scripts = {"a-1.0.dist-info/entry_points.txt": "[console_scripts]\nhello = a:main"}
    index.wheel("a", "1.0", text="def main(): print('hello')", files=scripts | {"both.py": "1"})
    index.wheel("b", "1.0", files={"both.py": "2"})
    project.build(index.stack("a"))
    prefix = project.build(index.stack("a", "b"))
    assert "unpacking 1 of 2 wheels" in project.forge("log", "stack.toml", "pip-packages").stdout
    stepwise = snapshot(prefix)
    assert any(name.endswith(".pyc") for name in stepwise)
    assert next(prefix.glob("lib/*/site-packages/both.py")).read_text() == "2"
    project.build("stack.toml", "--rebuild", "pip-packages")
    assert "unpacking 2 of 2 wheels" in project.forge("log", "stack.toml", "pip-packages").stdout
    assert snapshot(prefix) == stepwise

    index.wheel("c", "1.0")
    project.build(index.stack("a", "c"))
    project.forge("gc", "--yes")
    assert len(list((project.home / "wheels").iterdir())) == 2
    assert run(project.move_away(prefix) / "bin/hello") == "hello"


@pytest.mark.slow
def test_the_list_may_replace_the_stacks_setuptools_and_rebuilds_no_recipe(python_project):
    project, index = python_project, Index(python_project)
    project.script("user", "true", top='depends = ["setuptools"]')
    (
        index.wheel("a", "1.0"),
        index.wheel("a", "2.0", "setuptools>=900"),
        index.wheel("setuptools", "900"),
    )
    project.build(index.stack("a<2", stages=["user"]))
    index.stack("a>1", stages=["user"])
    assert rebuilt(project) == {"pip-setuptools", "pip-packages"}
    prefix = project.root / "install/demo"
    assert [name for name in installed(prefix) if "setuptools" in name] == ["setuptools-900"]
    assert value(prefix, "setuptools", "V") == "900"
    project.forge("audit", prefix)


@pytest.mark.slow
def test_a_lock_of_the_first_release_builds_its_sdist_offline(python_project):
    project, index = python_project, Index(python_project)
    setup = "import setuptools\nsetuptools.setup(name='Old', version='1.0', py_modules=['old'])"
    sdist = project.tarball("Old-1.0", {"setup.py": setup, "old.py": "V = 1"})
    shutil.copy(sdist, project.home / "downloads" / sha256(sdist))
    package = {"name": "Old", "version": "1.0", "file": sdist.name, "sha256": sha256(sdist)}
    question = {"requirements": ["old"], "local_metadata": [], "python": "3", "provided": []}
    pins = {platform.machine(): {"resolved_for": question, "packages": [package]}}
    project.write("forge.lock", json.dumps({"format": 1, "git": {}, "pip": {"demo": pins}}))
    assert value(project.build(index.stack("old"), "--offline"), "old", "V") == "1"
    assert index.locked() == {"old": "1.0"}


@pytest.mark.slow
def test_a_queued_job_installs_the_list_and_the_project_that_were_submitted(project, index):
    index.wheel("a", "1.0"), index.wheel("a", "2.0")
    for name, text in source_files("mine").items():
        project.write(f"mine/{name}", text)
    project.write("requirements.txt", "a==1.0\n./mine\n")
    project.write("tools/sbatch", "#!/bin/sh\necho 77\n", 0o755)
    env = {"PATH": f"{project.root}/tools:{project.env['PATH']}"}
    stack = index.stack("-r requirements.txt")
    project.forge("submit", stack, "--scheduler=slurm", "--max-jobs=1", env=env)
    project.write("requirements.txt", "a==2.0\n")
    project.edit("mine/mine.py", "1.0", "later")
    project.edit("mine/pyproject.toml", "dependencies = []", 'dependencies = ["absent"]')
    run("bash", *project.home.glob("submissions/*/chain-1.sh"), env=project.env)
    assert value(project.root / "install/demo", "mine", "V") == "1.0"
    assert list(project.root.glob("install/demo/lib/*/site-packages/a-1.0.dist-info"))


@pytest.mark.slow
def test_an_edited_checkout_is_not_built_as_its_release(project, index):
    said = "subprocess.check_output('git describe --tags --dirty=+edited', shell=True, text=True)"
    files = source_files("mine", is_dynamic=True, version_is=f"{said}[1:-1]")
    git(repository(project.root / "mine", files | {"forge.lock": ""}), "tag", "v1.5")
    project.write("mine/forge.lock", "{}")
    assert installed(project.build(index.stack("./mine"))) == {"mine-1.5"}
    project.write("mine/mine.py", "")
    assert installed(project.build("stack.toml")) == {"mine-1.5+edited"}


@pytest.mark.slow
@pytest.mark.parametrize("line", ["./mine", "git+{url}@main"])
def test_a_project_finds_the_last_tag_of_its_own_series(project, index, line):
    said = "subprocess.check_output('git describe --match v*', shell=True, text=True)"
    files = source_files("mine", is_dynamic=True, version_is=f"{said}[1:6].replace('-', '+')")
    git(folder := repository(project.root / "mine", files), "tag", "v1.5")
    git(folder, "commit", "--allow-empty", "-qm", "two"), git(folder, "tag", "client-7.0")
    assert installed(project.build(index.stack(line.format(url=folder.as_uri())))) == {"mine-1.5+1"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "lines", [["./repo/app"], ["./repo/app", "-e repo/lib/"], ["git+{url}@main#subdirectory=app"]]
)
def test_a_project_requires_the_folder_beside_it(project, index, lines):
    index.wheel("lib", "9")
    beside = "job['requires'].append('lib @ file://' + os.path.abspath('../lib')) or '1.0'"
    app = source_files("app", requires=["lib @ {root:uri}/../lib"], really_requires=[])
    app["build.json"] = json.dumps({"name": "app", "requires": [], "version_is": beside})
    files = {f"app/{name}": text for name, text in app.items()}
    files |= {f"lib/{name}": text for name, text in source_files("lib").items()}
    url = repository(project.root / "repo", files).as_uri()
    prefix = project.build(index.stack(*(line.format(url=url) for line in lines)))
    assert installed(prefix) == {"app-1.0", "lib-1.0"}
    assert "@ file:" not in (project.root / "forge.lock").read_text()
    index.fetch(lines[0].format(url=url), "backend")
    assert index.locked()["lib"] == "1.0"
