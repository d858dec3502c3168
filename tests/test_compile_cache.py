"""After any change, only the units that see it are compiled again."""

import shutil
from pathlib import Path

import pytest
from support import samples
from support.project import need, run, snapshot

from forgebuild.plan.toolchain.families import FAMILIES
from forgebuild.stage.wrapper import scripts

HEADER = '#include <stdio.h>\n#include <one.h>\n#define NAME "{}"\n'
LISTS = """
    cmake_minimum_required(VERSION 3.16)
    project(app C)
    option(UNSEEN "" OFF)
    add_executable(app main.c unit.c)
    target_precompile_headers(app PRIVATE all.h)
    install(TARGETS app)
"""
MAKEFILE = (
    "app: main.o unit.o\n\t$(CC) $^ $(LDFLAGS) -o $@\n"
    "%.o: %.c all.h.gch\n\t$(CC) $(CFLAGS) -Winvalid-pch -include all.h -c $< -o $@\n"
    "all.h.gch: all.h\n\t$(CC) $(CFLAGS) -x c-header $< -o $@\n"
    "install:\n\tinstall -D app $(PREFIX)/bin/app\n"
)
PATCH = "--- a/unit.c\n+++ b/unit.c\n@@ -1 +1 @@\n-int unit(void) { return ONE; }\n"
PATCH += "+int unit(void) { return ONE + 6; }\n"


def dependency(project, data):
    install = 'mkdir "$PREFIX/include"; echo "#define ONE 1" > "$PREFIX/include/one.h"'
    project.script("one", f'{install}; echo {data} > "$PREFIX/data"')


@pytest.mark.parametrize(
    ("system", "compiler", "disk"),
    [
        ("cmake", "gcc", False),
        pytest.param("make", "clang", True, marks=pytest.mark.slow),
        pytest.param("cmake", "clang", True, marks=pytest.mark.slow),
        pytest.param("make", "gcc", False, marks=pytest.mark.slow),
    ],
)
def test_a_change_compiles_only_the_units_that_see_it(project, system, compiler, disk):
    need("ccache")
    need(compiler)
    files = {
        "all.h": HEADER.format("first"),
        "main.c": 'int unit(void);\nint main(void) { printf("%s %d", NAME, unit()); }\n',
        "unit.c": "int unit(void) { return ONE; }\n",
        "CMakeLists.txt": LISTS,
        "Makefile": MAKEFILE,
    }
    project.recipe("app", f'[build]\nsystem = "{system}"', top='depends = ["one"]', files=files)
    args = [project.stack("app"), "--set", f"compiler.cc={compiler}"]

    def build(*more):
        """What the program prints, and what became of its two units."""
        shutil.rmtree(project.root / "disk", ignore_errors=True)
        said = project.forge("build", *args, *more, *(["--local-disk", "disk"] * disk)).stderr
        (line,) = (line for line in said.splitlines() if "app: done" in line)
        return run(project.root / "install/demo/bin/app"), line.partition("(")[2][:-1]

    none_again = ("first 1", "0 compiled, 2 from the cache")
    dependency(project, "old")
    assert build() == ("first 1", "")
    dependency(project, "new")
    project.edit("recipes/one.toml", '"1.0"', '"2.0"')
    assert build() == none_again
    unseen = "-DUNSEEN=ON" if system == "cmake" else "UNSEEN=1"
    project.edit("recipes/app.toml", "[build]", f'[build]\nargs = ["{unseen}"]')
    assert build() == none_again
    project.edit("recipes/app.toml", '"1.0"', '"1.1"')
    assert build() == none_again
    project.write("patches/app/six.patch", PATCH)
    project.stack("app", rest='[recipe.app]\nextra_patches = ["six.patch"]')
    assert build() == ("first 7", "1 compiled, 1 from the cache")
    assert project.stages("status", *args)["app"]["detail"] == "1 compiled, 1 from the cache"

    with_cache = snapshot(project.root / "install/demo")
    assert build("--rebuild", "app", "--no-cache") == ("first 7", "")
    assert snapshot(project.root / "install/demo") == with_cache
    project.write("src/app/all.h", HEADER.format("second"))
    assert build()[0] == "second 7"


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_file_included_by_its_absolute_path_is_found_in_the_cache_from_another_tree(
    project, compiler
):
    """As PyTorch's kernels and CMake's unity builds are."""
    need("ccache")
    need(compiler)
    install = """
        echo "#include \\"$PWD/kernel.h\\"" > copy.cpp
        mkdir objects.dir; $CXX $CXXFLAGS -MD -MP -c copy.cpp -o objects.dir/copy
        grep -qx "$PWD/kernel.h:" objects.dir/copy.d
        mkdir "$PREFIX/bin"; $CXX objects.dir/copy -o "$PREFIX/bin/pkg"
    """
    code = '#include <stdio.h>\nint main() {{ printf("{} %s", __FILE__); }}\n'
    for disk, number, is_cached in (("a+b.c", 1, False), ("other", 1, True), ("a+b.c", 2, False)):
        project.script("pkg", install, files={"kernel.h": code.format(number), "extra": disk})
        args = ("pkg", f"--set=compiler.cc={compiler}", "--local-disk", disk)
        assert ("1 from the cache" in project.forge("build", *args).stderr) == is_cached
        assert run(project.root / "install/pkg/bin/pkg") == f"{number} ./source/kernel.h"


def test_an_output_named_by_the_long_option_is_not_stale(project):
    need("ccache")
    install = 'mkdir "$PREFIX/bin"; $CC -c main.c --output=it.o; $CC it.o -o "$PREFIX/bin/pkg"'
    for word in ("one", "two"):
        code = f'#include <stdio.h>\nint main(void) {{ puts("{word}"); }}'
        project.script("pkg", install, files={"main.c": code})
        assert run(project.build("pkg") / "bin/pkg") == word


def test_a_launcher_that_calls_ccache_runs_once_for_a_unit(project):
    need("ccache")
    text = '#!/bin/sh\n[ -z "${INSIDE-}" ] || exit 9\nINSIDE=1 exec ccache "$@"\n'
    launcher = project.write("tools/through-ccache", text, 0o755)
    project.script("pkg", '$CC -c unit.c; cp unit.o "$PREFIX"', files={"unit.c": "int value = 1;"})
    assert (project.build("pkg", f'--set=compiler.launcher=["{launcher}"]') / "unit.o").exists()


@pytest.mark.parametrize(("family", "cpu"), [("gcc", "zen3"), ("clang", "a64fx")])
def test_the_flags_that_forgebuild_itself_adds_are_understood(family, cpu):
    flags = (*FAMILIES[family].FAST, *FAMILIES[family].cpu_flags(cpu, (14, 0, 0)))
    script = scripts.joined({"COMPILER": ["cc"]}, "wrapper/flags.sh", "wrapper/arguments.sh")
    script += 'read_arguments "$@"; echo "$KIND:$REFUSAL"'
    assert run("bash", "-c", script, "-", *flags, "-x", "c", "-c", __file__) == "unit:"


def test_a_project_that_calls_ccache_itself_still_gets_our_cache(project):
    need("ccache")
    install = 'ccache $CC -c unit.c; cp unit.o "$PREFIX"'
    for extra in ("first", "second"):
        project.script("pkg", install, files={"unit.c": "int value = 1;", "extra": extra})
        said = project.forge("build", "pkg").stderr
    assert "0 compiled, 1 from the cache" in said


def test_a_macro_that_clangs_precompiled_header_never_saw(project):
    """Clang's preprocessor would read the header anew with that macro, and never reach value.h."""
    need("ccache")
    need("clang")
    install = """
        $CC -x c-header all.h -o all.h.pch
        $CC -DLATE -include all.h -c unit.c; cp unit.o "$PREFIX"
    """
    files = {
        "all.h": "#ifndef LATE\n#define EARLY\n#endif\n",
        "unit.c": '#ifdef EARLY\n#include "value.h"\n#endif\n',
    }
    objects = set()
    for value in (1, 2):
        project.script("pkg", install, files=files | {"value.h": f"int value = {value};"})
        objects.add((project.build("pkg", "--set=compiler.cc=clang") / "unit.o").read_bytes())
    assert len(objects) == 2


def test_a_precompiled_header_that_another_took_the_place_of(project):
    need("ccache")
    install = """
        for n in 1 2; do echo "#define V $n" > $n.h; $CC -x c-header $n.h -o $n.h.gch; done
        $CC -include 1.h -c unit.c -o "$PREFIX/1.o"
        cp -p 2.h.gch 1.h.gch
        $CC -include 1.h -c unit.c -o "$PREFIX/2.o"
    """
    project.script("pkg", install, files={"unit.c": "int value = V;"})
    prefix = project.build("pkg")
    assert (prefix / "1.o").read_bytes() != (prefix / "2.o").read_bytes()


def test_an_unusable_precompiled_header_fails_as_it_does_without_the_cache(project):
    need("ccache")
    compile_unit = "$CC -Werror -Winvalid-pch -include all.h -c unit.c"
    install = f'{compile_unit}; cp unit.o "$PREFIX"; seq 99 > all.h.gch; {compile_unit}'
    project.script("pkg", install, files={"all.h": "", "unit.c": "int value;"})
    assert "all.h.gch" in project.forge("build", "pkg", status=1).stderr


def test_a_header_that_changes_during_the_compile_leaves_nothing_in_the_cache(project):
    need("ccache")
    text = """
        #!/bin/sh
        case " $* " in *" -E "*) ;; *) [ ! -e next.h ] || { sleep 0.1; cat next.h > v.h; } ;; esac
        exec gcc "$@"
    """
    compiler = project.write("tools/gcc", text, 0o755)
    install = """
        echo "int v = 1;" > v.h; echo "int v = 2;" > next.h; $CC -c unit.c -o "$PREFIX/raced.o"
        echo "int v = 1;" > v.h; rm next.h; $CC -c unit.c -o "$PREFIX/calm.o"
    """
    project.script("pkg", install, files={"unit.c": '#include "v.h"'})
    prefix = project.build("pkg", f"--set=compiler.cc={compiler}")
    assert (prefix / "raced.o").read_bytes() != (prefix / "calm.o").read_bytes()


def test_a_flag_that_is_not_understood_is_named_and_keeps_its_output(project):
    need("ccache")
    install = '$CC -aux-info protos.h -c unit.c; cp protos.h "$PREFIX"'
    for extra in ("first", "second"):
        project.script("pkg", install, files={"unit.c": "int f(void) { return 1; }", "x": extra})
        done = project.forge("build", "pkg")
    assert "int f (void)" in (Path(done.stdout.strip()) / "protos.h").read_text()
    assert "could not keep 1 of its units" in done.stderr
    assert "the flag -aux-info" in (project.slot("pkg") / "units.log").read_text()


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_build_in_a_folder_of_a_random_name_comes_from_the_cache(project, compiler):
    """As meson-python's is. The header's name is one that Clang escapes in a line marker."""
    need("ccache")
    need(compiler)
    install = 'cd "$(mktemp -d -p .)"; $CC -MD -c ../unit.c; cp unit.o "$PREFIX"'
    for extra in ("first", "second"):
        files = {"unit.c": '#include "場 所.h"', "場 所.h": "int value = 1;", "extra": extra}
        project.script("pkg", install, files=files)
        said = project.forge("build", "pkg", f"--set=compiler.cc={compiler}").stderr
    assert "0 compiled, 1 from the cache" in said


def test_an_error_directive_is_not_answered_from_the_cache(project):
    need("ccache")
    need("clang")
    install = '$CC -x c-header all.h -o all.h.pch; $CC -include all.h -c unit.c -o "$PREFIX/o"'
    for line, status in (("", 0), ("#error stop", 1)):
        project.script("pkg", install, files={"all.h": "", "unit.c": f"int value;\n{line}\n"})
        project.forge("build", "pkg", "--set", "compiler.cc=clang", status=status)


def test_rebuild_really_compiles_and_the_cache_can_be_turned_off(project, watched):
    need("ccache")
    samples.units(project, "make", 2)
    project.build("units", *watched.args, "--set", "cache.enabled=false")
    assert not (project.home / "cache").exists()
    project.build("units", *watched.args, "--rebuild", "units")
    watched.compiled()
    project.build("units", *watched.args, "--rebuild", "units")
    assert watched.compiled() == ["unit1.c", "unit2.c"]
    project.edit("recipes/units.toml", '"1.0"', '"1.1"')
    project.build("units", *watched.args, "--no-cache")
    assert watched.compiled() == ["unit1.c", "unit2.c"]


def test_two_state_folders_share_a_cache(project, watched):
    need("ccache")
    samples.units(project, "make", 2)
    args = ("units", *watched.args, "--set", f"cache.dir={project.root / 'common'}")
    project.build(*args)
    watched.compiled()
    project.build(*args, env={"FORGEBUILD_HOME": str(project.root / "a/longer/state")})
    assert watched.compiled() == []


def test_a_cache_that_cannot_be_used_is_mentioned_once(project):
    samples.units(project, "make", 1)
    samples.units(project, "make", 1, "more")
    stack, blocked = project.stack("units", "more"), project.write("file", "")
    said = project.forge("build", stack, "--set", f"cache.dir={blocked}/cache").stderr
    assert said.count("compiling without a cache") == 1
    assert run(project.root / "install/demo/bin/more") == "1"


@pytest.mark.parametrize(
    ("before", "rule", "changed"),
    [
        ('__asm__(".incbin\\t\\"data\\"");', "", "data"),
        ('#include "assembly.h"', "", "data.s"),
        ("", "-include data.h", "data.h"),
        ("", "@data.flags", "data.flags"),
        ("", "-specs=data.specs", "data.specs"),
        ("", "-Wa,data.s", "data.s"),
        ("", "", "bin/as"),
        ("char *file = __FILE__;", '-ffile-prefix-map="$PWD=$(cat data)"', "data"),
        ("", '-g -fdebug-prefix-map="$PWD=$(cat data)"', "data"),
    ],
)
def test_an_input_that_the_preprocessor_does_not_show(project, before, rule, changed):
    need("ccache")
    texts = {
        "data": "{}",
        "data.h": "int from_header = {};\n",
        "data.flags": "-DVALUE={}\n",
        "data.specs": "*cc1_options:\n+ -O{}\n\n",
        "bin/as": '#!/bin/sh\nexec /usr/bin/as --defsym mark={} "$@"\n',
        "data.s": ".data\n.byte {}\n.text\n",
    }
    unit = f"{before}\n#ifndef VALUE\n#define VALUE 0\n#endif\n"
    unit += "static int g(int x) { return x * 3; }\nint f(int x) { return g(x) + VALUE; }\n"
    install = f'chmod -R +x .; PATH=$PWD/bin:$PATH $CC {rule} -c "$PWD/unit.c"; cp unit.o "$PREFIX"'
    objects = set()
    for value in (0, 2):
        files = {"unit.c": unit, changed: texts[changed].format(value)}
        files["assembly.h"] = '__asm__(".include \\"data.s\\"");'
        project.script("pkg", install, files=files)
        objects.add((project.build("pkg") / "unit.o").read_bytes())
    assert len(objects) == 2


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.slow
def test_unity_batches_with_a_precompiled_header_come_from_another_trees_cache(project, compiler):
    need("ccache")
    need(compiler)
    lists = LISTS.replace("app C)", "app CXX)").replace(".c", ".cpp")
    files = {
        "all.h": HEADER.format("first"),
        "main.cpp": 'int unit(void);\nint main(void) { printf("%s %d", NAME, unit()); }\n',
        "unit.cpp": "int unit(void) { return ONE; }\n",
        "CMakeLists.txt": lists,
    }
    build = '[build]\nsystem = "cmake"\nargs = ["-DCMAKE_UNITY_BUILD=ON"]'
    project.recipe("app", build, top='depends = ["one"]', files=files)

    def build():
        said = project.forge("build", "app", f"--set=compiler.cc={compiler}").stderr
        return run(project.root / "install/app/bin/app"), "0 compiled, 1 from the cache" in said

    dependency(project, "old")
    assert build() == ("first 1", False)
    project.edit("recipes/app.toml", '"1.0"', '"1.1"')
    assert build() == ("first 1", True)
    project.edit("recipes/one.toml", "ONE 1", "ONE 2")
    assert build() == ("first 2", False)


def test_ninja_has_nothing_left_to_do_after_a_cached_build_with_clangs_precompiled_header(project):
    need("ccache")
    need("clang")
    lists = LISTS + "target_include_directories(app PRIVATE ${CMAKE_BINARY_DIR})"
    files = {"CMakeLists.txt": lists, "all.h": "", "main.c": "int main(void) {}", "unit.c": ""}
    install = 'cmake -GNinja -B build; cd build; ninja; ninja > "$PREFIX/again"'
    project.script("app", install, files=files)
    prefix = project.build("app", "--set", "compiler.cc=clang")
    assert "no work to do" in (prefix / "again").read_text()


TWINS = '#include "one.h"\n#include "twin.h"'
# A unit, and a change after which it means something else, though no header that it read differs.
HIDDEN_CHANGES = {
    "earlier": ("#include <value.h>", "cp two.h first/value.h"),
    "host": ("#include <value.h>", 'cp two.h "$HOST/value.h"'),
    "linked-folder": ("#include <value.h>", "rm -r first; ln -s elsewhere first"),
    "new-folder": ("#include <value.h>", "mkdir absent; cp two.h absent/value.h"),
    "other-folder": ('#include "value.h"', "cd elsewhere"),
    "beside-header": ('#include "aside/other.h"', "cp two.h aside/value.h"),
    "tested": ('#if __has_include("new.h")\nint more = 1;\n#endif', "touch new.h"),
    "assembly": ('__asm__(".include \\"data.s\\"");', "echo .byte 2 > data.s"),
    "dangling": ("#include <broken.h>", "ln -sf ../two.h first/broken.h"),
    "same-file": ('#include "one.h"\n#include "link.h"', "ln -sf two.h link.h"),
    "same-text": (TWINS, "echo 'int more = 1;' >> twin.h"),
    "time": ("const char *made() { return __TIMESTAMP__; }", "touch -d 2021-01-01 unit.cpp"),
}


@pytest.mark.parametrize("compiler", ["clang", pytest.param("gcc", marks=pytest.mark.slow)])
def test_a_cxx_unit_sees_a_change_outside_the_headers_that_it_read(project, compiler):
    need("ccache")
    need(compiler)
    common = {"last/value.h": "int value = 1;", "aside/other.h": '#include "value.h"'}
    common |= dict.fromkeys(("two.h", "elsewhere/value.h"), "int value = 2;")
    common |= dict.fromkeys(("one.h", "twin.h"), "#pragma once\n")
    common |= {"last/broken.h": "int value = 1;", "data.s": ".byte 1\n"}
    files, install = {}, ""
    for name, (unit, change) in HIDDEN_CHANGES.items():
        own = common | {"unit.cpp": unit, "elsewhere/unit.cpp": unit}
        files |= {f"{name}/{path}": text for path, text in own.items()}
        (host := project.root / f"host-{name}").mkdir()
        install += f"""
            cd "$FORGE_SOURCE/{name}"
            HOST={host} flags="-I$PWD/absent -I$PWD/first -I{host} -I$PWD/last"
            mkdir first; ln -s none.h first/broken.h; ln -s one.h link.h
            $CXX $flags -c unit.cpp; mv unit.o "$PREFIX/{name}-before.o"
            {change}
            $CXX $flags -c unit.cpp; mv unit.o "$PREFIX/{name}-after.o"
        """
    project.script("pkg", install, files=files)
    prefix = project.build("pkg", "--set", f"compiler.cc={compiler}")
    objects = {path.stem: path.read_bytes() for path in prefix.glob("*.o")}
    assert [n for n in HIDDEN_CHANGES if objects[f"{n}-before"] == objects[f"{n}-after"]] == []


def test_a_macro_in_clangs_pragma_that_a_files_mere_presence_decides(project):
    need("ccache")
    need("clang")
    unit = """
        #if __has_include("wide.h")
        #define ALIGN 4
        #else
        #define ALIGN 1
        #endif
        #pragma pack(push, ALIGN)
        struct s { char a; int b; };
        #pragma pack(pop)
        int main(void) { return sizeof(struct s); }
    """
    install = '$CC -c unit.c; $CC unit.o; ./a.out || echo $? > "$PREFIX/size"'
    for more, size in (({}, "5\n"), ({"wide.h": ""}, "8\n")):
        project.script("pkg", install, files={"unit.c": unit} | more)
        assert (project.build("pkg", "--set=compiler.cc=clang") / "size").read_text() == size
