"""What a build's commands read from the host is an input, although nothing names it beforehand."""

import os
import shutil

import pytest
from support.project import need, need_namespaces, run, sha256

MAIN = '#include <stdio.h>\n#include <v/v.h>\nint main(void) { printf("%d\\n", V); }'


def printed(project, *args):
    return run(project.build("p", *args) / "bin/p")


def with_a_makefile_that_names_the_host(project, compile_and_link):
    """Nothing but the project's own Makefile leads to `host`."""
    makefile = f"HOST = {project.root}/host\np:\n\t{compile_and_link}\n"
    makefile += "install:\n\tinstall -D p $(PREFIX)/bin/p\n"
    include = "#ifdef HEADER\n#include HEADER\n#elif !defined V\n#include <v/v.h>\n#endif"
    main = MAIN.replace("#include <v/v.h>", include)
    project.recipe("p", '[build]\nsystem = "make"', files={"Makefile": makefile, "main.c": main})
    project.write("host/v/v.h", '#include "inner.h"')
    project.write("host/v/inner.h", "#define V 1")


@pytest.mark.parametrize(
    ("commands", "options"),
    [
        ("$(CC) -I$(HOST) -c main.c; $(CC) main.o -o p", ()),
        ("$(CC) -isystem $(HOST) -c main.c; $(CC) main.o -o p", ("--no-cache",)),
        ("CPATH=$(HOST) $(CC) main.c -o p", ()),
        ("echo -I$(HOST) -MD main.c -o p > words; $(CC) @words", ()),
        ("$(CC) -I$(HOST) -include v/v.h -Wp,-MMD,deps main.c -o p", ()),
        ("$(CC) -DHEADER='<$(HOST)/v/v.h>' main.c -o p", ()),
    ],
)
def test_a_header_that_only_the_makefile_leads_to_is_an_input(project, commands, options):
    with_a_makefile_that_names_the_host(project, commands)
    assert printed(project, *options) == "1"
    project.write("host/v/unread.h", "")
    project.write("host/v/inner.h", "#define V 1")
    assert project.states("p") == {"p": "done"}
    project.write("host/v/inner.h", "#define V 2")
    assert f"{project.root}/host/v/inner.h changed" in project.forge("why", "p").stdout
    assert printed(project, *options) == "2"


def test_a_header_that_is_gone_counts_only_on_the_node_that_read_it(project):
    with_a_makefile_that_names_the_host(project, "$(CC) -I$(HOST) main.c -o p")
    project.build("p")
    shutil.rmtree(project.root / "host")
    assert project.states("p") == {"p": "ready"}
    need_namespaces()
    project.command = [
        "unshare",
        "-ru",
        "sh",
        "-ec",
        'hostname other; exec "$@"',
        "-",
        *project.command,
    ]
    assert project.states("p") == {"p": "done"}


@pytest.mark.parametrize(
    "link",
    [
        "-L$(HOST) -lv",
        "-L $(HOST) -l:libv.a",
        "$(HOST)/libv.a",
        "--static -L$(HOST) -lv",
        "-Wl,-L$(HOST),-Bstatic,-lv,-Bdynamic",
    ],
)
def test_an_archive_that_only_the_makefile_leads_to_is_an_input(project, link):
    with_a_makefile_that_names_the_host(project, f"$(CC) -I$(HOST) main.c {link} -o p")
    project.write("host/v/inner.h", "extern int V;")
    project.write("host/libv.so", f"INPUT({project.root}/host/libv.a)")
    for value in "12":
        run("gcc", "-c", project.write("v.c", f"int V = {value};"), cwd=project.root)
        run("ar", "rc", "host/libv.a", "v.o", cwd=project.root)
        assert printed(project) == value


def with_a_build_that_stops_after_its_object(project, flags):
    """It goes on to the link once the file `go` exists."""
    with_a_makefile_that_names_the_host(project, "$(CC) main.o -o p")
    rules = f"CFLAGS += {flags}\np: wait\nwait: main.o\n"
    rules += f"\ttest -e {project.root}/go || {{ sleep 2.5; exit 1; }}; touch $@\n"
    project.edit("src/p/Makefile", "install:", f"{rules}install:")


@pytest.mark.parametrize("by_a_link", [False, True])
def test_a_hosts_header_that_changes_between_two_runs_reaches_every_object(project, by_a_link):
    with_a_build_that_stops_after_its_object(project, "-I$(HOST)")
    older = project.write("older/inner.h", "#define V (2)")
    project.forge("build", "p", status=1)
    project.write("go", "")
    if by_a_link:
        (project.root / "host/v/inner.h").unlink()
        (project.root / "host/v/inner.h").symlink_to(older)
    else:
        project.write("host/v/inner.h", "#define V 2")
    assert printed(project) == "2"


def test_a_hosts_header_that_changes_during_a_build_leaves_the_stage_to_be_built(project):
    edit = "sed -i s/1/2/ $(HOST)/v/inner.h"
    with_a_makefile_that_names_the_host(project, f"$(CC) -I$(HOST) main.c -o p; {edit}")
    assert printed(project) == "1"
    assert project.states("p") == {"p": "ready"}


@pytest.mark.parametrize("compile", ["$(CC) -c", "$(CC)"])
def test_what_a_build_leaves_in_the_temporary_folder_is_not_the_hosts(project, compile):
    trial = f"cp -p main.c $$TMPDIR/t.c; {compile} -I$(HOST) $$TMPDIR/t.c -o trial"
    commands = f"{trial}; {trial}; $(CC) -I$(HOST) main.c -o p"
    with_a_makefile_that_names_the_host(project, commands)
    project.env["TMPDIR"] = str(project.write("temporary/t.c", "").parent)
    project.build("p")
    project.write("temporary/t.c", "Another build's.")
    assert project.states("p") == {"p": "done"}


def test_a_pipe_in_the_place_of_a_hosts_header_is_not_read(project):
    with_a_makefile_that_names_the_host(project, "$(CC) -I$(HOST) main.c -o p")
    project.build("p")
    (project.root / "host/v/inner.h").unlink()
    os.mkfifo(project.root / "host/v/inner.h")
    assert project.states("p") == {"p": "done"}


def test_a_shared_stage_is_not_taken_where_a_header_that_it_read_differs(project):
    with_a_makefile_that_names_the_host(project, "$(CC) -I$(HOST) main.c -o p")
    project.build("p")
    project.forge("push", "p", "--remote", remote := project.root / "remote")
    shutil.rmtree(project.home)
    project.write("host/v/inner.h", "#define V 2")
    assert "built with another" in project.forge("plan", "p", "--remote", remote).stdout
    assert printed(project, "--remote", remote) == "2"


@pytest.mark.parametrize(
    ("line", "flags"),
    [
        ("use numbers", "-I$(HOST)"),
        ("use &\nnumbers", "-I $(HOST)"),
        ("INCLUDE 'v/outer.inc'", "-I$(HOST)"),
        ("!$ include 'v/inner.inc'", "-fopenmp -I$(HOST)"),
        ('#define NAME "v/inner.inc"\n#include NAME', "-cpp -isystem $(HOST)"),
        ("#include <v/outer.inc>", "-cpp -I$(HOST)"),
        ('include "{}/host/v/inner.inc"', "-ffree-line-length-none"),
    ],
)
def test_what_fortran_reads_from_the_host_is_an_input(project, line, flags):
    need("gfortran")
    with_a_makefile_that_names_the_host(project, f"$(FC) {flags} main.f90 -o p")
    project.write("src/p/main.f90", f"{line.format(project.root)}\nprint '(i0)', v\nend\n")
    project.write("host/v/outer.inc", "include 'v/inner.inc'\n")
    for value in "12":
        project.write("host/v/inner.inc", text := f"integer, parameter :: v = {value}\n")
        module = project.write("host/numbers.f90", f"module numbers\n{text}end module\n")
        run("gfortran", "-c", module, cwd=module.parent)
        assert printed(project) == value
        project.write("host/unused.mod", value)
    assert project.states("p") == {"p": "done"}


def test_autoconfs_names_for_fortran_mean_the_profiles_compiler(project):
    need("gfortran")
    project.script("p", 'test "$F77" = "$FC"; echo "$F90" > "$PREFIX/said"')
    assert (project.build("p") / "said").read_text() == "gfortran\n"


def on_a_node(project, name, command):
    """Later commands run on this node, whose /usr/include/sound is the folder `host/v`."""
    need_namespaces()
    script = 'hostname "$0"; mount --bind host/v /usr/include/sound; exec "$@"'
    project.command = ["unshare", "-rmu", "sh", "-ec", script, name, *command]


@pytest.mark.parametrize(
    "commands",
    [
        "$(CC) -include sound/v.h -c main.c; $(CC) main.o -o p",
        "$(CC) -include sound/v.h main.c -o p",
    ],
)
def test_a_distributions_header_is_an_input_on_the_node_that_read_it(project, commands):
    with_a_makefile_that_names_the_host(project, commands)
    on_a_node(project, "first", command := project.command)
    assert printed(project) == "1"
    project.write("host/v/inner.h", "#define V 1")
    assert project.states("p") == {"p": "done"}
    project.write("host/v/inner.h", "#define V 2")
    on_a_node(project, "second", command)
    assert project.states("p") == {"p": "done"}
    on_a_node(project, "first", command)
    assert "/usr/include/sound/inner.h changed" in project.forge("why", "p").stdout
    assert printed(project) == "2"


@pytest.mark.parametrize("by_a_link", [False, True])
def test_a_distributions_header_that_changes_between_two_runs_is_noticed(project, by_a_link):
    with_a_build_that_stops_after_its_object(project, "-include sound/v.h")
    on_a_node(project, "first", project.command)
    project.write("host/v/older.h", "#define V 2")
    project.forge("build", "p", status=1)
    project.write("go", "")
    if by_a_link:
        (project.root / "host/v/inner.h").unlink()
        (project.root / "host/v/inner.h").symlink_to("older.h")
    else:
        os.utime(project.write("host/v/inner.h", "#define V 2"), (0, 0))  # As in a package.
    assert printed(project) == "2"


def with_a_script(project, commands):
    """Return a function that builds it, and returns what the commands printed."""
    project.script("p", f'HOST={project.root}/host; {{ {commands}; }} > "$PREFIX/said"')
    return lambda: (project.build("p") / "said").read_text().split()


@pytest.mark.parametrize(
    "commands",
    [
        "cat $HOST/data/table",
        "cat < $HOST/data/table",
        "cd $HOST/data; sed -n p table",
        "cp -r $HOST/data .; cat data/table",
        "tar cf - -C $HOST/data table | tar xOf -",
        "ln -s $HOST/data here; cat here/table",
        "ln $HOST/data/table .; cat table",
        "cat 0<> $HOST/data/table",
        "awk 1 $HOST/data/table",
        "perl -pe1 $HOST/data/table",
        "forge-python -c 'import sys; print(open(sys.argv[1]).read())' $HOST/data/table",
    ],
)
def test_a_file_that_a_script_reads_is_an_input(project, commands):
    said = with_a_script(project, commands)
    project.write("host/data/table", "1")
    assert said() == ["1"]
    project.write("host/unread", "")
    assert project.states("p") == {"p": "done"}
    project.write("host/data/table", "2")
    assert said() == ["2"]


@pytest.mark.parametrize("commands", ["cat $HOST/*", "find $HOST -type f | sort | xargs cat"])
def test_a_folder_that_a_script_lists_is_an_input(project, commands):
    said = with_a_script(project, commands)
    first = project.write("host/a", "1\n")
    assert said() == ["1"]
    project.write("host/b", "2\n")
    assert said() == ["1", "2"]
    first.unlink()
    assert said() == ["2"]


@pytest.mark.parametrize("commands", ["cat $HOST/now/table", "ln -s $HOST/now .; cat now/table"])
def test_a_switched_link_of_the_hosts_is_followed(project, commands):
    said = with_a_script(project, commands)
    for version in "12":
        project.write(f"host/{version}/table", version)
    for version in "12":
        run("ln", "-sfn", version, project.root / "host/now")
        assert said() == [version]


def test_a_program_that_a_script_starts_is_an_input_with_its_libraries(project):
    def compile(name, text, *flags):
        run("gcc", project.write("host/t.c", text), *flags, "-o", name, cwd=project.root / "host")

    main = '#include <stdio.h>\nint v(void); int main(void) { printf("%d", v() + MORE); }'
    linked = ("-L.", "-lv", "-Wl,-rpath,$ORIGIN")
    said = with_a_script(project, "$HOST/generate")
    compile("libv.so", "int v(void) { return 1; }", "-shared")
    compile("generate", main, "-DMORE=10", *linked)
    assert said() == ["11"]
    compile("libv.so", "int v(void) { return 2; }", "-shared")
    assert said() == ["12"]
    compile("generate", main, "-DMORE=20", *linked)
    assert said() == ["22"]


def test_a_python_module_is_an_input_although_only_its_bytecode_is_read(project):
    code = "import sys; sys.path.append(sys.argv[1]); import table; print(table.V)"
    said = with_a_script(project, f"forge-python -c '{code}' $HOST")
    for value in ("1", "22"):
        run("python3", "-m", "compileall", project.write("host/table.py", f"V = {value}"))
        assert said() == [value]
        assert project.states("p") == {"p": "done"}


@pytest.mark.parametrize(
    "write",
    [
        "echo >> $HOST/count",
        "rm $HOST/count",
        "sed -i s/1/2/ $HOST/count",
        "echo 1<> $HOST/count",
        "ls $HOST >&2; touch $HOST/lock; rm $HOST/count",
    ],
)
def test_a_file_that_the_build_writes_outside_its_tree_is_no_input(project, write):
    project.write("host/count", "1")
    assert with_a_script(project, f"cat $HOST/count; {write}")() == ["1"]
    project.write("host/count", "Another build's.")
    assert project.states("p") == {"p": "done"}


@pytest.mark.parametrize("cc", ["gcc", "clang"])
@pytest.mark.parametrize("there", ["host/other", "first/other", "first/v/other"])
def test_a_header_that_comes_or_goes_earlier_on_the_search_path_is_noticed(project, cc, there):
    need(cc)
    commands = "$(CC) -I$(HOST)/../first -I$(HOST) -c main.c; $(CC) main.o -o p"
    with_a_makefile_that_names_the_host(project, commands)
    project.write(there, "")
    assert printed(project, choice := f"--set=compiler.cc={cc}") == "1"
    earlier = project.write("first/v/v.h", "#define V 2")
    assert printed(project, choice) == "2"
    earlier.unlink()
    assert printed(project, choice) == "1"


@pytest.mark.parametrize("compiler", ["gcc -I$(HOST)", "env -i PATH=$$PATH $(CC) -I$(HOST)"])
def test_a_header_is_an_input_however_the_compiler_is_started(project, compiler):
    with_a_makefile_that_names_the_host(project, f"{compiler} main.c -o p")
    for value in "12":
        project.write("host/v/inner.h", f"#define V {value}")
        assert printed(project) == value


def test_a_header_is_an_input_behind_the_users_own_ccache(project):
    need("ccache")
    with_a_makefile_that_names_the_host(project, "$(CC) -I$(HOST) -c main.c; $(CC) main.o -o p")
    for header in (project.root / "host/v").iterdir():
        os.utime(header, (0, 0))
    project.env["CCACHE_SLOPPINESS"] = "include_file_mtime,include_file_ctime"
    launcher = '--set=compiler.launcher=["ccache"]'
    project.build("p", launcher)
    project.build("p", launcher, "--rebuild", "p")
    assert project.states("p", launcher) == {"p": "done"}
    project.write("host/v/inner.h", "#define V 2")
    assert printed(project, launcher) == "2"


def test_a_shared_library_that_is_only_linked_is_no_input(project):
    link = "$(CC) -I$(HOST) main.c -L$(HOST) -Wl,--as-needed -lv -o p"
    with_a_makefile_that_names_the_host(project, link)
    for value, state in (("1", "ready"), ("2", "done")):
        source = project.write("v.c", f"int v = {value};")
        run("gcc", "-shared", source, "-o", project.root / "host/libv.so")
        assert project.states("p") == {"p": state}
        project.build("p")


def test_a_switched_link_to_a_program_or_to_system_headers_is_followed(project):
    with_a_makefile_that_names_the_host(project, "$(CC) -isystem $(HOST)/current main.c -o p")
    project.script("q", f'{project.root}/host/current/tool > "$PREFIX/said"')
    for value in "12":
        project.write(f"host/{value}/v/v.h", f"#define V {value}")
        source = project.write("t.c", MAIN)
        run("gcc", "-I.", source, "-o", "tool", cwd=project.root / "host" / value)
    for value in "12":
        run("ln", "-sfn", value, project.root / "host/current")
        assert printed(project) == value
        assert (project.build("q") / "said").read_text() == f"{value}\n"


def test_a_library_that_a_program_opens_is_an_input(project):
    code = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).v())"
    said = with_a_script(project, f"forge-python -c '{code}' $HOST/libv.so")
    for value in "12":
        source = project.write("host/v.c", f"int v(void) {{ return {value}; }}")
        run("gcc", "-shared", source, "-o", project.root / "host/libv.so")
        assert said() == [value]


def test_neither_a_secret_in_a_path_nor_a_closed_files_digest_is_pushed(project):
    with_a_script(project, "cat $HOST/$API_TOKEN.lic || cat $HOST/password | wc -c")
    password = project.write("host/password", "hunter2", 0o600)
    project.env["API_TOKEN"] = "q7Zk2LmP9xW4vB8n"
    project.build("p", kept := '--set=keep_env=["API_TOKEN"]')
    project.forge("push", "p", "--remote", remote := project.root / "remote")
    (label,) = (path.read_text() for path in remote.rglob("stage.json"))
    assert str(password) in label
    assert "q7Zk2LmP9xW4vB8n" not in label
    assert sha256(password) not in label
    assert project.states("p", kept) == {"p": "done"}
    password.write_text("hunter3")
    assert project.states("p", kept) == {"p": "ready"}


SMALL_STACK = """
static void *work(void *unused) { return fopen("/etc/passwd", "r"); }
int main(void) {
    pthread_attr_t small; pthread_t thread;
    pthread_attr_init(&small); pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN);
    pthread_create(&thread, &small, work, 0);
    return pthread_join(thread, 0);
}"""


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("int main(void) {}", "-fsanitize=address"),
        ('int main(void) { dlopen("none", 1); fopen("t.c", "r"); return !dlerror(); }', "-ldl"),
        (SMALL_STACK, "-pthread"),
    ],
    ids=["sanitizer", "dlerror", "small stack"],
)
def test_a_program_runs_as_it_would_untraced(project, text, flags):
    headers = "".join(f"#include <{name}.h>\n" for name in ("dlfcn", "limits", "pthread", "stdio"))
    project.write("host/t.c", headers + text)
    commands = f"$CC $HOST/t.c {flags}; ASAN_OPTIONS=detect_leaks=0 ./a.out; ldd a.out"
    said = with_a_script(project, commands)()
    assert "libc.so.6" in said
    assert not [word for word in said if "tracer" in word]
