"""Each build system builds a real project against a dependency, and the result moves."""

import json

import pytest
from support import samples
from support.project import run

CONFIGURE = """#!/bin/sh
for argument; do
    case $argument in --prefix=*) prefix=${argument#*=} ;; --name=*) name=${argument#*=} ;; esac
done
sed "s|@prefix@|$prefix|; s|@name@|$name|" Makefile.in > Makefile
"""
RULES = "hello: hello.c\n\t$(CC) $(CPPFLAGS) $(CFLAGS) hello.c $(LDFLAGS) -lgreet -o hello\n"
MESON = """
    project('hello', 'c')
    greet = meson.get_compiler('c').find_library('greet')
    executable('hello', 'hello.c', dependencies: greet, install: true)
"""
SCRIPT = """
build = "$CC $CPPFLAGS $CFLAGS hello.c $LDFLAGS -lgreet -o hello"
install = 'install -D hello "$PREFIX/bin/hello"'
"""
PROJECTS = {
    "autotools": (
        'args = ["--name=hello"]',
        {
            "configure": CONFIGURE,
            "Makefile.in": RULES + "install:\n\tinstall -D hello @prefix@/bin/@name@\n",
        },
    ),
    # This one ignores every flag, as old Makefiles do.
    "make": (
        "",
        {
            "Makefile": "hello:\n\t$(CC) hello.c -lgreet -o hello\n"
            "install:\n\tinstall -D hello $(PREFIX)/bin/hello\n"
        },
    ),
    "cmake": ("", {"CMakeLists.txt": samples.HELLO_CMAKE}),
    "meson": ("", {"meson.build": MESON}),
    "script": (SCRIPT, {}),
}


@pytest.mark.parametrize("system", PROJECTS)
def test_a_c_program(project, system):
    settings, files = PROJECTS[system]
    samples.greet(project)
    body = f'[build]\nsystem = "{system}"\n{settings}\n[[check]]\nrun = "hello"\nexpect = "Hello"'
    project.recipe(
        "hello", body, top='depends = ["greet"]', files={"hello.c": samples.HELLO_C, **files}
    )
    project.build("hello")
    project.edit("src/hello/hello.c", "puts(greeting())", 'printf("%s again", greeting())')
    moved = project.move_away(project.build("hello"))
    assert run(moved / "bin/hello") == "Hello again"


def test_a_python_package(python_project):
    project = python_project
    samples.python_package(project)
    moved = project.move_away(project.build("adder"))
    assert run(moved / "bin/adder") == "42"
    assert not (moved / "bin/pip").exists()
    (bytecode,) = moved.glob("lib/*/site-packages/__pycache__/adder.*.pyc")
    assert bytecode.read_bytes()[4] == 0b11  # Checked by hash.
    naming_state = [
        p for p in moved.rglob("*") if p.is_file() and bytes(project.home) in p.read_bytes()
    ]
    assert naming_state == []


@pytest.mark.slow
def test_a_scikit_build_package(python_project):
    project = python_project
    samples.greet(project)
    files = {
        "hello.c": samples.HELLO_C.replace("greeting()", "WORD"),
        "CMakeLists.txt": samples.HELLO_CMAKE.replace(
            "install(TARGETS hello)",
            'target_compile_definitions(hello PRIVATE WORD="${WORD}")\n'
            "install(TARGETS hello DESTINATION hi)\n"
            'file(WRITE hi.pc "prefix=${CMAKE_INSTALL_PREFIX}")\n'
            "install(FILES hi.pc DESTINATION lib/pkgconfig)",
        ),
        "hi/__init__.py": "import os\nos.execv(os.path.dirname(__file__) + '/hello', ['hello'])\n",
        "setup.py": "from skbuild import setup\nsetup(name='hi', version='1', packages=['hi'])\n",
    }
    body = '[build]\nsystem = "scikit-build"\nargs = ["-DWORD=two words"]'
    project.recipe("hi", body, top='depends = ["greet"]', files=files)
    moved = project.move_away(project.build("hi"))
    assert run(moved / "bin/python3", "-c", "import hi") == "two words"
    assert (moved / "lib/pkgconfig/hi.pc").read_text() == "prefix=${pcfiledir}/../.."


@pytest.mark.slow
def test_pip_packages_are_locked_and_held_to_the_stack(python_project):
    project = python_project
    setup = (
        "from setuptools import setup\n"
        "setup(name='mine', version='1', py_modules=['mine'],"
        " install_requires=['six==1.16.0', 'typing_extensions'])\n"
    )
    project.write("mine/setup.py", setup)
    project.write("mine/mine.py", "import six, idna, typing_extensions; print('first')")
    stack = project.stack("typing-extensions", rest='pip = ["idna==3.4", "./mine"]')
    prefix = project.build(stack)
    assert run(prefix / "bin/python3", "-c", "import mine") == "first"
    assert sorted(path.name for path in (project.root / "mine").iterdir()) == [
        "mine.py",
        "setup.py",
    ]

    lock = (project.root / "forge.lock").read_text()
    (resolution,) = json.loads(lock)["pip"]["demo"].values()
    locked = {p["name"]: p["version"] for p in resolution["packages"] if p["name"] != "mine"}
    assert locked == {"idna": "3.4", "six": "1.16.0"}
    assert "://" not in lock

    project.edit("mine/mine.py", "first", "second")
    assert run(project.build(stack, "--offline") / "bin/python3", "-c", "import mine") == "second"

    project.edit("stack.toml", "idna==3.4", "typing_extensions>=4.5")
    assert "typing-extensions==4.4.0" in project.forge("build", stack, status=1).stderr
    assert (project.root / "forge.lock").read_text() == lock


def installs_data(project, lines, status=0):
    lists = f"cmake_minimum_required(VERSION 3.16)\nproject(pkg NONE)\n{lines}"
    project.recipe("pkg", '[build]\nsystem = "cmake"', files={"CMakeLists.txt": lists, "data": ""})
    return project.forge("build", "pkg", status=status).stderr


def test_cmakes_libdir_is_in_the_prefix_though_the_project_declares_it_a_path(project):
    declare = 'set(CMAKE_INSTALL_LIBDIR lib64 CACHE PATH "")\n'
    said = installs_data(
        project, declare + "install(FILES data DESTINATION ${CMAKE_INSTALL_LIBDIR})"
    )
    assert (project.root / "install/pkg/lib/data").exists()
    assert "warning" not in said


def test_a_file_that_cmake_installs_outside_the_prefix_fails_the_stage(project):
    places = ("share", project.root / "outside")
    lines = "".join(f"install(FILES data DESTINATION {place})\n" for place in places)
    said = installs_data(project, lines, status=1)
    assert f"outside $PREFIX, so copies would lack {project.root}/outside/data" in said
