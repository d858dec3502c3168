"""`forgebuild test`: a package's own suite, run from its source against a moved copy."""

import json
import shutil
import signal
from pathlib import Path

import pytest
from support import samples
from support.project import STAND_INS, is_running, need, need_namespaces, run, wait_for

# A test framework in a few lines: `check NAME COMMAND...`, and a JUnit report at the end.
FRAMEWORK = """
    cases= status=0
    check() {
        if said=$("${@:2}" 2>&1); then cases+="<testcase classname='calc' name='$1'/>"
        else
            cases+="<testcase classname='calc' name='$1'><failure message='$said'/></testcase>"
            status=1
        fi
    }
    skip() { cases+="<testcase classname='calc' name='$1'><skipped/></testcase>"; }
    adds() { [ "$(calc "$1" "$2")" = "$3" ] || { echo "$1 + $2 is not $3"; false; }; }
    report() { echo "<testsuite>$cases</testsuite>" > "$REPORT"; }
    source "tests/$FILE"
    report
    exit $status
"""
CALC = """
    #include <stdio.h>
    #include <stdlib.h>
    int main(int count, char **words) { printf("%d\\n", atoi(words[1]) + atoi(words[2])); }
"""
GOOD = "check small adds 1 2 3; check large adds 100 200 300; skip on_gpu"
WRONG = "check right adds 1 1 2; check wrong adds 2 2 5"


def calc(project, files, *, suite="", quick=None, top=""):
    """A C program whose source has these test files, each of which notes that it was run."""
    noted = {f"tests/{name}": f"echo $FILE >> {project.root}/ran\n{t}" for name, t in files.items()}
    project.script(
        "calc",
        'mkdir -p "$PREFIX/bin"; $CC $CFLAGS calc.c -o "$PREFIX/bin/calc" $LDFLAGS',
        files={"calc.c": CALC, "tests/framework": FRAMEWORK, **noted},
        top=top,
    )
    listed = json.dumps(list(files) if quick is None else quick)
    start = f'from_source = ["tests"]\nrun = "bash tests/framework"\nquick = {listed}\n'
    project.write("recipes/suites/calc.toml", start + suite)


def add_to_suite(project, text):
    with (project.root / "recipes/suites/calc.toml").open("a") as file:
        file.write(f"\n{text}\n")


def ran(project):
    """The files that were run since this was last asked."""
    record = project.root / "ran"
    names = sorted(record.read_text().split()) if record.exists() else []
    record.unlink(missing_ok=True)
    return names


def result(project, *args, status=0):
    (suite,) = project.json("test", *args, status=status)["suites"]
    return suite


def counts(suite):
    return [suite[key] for key in ("passed", "failed", "known", "skipped")]


def test_it_runs_in_a_moved_copy_and_its_results_travel_with_the_prefix(project):
    where = f'command -v calc > {project.root}/where; touch "$PREFIX/litter"; [ ! -e calc.c ]'
    calc(project, {"good": GOOD, "where": f"check no_source eval '{where}'"})
    prefix = project.build("calc")
    assert "Not run" in project.forge("report", prefix).stdout

    assert counts(result(project, "calc")) == [3, 0, 0, 1]
    used = Path((project.root / "where").read_text().strip())
    assert used.name == "calc" and not used.is_relative_to(prefix) and not used.exists()
    assert not (prefix / "litter").exists()

    project.build("calc")
    project.forge("pack", prefix, "-o", "calc.tar")
    project.forge("copy", "calc.tar", "copy")
    assert "| calc | quick | 3 | 0 | 0 | 1 |" in project.forge("report", "copy").stdout
    assert counts(project.json("report", "copy")["tests"][0]) == [3, 0, 0, 1]

    project.edit("src/calc/calc.c", "+", "-")
    assert "source of calc changed" in project.forge("test", "calc", status=2).stderr
    project.build("calc")
    assert project.json("report", prefix)["tests"] == []
    assert counts(result(project, "calc", status=1)) == [1, 2, 0, 1]


def test_a_known_failure_is_one_test_with_its_message_and_condition(project):
    calc(project, {"good": GOOD, "wrong": WRONG})
    prefix = project.build("calc")
    done = project.forge("test", "calc", status=1)
    assert "FAILED calc: calc.wrong\n  | 2 + 2 is not 5" in done.stdout
    assert "2 + 2 is not 5" in project.forge("report", prefix).stdout
    assert ran(project) == ["good", "wrong"]

    known = '[[known_failure]]\ntests = ["calc.wrong"]\ncause = "The test cannot add."\n'
    add_to_suite(project, known + 'if = { optimize = "fast" }')
    add_to_suite(project, known + 'from_host = "zlib"')
    add_to_suite(project, known + 'flushed_by = "calc"')
    add_to_suite(project, known + 'message = "Segmentation fault"')
    add_to_suite(project, known.replace("calc.wrong", "calc.*"))
    assert counts(result(project, "calc", "--failed", status=1)) == [3, 1, 0, 1]
    assert ran(project) == ["wrong"]

    add_to_suite(project, known + 'message = "is not 5"\nif = { optimize = "release" }')
    add_to_suite(project, known.replace("calc.wrong", "calc.small"))
    suite = result(project, "calc")
    assert (counts(suite), suite["now_passing"]) == ([3, 0, 1, 1], ["calc.small"])
    assert ran(project) == ["good", "wrong"]
    assert "The test cannot add." in project.forge("report", prefix).stdout
    assert "up to date" in project.forge("build", "calc").stderr  # A suite is in no key.


def test_a_failure_from_flushing_is_known_where_a_capped_stage_flushes(project):
    known = '[[known_failure]]\ntests = ["calc.wrong"]\ncause = "Tiny."\nflushed_by = "calc"'
    calc(project, {"wrong": WRONG}, suite=known)
    capped = ["--optimize", "fast", "--set", "recipe.calc.build.max_optimize=release"]
    project.build("calc", *capped)
    assert counts(result(project, "calc", status=1)) == [1, 1, 0, 0]
    flushing = [*capped, "--set", "recipe.calc.build.flush_when_fast=true"]
    assert "flushing of denormals" in project.forge("test", "calc", *flushing, status=2).stderr
    project.build("calc", *flushing)
    assert counts(result(project, "calc")) == [1, 0, 1, 0]


def test_a_stack_that_now_takes_more_from_the_host_is_refused(project):
    project.script("dep", 'mkdir -p "$PREFIX/share"; touch "$PREFIX/share/dep"')
    with (project.root / "recipes/dep.toml").open("a") as file:
        file.write('\n[host]\nname = "sh"\nprogram = "sh"\nhint = "Install sh."\n')
    calc(project, {"good": GOOD}, top='depends = ["dep"]')
    stack = 'name = "demo"\nstages = ["calc"]\n'
    project.write("demo.toml", stack)
    project.build("demo.toml")
    project.write("demo.toml", stack + 'from_host = ["dep"]\n')
    assert "comes from the host" in project.forge("test", "demo.toml", status=2).stderr


@pytest.mark.parametrize("key", ['message = "is not 5"', "crashes = true"])
def test_a_known_failure_hides_no_other_failure_of_its_test(project, key):
    known = f'[[known_failure]]\ntests = ["calc.wrong"]\ncause = "It cannot add."\n{key}'
    calc(project, {"twice": f"check wrong adds 2 2 7; {WRONG}"}, suite=known)
    project.build("calc")
    suite = result(project, "calc", status=1)
    assert (counts(suite), suite["left_out"]) == ([1, 1, 0, 0], {})
    assert suite["failures"][0]["message"] == "2 + 2 is not 7"


def test_a_file_that_ran_nothing_fails_once_the_suite_lists_it(project):
    calc(project, {"good": GOOD, "empty": ""}, quick=["good"], suite='discover = "echo empty"')
    project.build("calc")
    result(project, "calc", "--full")
    add_to_suite(project, 'full = ["empty"]')
    assert counts(result(project, "calc", "--full", "--failed", status=1)) == [2, 1, 0, 1]


def test_a_crash_an_empty_file_and_a_bad_report_are_failures(project):
    faults = {
        "crash": ("kill -SEGV $$", "killed by signal 11"),
        "crash-at-exit": (f"{WRONG}; report; kill -ABRT $$", "killed by signal 6"),
        "silent": ("exit 0", "wrote no report"),
        "empty": ("", "ran no test"),
        "all-skipped": ("skip one", "skipped every test"),
        "unexplained": ("check one true; status=1", "which its report does not explain"),
        "torn": ('echo "<testsuite><testcase" > "$REPORT"; exit', "not valid XML"),
    }
    known = '[[known_failure]]\ntests = ["calc.wrong"]\ncause = "The test cannot add."'
    calc(project, {name: text for name, (text, _) in faults.items()}, suite=known)
    project.build("calc")
    failures = {each["test"]: each for each in result(project, "calc", status=1)["failures"]}
    assert failures.keys() == faults.keys()
    for name, (_, words) in faults.items():
        assert words in failures[name]["message"]
        assert Path(failures[name]["log"]).exists()


def test_a_hang_is_ended_with_all_that_it_started(project):
    pid = project.root / "pid"
    calc(project, {"hang": f"setsid sleep 600 & echo $! > {pid}; wait"}, suite='timeout = "1s"')
    project.build("calc")
    (failure,) = result(project, "calc", status=1)["failures"]
    assert "ended after its timeout" in failure["message"]
    assert not (pid.exists() and pid.read_text() and is_running(int(pid.read_text())))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_finished_files_are_kept_across_a_stop(project, number):
    gate, waiting = project.root / "gate", project.root / "waiting"
    slow = f"[ -e {gate} ] || {{ touch {waiting}; sleep 600; }}; check slow true"
    calc(project, {"good": GOOD, "wrong": WRONG, "slow": slow})
    project.build("calc")
    with project.running("test", "calc", "-j1") as child:
        wait_for(waiting.exists)
        child.send_signal(number)
        assert child.wait() == (75 if number == signal.SIGTERM else -number)
    assert ran(project) == ["good", "slow", "wrong"]
    gate.touch()
    assert counts(result(project, "calc", status=1)) == [4, 1, 0, 1]
    assert ran(project) == ["slow"]


def test_a_kept_result_names_the_host_that_ran_it(project):
    need_namespaces()
    calc(project, {"good": GOOD, "wrong": WRONG})
    prefix, command = project.build("calc"), project.command

    def hosts_after_running_on(host, *args):
        project.command = ["unshare", "-ru", "sh", "-c", 'hostname "$0" && "$@"', host, *command]
        return result(project, "calc", *args, status=1)["host"]

    assert hosts_after_running_on("login") == "login"
    assert hosts_after_running_on("node", "--failed") == "login, node"
    assert "on login, node" in project.forge("report", prefix).stdout
    assert hosts_after_running_on("node") == "node"


@pytest.mark.slow
def test_a_chain_of_batch_jobs_continues_the_tests_and_ends_with_their_outcome(project):
    """Against the stand-in for PJM."""
    (pjm := project.root / "pjm").mkdir()
    for name in ("pjsub", "pjstat", "pjdel", "pjrun"):
        (pjm / name).symlink_to(STAND_INS / "pjm")
    project.env["PATH"] = f"{pjm}:{project.env['PATH']}"
    once = project.write("once", "")
    slow = f"if rm {once}; then touch {pjm}/limit; sleep 600; fi; check slow true"
    calc(project, {"good": GOOD, "slow": slow, "wrong": WRONG}, quick=["good", "slow"])
    add_to_suite(project, 'full = ["wrong"]')
    submit = ("submit", "calc", "--scheduler=pjm", "--account=hp1", "--max-jobs=3", "-j1")
    assert "Build the stack first" in project.forge(*submit, "--test=quick", status=2).stderr
    prefix = project.build("calc")
    refused = project.forge(*submit, "--test=quick", "--rebuild=calc", status=2)
    assert "--rebuild=calc means nothing with --test" in refused.stderr

    project.forge(*submit, "--test=quick", "--local-disk=$PJM_LOCALTMP")
    assert run("pjrun", env=project.env).split() == ["0", "0", "0"]
    assert ran(project) == ["good", "slow", "slow"]
    assert counts(project.json("report", prefix)["tests"][0]) == [3, 0, 0, 1]

    project.forge(*submit, "--test=full")
    assert run("pjrun", env=project.env).split()[3:] == ["1", "CCL", "CCL"]


def test_results_of_a_prefix_that_was_changed_meanwhile_are_not_kept(project):
    calc(project, {"good": GOOD})
    prefix = project.build("calc")
    assert not result(project, "calc")["altered"]
    (prefix / "bin/calc").unlink()
    project.write(prefix / "bin/calc", "#!/bin/sh\necho 3", 0o755)
    suite = result(project, "calc", "--failed", status=1)
    assert (counts(suite), suite["altered"]) == ([1, 1, 0, 1], True)


def test_files_share_the_jobs_and_the_full_tier_adds_parts_and_discovered_files(project):
    def meets(mine, other):
        wait = f"until [ -e {project.root}/{other} ]; do sleep 0.05; done"
        return f"touch {project.root}/{mine}; {wait}; check {mine} true"

    files = {
        "a": meets("a", "b"),
        "b": meets("b", "a"),
        "big": 'check "part_${PART}_of_$PARTS" true',
        "found": "skip only_on_windows",
    }
    suite = 'discover = "ls tests | grep -v framework"\nsplit = { big = 3 }'
    calc(project, files, quick=["a", "b", "big"], suite=suite)
    project.build("calc")
    assert counts(result(project, "calc", "-j2")) == [3, 0, 0, 0]
    assert counts(result(project, "calc", "--full", "-j2")) == [5, 0, 0, 1]
    tiers = [each["tier"] for each in project.json("report", "install/calc")["tests"]]
    assert tiers == ["quick", "full"]


def test_the_tests_are_patched_as_the_build_was(project):
    calc(project, {"wrong": "check one adds 1 1 2\n"}, top='patches = ["more.patch"]')
    patch = "--- a/tests/wrong\n+++ b/tests/wrong\n@@ -2 +2,2 @@\n check one adds 1 1 2\n"
    project.write("patches/calc/more.patch", patch + "+check two adds 2 2 4\n")
    project.build("calc")
    assert result(project, "calc")["passed"] == 2


def test_a_cross_build_is_tested_under_its_emulator(project):
    need("aarch64-linux-gnu-gcc")
    need("qemu-aarch64-static")
    calc(project, {})
    suite = f"""
        run = '''
        [ "$(calc 1 2)" = 3 ]
        echo '<testcase name="adds"/>' > "$REPORT"
        cp "$PREFIX/bin/calc" {project.root}/tested
        '''
        quick = ["only"]
    """
    project.write("recipes/suites/calc.toml", suite)
    project.build("calc", "--profile", "a64fx-cross")
    suite = result(project, "calc", "--profile", "a64fx-cross")
    assert (suite["passed"], suite["emulated"]) == (1, True)
    assert "AArch64" in run("readelf", "-h", project.root / "tested")


def test_mistakes_are_refused_and_never_pass(project):
    calc(project, {"good": GOOD})
    samples.note(project, "plain")
    stack = project.stack("calc", "plain")

    def refusal(*args, status=2):
        return project.forge("test", *args, status=status).stderr

    assert "Build the stack first" in refusal(stack)
    project.build(stack)
    assert "no stage of plain has a test suite" in refusal("plain")
    assert "These stages have one: calc" in refusal(stack, "plain")
    assert "no stage 'calk'" in refusal(stack, "calk")
    assert "level of calc is release, and not none" in refusal(stack, "--optimize", "none")
    project.edit("recipes/suites/calc.toml", '["tests"]', '["test"]')
    assert "the source of calc has no 'test'" in refusal(stack, status=1)
    project.edit("recipes/suites/calc.toml", '["test"]', '["tests"]\nprepare = "false"')
    assert "'prepare' failed" in refusal(stack, status=1)
    add_to_suite(project, '[[known_failure]]\ntests = ["calc.small"]')
    assert "calc.toml:" in (said := refusal(stack)) and "cause" in said
    add_to_suite(project, 'cause = "Tiny."\nflushed_by = "calk"')
    assert "Did you mean 'calc'?" in refusal(stack)
    project.edit("recipes/suites/calc.toml", 'flushed_by = "calk"', 'from_host = "zlb"')
    assert "Did you mean 'zlib'?" in refusal(stack)
    assert ran(project) == []


@pytest.mark.slow
def test_pytest_comes_from_the_mirror_and_stays_out_of_the_prefix(python_project):
    project = python_project
    tests = """
        import os, pytest, adder

        @pytest.mark.parametrize("number", range(8))
        def test_is_the_copys(number):
            assert adder.__file__.startswith(os.environ["PREFIX"])

        def test_wrong():
            assert 1 == 2

        class TestCrash:
            @pytest.mark.parametrize("how", ["a.b::c"])
            def test_it(self, how):
                os.abort()
    """
    samples.python_package(project)
    project.write("src/adder/tests/test_adder.py", tests)
    suite = """
        extends = "pytest"
        from_source = ["tests"]
        quick = ["tests/test_adder.py"]
        split = { "tests/test_adder.py" = 2 }

        [[known_failure]]
        tests = ["tests.test_adder.test_wrong"]
        message = "assert 1 == 2"
        cause = "One is not two."

        [[known_failure]]
        tests = ["tests.test_adder.TestCrash.test_it[a.b::c]"]
        crashes = true
        cause = "It aborts."
    """
    project.write("recipes/suites/adder.toml", suite)
    prefix = project.build("adder")
    offline = ("adder", "adder", "--offline")
    assert "tests of adder: fetch failed" in project.forge("test", *offline, status=1).stderr
    project.forge("fetch", "adder", "--mirror", "mirror")
    shutil.rmtree(project.home)
    suite = result(project, *offline, "--mirror", "mirror", "--full")
    assert counts(suite) == [8, 0, 1, 0]
    assert list(suite["left_out"].values()) == ["It aborts."]
    assert not list(prefix.rglob("*pytest*"))


def test_a_suite_may_lie_beside_its_recipe(project):
    calc(project, {"good": GOOD}, suite='files = ["helper"]\nprepare = "test -f $SUITE/helper"')
    project.write("recipes/calc/helper", "")
    (project.root / "recipes/suites/calc.toml").rename(project.root / "recipes/calc/suite.toml")
    project.build("calc")
    project.forge("test", "calc")
    assert ran(project) == ["good"]
