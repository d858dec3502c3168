"""What a change rebuilds, and how forgebuild explains it."""

import pytest
from support import samples
from support.project import run

TEN = "--- a/unit1.c\n+++ b/unit1.c\n@@ -1 +1 @@\n-int unit1(void) { return 1; }\n"
TEN += "+int unit1(void) { return 10; }\n"


def why(project, *args):
    return {name: stage["reasons"] for name, stage in project.stages("why", *args).items()}


@pytest.mark.parametrize("system", ["cmake", "make"])
@pytest.mark.slow
def test_adding_editing_and_removing_a_patch(project, watched, system):
    samples.units(project, system)
    project.build(project.stack("units"), *watched.args)
    watched.compiled()
    patched = '[recipe.units]\nextra_patches = ["ten.patch"]'
    for text, rest, reason, total in (
        (TEN, patched, "was added", "30"),
        (TEN.replace("10", "20"), patched, "changed", "40"),
        (TEN, "", "was removed", "21"),
    ):
        project.write("patches/units/ten.patch", text)
        args = (project.stack("units", rest=rest), *watched.args)
        if reason == "was removed":  # Or the first build would simply be found in the store.
            project.forge("gc", "--yes")
        assert why(project, *args) == {"units": [f"patch ten.patch {reason}"]}
        assert f"rebuilding: patch ten.patch {reason}" in project.forge("build", *args).stderr
        assert run(project.root / "install/demo/bin/units") == total
        assert watched.compiled() == ([] if reason == "was removed" else ["unit1.c"])


def test_why_names_the_flag_the_compiler_and_the_dependency(project, watched):
    samples.greet(project)
    samples.hello(project)
    assert why(project, "hello")["greet"] == ["it has not been built before"]
    project.build("hello")
    assert why(project, "hello") == {"greet": [], "hello": []}
    flags = why(project, "hello", "--optimize", "none")
    assert "CFLAGS lost -O2 and gained -O0" in flags["greet"]
    assert "waits for greet" in flags["hello"]
    assert any("watched-cc" in reason for reason in why(project, "hello", *watched.args)["greet"])
    project.edit("recipes/hello.toml", '"cmake"', '"cmake"\nargs = ["-DX=1"]')
    project.edit("src/greet/greet.c", "Hello", "Hi")
    assert why(project, "hello")["greet"] == ["the source changed: greet.c"]
    project.forge("build", "hello", "--until", "greet")
    expected = ["the configure command gained -DX=1", "dependency greet changed: lib/libgreet.so"]
    assert why(project, "hello")["hello"] == expected


def test_a_dependency_that_rebuilds_to_the_same_bytes_spares_its_dependents(project):
    samples.greet(project)
    samples.hello(project)
    project.build("hello")
    project.edit("src/greet/greet.c", "}", "} /* a comment */")
    message = project.forge("build", "hello").stderr
    assert "greet: build" in message
    assert "hello: already built" in message


def test_a_changed_header_in_a_dependency_reaches_only_its_users(project, watched):
    install = 'mkdir "$PREFIX/include"; echo "#define ONE {}" > "$PREFIX/include/one.h"'
    samples.units(project, "cmake")
    project.edit("recipes/units.toml", "[source]", 'depends = ["one"]\n[source]')
    project.write("src/units/unit1.c", "#include <one.h>\nint unit1(void) { return ONE; }\n")
    for value, total in ((1, "21"), (2, "22")):
        watched.compiled()
        project.script("one", install.format(value))
        assert run(project.build("units", *watched.args) / "bin/units") == total
    assert watched.compiled() == ["unit1.c"]


def test_an_address_or_a_comment_is_in_no_key(project):
    samples.greet(project)
    project.build("greet")
    (project.root / "src/greet").rename(project.root / "src/moved")
    project.edit(
        "recipes/greet.toml",
        '[source]\npath = "../src/greet"',
        '# Moved.\nlicense = "MIT"\n[source]\npath = "../src/moved"',
    )
    assert project.states("greet") == {"greet": "done"}


def test_shell_has_the_stages_environment_and_its_changes_never_reach_a_result(project, watched):
    samples.greet(project)
    samples.hello(project)
    assert "--until greet" in project.forge("shell", "hello", "hello", "-c", ":", status=1).stderr
    project.forge("build", "hello", "--until", "greet")
    text = "$CC $CPPFLAGS hello.c $LDFLAGS -lgreet && ./a.out; exit 3"
    assert project.forge("shell", "hello", "hello", "-c", text, status=3).stdout == "Hello\n"

    samples.units(project, "cmake")
    project.build("units", *watched.args)
    tamper = 'sed -i "s/return 1/return 100/" unit1.c && cmake --build "$FORGE_BUILD"'
    project.forge("shell", "units", "units", *watched.args, "-c", tamper)
    watched.compiled()
    project.edit("src/units/unit2.c", "return 2", "return 3")
    assert run(project.build("units", *watched.args) / "bin/units") == "22"
    assert watched.compiled() == ["unit2.c"]


@pytest.mark.parametrize("ending", ["true", "kill -KILL $PPID"])
def test_edits_made_in_a_shell_are_saved_before_the_tree_goes(project, ending):
    project.script("pkg", 'cp a.c "$PREFIX"', files={"a.c": "int a;\n", "b.c": "int b;\n"})
    text = f"echo 'int c;' >> a.c; mkdir new; echo mine > new/notes; $CC -c a.c; {ending}"
    with project.running("shell", "pkg", "pkg", "-c", text) as shell:
        shell.wait()
    assert (project.build("pkg") / "a.c").read_text() == "int a;\n"
    (saved,) = project.home.glob("shell-edits/pkg-*")
    found = {str(f.relative_to(saved)): f.read_text() for f in saved.rglob("*") if f.is_file()}
    assert found == {"a.c": "int a;\nint c;\n", "new/notes": "mine\n"}


def test_a_changed_static_library_is_linked_again(project):
    install = """
        mkdir "$PREFIX/lib" "$PREFIX/include"; cp greet.h "$PREFIX/include"
        $CC $CFLAGS -c greet.c; ar rc "$PREFIX/lib/libgreet.a" greet.o
    """
    project.script("greet", install, files=samples.GREET_FILES)
    samples.hello(project)
    project.build("hello")
    project.edit("src/greet/greet.c", "Hello", "Hi")
    assert run(project.build("hello") / "bin/hello") == "Hi"


def test_a_changed_generator_runs_again(project):
    lists = samples.HELLO_CMAKE.replace("target_link_libraries(hello greet)", "")
    lists += "add_custom_command(OUTPUT made.c COMMAND generate > made.c)\n"
    lists += "target_sources(hello PRIVATE made.c)\n"
    body, files = '[build]\nsystem = "cmake"', {"CMakeLists.txt": lists}
    project.recipe("hello", body, top='build_depends = ["generate"]', files=files)
    for word in ("one", "two"):
        program = f"""#!/bin/sh\necho 'int puts(); int main() {{ puts("{word}"); }}'\n"""
        project.script("generate", 'install -D g "$PREFIX/bin/generate"', files={"g": program})
        assert run(project.build("hello") / "bin/hello") == word


SETTINGS = {
    "cmake": {
        "CMakeLists.txt": """
            cmake_minimum_required(VERSION 3.16)
            project(show C)
            set(LEVEL 111 CACHE STRING "")
            add_executable(show show.c unit1.c)
            target_include_directories(show PRIVATE tuned generic)
            set_source_files_properties(show.c PROPERTIES COMPILE_DEFINITIONS LEVEL=${LEVEL})
            install(TARGETS show)
        """
    },
    "meson": {
        "meson_options.txt": "option('level', type: 'string', value: '111')",
        "meson.build": """
            project('show', 'c')
            unit = static_library('unit', 'unit1.c')
            executable('show', 'show.c', c_args: '-DLEVEL=' + get_option('level'), link_with: unit,
                       include_directories: ['tuned', 'generic'], install: true)
        """,
    },
}


@pytest.mark.parametrize("system", SETTINGS)
def test_changes_that_the_build_system_would_miss(project, watched, system):
    files = {
        "show.c": '#include <stdio.h>\n#include <k.h>\nint main() { printf("%d " K, LEVEL); }',
        "unit1.c": "int one;\n",
        "generic/k.h": '#define K "generic"\n',
        "tuned/other.h": "",
        **SETTINGS[system],
    }
    body = f'[build]\nsystem = "{system}"\nbefore_configure = "echo int two = 2\\\\; >> unit1.c"'
    project.recipe("show", body, files=files)
    project.build("show", *watched.args)
    assert watched.compiled() == ["unit1.c"]
    project.write("src/show/tuned/k.h", '#define K "tuned"\n')
    assert run(project.build("show", *watched.args) / "bin/show") == "111 tuned"
    project.edit(f"src/show/{next(iter(SETTINGS[system]))}", "111", "222")
    assert run(project.build("show", *watched.args) / "bin/show") == "222 tuned"
    assert watched.compiled() == []


def test_a_dependencys_programs_get_its_activate_settings(project):
    files = {"tool": '#!/bin/sh\ncat "$TOOL_DATA/$TOOL_FILE"\n', "a": "first", "b": "second"}
    settings = '[activate]\nTOOL_DATA = "$PREFIX/share"\nTOOL_FILE = { default = "a" }'
    install = 'install -D tool "$PREFIX/bin/tool"; install -Dt "$PREFIX/share" a b'
    project.script("tool", install, files=files, rest=settings)
    project.script("app", 'tool > "$PREFIX/out"', top='build_depends = ["tool"]')
    assert (project.build("app") / "out").read_text() == "first"
    project.edit("recipes/tool.toml", 'default = "a"', 'default = "b"')
    assert (project.build("app") / "out").read_text() == "second"
