"""However a build ends, the same command continues it, and no half-written file gets through."""

import os
import shutil
import signal
import sys
import time

import pytest
from support import samples
from support.project import CHECKOUT, STAND_INS, is_running, run, snapshot, wait_for

SIGNALS = [
    ("make", signal.SIGINT, 130),
    ("cmake", signal.SIGTERM, 75),
    ("make", signal.SIGHUP, 75),
    ("make", signal.SIGXCPU, 75),
    ("make", signal.SIGUSR1, 75),
    ("make", signal.SIGKILL, -9),
    ("cmake", signal.SIGKILL, -9),
]


def stop_at_unit4(project, watched, number=signal.SIGKILL):
    watched.hang_at("unit4.c")
    with project.running("build", "units", "-j", "1", *watched.args) as child:
        wait_for(watched.hanging)
        child.send_signal(number)
        return child.wait(timeout=120)


def kill_when(project, flag, *args):
    """Kill the build once one of its commands has made the file `flag`."""
    with project.running("build", *args):
        wait_for((project.root / flag).exists)


def pause_once(project):
    """Shell text that, the first time, waits to be killed. It is idle for longer than a note."""
    flag = project.root / "paused"
    return f"[ -e {flag} ] || {{ sleep 1.5; touch {flag}; sleep 600; }}"


@pytest.mark.parametrize(("system", "number", "status"), SIGNALS)
def test_only_the_unit_in_flight_is_lost(project, watched, system, number, status):
    samples.units(project, system)
    assert stop_at_unit4(project, watched, number) == status
    before = watched.compiled()
    assert before
    (stage,) = project.stages("status", "units", *watched.args).values()
    assert (stage["state"], stage["step"]) == ("interrupted", "build")
    assert stage["seconds_spent"] > 1

    done = project.forge("build", "units", *watched.args)
    assert "resuming in build" in done.stderr
    assert "units: configure" not in done.stderr
    assert sorted(before + watched.compiled()) == [f"unit{n}.c" for n in range(1, 7)]
    assert not is_running(watched.hanging())
    assert run(project.root / "install/units/bin/units") == "21"


def test_a_rule_that_writes_pauses_and_appends_is_run_again(project):
    makefile = (
        "data: slow\nslow: kept\n\tsleep 0.2; touch $@\n"
        f"data:\n\techo one > $@; {pause_once(project)}; echo two >> $@\n"
        f"kept:\n\techo run >> {project.root}/runs; touch $@\n"
        "install:\n\tcp data $(PREFIX)\n"
    )
    project.recipe("pkg", '[build]\nsystem = "make"', files={"Makefile": makefile})
    kill_when(project, "paused", "pkg")
    assert (project.build("pkg") / "data").read_text() == "one\ntwo\n"
    assert (project.root / "runs").read_text() == "run\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    "again",
    ["echo '[0/1] Re-running CMake...'; echo '[1/7] c'", "echo '[1/9] a'; echo '[2/9] b'"],
)
def test_a_resumed_build_tells_the_time_left_by_the_pace_it_had(project, again):
    """ninja counts what is left in a tree that continues, and all of it in a fresh one."""
    is_fresh, root = "[1/9]" in again, project.root
    first = f"touch {'x' if is_fresh else root / 'x'}; echo '[1/9] a'; sleep 1; echo '[2/9] b'"
    makefile = (
        f"all:\n\t@if [ -e {root}/waits ]; then {again}; next=again; else {first}; next=waits; fi; "
        f"sleep 1.5; touch {root}/$$next; sleep 600\n"
    )
    project.recipe("pkg", '[build]\nsystem = "make"', files={"Makefile": makefile})
    kill_when(project, "waits", "pkg")
    before = project.stages("status", "pkg")["pkg"]["seconds_left"]
    assert before > 1
    kill_when(project, "again", "pkg")
    assert ("starting clean" in (root / "running.log").read_text()) == is_fresh
    after = project.stages("status", "pkg")["pkg"]["seconds_left"]
    assert after == pytest.approx(before if is_fresh else before * 6 / 7, abs=0.2)


def test_a_few_quick_targets_do_not_outweigh_the_recipes_figure(project):
    counts = f"echo '[1/9] a'; echo '[2/9] b'; sleep 1.5; {pause_once(project)}"
    project.script("pkg", "true", build=counts, rest="cpu_minutes = 60")
    kill_when(project, "paused", "pkg", "-j1")
    assert project.stages("status", "pkg")["pkg"]["seconds_left"] > 3000


def test_a_command_that_ninja_always_runs_appends_once_without_the_cache(project):
    lists = """
        cmake_minimum_required(VERSION 3.20)
        project(p C)
        add_library(a a.c)
        add_custom_target(stamp ALL COMMAND sh ${CMAKE_SOURCE_DIR}/stamp.sh)
        add_custom_target(wait ALL COMMAND sh ${CMAKE_SOURCE_DIR}/wait.sh)
        add_dependencies(a stamp)
        add_dependencies(wait a)
        install(FILES ${CMAKE_BINARY_DIR}/list DESTINATION .)
    """
    files = {"CMakeLists.txt": lists, "a.c": "int a;", "stamp.sh": "echo one >> list; sleep 0.1"}
    project.recipe(
        "pkg", '[build]\nsystem = "cmake"', files=files | {"wait.sh": pause_once(project)}
    )
    kill_when(project, "paused", "pkg", "--no-cache")
    assert (project.build("pkg", "--no-cache") / "list").read_text() == "one\n"


def test_a_command_that_ninja_always_runs_costs_no_compile_that_is_unrelated_to_it(project):
    lists = """
        cmake_minimum_required(VERSION 3.20)
        project(p C)
        add_custom_target(hello ALL COMMAND true)
        add_custom_command(OUTPUT g.h COMMAND sh -c "sleep 0.3; touch g.h" VERBATIM)
        add_library(a a.c g.h)
        target_include_directories(a PRIVATE ${CMAKE_BINARY_DIR})
        add_custom_target(wait ALL COMMAND sh ${CMAKE_SOURCE_DIR}/wait.sh)
        add_dependencies(wait a)
        install(TARGETS a)
    """
    files = {"CMakeLists.txt": lists, "a.c": '#include "g.h"', "wait.sh": pause_once(project)}
    project.recipe("pkg", '[build]\nsystem = "cmake"', files=files)
    kill_when(project, "paused", "pkg", "--no-cache")
    project.build("pkg", "--no-cache")
    assert (project.slot("pkg") / "log").read_text().count("Building C object") == 1


@pytest.mark.parametrize("options", [(), ("--no-cache",)])
def test_what_meson_always_runs_appends_once_and_so_does_what_follows_it(project, options):
    meson = """
        project('p', 'c')
        installed = {'install': true, 'install_dir': 'share'}
        first = custom_target(output: 'the first', build_always_stale: true, kwargs: installed,
            command: ['sh', '-c', 'echo one >> "the first"'])
        second = custom_target(output: 'second', input: first, kwargs: installed,
            command: ['sh', '-c', 'echo two >> second; sleep 0.1'])
        custom_target(output: 'wait', depends: [second, static_library('a', 'a.c')],
            command: ['sh', files('wait.sh')], build_by_default: true)
    """
    files = {"meson.build": meson, "a.c": "int a;", "wait.sh": f"{pause_once(project)}; touch wait"}
    project.recipe("pkg", '[build]\nsystem = "meson"', files=files)
    kill_when(project, "paused", "pkg", *options)
    done = project.forge("build", "pkg", *options)
    assert "resuming in build" in done.stderr
    share = project.root / "install/pkg/share"
    assert [(share / name).read_text() for name in ("the first", "second")] == ["one\n", "two\n"]


def test_a_file_that_two_of_ninjas_commands_append_to_keeps_both_parts(project):
    """The assembly is there because the cache cannot hold it."""
    lists = """
        cmake_minimum_required(VERSION 3.20)
        project(p ASM)
        add_library(a a.s)
        add_custom_command(OUTPUT one COMMAND sh -c "echo one >> list; touch one" VERBATIM)
        add_custom_command(OUTPUT two DEPENDS one a COMMAND sh ${CMAKE_SOURCE_DIR}/two.sh)
        add_custom_target(both ALL DEPENDS two)
        install(FILES ${CMAKE_BINARY_DIR}/list DESTINATION .)
    """
    two = f"sleep 1.3; echo two >> list; {pause_once(project)}; touch two"
    files = {"CMakeLists.txt": lists, "a.s": "nop\n", "two.sh": two}
    project.recipe("pkg", '[build]\nsystem = "cmake"', files=files)
    kill_when(project, "paused", "pkg")
    assert (project.build("pkg") / "list").read_text() == "one\ntwo\n"


def test_a_script_appends_once_to_a_file_that_is_named_like_a_compilers(project):
    build = f"echo two >> go.mod; echo new >> list.d; {pause_once(project)}"
    project.script(
        "pkg", 'cat go.mod list.d > "$PREFIX/out"', build=build, files={"go.mod": "one\n"}
    )
    kill_when(project, "paused", "pkg")
    assert (project.build("pkg") / "out").read_text().split() == ["one", "two", "new"]


def test_an_archive_that_several_rules_fill_gets_every_member(project):
    makefile = (
        "all: first second\n"
        "first:\n\techo 1 > one.o; ar rc lib.a one.o; touch $@\n"
        f"second: first\n\texec 3>> lib.a; {pause_once(project)}; touch two.o; ar rc lib.a two.o\n"
        "install:\n\tar t lib.a > $(PREFIX)/members\n"
    )
    project.recipe("pkg", '[build]\nsystem = "make"', files={"Makefile": makefile})
    kill_when(project, "paused", "pkg")
    assert (project.build("pkg") / "members").read_text().split() == ["one.o", "two.o"]


@pytest.mark.parametrize("first", ["true", "touch out/one"])
def test_a_folder_that_is_a_rules_target_is_made_again(project, first):
    makefile = (
        f"out:\n\tmkdir out; {first}; {pause_once(project)}; touch out/one out/two\n"
        "install:\n\tcp -r out $(PREFIX)\n"
    )
    project.recipe("pkg", '[build]\nsystem = "make"', files={"Makefile": makefile})
    kill_when(project, "paused", "pkg")
    assert sorted(os.listdir(project.build("pkg") / "out")) == ["one", "two"]


@pytest.mark.parametrize("incremental", ["true", "false"])
def test_a_source_file_caught_being_edited_in_place_is_restored(project, incremental):
    build = f"exec 3>> text; echo more >&3; {pause_once(project)}"
    rest = f"incremental = {incremental}"
    project.script("pkg", 'cp text "$PREFIX"', build=build, files={"text": "text\n"}, rest=rest)
    kill_when(project, "paused", "pkg")
    assert (project.build("pkg") / "text").read_text() == "text\nmore\n"


def test_a_half_done_install_is_done_again_into_a_fresh_prefix(project):
    install = f'mkdir "$PREFIX/share"; echo one >> "$PREFIX/share/log"; {pause_once(project)}'
    project.script("pkg", install, build=f"echo run >> {project.root}/runs")
    kill_when(project, "paused", "pkg")
    assert (project.build("pkg") / "share/log").read_text() == "one\n"
    assert (project.root / "runs").read_text() == "run\n"


def test_what_the_build_step_put_in_the_prefix_is_not_lost(project):
    project.script("pkg", pause_once(project), build='touch "$PREFIX/early"')
    kill_when(project, "paused", "pkg")
    assert (project.build("pkg") / "early").exists()


def test_a_step_that_cannot_run_twice_is_retried_from_clean(project):
    build = f"mkdir out; touch out/file; sleep 1.2; {pause_once(project)}"
    project.script("pkg", 'cp -r out "$PREFIX"', build=build, rest="incremental = true")
    kill_when(project, "paused", "pkg")
    assert "starting clean: the resumed step failed" in project.forge("build", "pkg").stderr
    assert (project.root / "install/pkg/out/file").exists()


# Each compiles unit1.c, and must end with the lines "a" and "b" in `out`, once each.
COMPILE = "$CC -c unit1.c"
MAKE_ALL = "unit1.o:\n\t$(CC) -c unit1.c\ninstall:\n\tcp out $(PREFIX)\n"
CMAKE_ALL = (
    "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_library(l OBJECT unit1.c)\n"
    "add_custom_target(t ALL DEPENDS b)\nadd_dependencies(t l)\n"
    "install(FILES ${CMAKE_BINARY_DIR}/out DESTINATION .)\n"
)
SIDE_EFFECTS = {
    "a script appends": ("script", f"{COMPILE}; echo a >> out; PAUSE; echo b >> out"),
    "a script skips its folder": (
        "script",
        f"[ -d gen ] || {{ mkdir gen; {COMPILE} -o gen/a.o; PAUSE; cp gen/a.o gen/b.o; }}\n"
        "ls gen | cut -c1 > out",
    ),
    "a rule appends": ("make", "b: unit1.o\n\techo a >> out; PAUSE; echo b >> out; touch b"),
    "a phony rule has appended": (
        "make",
        "b: a\n\tPAUSE; echo b >> out; touch b\na: unit1.o\n\techo a >> out; sleep 0.2",
    ),
    "the rule before has appended": (
        "make",
        "b: a\n\tPAUSE; echo b >> out; touch b\na: unit1.o\n\techo a >> out; sleep 0.2; touch a",
    ),
    "a rule appends to another's target": (
        "make",
        "b: out\n\techo b >> out; PAUSE; touch b\nout: unit1.o\n\techo a > out",
    ),
    "a rule skips its folder": (
        "make",
        "out: unit1.o\n\t[ -d g ] || { mkdir g; touch g/a; PAUSE; touch g/b; }; ls g > out",
    ),
    "a custom command appends": (
        "cmake",
        'add_custom_command(OUTPUT b VERBATIM COMMAND sh -c "echo a >> out; PAUSE; echo b >> out"'
        " COMMAND touch b)",
    ),
}


@pytest.mark.parametrize("cache", ["", pytest.param("--no-cache", marks=pytest.mark.slow)])
@pytest.mark.parametrize("case", SIDE_EFFECTS)
def test_what_an_unfinished_command_wrote_is_discarded(project, watched, case, cache):
    system, text = SIDE_EFFECTS[case]
    text, files = text.replace("PAUSE", pause_once(project)), {"unit1.c": "int one;"}
    if system == "script":
        project.script("pkg", 'cp out "$PREFIX"', build=text, files=files)
    else:
        files |= {"Makefile": f"{text}\n{MAKE_ALL}", "CMakeLists.txt": CMAKE_ALL + text}
        project.recipe("pkg", f'[build]\nsystem = "{system}"', files=files)
    arguments = ("pkg", *watched.args, *cache.split())
    kill_when(project, "paused", *arguments)
    assert (project.build(*arguments) / "out").read_text() == "a\nb\n"
    assert cache or watched.compiled() == ["unit1.c"]


def test_a_script_of_many_compiles_advances_through_short_jobs(project, watched):
    units = {f"unit{n}.c": f"int v{n};" for n in range(1, 4)}
    build = "for unit in unit*.c; do echo $unit >> list; $CC -c $unit; done"
    project.script("pkg", 'cp list "$PREFIX"', build=build, files=units)
    for unit in ("unit2.c", "unit3.c"):
        watched.hang_at(unit)
        with project.running("build", "pkg", *watched.args):
            wait_for(lambda: not (watched.folder / "hang").exists())
    assert (project.build("pkg", *watched.args) / "list").read_text().split() == list(units)
    assert watched.compiled() == list(units)


def test_a_compile_error_never_costs_the_objects(project, watched):
    samples.units(project, "make")
    project.edit("src/units/unit6.c", "return 6", "return six")
    project.forge("build", "units", "-j", "1", *watched.args, status=1)
    assert "starting clean" not in project.forge("build", "units", *watched.args, status=1).stderr


def test_a_kill_during_a_check_keeps_the_build(project, watched):
    samples.units(project, "cmake")
    with (project.root / "recipes/units.toml").open("a") as recipe:
        recipe.write(f"[[check]]\nrun = '{pause_once(project)}'\n")
    kill_when(project, "paused", "units", *watched.args)
    watched.compiled()
    project.edit("src/units/unit1.c", "return 1", "return 2")
    assert run(project.build("units", *watched.args) / "bin/units") == "22"
    assert watched.compiled() == ["unit1.c"]


def test_a_survivor_is_ended_before_its_tree_is_used_again(project):
    stray = f"setsid sh -c 'echo $$ > {project.root}/pid; trap \"\" TERM HUP PIPE; sleep 600' &"
    build = f"if [ ! -e {project.root}/paused ]; then {stray} fi; {pause_once(project)}"
    samples.note(project, "pkg", build=build)
    kill_when(project, "paused", "pkg")
    pid = int((project.root / "pid").read_text())
    assert is_running(pid)
    project.build("pkg")
    assert not is_running(pid)


@pytest.mark.parametrize("wiped", ["", "tree", "tree/build", "tree/source/unit5.c", "notes"])
@pytest.mark.slow
def test_a_wiped_work_folder_is_made_good(project, watched, wiped):
    samples.units(project, "cmake")
    stop_at_unit4(project, watched)
    path = project.slot("units") / wiped
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert run(project.build("units", *watched.args) / "bin/units") == "21"


def test_a_journal_cut_at_any_byte_still_loads(project):
    from forgebuild.stage.workdir.journal import Journal, read_journal
    from forgebuild.stage.workdir.slot import Slot

    samples.note(project, "pkg", build=pause_once(project))
    kill_when(project, "paused", "pkg")
    slot = Slot(project.slot("pkg"))
    path, whole = slot.root / "journal.json", read_journal(slot)
    data = path.read_bytes()
    assert whole.unfinished == "build"
    for length in range(len(data)):
        path.write_bytes(data[:length])
        assert read_journal(slot) in (Journal(), whole)
    for record in project.home.rglob("*.json"):
        record.write_bytes(record.read_bytes()[:9])
    assert (project.build("pkg") / "share/pkg").exists()


@pytest.mark.slow
def test_a_full_disk_at_any_write_loses_no_finished_stage(project):
    runs = project.root / "runs"
    samples.note(project, "lib", build=f"echo lib >> {runs}", rest='[[check]]\nrun = "true"')
    samples.note(project, "app", build=f"echo app >> {runs}", top='depends = ["lib"]')
    usual = project.command

    def build_with_room(room):
        for folder in (project.home, project.root / "install"):
            shutil.rmtree(folder, ignore_errors=True)
        project.command = [sys.executable, STAND_INS / "full_disk.py", str(room)]
        done = project.forge("build", "app", status=None)
        project.command = usual
        return done

    writes = int(build_with_room(10**6).stdout.split()[-1])
    undisturbed = snapshot(project.root / "install/app")
    assert writes > 50
    commit = run("git", "rev-parse", "HEAD", cwd=CHECKOUT) if (CHECKOUT / ".git").exists() else "0"
    for room in range(1 + int(commit, 16) % 5, writes, 5):  # Each commit tries another fifth.
        done = build_with_room(room)
        assert done.returncode == 1, room
        assert "No space left" in done.stderr
        runs.write_text("")
        assert snapshot(project.build("app")) == undisturbed, room
        for stage in ("lib", "app"):
            assert f"{stage}: done" not in done.stderr or stage not in runs.read_text(), room


def test_the_time_limit_stops_with_75_and_warns_if_nothing_was_kept(project):
    samples.note(project, "quick")
    samples.note(project, "slow", build="sleep 600", top='depends = ["quick"]')
    project.forge("build", "slow", "--until", "quick")
    project.forge("build", "slow", "--time-limit", "3s", status=75)
    message = project.forge("build", "slow", "--time-limit", "00:00:02", status=75).stderr
    assert "the time limit was reached" in message
    assert "no progress" in message


@pytest.mark.slow
def test_a_slice_that_kept_something_gets_no_warning(project):
    makefile = "all: b\n\tsleep 600\nb: a\n\tsleep 0.2; touch $@\na:\n\ttouch $@\n"
    project.recipe("slow", '[build]\nsystem = "make"', files={"Makefile": makefile})
    assert (
        "no progress" not in project.forge("build", "slow", "--time-limit", "6s", status=75).stderr
    )


def test_a_stalled_download_does_not_hold_up_a_stop(project, server):
    server.routes["/a.tar"] = lambda handler: time.sleep(60)
    project.script("pkg", ":", rest=f'[source]\nurl = "{server.url}/a.tar"\nsha256 = "{"0" * 64}"')
    with project.running("build", "pkg") as child:
        wait_for(lambda: server.requests)
        child.terminate()
        assert child.wait() == 75
    assert "timed out" not in (project.root / "running.log").read_text()


@pytest.mark.parametrize("incremental", ["true", "false"])
def test_a_shell_text_does_not_edit_the_source_twice(project, incremental):
    build = f"sed -i s/O2/O2-tuned/ flags; {pause_once(project)}"
    install = 'echo v1 >> flags; cp flags "$PREFIX"'
    rest = f"incremental = {incremental}"
    project.script("pkg", install, build=build, files={"flags": "O2\n"}, rest=rest)
    kill_when(project, "paused", "pkg")
    assert (project.build("pkg") / "flags").read_text() == "O2-tuned\nv1\n"
    project.edit("recipes/pkg.toml", "v1", "v2")
    assert (project.build("pkg") / "flags").read_text() == "O2-tuned\nv2\n"


def test_a_purged_source_file_comes_back_under_make(project):
    makefile = f"all:\n\t{pause_once(project)}\ninstall:\n\tcat *.txt > $(PREFIX)/all\n"
    files = {"Makefile": makefile, "1.txt": "1", "2.txt": "2"}
    project.recipe("pkg", '[build]\nsystem = "make"', files=files)
    kill_when(project, "paused", "pkg")
    (project.slot("pkg") / "tree/source/2.txt").unlink()
    assert (project.build("pkg") / "all").read_text() == "12"


def test_the_same_failure_again_does_not_start_clean(project):
    samples.units(project, "make")
    project.write("src/units/unit6.c", "#include <absent.h>\n")
    project.forge("build", "units", status=1)
    assert "starting clean" not in project.forge("build", "units", status=1).stderr


@pytest.mark.parametrize("again", [(), ("--rebuild", "units")])
@pytest.mark.slow
def test_a_stopped_rebuild_continues(project, watched, again):
    samples.units(project, "make")
    project.build("units", *watched.args)
    watched.hang_at("unit4.c")
    with project.running("build", "units", "-j", "1", "--rebuild", "units", *watched.args):
        wait_for(watched.hanging)
    watched.compiled()
    assert project.states("units", *watched.args) == {"units": "interrupted"}
    project.build("units", *again, *watched.args)
    assert watched.compiled() == ["unit4.c", "unit5.c", "unit6.c"]
    assert project.states("units", *watched.args) == {"units": "done"}


def test_a_daemon_that_holds_the_log_open_does_not_hold_the_step(project):
    pid = project.root / "pid"
    daemon = f"setsid env -i /bin/sh -c 'echo $$ > {pid}; exec sleep 90' &"
    samples.note(project, "pkg", build=f"{daemon}\nuntil [ -s {pid} ]; do sleep 0.05; done")
    project.build("pkg")
    os.kill(int(pid.read_text()), signal.SIGKILL)  # Fails if the build waited for it to end.


def test_a_kill_while_install_changes_a_built_file_repeats_no_compile(project, watched):
    makefile = (
        "all: unit1.o script\nscript:\n\techo built > $@\n"
        f"install:\n\techo installed >> script; {pause_once(project)}; cp script $(PREFIX)\n"
    )
    files = {"Makefile": makefile, "unit1.c": "int one;"}
    project.recipe("pkg", '[build]\nsystem = "make"', files=files)
    kill_when(project, "paused", "pkg", *watched.args)
    assert (project.build("pkg", *watched.args) / "script").read_text() == "built\ninstalled\n"
    assert watched.compiled() == ["unit1.c"]


def test_a_moved_state_folder_starts_clean(project):
    files = {
        "configure": '#!/bin/sh\necho "prefix=${1#*=}" > config.mk\n',
        "Makefile": f"include config.mk\nall:\n\t{pause_once(project)}\n"
        "install:\n\ttouch $(prefix)/file\n",
    }
    project.recipe("pkg", '[build]\nsystem = "autotools"', files=files)
    kill_when(project, "paused", "pkg")
    moved = {"FORGEBUILD_HOME": str(project.home.rename(project.root / "moved"))}
    assert "starting clean: its work needs" in project.forge("build", "pkg", env=moved).stderr
    assert (project.root / "install/pkg/file").exists()


@pytest.mark.parametrize("purged", ["tree/source/out/b", "notes/note.json", "notes/baseline.json"])
def test_a_purge_after_the_build_step_loses_no_file(project, purged):
    makefile = (
        "all:\n\tmkdir out; touch out/a out/b\n"
        f"install:\n\t{pause_once(project)}; cp -r out $(PREFIX)\n"
    )
    project.recipe("pkg", '[build]\nsystem = "make"', files={"Makefile": makefile})
    kill_when(project, "paused", "pkg")
    (project.slot("pkg") / purged).unlink()
    assert sorted(os.listdir(project.build("pkg") / "out")) == ["a", "b"]


def test_a_purge_takes_a_file_that_only_a_stamp_vouches_for(project):
    makefile = (
        f"all: stamp\n\t{pause_once(project)}\n"
        "stamp:\n\tmkdir -p out; touch out/a out/b $@\ninstall:\n\tcp -r out $(PREFIX)\n"
    )
    project.recipe("pkg", '[build]\nsystem = "make"', files={"Makefile": makefile})
    kill_when(project, "paused", "pkg")
    (project.slot("pkg") / "tree/source/out/b").unlink()
    assert sorted(os.listdir(project.build("pkg") / "out")) == ["a", "b"]


def test_a_build_systems_empty_install_is_a_failure(project):
    project.recipe("pkg", '[build]\nsystem = "make"', files={"Makefile": "all:\ninstall:\n"})
    assert "installed nothing" in project.forge("build", "pkg", status=1).stderr


def test_a_shell_that_only_looks_keeps_the_tree(project, watched):
    samples.units(project, "make")
    stop_at_unit4(project, watched)
    before = watched.compiled()
    project.forge("shell", "units", "units", *watched.args, "-c", "ls")
    project.build("units", *watched.args, "--no-cache")
    assert sorted(before + watched.compiled()) == [f"unit{n}.c" for n in range(1, 7)]


def test_a_shell_shows_a_failed_tree_as_it_was_and_the_next_build_discards_it(project):
    build = f"echo a >> out; test -e {project.root}/mended"
    project.script("pkg", 'cp out "$PREFIX"', build=build)
    project.forge("build", "pkg", status=1)
    assert project.forge("shell", "pkg", "pkg", "-c", "cat out").stdout == "a\n"
    project.write("mended", "")
    assert (project.build("pkg") / "out").read_text() == "a\n"


def test_no_step_waits_for_a_file_clock_of_whole_seconds(tmp_path, monkeypatch):
    """As on Lustre, all that is written here has one time. A later change still shows."""
    from forgebuild.stage.workdir import inflight, resume
    from forgebuild.stage.workdir.journal import holding
    from forgebuild.stage.workdir.slot import Slot
    from forgebuild.system.stop import Stop

    slot = Slot(tmp_path)
    slot.source.mkdir(parents=True)
    for name in ("kept", "edited"):
        (slot.source / name).write_text("old")
    monkeypatch.setattr(inflight, "file_clock", lambda slot: 10**9)
    with holding(lambda: slot, Stop(), lambda owner: None) as writer:
        inflight.Watch(slot, writer.lease).begin_step("build", is_script=True)
        (slot.source / "edited").write_text("new")
        assert resume.inspect(slot, writer.journal).untouched == {"source/kept"}
