"""`new` drafts a recipe that builds with no edit, or says what is left to do."""

import lzma
import os
import shutil

import pytest
from support import samples
from support.project import Project, git, need, repository, run, sha256

MAIN = '#include <stdio.h>\nint main(void) { puts("hi"); }\n'


def recipe(project, name):
    return (project.root / f"recipes/{name}.toml").read_text()


def test_an_address_need_not_show_that_it_is_an_archive(project, server):
    tarball = project.tarball("greet-2.5", samples.GREET_FILES | {"VERSION": "2.6\n"})
    for path in ("files/greet-2.5.tar.gz/download", "get"):
        shutil.copy(tarball, project.write(f"served/{path}", ""))
    project.forge("new", f"{server.url}/files/greet-2.5.tar.gz/download")
    project.forge("new", f"{server.url}/get?id=7", "--name", "other")
    assert 'version = "2.5"' in recipe(project, "greet")
    assert 'version = "2.6"' in recipe(project, "other")
    assert "cannot fetch" in project.forge("new", f"{server.url}/files", status=1).stderr


def test_a_git_project_gets_its_real_version(project):
    makefile = "all:\ninstall:\n\tmkdir $(PREFIX)/share; git describe > $(PREFIX)/share/tool\n"
    origin = repository(project.root / "tool", {"Makefile": makefile})
    git(origin, "tag", "tool-1.4")
    project.forge("new", origin)
    assert 'version = "1.4"' in recipe(project, "tool")
    assert (project.build("tool") / "share/tool").read_text() == "tool-1.4\n"
    project.write("tool/CMakeLists.txt", "project(tool VERSION 1.5.0 LANGUAGES C)")
    git(origin, "add", ".")
    git(origin, "commit", "-qm", "next")
    assert "install nothing" in project.forge("new", origin, "--name", "next").stderr
    assert 'version = "1.5.0"' in recipe(project, "next")


def test_a_debian_package_is_found_by_name_and_gives_a_shared_library(project, server):
    lists = """
        cmake_minimum_required(VERSION 3.16)
        project(one C)
        option(ONE_BUILD_TESTS "Needs a framework" ON)
        if(ONE_BUILD_TESTS)
          find_package(NoSuchFramework REQUIRED)
        endif()
        add_library(one one.c)
        install(TARGETS one LIBRARY DESTINATION lib)
    """
    tarball = project.tarball("one", {"CMakeLists.txt": lists, "one.c": "int one;"})
    file = "libone_1.2~rc1.orig.tar.gz"
    shutil.copy(tarball, project.write(f"served/pool/main/libo/libone/{file}", ""))
    index = (
        "Package: other\n\nPackage: libone\nDirectory: pool/main/libo/libone\nChecksums-Sha256:\n"
        f" {'0' * 64} 1 libone_1.2~rc1-1.debian.tar.xz\n {sha256(tarball)} 1 {file}\n"
    )
    packed = lzma.compress(index.encode())
    project.write("served/dists/stable/main/source/Sources.xz", "").write_bytes(packed)
    project.env["FORGEBUILD_DEBIAN_MIRROR"] = server.url
    assert "no source package" in project.forge("new", "debian:lib", status=1).stderr
    pool = project.root / "served/pool"
    pool.rename(pool.with_name("away"))
    assert "another mirror" in project.forge("new", "debian:libone", status=1).stderr
    pool.with_name("away").rename(pool)
    project.forge("new", "debian:libone")
    assert (project.build("libone") / "lib/libone.so").exists()
    project.edit("recipes/libone.toml", "[build]", '[build]\ninstall = "touch $PREFIX/other"')
    assert "check failed" in project.forge("build", "libone", status=1).stderr


@pytest.mark.parametrize(
    ("install", "is_copied"),
    [
        ("PREFIX = /usr/local\ninstall: hi\n\tinstall -D hi $(DESTDIR)$(PREFIX)/bin/hi\n", False),
        ("BINDIR = /usr/local/bin\ninstall: hi\n\tcp hi $(BINDIR)/hi\n", True),
        ("install: hi\n\tcp hi $(PREFIX)/bin\n\tcp hi.conf $(DESTDIR)/etc/hi.conf\n", True),
        ("", True),
    ],
    ids=range(4),
)
def test_a_makefile_installs_by_itself_only_if_it_keeps_to_the_prefix(project, install, is_copied):
    files = {"Makefile": f"CC = gcc\nhi: hi.c\n{install}", "hi.c": MAIN}
    done = project.forge("new", project.tarball("hi-1.0", files))
    assert ("installs what it builds" in done.stderr) == is_copied
    assert "CC=$CC" in recipe(project, "hi")
    assert run(project.build("hi") / "bin/hi") == "hi"
    project.edit("recipes/hi.toml", "[build]", "[build]\nafter_install = 'chmod -x $PREFIX/bin/hi'")
    assert "check failed" in project.forge("build", "hi", status=1).stderr


def test_a_configure_script_written_by_hand_and_a_program_of_another_name(project):
    files = {
        "configure": '#!/bin/sh\ntest $# = 1 && echo "TOP = ${1#*=}" > config\n',
        "Makefile": "include config\nhi: hi.c\ninstall: hi\n\tinstall -D hi $(TOP)/bin/hi\n",
        "hi.c": MAIN,
    }
    project.forge("new", project.tarball("utils-1.0", files))
    assert run(project.build("utils") / "bin/hi") == "hi"


def test_a_project_can_be_moved_with_the_local_sources_of_its_drafts(tmp_path):
    mine = Project(tmp_path / "mine")
    files = {"main.c": MAIN}
    mine.forge("new", mine.tarball("packed-1.0", files))
    mine.forge("new", repository(mine.root / "cloned", files))
    mine.forge("new", mine.write("loose/main.c", MAIN).parent)
    mine.tarball("packed-2.0", files)
    mine.forge("recipe", "add-version", "packed", "2.0")
    theirs = Project(mine.root.rename(tmp_path / "theirs"))
    shutil.rmtree(theirs.home, ignore_errors=True)
    for stage in ("packed", "packed@2.0", "cloned", "loose"):
        theirs.forge("fetch", stage)


def test_a_python_packages_bounds_are_kept(project):
    needs = ["dep~=1.4.2", "old; python_version < '3'", "more; extra == 'all'", "absent>=2"]
    text = f'[project]\nname = "mine"\nversion = "0.3"\ndependencies = {needs!r}\n'
    project.write("mine/pyproject.toml", text)
    project.script("dep", "true")
    assert "a recipe for absent>=2" in project.forge("new", "./mine").stderr
    project.script("absent", "true")
    project.edit("recipes/absent.toml", "1.0", "2.1")
    for version, status in (("1.4.9", 0), ("1.5", 2)):
        project.script("dep", "true")
        project.edit("recipes/dep.toml", "1.0", version)
        done = project.forge("doctor", "mine", status=None)
        assert ("mine asks for dep" in done.stdout + done.stderr) == bool(status)


@pytest.mark.slow
def test_a_cmake_project_that_installs_nothing_gives_what_it_builds(project):
    lists = """
        cmake_minimum_required(VERSION 3.16)
        project(hi C)
        add_library(one SHARED one.c)
        add_executable(hi hi.c)
        target_link_libraries(hi one)
    """
    main = "int one(void); int main(void) { return one(); }"
    files = {"CMakeLists.txt": lists, "one.c": "int one(void) { return 0; }", "hi.c": main}
    project.forge(
        "new", project.tarball("hi-1.0", {f"code/{n}": files[n] for n in files} | {"README": ""})
    )
    moved = project.move_away(project.build("hi"))
    assert os.listdir(moved / "bin") == ["hi"]
    run(moved / "bin/hi")


def test_each_file_with_a_main_is_a_program_where_nothing_else_builds_them(project):
    files = {"a.c": MAIN, "main.c": MAIN, "shared.c": "int n;"}
    project.forge("new", project.tarball("hi-1.0", files))
    assert sorted(os.listdir(project.build("hi") / "bin")) == ["a", "hi"]


def test_a_draft_asks_for_the_autotools_that_its_configure_script_is_made_with(project):
    project.forge("new", project.tarball("hi-1.0", {"configure.ac": "AC_INIT(hi, 1.0)\nLT_INIT"}))
    needs = set(project.stages("plan", "hi")["hi"]["requires"])
    assert needs == {"autoreconf", "automake", "libtoolize", "make"}


@pytest.mark.slow
def test_autotools_need_none_of_gnus_files(project):
    need("autoreconf")
    files = {
        "configure.ac": "AC_INIT(hi, 1.0)\nAM_INIT_AUTOMAKE\nAC_CONFIG_FILES(Makefile)\nAC_OUTPUT",
        "Makefile.am": "dist_bin_SCRIPTS = hi\n",
        "hi": "#!/bin/sh\necho hi\n",
    }
    project.forge("new", project.tarball("hi-1.0", files))
    assert run(project.build("hi") / "bin/hi") == "hi"


def test_the_requirements_of_a_package_from_the_index_are_drafted_with_it(project, server):
    releases = {
        "top-1.0": ("", "Requires-Dist: middle<2\nRequires-Dist: absent\n"),
        "middle-1.0": ("", "Requires-Dist: bottom\n"),
        "middle-2.0": ("", ""),
        "bottom-1.0": ("", ""),
        "bottom-2.0": ('data-requires-python="&gt;=4"', ""),
        "bottom-3.0": ("data-yanked", ""),
    }
    for release, (attribute, needs) in releases.items():
        file = project.tarball(release, {"setup.py": "", "PKG-INFO": needs})
        page = project.root / f"served/{release.partition('-')[0]}/index.html"
        page.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, page.parent)
        with page.open("a") as links:
            links.write(f'<a href="{file.name}#sha256={sha256(file)}" {attribute}></a>')
    index = {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": server.url, "PIP_EXTRA_INDEX_URL": ""}
    done = project.forge("new", "top", env=index)
    assert done.stdout == "recipes/top.toml\n"
    assert "a recipe for absent" in done.stderr and "a recipe for middle" not in done.stderr
    assert all('version = "1.0"' in recipe(project, name) for name in ("middle", "bottom"))
