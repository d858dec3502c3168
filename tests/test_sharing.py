"""Several stages share one job pool, and several forgebuilds one state folder."""

import os
import time
from contextlib import ExitStack

import pytest
from support import samples
from support.project import STAND_INS, need, run, wait_for

from forgebuild.host import resources
from forgebuild.spec.recipe import Build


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


def test_make_and_ninja_together_stay_within_the_pool(project, crowd):
    samples.units(project, "make", 12, "by-make")
    samples.units(project, "cmake", 12, "by-ninja")
    project.build(project.stack("by-make", "by-ninja"), "-j", "3", "--profile", "crowded.toml")
    assert most_at_once(crowd) == 3


@pytest.mark.parametrize("system", ["make", "cmake"])
def test_a_running_build_takes_up_the_jobs_that_another_frees(project, crowd, system):
    samples.units(project, system, 12)
    hold = f"until [ -s {crowd}/compiled ]; do sleep 0.05; done"
    samples.note(project, "other", build=hold)
    project.build(project.stack("other", "units"), "-j", "4", "--profile", "crowded.toml")
    assert most_at_once(crowd) == 4


def test_a_stage_says_that_it_waits_for_a_job(project):
    flag, log = project.root / "holding", project.root / "running.log"
    hold = f"touch {flag}; until grep -q 'late: waiting' {log}; do sleep 0.1; done"
    project.recipe("hog", f'[build]\nsystem = "script"\ncpu_minutes = 9\ninstall = "{hold}"')
    samples.note(project, "late", configure=f"until [ -e {flag} ]; do sleep 0.1; done")
    with project.running("build", project.stack("hog", "late"), "-j", "2") as child:
        assert child.wait(timeout=120) == 0
    assert log.read_text().count("late: waiting for a free job; other stages hold all 2") == 1


@pytest.mark.parametrize("system", ["make", "cmake"])
def test_a_compiler_killed_for_memory_is_retried_with_fewer_jobs(project, crowd, system):
    samples.units(project, system, 8)
    args = ("-j", "4", "--profile", "crowded.toml", "--set", "env.ROOM=2")
    message = project.forge("build", "units", *args).stderr
    assert "probably for memory; going on with -j 2" in message
    assert "starting clean" not in message
    assert run(project.root / "install/units/bin/units") == "36"


def test_a_kill_with_one_job_says_to_find_more_memory(project, crowd):
    samples.units(project, "make")
    args = ("-j", "2", "--profile", "crowded.toml", "--set", "env.ROOM=0")
    assert "Give it more memory" in project.forge("build", "units", *args, status=1).stderr


@pytest.mark.parametrize(
    ("groups", "files", "jobs"),
    [
        ("0::/job/step", {}, 16),
        ("0::/job/step", {"job/memory.max": 6 << 30, "job/step/memory.max": "max"}, 3),
        ("0::/job/step", {"job/step/cpu.max": "450000 100000", "cpu.max": "max 100000"}, 5),
        ("3:memory:/job\n2:cpu,cpuacct:/", {"memory/job/memory.limit_in_bytes": 1 << 30}, 1),
        (
            "2:cpu,cpuacct:/job",
            {"cpu/job/cpu.cfs_quota_us": 20, "cpu/job/cpu.cfs_period_us": 10},
            2,
        ),
        ("2:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 10}, 16),
    ],
)
def test_the_default_jobs_follow_the_limits(project, monkeypatch, groups, files, jobs):
    class Hungry:
        build = Build(job_memory_gb=2)

    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(48)))
    project.write("proc/meminfo", f"MemAvailable: {32 << 20} kB")
    project.write("proc/self/cgroup", groups)
    for name, value in files.items():
        project.write(f"sys/fs/cgroup/{name}", str(value))
    assert resources.default_jobs([Hungry], project.root) == jobs


def test_the_default_jobs_follow_the_affinity(project):
    samples.note(project, "pkg", "$JOBS")
    project.command = ["taskset", "-c", str(min(os.sched_getaffinity(0))), *project.command]
    assert (project.build("pkg") / "share/pkg").read_text() == "1\n"


def test_a_launcher_is_used_but_is_in_no_key_and_no_file(project):
    need("ccache")
    samples.units(project, "cmake")
    samples.note(project, "record", "$CC", top='depends = ["units"]')
    args, env = (
        ("--set", 'compiler.launcher=["ccache"]'),
        {"CCACHE_DIR": str(project.root / "cache")},
    )
    project.build("record", *args, env=env)
    prefix = project.build("record", *args, "--rebuild", "units", env=env)
    counts = dict(line.split("\t") for line in run("ccache", "--print-stats", env=env).splitlines())
    assert int(counts["direct_cache_hit"]) + int(counts["preprocessed_cache_hit"]) >= 7
    assert "launch" not in (prefix / "share/record").read_text()
    assert set(project.states("record").values()) == {"done"}


def gated(project):
    """A stage that counts its builds, and ends only when the file `go` appears."""
    build = f"echo run >> {project.root}/runs; until [ -e {project.root}/go ]; do sleep 0.05; done"
    samples.note(project, "pkg", build=build)
    return project.write("runs", "")


def test_after_a_kill_one_successor_builds_and_the_others_wait(project):
    runs, log = gated(project), project.root / "running.log"
    with project.running("build", "pkg"):
        wait_for(runs.read_text)
    with ExitStack() as stack:
        children = [stack.enter_context(project.running("build", "pkg")) for _ in range(3)]
        wait_for(lambda: log.read_text().count("pkg: waiting for process") >= 2)
        assert project.states("pkg") == {"pkg": "running"}
        project.write("go", "")
        assert [child.wait() for child in children] == [0, 0, 0]
    assert runs.read_text() == "run\nrun\n"


def lease_of_a_killed_build(project):
    runs = gated(project)
    with project.running("build", "pkg"):
        wait_for(runs.read_text)
    project.write("go", "")
    lease = project.slot("pkg") / "lease"
    fields = os.readlink(lease).split()
    lease.unlink()
    return lease, fields


def test_an_owner_on_another_host_is_displaced_only_when_its_heartbeat_stops(project):
    lease, (format, *_) = lease_of_a_killed_build(project)
    lease.symlink_to(f"{format} node7 another-boot 1 t1")
    with project.running("build", "pkg") as child:
        wait_for(lambda: "process 1 on node7" in (project.root / "running.log").read_text())
        assert child.poll() is None
        os.utime(lease, (time.time() - 600,) * 2, follow_symlinks=False)
        assert child.wait() == 0


def test_a_reused_process_id_does_not_hold_a_lease(project):
    lease, fields = lease_of_a_killed_build(project)
    fields[3] = str(os.getpid())
    lease.symlink_to(" ".join(fields))
    assert "waiting" not in project.forge("build", "pkg").stderr


def test_gc_beside_a_running_build_leaves_it_whole(project):
    runs = gated(project)
    samples.note(project, "lib", "old")
    project.build("lib")
    samples.note(project, "lib", "new")
    project.build("lib")
    with project.running("build", project.stack("lib", "pkg")) as child:
        wait_for(runs.read_text)
        done = project.forge("gc", "--yes", "--work", "--unfinished", "--downloads")
        assert "is building" in done.stderr
        assert "lib-" in done.stdout
        project.write("go", "")
        assert child.wait() == 0
    assert runs.read_text() == "run\n"
    assert len(list(project.home.glob("store/outputs/*"))) == 3


def test_gc_shows_first_and_keeps_what_is_used_or_unfinished(project):
    for text, prefix in (("kept", "other"), ("old", "here"), ("new", "here")):
        samples.note(project, "lib", text)
        project.build("lib", "--prefix", prefix)
    samples.note(project, "broken", build="touch object; false")
    project.forge("build", "broken", status=1)

    def stored():
        return {path.read_text().strip() for path in project.home.glob("store/**/share/lib")}

    listing = project.forge("gc").stdout
    assert listing.count("lib 1.0") == 1
    assert stored() == {"kept", "old", "new"}
    project.forge("gc", "--yes", "--work")
    assert stored() == {"kept", "new"}
    assert not (project.slot("lib") / "tree").exists()
    assert (project.slot("broken") / "tree/source/object").exists()
    assert project.states("lib") == {"lib": "done"}
    project.forge("gc", "--yes", "--unfinished")
    assert not (project.slot("broken") / "tree").exists()


def test_gc_keeps_what_a_killed_build_finished_and_what_a_prefix_holds(project):
    runs = gated(project)
    samples.note(project, "lib", "$CFLAGS")
    project.edit("recipes/pkg.toml", "[build]", 'depends = ["lib"]\n[build]')
    project.write("go", "")
    project.build("pkg")
    (project.root / "go").unlink()
    with project.running("build", "pkg", "--optimize", "none"):
        wait_for(lambda: runs.read_text() == "run\nrun\n")
    project.forge("gc", "--yes")
    assert project.states("pkg") == {"lib": "done", "pkg": "done"}
    assert project.states("pkg", "--optimize", "none") == {"lib": "done", "pkg": "interrupted"}


def test_gc_spares_the_users_files_in_the_state_folder(project):
    names = ("git/thesis/text", "downloads/photo", "work/notes/tree/leaf", "store/outputs/x/y")
    files = [project.write(f"state/{name}", "mine") for name in names]
    samples.note(project, "lib")
    project.build("lib")
    project.forge("gc", "--yes", "--downloads", "--work", "--unfinished")
    assert all(file.exists() for file in files)
