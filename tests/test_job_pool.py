"""All stages share one pool of jobs, which follows the cores and the memory."""

import itertools
import os
import subprocess
import types
from pathlib import Path

import pytest
from support import samples
from support.limits import memory_limit
from support.makes import folder_of_make
from support.project import STAND_INS, is_running, run, wait_for

from forgebuild.host import resources
from forgebuild.stage.pool.client import JobserverClient

CROWDED = ("--profile", "crowded.toml")


@pytest.fixture
def crowd(project):
    folder = project.root / "crowd"
    folder.mkdir()
    project.write(
        "crowded.toml",
        f'name = "crowded"\ncompiler.cc = "{STAND_INS}/crowded-cc"\nenv.CROWD = "{folder}"',
    )
    return folder


def most_at_once(crowd):
    return max(map(int, (crowd / "seen").read_text().split()))


def by_script(project, name, count, first="", **keywords):
    """A stage that knows no jobserver, and starts all its compiles at once."""
    files = {f"unit{n}.c": f"int {name}{n};" for n in range(count)}
    build = f"{first}\nls unit*.c | xargs -P 0 -n 1 $CC -c"
    samples.note(project, name, files=files, build=build, **keywords)


def test_make_ninja_and_a_script_together_stay_within_the_pool(project, crowd):
    samples.units(project, "make", 8, "by-make")
    samples.units(project, "cmake", 8, "by-ninja")
    by_script(project, "script", 8)
    project.build(project.stack("by-make", "by-ninja", "script"), "-j", "3", *CROWDED)
    assert most_at_once(crowd) <= 3


@pytest.mark.parametrize("system", ["make", "cmake", "script"])
def test_a_stage_holds_only_the_jobs_that_it_uses(project, crowd, system):
    """The other stage is long and serial. It ends only once the rest of the pool is in use."""
    by_script(project, "units", 9) if system == "script" else samples.units(project, system, 9)
    hold = f"until grep -qs [34] {crowd}/seen; do sleep 0.2; done"
    samples.note(project, "serial", build=hold, rest="cpu_minutes = 60")
    stack = project.stack("serial", "units")
    project.build(stack, "-j", "4", "--time-limit", "2m", *CROWDED, "--set=env.WANT=3")


@pytest.mark.parametrize("system", ["make", "cmake"])
def test_a_running_build_takes_up_the_jobs_that_another_frees(project, crowd, system):
    samples.units(project, system, 12)
    samples.note(project, "other", build=f"until [ -s {crowd}/seen ]; do sleep 0.05; done")
    project.build(project.stack("other", "units"), "-j", "4", *CROWDED, "--set=env.WANT=4")
    assert most_at_once(crowd) == 4


def test_the_report_says_how_busy_the_jobs_were_and_plan_learns_from_it(project):
    samples.note(project, "serial", build="sleep 1", rest="cpu_minutes = 480")
    on_nodes = ("plan", "serial", "--cores=48", "--nodes")
    one, four = (project.json(*on_nodes, count)["estimate"] for count in (1, 4))
    serial, shared = 864, 582  # 3% of the 480 minutes, and the rest over 48 cores.
    assert (one["seconds"], one["bases"]) == (serial + shared, {"serial": "recipe"})
    assert shared / 4 < four["seconds"] - serial < shared / 2
    assert four["node_hours"] > one["node_hours"]

    report = project.forge("report", project.build("serial", "-j4")).stdout
    assert "The critical path used 25% of the jobs" in report
    assert "75% no work ready" in report

    project.edit("recipes/serial.toml", "sleep 1", "sleep 2")
    learnt = project.json(*on_nodes, 4)["estimate"]
    assert learnt["bases"] == {"serial": "record"}
    assert learnt["seconds"] >= 0.9  # Serial work, which no node shortens.
    assert "On 4 nodes of 48 cores: ~" in project.forge(*on_nodes, 4).stdout


def test_the_report_blames_memory_for_a_fixed_share_that_it_cut(project):
    samples.note(project, "big", build="sleep 1", rest="jobserver = false\njob_memory_gb = 1000")
    assert "75% short of memory" in project.forge("report", project.build("big", "-j4")).stdout


def test_plan_promises_no_help_for_a_stage_that_only_installs(project):
    samples.note(project, "whole", rest="cpu_minutes = 480")
    one, four = (project.json("plan", "whole", "--nodes", n)["estimate"] for n in (1, 4))
    assert one["seconds"] == four["seconds"]


def test_the_critical_path_gets_a_free_job_first(project):
    """Four stages hold one job each. One of these comes free while two stages wait for it."""
    root = project.root
    text = f"""
        #!/bin/sh
        [ "$1" = hang ] || exec gcc "$@"
        echo $2 >> {root}/order
        until [ -e {root}/go ]; do sleep 0.05; done
    """
    compiler = project.write("cc", text, 0o755)
    order = project.write("order", "")
    for name, minutes in (("short", 1), ("long", 9)):
        build = f"""
            touch {root}/{name}.began
            until [ $(ls {root}/*.began | wc -l) = 4 ]; do sleep 0.05; done
            $CC hang {name} & until grep {name} {order}; do sleep 0.05; done
            $CC hang {name} & until [ -p /proc/$!/fd/10 ]; do sleep 0.05; done
            touch {root}/{name}.asked; wait
        """
        samples.note(project, name, build=build, rest=f"cpu_minutes = {minutes}")
    for name in ("first", "second"):
        build = f"touch {root}/{name}.began; until [ -e {root}/{name}.end ]; do sleep 0.05; done"
        samples.note(project, name, build=build)
    stack = project.stack("short", "long", "first", "second")
    with project.running("build", stack, "-j", "4", "--set", f"compiler.cc={compiler}") as child:
        wait_for(lambda: len(list(root.glob("*.asked"))) == 2)
        (root / "first.end").touch()
        wait_for(lambda: len(order.read_text().split()) == 3)
        assert sorted(order.read_text().split()) == ["long", "long", "short"]
        (root / "second.end").touch()
        (root / "go").touch()
        assert child.wait(timeout=120) == 0


def test_a_stage_that_cannot_share_takes_its_jobs_and_another_says_that_it_waits(project):
    flag, log = project.root / "holding", project.root / "running.log"
    hold = f"touch {flag}; until grep -q 'late: waiting' {log}; do sleep 0.1; done"
    samples.note(project, "hog", build=hold, rest="jobserver = false")
    samples.note(project, "late", configure=f"until [ -e {flag} ]; do sleep 0.1; done")
    with project.running("build", project.stack("hog", "late"), "-j", "2") as child:
        assert child.wait(timeout=120) == 0
    assert log.read_text().count("late: waiting for a free job; other stages hold all 2") == 1


@pytest.mark.slow
def test_the_jobs_of_a_killed_compile_and_a_killed_make_come_back(project, crowd):
    files = {"Makefile": "all: a b c\na b c:\n\ttouch $@; sleep 600\n"}
    files |= {f"unit{n}.c": f"int u{n};" for n in range(9)}
    build = """
        setsid make -j$JOBS & until [ -e a -a -e b -a -e c ]; do sleep 0.05; done; kill -9 -- -$!
        for unit in 0 1 2; do ROOM=0 $CC -c unit$unit.c || true; done; rm $CROWD/seen
        ls unit*.c | WANT=3 xargs -P 0 -n 1 $CC -c
    """
    samples.note(project, "pkg", files=files, build=build)
    project.build("pkg", "-j", "3", *CROWDED)
    assert most_at_once(crowd) == 3


def test_compilers_in_a_pipe_do_not_wait_for_each_other(project):
    files = {"big.c": "".join(f"int name{n};\n" for n in range(9000))}
    files["headers.c"] = "#include <stdio.h>\n"
    build = """
        $CC -E big.c | $CC -x c -c - -o big.o
        $CC -M $(printf 'headers.c %.0s' {1..80}) | { read -r; $CC -c headers.c; cat > /dev/null; }
    """
    samples.note(project, "pkg", files=files, build=build)
    project.build("pkg", "-j", "1", "--time-limit", "2m")


def test_rules_that_wait_for_a_compile_do_not_keep_it_from_its_job():
    """While another node has its unit, a compile lends its job to a rule, which may wait for it."""
    board = types.SimpleNamespace(claim=lambda unit: "elsewhere", release=lambda *_, **__: None)
    client = JobserverClient("pkg", 2, is_fixed=False, board=board, ahead=4, say=print)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    with subprocess.Popen(["cat"], **pipes) as make, subprocess.Popen(["cat"], **pipes) as cc:
        Path(client.address).write_text(f"make {make.pid} 0 \ncompile {cc.pid} 0 unit\n")
        client.listen(0, lambda pid: True, 1)
        client.grant(1, 0)
        client.offer(1, 0)
        board.claim = lambda unit: "done"
        client.grant(0, 1)
        assert cc.pid not in client.holders
        client.grant(0, 11)
        assert cc.pid in client.holders
    client.close(has_succeeded=True)


@pytest.mark.slow
def test_a_compile_that_waits_ends_when_forgebuild_is_killed(project):
    pid = project.root / "pid"
    compiler = project.write(
        "cc", '#!/bin/sh\ncase "$*" in hang) touch hanging; exec sleep 60 ;; esac\ngcc "$@"', 0o755
    )
    build = f"""
        $CC hang & until [ -e hanging ]; do sleep 0.05; done
        setsid $CC waits & until ls -l /proc/$!/fd/10; do sleep 0.05; done
        echo $! > {pid}.new; mv {pid}.new {pid}; wait
    """
    samples.note(project, "pkg", build=build)
    with project.running("build", "pkg", "-j", "1", "--set", f"compiler.cc={compiler}"):
        wait_for(pid.exists)
    wait_for(lambda: not is_running(int(pid.read_text())))


@pytest.mark.parametrize("version", ["4.2.1", "4.3", "4.4.1"])
def test_each_make_keeps_the_limit_and_hands_variables_on(project, version):
    """Two stages whose rules are no compiles. One asks through MAKEFLAGS, for too many jobs."""
    project.env["PATH"] = f"{folder_of_make(version)}:{project.env['PATH']}"
    log = project.root / "rules"
    rules = f"u%:\n\techo 1 >> {log}; sleep 0.5; echo -1 >> {log}\n"
    files = {
        "Makefile": f"all: sub u1 u2 u3 u4\n.PHONY: sub\nsub:\n\t+make -j$(JOBS) -C sub\n{rules}",
        "sub/Makefile": f"MODE = default\nall: u1 u2 u3 u4\n\techo $(MODE) > ../seen\n{rules}",
    }
    seen = "$(cat seen) $(make --version | head -1)"
    samples.note(project, "one", seen, files=files, build="make -j $JOBS MODE=asked")
    samples.note(project, "two", seen, files=files, build='MAKEFLAGS="s -j99 -- MODE=env" make')
    prefix = project.build(project.stack("one", "two"), "-j", "3")
    assert max(itertools.accumulate(map(int, log.read_text().split()))) == 3
    assert (prefix / "share/one").read_text() == f"asked GNU Make {version}\n"
    assert (prefix / "share/two").read_text() == f"env GNU Make {version}\n"


@pytest.mark.parametrize(("system", "more"), [("make", ()), ("cmake", ("--no-cache",))])
@pytest.mark.slow
def test_a_compile_that_is_killed_runs_again_with_fewer_beside_it(project, crowd, system, more):
    samples.units(project, system, 8)
    crowding = (*CROWDED, "--set=env.ROOM=2", "--set=env.WANT=3")
    message = project.forge("build", "units", "-j", "4", *crowding, *more).stderr
    assert "was killed, probably for memory; compiling it again with -j" in message
    assert message.count("units: build") == 1
    assert sorted((crowd / "compiled").read_text().split()) == [f"unit{n}.c" for n in range(1, 9)]
    assert run(project.root / "install/units/bin/units") == "36"


def test_short_memory_stops_no_process_that_another_waits_for(project):
    """As an MPI rank does, the larger process waits by spinning."""
    build = """
        (until [ -e spins ]; do sleep 0.1; done; sleep 1.5; touch ready) &
        bash -c 'printf -v x %500000s; : > spins; until [ -e ready ]; do sleep 0.01; done'
    """
    samples.note(project, "pkg", build=build, rest="job_memory_gb = 4000")
    project.build("pkg", "--time-limit", "1m")


def test_a_kill_with_one_job_says_to_find_more_memory(project, crowd):
    samples.units(project, "make")
    args = ("-j", "2", *CROWDED, "--set", "env.ROOM=0")
    assert "Give it more memory" in project.forge("build", "units", *args, status=1).stderr


@pytest.mark.slow
def test_a_few_huge_units_among_small_ones_fit_a_real_memory_limit(project):
    """The six huge units start together, and need 2.4 GiB of the 1.25 that there is."""
    run("gcc", "-O1", STAND_INS / "hungry-cc.c", "-o", project.root / "hungry-cc")
    sizes = [400] * 6 + [20] * 90
    files = {f"{n:02}-{size}.hungry": "" for n, size in enumerate(sizes)}
    build = "ls *.hungry | xargs -P $JOBS -n 1 $CC -c"
    samples.note(project, "pkg", files=files, build=build, rest="job_memory_gb = 0.4")
    log = project.root / "hungry.log"
    args = ("--set", f"compiler.cc={project.root}/hungry-cc", "--set", f"env.HUNGRY_LOG={log}")
    with memory_limit(1280 << 20) as limited:
        project.command = [*limited.launcher, *project.command]
        said = project.forge("build", "pkg", "-j", "12", *args).stderr
        assert said.count("compiling it again") == limited.kills() < 12
    spans = [tuple(map(float, line.split())) for line in log.read_text().splitlines()]
    assert len(spans) == len(sizes)
    seconds = max(end for _, end in spans) - min(start for start, _ in spans)
    mean = sum(end - start for start, end in spans) / seconds
    print(f"{mean:.1f} jobs at work on average, for {seconds:.0f} s")
    assert mean > 1280 // 410  # What reserving the worst case for each job would allow.


@pytest.mark.parametrize(
    ("groups", "files", "cores", "gigabytes"),
    [
        ("0::/job/step", {}, 48, 32),
        ("0::/job/step", {"job/memory.max": 6 << 30, "job/step/memory.max": "max"}, 48, 6),
        (
            "0::/job",
            {
                "job/memory.high": 6 << 30,
                "job/memory.current": 5 << 30,
                "job/memory.stat": f"active_file {1 << 30}\ninactive_file {2 << 30}\nshmem 9",
            },
            48,
            4,
        ),
        ("0::/job/step", {"job/step/cpu.max": "450000 100000", "cpu.max": "max 100000"}, 5, 32),
        (
            "3:memory:/job\n2:cpu,cpuacct:/",
            {
                "memory/job/memory.limit_in_bytes": 4 << 30,
                "memory/job/memory.usage_in_bytes": 3 << 30,
                "memory/job/memory.stat": f"inactive_file 9\ntotal_inactive_file {1 << 30}",
            },
            48,
            2,
        ),
        (
            "2:cpu,cpuacct:/job",
            {"cpu/job/cpu.cfs_quota_us": 20, "cpu/job/cpu.cfs_period_us": 10},
            2,
            32,
        ),
        ("2:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 10}, 48, 32),
    ],
)
def test_cores_and_memory_follow_the_cgroup(project, monkeypatch, groups, files, cores, gigabytes):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(48)))
    project.write("proc/meminfo", f"MemAvailable: {32 << 20} kB")
    project.write("proc/self/cgroup", groups)
    for name, value in files.items():
        project.write(f"sys/fs/cgroup/{name}", str(value))
    assert resources.usable_cores(project.root) == cores
    assert resources.memory_gauge(project.root)() == gigabytes << 30


def test_the_default_jobs_follow_the_affinity(project):
    samples.note(project, "pkg", "$JOBS")
    project.command = ["taskset", "-c", str(min(os.sched_getaffinity(0))), *project.command]
    assert (project.build("pkg") / "share/pkg").read_text() == "1\n"
