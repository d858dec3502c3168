"""Running a plan: order, ownership, the store, checks, and what a failure says."""

import fcntl
import os
import pty
import re
import struct
import subprocess
import termios

from support import samples
from support.project import run, snapshot


def test_a_build_says_where_things_go_and_logs_plain_lines(project):
    samples.greet(project)
    samples.hello(project)
    done = project.forge("build", project.stack("hello"))
    prefix = project.root / "install/demo"
    assert done.stdout == f"{prefix}\n"
    lines = done.stderr.splitlines()
    assert all(re.match(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d [^\r\x1b]+$", line) for line in lines)
    assert lines[0].endswith(f"prefix: {prefix}")
    assert lines[1].endswith(f"state: {project.home}")
    steps = re.findall(r"hello: (\w+)$", done.stderr, re.MULTILINE)
    assert steps == ["patch", "configure", "build", "install", "relocate", "check"]
    assert re.search(r"demo: 1 of \d stages done", done.stderr)
    assert "Building C object" in project.forge("log", "stack.toml", "hello").stdout


def test_a_terminal_gets_a_bar_with_counts_and_time_left(project):
    samples.units(project, "cmake")
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    argv, env = [*project.command, "build", "units"], project.env | {"TERM": "xterm"}
    with subprocess.Popen(argv, cwd=project.root, env=env, stdout=theirs, stderr=theirs) as child:
        os.close(theirs)
        shown = b""
        try:
            while block := os.read(ours, 4096):
                shown += block
        except OSError:
            os.close(ours)
    assert child.returncode == 0
    assert re.search(r"units: 0 of 1 stages done.* \[00:0", shown.decode())
    assert re.search(r"units: build \|.*\| \d/8 targets \[.* left\]", shown.decode())


def test_a_second_build_runs_nothing_and_writes_nothing(project, watched):
    samples.units(project, "make")
    prefix = project.build("units", *watched.args)
    assert len(watched.compiled()) == 6
    files = [path for path in (*prefix.rglob("*"), *project.home.rglob("*")) if path.is_file()]
    before = [path.lstat().st_mtime_ns for path in files]
    assert "up to date" in project.forge("build", "units", *watched.args, "-j", "7").stderr
    assert watched.compiled() == []
    assert [path.lstat().st_mtime_ns for path in files] == before


def test_another_prefix_comes_from_the_store(project, watched):
    samples.units(project, "make")
    first = project.build("units", *watched.args)
    watched.compiled()
    assert snapshot(project.build("units", *watched.args, "--prefix", "a b")) == snapshot(first)
    assert watched.compiled() == []


def test_independent_stages_run_side_by_side(project):
    for name, other in ("ab", "ba"):
        meet = f"""
            touch {project.root}/{name}
            for _ in $(seq 600); do [ -e {project.root}/{other} ] && exit; sleep 0.05; done
            exit 1
        """
        samples.note(project, name, build=meet)
    project.build(project.stack("a", "b"), "-j", "2")
    assert project.states("stack.toml") == {"a": "done", "b": "done"}


def test_a_build_only_dependency_stays_out_of_the_result_and_the_checks(project):
    samples.note(project, "tool", "from the tool")
    check = "[[check]]\nrun = 'test ! -e \"$PREFIX/share/tool\"'"
    samples.note(
        project, "app", "$(cat $PREFIX/share/tool)", top='build_depends = ["tool"]', rest=check
    )
    (only,) = (project.build("app") / "share").iterdir()
    assert only.read_text() == "from the tool\n"


def test_changing_a_dependencys_file_names_both_and_spares_the_store(project):
    samples.note(project, "lib")
    project.script("app", 'echo more >> "$PREFIX/share/lib"', top='depends = ["lib"]')
    message = project.forge("build", "app", status=1).stderr
    assert "app changed or removed share/lib, which belongs to lib" in message
    assert (project.build("lib") / "share/lib").read_text() == "text\n"


def test_two_unrelated_stages_cannot_install_one_path(project):
    project.script("a", 'touch "$PREFIX/same"')
    project.script("b", 'mkdir "$PREFIX/same"; touch "$PREFIX/same/file"')
    message = project.forge("build", project.stack("a", "b"), status=1).stderr
    assert "a and b both install same" in message


def test_a_failure_says_where_what_and_how_to_go_on(project, watched):
    samples.units(project, "make")
    samples.note(project, "after", top='depends = ["units"]')
    samples.note(project, "beside")
    project.edit("src/units/unit5.c", "return 5", "return five")
    args = (project.stack("after", "beside"), *watched.args)
    message = project.forge("build", *args, "-j", "1", status=1).stderr
    assert "units: build failed" in message
    assert re.search(r"unit5.c:1:\d+: error: 'five' undeclared", message)
    assert f"log: {project.slot('units')}/log" in message
    assert "run the same command again" in message
    assert project.states(*args) == {"units": "failed", "after": "waiting", "beside": "done"}
    assert not (project.root / "install").exists()
    project.edit("src/units/unit5.c", "five", "5")
    assert run(project.build(*args) / "bin/units") == "21"


def test_a_check_cannot_lean_on_the_work_folder(project):
    program = '#include <stdio.h>\nint main(void) { return !fopen(DATA, "r"); }\n'
    install = """
        mkdir "$PREFIX/bin"
        $CC -DDATA="\\"$PWD/leans.c\\"" leans.c -o "$PREFIX/bin/leans"
        leans
    """
    project.script("leans", install, files={"leans.c": program}, rest='[[check]]\nrun = "leans"')
    assert "leans: check failed" in project.forge("build", "leans", status=1).stderr
    assert (project.slot("leans") / "tree/source/leans.c").exists()


def test_a_changed_check_reruns_only_the_check(project, watched):
    samples.units(project, "make")
    with (project.root / "recipes/units.toml").open("a") as recipe:
        recipe.write('[[check]]\nrun = "units"\nexpect = "22"\n')
    for _ in range(2):
        assert (
            "does not contain '22'"
            in project.forge("build", "units", *watched.args, status=1).stderr
        )
    assert len(watched.compiled()) == 6
    project.edit("recipes/units.toml", "22", "21")
    project.build("units", *watched.args)
    assert watched.compiled() == []


def test_until_stops_after_that_stage(project):
    samples.note(project, "lib")
    samples.note(project, "app", top='depends = ["lib"]')
    project.forge("build", "app", "--until", "lib")
    assert project.states("app") == {"lib": "done", "app": "ready"}
    assert not (project.root / "install").exists()


def test_the_users_environment_stays_out_unless_the_profile_asks(project):
    project.script("seen", f"env > {project.root}/env")
    decoys = dict.fromkeys(("CFLAGS", "CPATH", "CONDA_PREFIX", "LICENCE", "TERMINFO"), "/decoy")
    decoys["PATH"] = f"/decoy/bin:{os.environ['PATH']}"
    project.build("seen", "--set", 'keep_env=["LICENCE"]', env=decoys)
    assert re.findall(".*decoy.*", (project.root / "env").read_text()) == ["LICENCE=/decoy"]


def test_arguments_stay_text(project):
    rest = """args = ["a b; touch $HOME/x", "`id`", "$ORIGIN/$FORGE_VERSION"]"""
    project.script("args", """printf '%s\\n' "${@:2}" > "$PREFIX/args" """, rest=rest)
    assert (project.build("args") / "args").read_text() == "`id`\n$ORIGIN/1.0\n"


def test_a_damaged_store_is_noticed_and_mended(project):
    samples.note(project, "lib")
    project.build("lib")
    (stored,) = project.home.glob("store/outputs/*/files/share/lib")
    stored.write_text("rot!\n")
    assert "--rebuild lib" in project.forge("build", "lib", "--prefix", "new", status=1).stderr
    prefix = project.build("lib", "--prefix", "new", "--rebuild", "lib")
    assert (prefix / "share/lib").read_text() == "text\n"


def test_a_tmpdir_that_is_not_on_this_node_is_passed_over(project):
    scratch = 'rm "$(mktemp)"'
    project.script("pkg", f'{scratch}; touch "$PREFIX/x"', rest=f"[[check]]\nrun = '{scratch}'")
    env = {"TMPDIR": f"{project.root}/login-node"}
    assert project.json("verify", project.build("pkg", env=env), env=env)["ok"]
