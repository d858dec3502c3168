"""Each kind of file works after a plain move, with everything that built it gone."""

import shlex
import shutil
import sys
from pathlib import Path

import pytest
from support import samples
from support.project import need, run

from forgebuild.prefix.relocate.place import Place
from forgebuild.prefix.relocate.traces import find_traces, membership
from forgebuild.prefix.relocate.tree import relocate_entry

FAR = "far away/" + "long" * 60 + "/日本語"


def test_a_library_path_is_rewritten_in_place_and_beats_ld_library_path(project):
    need("readelf")
    samples.greet(project)
    samples.hello(project)
    prefix = project.build("hello")
    linked = project.slot("hello") / "tree/build/hello"
    assert (prefix / "bin/hello").stat().st_size == linked.stat().st_size
    decoy = project.write("decoy/greet.c", 'const char *greeting(void) { return "Decoy"; }')
    run("gcc", "-shared", "-fPIC", decoy, "-o", decoy.with_name("libgreet.so"))
    moved = project.move_away(project.move_away(prefix), FAR)
    assert run(moved / "bin/hello", env={"LD_LIBRARY_PATH": decoy.parent}) == "Hello"
    assert "Library rpath: [$ORIGIN/../lib]" in run("readelf", "-d", moved / "bin/hello")


@pytest.mark.parametrize(
    "link",
    [
        "-lgreet",
        "-lgreet -Wl,--enable-new-dtags,-rpath,/x",
        "-lgreet -Wl,-rpath,RIGIN/../lib::",
        "-shared greet.c -fPIC -o $PREFIX/lib/libbare.so; $CC hello.c $PREFIX/lib/libbare.so",
    ],
)
def test_a_program_linked_without_our_flags_still_moves(project, link):
    need("readelf")
    samples.greet(project)
    install = f"""
        unset LD_RUN_PATH
        mkdir -p "$PREFIX/bin" "$PREFIX/libexec/deep"
        $CC {"" if "shared" in link else "hello.c"} {link} -o "$PREFIX/bin/hello"
        ln "$PREFIX/bin/hello" "$PREFIX/libexec/deep/hello"
    """
    files = {"hello.c": samples.HELLO_C, "greet.c": samples.GREET_FILES["greet.c"]}
    project.script("hello", install, top='depends = ["greet"]', files=files)
    moved = project.move_away(project.build("hello"))
    assert run(moved / "bin/hello") == run(moved / "libexec/deep/hello") == "Hello"
    assert "RIGIN/../lib:" not in run("readelf", "-d", moved / "bin/hello").replace("$ORIGIN", "")


def test_scripts_find_their_own_interpreter(project):
    samples.stand_in_python(project)
    body = "import sys; print(sys.prefix, sys.flags.optimize, __doc__, sys.argv[1:])\n"
    files = {
        "plain": "#!@P@/bin/python3\n" + body,
        "option": "#! @P@/bin/python3 -O\n# -*- coding: latin-1 -*-\n" + body,
        "pip": "#!/bin/sh\n'''exec' \"@P@/bin/python3\" \"$0\" \"$@\"\n' '''\n" + body,
        "future": '#!@P@/bin/python3\n"Doc"\nfrom __future__ import annotations\n' + body,
        "other": '#!@P@/bin/own-shell\necho "other $1"\n',
    }
    install = """
        for name in *; do sed "s|@P@|$PREFIX|" $name > "$PREFIX/bin/$name"; done
        chmod +x "$PREFIX"/bin/{plain,option,pip,future,other}
        cp /bin/bash "$PREFIX/bin/own-shell"
    """
    project.script("scripts", install, top='depends = ["python"]', files=files)
    moved = project.move_away(project.build("scripts"), FAR)
    expected = {"plain": "0 None", "option": "1 None", "pip": "0 None", "future": "0 Doc"}
    for name, middle in expected.items():
        (project.root / name).symlink_to(moved / "bin" / name)
        for script in (moved / "bin" / name, project.root / name):
            assert run(script, "a b") == f"{moved} {middle} ['a b']"
    assert run(moved / "bin/other", "a b") == "other a b"


def installed(project, files, then="", name="x", **more):
    """A recipe that installs these files, with the prefix in place of `@P@`."""
    install = f"""
        for name in $(find . -type f); do
            install -D "$name" "$PREFIX/$name"; sed -i "s|@P@|$PREFIX|g" "$PREFIX/$name"
        done
        cd "$PREFIX"; mkdir -p bin lib
        {then}
    """
    project.script(name, install, files=files, **more)


def test_a_script_in_any_language_keeps_its_name_and_its_lines(project):
    need("perl")
    need("tclsh")
    files = {
        "bin/pack": '#!@P@/bin/sh\necho "${0##*/}" $LINENO; cat @P@/share/data\n',
        "bin/perl-tool": '#!@P@/bin/perl -l\nprint $0 =~ s|.*/||r, " ", __LINE__;\n',
        "bin/tcl-tool": '#!/bin/sh\n# Skip \\\nexec @P@/bin/tclsh "$0" "$@"\nputs it\'s\n',
        "bin/by-env": "#!/usr/bin/env -S @P@/bin/perl -l -w\nprint $^W;\n",
        "share/data": "data\n",
    }
    then = "cp /bin/bash bin/sh; cp $(command -v perl tclsh) bin; ln -s pack bin/unpack"
    installed(project, files, then)
    moved = project.move_away(project.build("x"), FAR)
    assert run(moved / "bin/unpack") == "unpack 2\ndata"
    assert run(moved / "bin/perl-tool", env={"PATH": ""}) == "perl-tool 2"
    assert run(moved / "bin/perl", moved / "bin/perl-tool") == "perl-tool 2"
    assert run(moved / "bin/tcl-tool") == "it's"
    assert run(moved / "bin/by-env") == "1"


def test_a_script_or_makefile_taken_out_of_the_prefix_relies_on_activate(project):
    installed(project, {"share/env.sh": "echo @P@\n", "share/Makefile": "a:\n\t@echo @P@\n"})
    moved = project.move_away(project.build("x"), "moved")
    for name, command in {"env.sh": "source ./env.sh", "Makefile": "make"}.items():
        shutil.copy(moved / "share" / name, project.root)
        assert "source `activate` first" in run("bash", "-c", f"! {command} 2>&1", cwd=project.root)
        assert run("bash", "-c", f". moved/activate; {command}", cwd=project.root) == str(moved)


@pytest.mark.parametrize(
    "text",
    [
        '#!/bin/sh\n"exec" "python3" "$0" "$@"\nprint("@P@/share")\n',
        "#!/bin/sh\n''':'\nexec @P@/bin/python3 \"$0\"\n'''\n",
        '#!/bin/sh\n# \\\nexec tclsh "$0" "$@"\nputs "@P@/share"\n',
        '#!/bin/sh\nexec perl -x "$0"\n#!perl\nprint "@P@/share";\n',
        "#!/bin/sh\nif true; then echo '@P@\n",
        '#!/bin/bash\n[ "$_" = "$0" ] || return\necho @P@\n',
    ],
)
def test_what_is_not_surely_shell_is_left_alone(tmp_path, text):
    (tmp_path / "x").write_text(text := text.replace("@P@", str(tmp_path)))
    relocate_entry(Place(tmp_path, tmp_path, "x"), {})
    assert (tmp_path / "x").read_text() == text


def test_a_search_path_stays_for_indirect_libraries_and_plugins(project):
    files = {
        "leaf.c": "int leaf(void) { return 3; }",
        "host.c": "#include <dlfcn.h>\nint leaf(void);\n"
        'int f(void) { return leaf() + !!dlopen("plugin.so", RTLD_NOW); }',
        "main.c": '#include <stdio.h>\nint f(void); int main(void) { printf("%d", f()); }',
    }
    install = """
        mkdir -p "$PREFIX"/{bin,lib/private,lib/plugins}
        $CC -shared -fPIC leaf.c -o "$PREFIX/lib/private/libleaf.so"
        $CC -shared -fPIC leaf.c -o "$PREFIX/lib/plugins/plugin.so"
        $CC -shared -fPIC host.c -o libhost.so -L"$PREFIX/lib/private" -lleaf -ldl
        cp libhost.so "$PREFIX/lib"
        $CC main.c ./libhost.so -o "$PREFIX/bin/main" \\
            -Wl,-rpath,"$PREFIX/lib/private:$PREFIX/lib/plugins"
        printf "libdir='$PREFIX/lib'\\nshouldnotlink=yes\\n" > "$PREFIX/lib/plugins/plugin.la"
    """
    project.script("x", install, files=files)
    moved = project.move_away(project.build("x"))
    assert run(moved / "bin/main") == "4"
    assert (moved / "lib/plugins/plugin.la").read_text() == "libdir=''\nshouldnotlink=yes\n"


@pytest.mark.parametrize("linker", ["libraries", "program"])
def test_a_library_that_is_opened_through_a_link_elsewhere_finds_its_own(project, linker):
    files = {
        "leaf.c": "int leaf(void) { return 3; }",
        "plugin.c": "int leaf(void); int f(void) { return leaf(); }",
        "main.c": "#include <dlfcn.h>\nint main(int n, char **a) { return !dlopen(a[1], 2); }",
    }
    link = 'mkdir "$PREFIX/plugins"; ln -s ../lib/x/deep/plugin.so "$PREFIX/plugins"'
    steps = {
        "libraries": """
            mkdir -p "${to:=$PREFIX/lib/x/deep}"; $CC -shared -fPIC leaf.c -o "$to/../libleaf.so"
            $CC -shared -fPIC plugin.c -o "$to/plugin.so" -L"$to/.." -Wl,-rpath,"$to/.." -lleaf
        """,
        "program": 'mkdir "$PREFIX/bin"; $CC main.c -o "$PREFIX/bin/main" -ldl\n',
    }
    steps[linker] += link
    project.script("libraries", steps["libraries"], files=files)
    project.script("program", steps["program"], files=files, top='depends = ["libraries"]')
    moved = project.move_away(project.build("program"))
    for name in ("plugins/plugin.so", "lib/x/deep/plugin.so"):
        run(moved / "bin/main", moved / name)


def test_a_tree_that_is_too_deep_is_refused_and_cleared_away(project):
    project.script("x", 'cd "$PREFIX"; mkdir -p $(printf "d/%.0s" $(seq 1100))')
    assert "more than 200 levels" in project.forge("build", "x", status=None).stderr
    project.script("x", 'cd "$PREFIX"; mkdir -p $(printf "d/%.0s" $(seq 200))')
    project.forge("copy", project.build("x"), "copy")


def test_the_compilers_wrapper_becomes_the_compiler(project):
    text = """
        #include <stdlib.h>
        #include <unistd.h>
        int main(void) { return system(CC " -dumpversion") || execl(CC, "cc", "-dumpversion", 0); }
    """
    install = r"""
        mkdir "$PREFIX/bin"; $CC -w -DCC="\"$CC\"" main.c -o "$PREFIX/bin/compiled"
        printf '#!/bin/sh\nexec %s -dumpversion\n' "$CC" > script; install script "$PREFIX/bin"
        ln -s "$CC" "$PREFIX/bin/link"
    """
    project.script("x", install, files={"main.c": text})
    moved = project.move_away(project.build("x", "--set", 'compiler.launcher=["env"]'))
    version = run("gcc", "-dumpversion")
    assert run(moved / "bin/compiled").split() == [version, version]
    assert run(moved / "bin/script") == run(moved / "bin/link", "-dumpversion") == version


def test_debugging_information_is_no_compiled_in_path(project):
    install = """
        mkdir -p "$PREFIX"/{include,lib}; cp d.h "$PREFIX/include"
        gcc -g -c main.c; ar rc "$PREFIX/lib/libx.a" main.o; gcc main.o -o "$PREFIX/lib/main"
    """
    files = {"d.h": "typedef int d;", "main.c": "#include <d.h>\nd x; int main(void) {}"}
    project.script("x", install, files=files)
    traces = project.json("audit", project.build("x"))["traces"]
    assert [trace["kind"] for trace in traces] == ["source-name"] * 2


def test_build_settings_lead_to_the_copy(project):
    need("pkg-config")
    files = {
        "lib/pkgconfig/x.pc": "prefix=@P@\nName: x\nDescription: x\nVersion: 1\nLibs: -L@P@/lib\n",
        "lib/cmake/x/x-config.cmake": 'file(REAL_PATH "@P@/lib" found)\nmessage(STATUS ${found})\n',
        "share/x/x.mk": "where:\n\t@echo @P@/lib\n",
        "bin/x-config": """#!/bin/sh
# It's quoted in every way.
a=@P@/lib b="@P@/lib" c='@P@/lib'
cat <<END
$a
$b
$c
@P@/lib
END
""",
        "lib/libx.la": "libdir='@P@/lib'\n",
    }
    install = """
        cp -a . "$PREFIX"
        find "$PREFIX" -type f -exec sed -i "s|@P@|$PREFIX|g" {} +
        ln -s "$PREFIX/share/x" "$PREFIX/lib/link"
    """
    project.script("x", install, files=files)
    moved = project.move_away(project.build("x"), "moved")
    flag = run("pkg-config", "--libs", "x", env={"PKG_CONFIG_PATH": moved / "lib/pkgconfig"})
    assert Path(flag.removeprefix("-L")).resolve() == moved / "lib"
    cmake = Path(sys.executable).with_name("cmake")
    assert run(cmake, "-P", moved / "lib/cmake/x/x-config.cmake") == f"-- {moved}/lib"
    assert run("make", "-sf", moved / "share/x/x.mk") == f"{moved}/lib"
    assert not (moved / "lib/libx.la").exists()
    moved = project.move_away(moved)
    assert run(moved / "bin/x-config").splitlines() == [f"{moved}/lib"] * 4
    assert (moved / "lib/link").resolve() == moved / "share/x"


def test_sysconfig_quotes_the_prefix_in_flags_but_not_in_paths(project):
    data = "build_time_vars = {'LIBDIR': '@P@/lib', 'LDFLAGS': '-L@P@/lib -lm'}\n"
    install = (
        'mkdir -p "$PREFIX/lib/py"; sed "s|@P@|$PREFIX|g" data > "$PREFIX/lib/py/_sysconfigdata.py"'
    )
    project.script("x", install, files={"data": data})
    moved = project.move_away(project.build("x"), "it's here")
    show = "from _sysconfigdata import build_time_vars as v; print(*v.values(), sep='\\n')"
    folder, flags = run(sys.executable, "-c", show, cwd=moved / "lib/py").splitlines()
    assert folder == f"{moved}/lib"
    assert shlex.split(flags) == [f"-L{moved}/lib", "-lm"]


@pytest.mark.parametrize(
    ("install", "kind"),
    [
        ('echo "data = $PREFIX/share" > share/x.conf', "text"),
        ('echo "include($FORGE_BUILD/more.cmake)" > share/x.cmake', "text"),
        (
            r"""touch x.db; echo "char *a = \"$PREFIX/x\";" | $CC -xc -shared - -o share/x.so""",
            "compiled-path",
        ),
        ('touch share/k.cu; echo "KERNEL = $PREFIX/share/k.cu" > share/x.py', "text"),
        ('touch share/d.txt; echo "run --file=$PREFIX/share/d.txt" > share/x.txt', "text"),
        ('ln -s "$FORGE_SOURCE" share/x.link', "link"),
        ('ln -sr "$FORGE_SOURCE" share/x.link', "link"),
        ('echo "Cflags: -I$FORGE_SOURCE/include" > share/x.pc', "text"),
        ('echo "$FORGE_TOOLS/cmake --build ." > share/x.txt', "text"),
        (
            r"""echo "char *data = \"$PREFIX/share\";" | $CC -x c -shared - -o share/x.so""",
            "compiled-path",
        ),
    ],
)
def test_a_trace_that_would_break_a_copy_fails_unless_the_recipe_allows_it(project, install, kind):
    project.script("x", f'cd "$PREFIX"; mkdir share; {install}')
    assert f"({kind}): {project.home}/work/x-" in project.forge("build", "x", status=1).stderr
    allowance = """harmless_traces."share/x.*" = 'Never read.'"""
    project.script("x", f'cd "$PREFIX"; mkdir share; {install}', top=allowance)
    done = project.forge("build", "x")
    assert "x: install" not in done.stderr
    (trace,) = project.json("audit", project.move_away(Path(done.stdout.strip())))["traces"]
    assert (trace["kind"], trace["allowed_because"]) == (kind, "Never read.")


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("x.h", '#  define DATA "@P@/share/x"', "text"),
        ("x.h", '/* Data. */ char *data = "@P@/share/x";', "text"),
        ("x.h", '#include "@P@/../source/y.h"', "text"),
        ("x.h", '#line 1 "@P@/../source/y.y"', "comment"),
        ("x.h", '#define BUILT_WITH "-O2 -I@P@/include"', "flags"),
        ("jit.py", 'FLAGS = "-O2 -I@P@/include"', "text"),
        ("x.dist-info/sboms/x.json", '"bom-ref": "path+file://@P@#0.1"', "comment"),
        ("libx.settings", "Installation point: @P@", "comment"),
        ("x", "#!/usr/bin/perl\neval 'exec @P@/bin/perl -S $0'\n  if 0;", "comment"),
        ("x.cmake", "set(SOURCES @P@/../source/y.c)", "text"),
        ("x.txt", "./configure --prefix=@P@ --libdir=@P@/lib --datadir=@P@/share/x", "flags"),
        ("x.so", "\0--directory=@P@/share/x\0", "compiled-path"),
        ("x.so", "\0@P@/share/x/table-%d.dat\0", "compiled-path"),
        ("x.so", "\0@P@/share/link/table-1.dat\0", "compiled-path"),
        ("x.so", "\0@P@fix/share/x\0", "compiled-path"),
        ("x", "#!/bin/csh\ncase $1 in\n  * ) cat @P@/share/x;;", "text"),
        ("x.so", "\0@P@/etc/x.conf\0", "absent-path"),
        ("x.so", "\0@P@/share/x/table-\0", "compiled-path"),
        ("x.so", "\0@P@/var/x/scores\0", "compiled-path"),
        ("x.so", "\0@P@/var/run/x.pid\0", "absent-path"),
        ("x.so", "\0@P@/share/other\0", "absent-path"),
        ("x.so", "\0@P@/lib/x/base.l\0", "compiled-path"),
        ("x.so", "\0@P@/include/x.h\0", "source-name"),
    ],
)
def test_a_trace_is_judged_by_who_would_read_it(tmp_path, name, content, kind):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(content.replace("@P@", "/state/work/x-0123456789ab/tree/prefix"))
    installed = ["share/x/table-1.dat", "share/link", "include/x.h", "var/x", "lib/x/base.l"]
    exists = membership(installed, ["share/link"])
    assert [trace.kind for trace in find_traces(tmp_path, name, exists)] == [kind]


@pytest.mark.parametrize("padding", range(16))
def test_a_compilers_path_is_found_wherever_the_optimiser_cuts_it(tmp_path, padding):
    path = f"/home/{'u' * (padding + 16)}/work/x-0123456789ab/tools/c++"
    text = f'void f(char *to) {{ __builtin_strcpy(to, "{path}"); }}'
    run("gcc", "-O2", "-xc", "-c", "-", "-o", tmp_path / "x.o", input=text)
    traces = find_traces(tmp_path, "x.o", membership([]))
    assert any(trace.breaks_a_copy for trace in traces)
    assert not any(t.excused_by({"x.o: $FORGE_TOOLS*": "A record."}).breaks_a_copy for t in traces)


def test_an_excuse_covers_only_the_trace_that_it_names(project):
    install = 'cd "$PREFIX"; mkdir etc share; echo "$PREFIX/etc $PREFIX/share" > x.conf'
    first = """harmless_traces."x.*: $PREFIX/etc" = 'Never read.'\n"""
    project.script("x", install, top=first)
    said = project.forge("build", "x", status=1).stderr
    assert "prefix/etc" not in said
    advice = said.partition("[harmless_traces]")[2].splitlines()[1]
    project.script("x", install, top=f"{first}harmless_traces.{advice.strip()}")
    assert [t["allowed_because"] for t in project.json("audit", project.build("x"))["traces"]] == [
        "Never read.",
        "the reason",
    ]


NEEDS_F = """
    mkdir -p "$PREFIX"/{bin,lib}; echo 'int f(void) { return 0; }' > f.c
    echo 'int f(void); int main(void) { return f(); }' > main.c
"""


def test_a_library_that_only_the_build_had_is_missed(project):
    project.script("dep", NEEDS_F + '$CC -shared f.c -o "$PREFIX/lib/libf.so"')
    install = NEEDS_F + '$CC main.c -o "$PREFIX/bin/main" $LDFLAGS -lf'
    project.script("x", install, top='build_depends = ["dep"]')
    said = project.forge("build", "x", status=1).stderr
    assert "bin/main (library): libf.so" in said
    assert "add dep to the recipe's `depends`" in said
    project.script("x", install, top='depends = ["dep"]')
    run((prefix := project.build("x")) / "bin/main")
    (prefix / "lib/libf.so").unlink()
    assert "bin/main: libf.so" in project.forge("audit", prefix, status=1).stdout


@pytest.mark.parametrize("link", ["-L. -lf", '"$PWD/libf.so"'])
def test_a_library_left_in_the_work_tree_is_missed_whatever_else_is_excused(project, link):
    install = NEEDS_F + f'$CC -shared f.c -o libf.so; $CC main.c {link} -o "$PREFIX/bin/main"'
    project.script("x", install, top='harmless_traces = { "bin/*" = "Any.", "*: *" = "All." }')
    assert "bin/main (library): " in project.forge("build", "x", status=1).stderr


def test_a_library_of_the_host_must_be_a_stated_need(project):
    site = project.write("site/f.c", "int f(void) { return 0; }").parent
    run("gcc", "-shared", site / "f.c", "-o", site / "libf.so")
    install = NEEDS_F + f'$CC -shared main.c -o "$PREFIX/lib/user.so" -L{site} -lf'
    project.script("x", install)
    said = project.forge("build", "x", status=1, env={"LD_LIBRARY_PATH": str(site)}).stderr
    assert f'LD_LIBRARY_PATH = {{ prepend = "{site}" }}' in said
    project.script("x", install, top=f'activate.LD_LIBRARY_PATH.prepend = "{site}"')
    assert "libf.so" in project.json("audit", project.build("x"))["libraries"]


def test_a_program_must_reach_its_libraries_own_libraries(project):
    install = """
        mkdir "$PREFIX/lib/private"; $CC -shared f.c -o "$PREFIX/lib/private/libf.so"
        $CC -shared main.c -o "$PREFIX/lib/libmain.so.1" -L"$PREFIX/lib/private" -lf
        ln -s libmain.so.1 "$PREFIX/lib/libmain.so"
        $CC -o "$PREFIX/bin/main" $LDFLAGS -lmain -Wl,-rpath-link,"$PREFIX/lib/private"
    """
    project.script("x", NEEDS_F + install)
    said = project.forge("build", "x", status=1).stderr
    assert "bin/main (library): libf.so" in said
    assert "libmain.so.1" not in said


def test_a_prebuilt_wheels_optional_library_is_only_a_warning(project):
    install = """
        $CC -shared f.c -o libf.so; $CC -shared main.c -o "$PREFIX/lib/plugin.so" -L. -lf
        cd "$PREFIX/lib"; mkdir x-1.dist-info; echo plugin.so,, > x-1.dist-info/RECORD
        echo "Tag: py3-none-manylinux_2_17_x86_64" > x-1.dist-info/WHEEL
    """
    project.script("x", NEEDS_F + install)
    assert "lib/plugin.so (wheel-library): libf.so" in project.forge("build", "x").stderr


def test_audit_does_not_ask_the_host_for_a_library_that_the_tree_has_under_another_name(project):
    install = """
        mkdir "$PREFIX/lib"; echo 'int f;' > f.c
        $CC -shared f.c -Wl,-soname,libf.so.1 -o "$PREFIX/lib/libf-0a1b.so"
        $CC -shared f.c -Wl,--no-as-needed "$PREFIX/lib/libf-0a1b.so" -lm -o "$PREFIX/lib/user.so"
    """
    project.script("x", install)
    prefix = project.build("x")
    assert "[libf.so.1]" in run("readelf", "-d", prefix / "lib/user.so")
    assert set(project.json("audit", prefix)["libraries"]) == {"libc.so.6", "libm.so.6"}


def test_audit_lists_harmless_traces_and_what_the_host_must_have(project):
    samples.greet(project)
    text = "#include <math.h>\nchar *a = FLAGS, *b = RC; int main(int n) { return cbrt(n) > 9; }"
    flags = r"""-DFLAGS="\"-I$PREFIX/include\"" -DRC="\"$PREFIX/etc/rc\"" -Wl,--no-as-needed -lm"""
    links = """after_install = 'cd "$PREFIX"; ln -s /etc/passwd out; ln -s nowhere dangling'"""
    samples.program(project, "x", text, flags=flags, rest=links, top='depends = ["greet"]')
    prefix = project.build("x")
    found = project.json("audit", prefix)
    kinds = sorted(trace["kind"] for trace in found["traces"])
    assert kinds == ["absent-path", "flags", "outside-link", "outside-link"]
    assert found["libraries"]["libm.so.6"] == ["bin/x"]
    assert found["versions"]["GLIBC"].startswith("2.")
    assert "libm.so.6" in project.forge("audit", prefix).stdout
    # It needs nothing from lib/, so the loader is not sent to search there.
    assert "PATH" not in run("readelf", "-d", prefix / "bin/x")
