"""Each kind of file works after a plain move, with everything that built it gone."""

import shlex
import sys
from pathlib import Path

import pytest
from support import samples
from support.project import need, run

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
