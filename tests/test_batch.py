"""Batch jobs, against a stand-in for PJM and a real Slurm of two nodes."""

import shutil
import time

import pytest
from support import samples
from support.project import STAND_INS, Project, need, run, snapshot, wait_for
from support.slurm import two_nodes

AWKWARD = "it's $(touch pwned) `touch pwned` 場所"
PJM = ("--scheduler", "pjm", "--account", "hp1", "--nodes", "1", "--max-jobs", "3")


@pytest.fixture
def pjm(project):
    """Returns what plays the scheduler, and gives each step's exit status."""
    (folder := project.root / "pjm").mkdir()
    for name in ("pjsub", "pjstat", "pjdel", "pjrun"):
        (folder / name).symlink_to(STAND_INS / "pjm")
    project.env["PATH"] = f"{folder}:{project.env['PATH']}"
    return lambda: run("pjrun", env=project.env).split()


def logs(project):
    return "".join(path.read_text() for path in sorted(project.home.glob("submissions/*/*.out")))


def time_out_at(project, *units):
    """A stage whose compiles are recorded. Each of these reaches the time limit, once."""
    samples.units(project, "make")
    for unit in units:
        project.write(f"hang-{unit}.o", "")
    rule = (
        f"%.o: %.c\n\t@if rm {project.root}/hang-$@ 2> /dev/null; then echo half > $@; "
        f"sleep 1.2; touch {project.root}/pjm/limit; sleep 60; fi\n"
        f"\t$(CC) -c $< && echo $< >> {project.root}/compiled\n"
    )
    project.edit("src/units/Makefile", "install:", f"{rule}install:")


@pytest.mark.parametrize("disk", [(), ("--local-disk", "$PJM_LOCALTMP")])
@pytest.mark.slow
def test_a_chain_survives_a_time_out_with_its_objects(project, pjm, disk):
    time_out_at(project, "unit4")
    ids = project.forge("submit", "units", *PJM, *disk, "-j1", "--prefix", AWKWARD).stdout.split()
    jobs = project.json("status", "units")["submission"]["jobs"]
    assert jobs == [{"id": job, "state": "pending"} for job in ids]
    assert pjm() == ["0", "0", "0"]
    assert run(project.root / AWKWARD / "bin/units") == "21"
    assert len((project.root / "compiled").read_text().split()) == 7
    assert "nothing to do: the submission is done" in logs(project)
    assert ("restoring its work" in logs(project)) == bool(disk)
    assert not [*project.root.rglob("pwned"), *project.home.rglob("saved.tar")]


def test_a_failure_stops_the_chain(project, pjm):
    project.script("bad", "false")
    project.forge("submit", "bad", *PJM)
    assert pjm() == ["1", "CCL", "CCL"]
    assert "pjm: failed" in project.forge("status", "bad").stdout


def test_a_recipe_that_was_broken_while_the_jobs_waited_stops_the_chain(project, pjm):
    recipe = samples.note(project, "pkg")
    project.forge("submit", "pkg", *PJM)
    recipe.write_text("not TOML")
    assert pjm() == ["1", "CCL", "CCL"]


@pytest.mark.slow
def test_a_chain_that_runs_out_says_how_to_continue(project, pjm):
    time_out_at(project, "unit2")
    args = ("submit", "units", *PJM[:-1], "1", "--rebuild", "units")
    project.forge(*args)
    pjm()
    assert f"last job. To continue, run: cd {project.root} && forgebuild {' '.join(args)}" in logs(
        project
    )
    assert project.json("status", "units")["submission"]["state"] == "ran out"
    project.forge(*args)
    pjm()
    assert project.states("units") == {"units": "done"}


def test_status_defaults_to_the_options_of_the_last_submission(project, pjm):
    samples.note(project, "pkg")
    project.forge("submit", "pkg", *PJM, "--optimize", "none")
    project.forge("submit", "pkg", *PJM, "--optimize", "fast", "--dry-run")
    assert "--optimize=none" in project.forge("status", "pkg").stderr


def test_cancel_ends_the_jobs(project, pjm):
    samples.note(project, "pkg")
    project.forge("submit", "pkg", *PJM)
    assert "Cancelled 9000_0" in project.forge("cancel").stdout
    assert pjm() == ["CCL"] * 3
    assert "No job" in project.forge("cancel", "pkg").stdout


def test_a_dry_run_prints_fugakus_directives_and_changes_nothing(project):
    args = ("--account=hp1", "--time-limit=90m", "--prefix=/vol0003/mine", "--until=python")
    printed = project.forge("submit", "pytorch-a64fx", *args, "--dry-run").stdout
    for line in ("-L rscgrp=small", "-L elapse=01:30:00", "-g hp1", "--llio localtmp-size=80Gi"):
        assert f"\n#PJM {line}\n" in printed
    assert "PJM_LLIO_GFSCACHE=/vol0003:/vol0004" in printed
    assert "--time-limit=4800s" in printed
    assert printed.count("pjsub --step --sparam") == 4
    assert list(project.root.iterdir()) == []


@pytest.mark.parametrize(
    "option", ["--queue=a\n#PJM -g b", "--account=$(id)", "--directive=-a\nid"]
)
def test_nothing_but_a_word_gets_into_a_directive(project, option):
    project.forge("submit", "zlib", "--scheduler=slurm", option, "--dry-run", status=2)


def test_a_login_node_shows_how_the_compute_nodes_build_stands(project):
    samples.note(project, "pkg")
    compiler = project.write("bin/node-cc", '#!/bin/sh\nexec gcc "$@"\n', 0o755)
    project.build("pkg", f"--set=compiler.cc={compiler}")
    compiler.unlink()
    assert project.states("pkg", f"--set=compiler.cc={compiler}") == {"pkg": "done"}


def hello_pack(project):
    need("zstd")
    samples.greet(project)
    samples.hello(project)
    project.forge("pack", project.build("hello"), "-o", pack := project.root / f"{AWKWARD}.tar.zst")
    shutil.rmtree(project.root / "install")
    return pack


def test_a_pjm_job_transfers_then_unpacks_once_and_a_bad_pack_aborts_it(project, pjm):
    pack = hello_pack(project)
    project.write("pjm/llio_transfer", f'#!/bin/sh\necho "$1" >> {project.root}/sent\n', 0o755)
    two_ranks = '[ "$1" != -n ] || shift 2\nfor n in 0 1; do PLE_RANK_ON_NODE=$n "$@" || exit; done'
    project.write("pjm/mpiexec", f"#!/bin/sh\n{two_ranks}\n", 0o755)
    command = ("sh", "-c", 'echo "$(hello) $0"', AWKWARD)
    args = ("job-script", pack, "--scheduler=pjm", "--account=hp1", "--ranks-per-node=2", "--")
    project.write("job.sh", project.forge(*args, *command).stdout)
    run("pjsub", "job.sh", cwd=project.root, env=project.env)
    assert pjm() == ["0"]
    assert (project.root / "job.9000_0.out").read_text() == f"Hello {AWKWARD}\n" * 2
    assert (project.root / "sent").read_text().startswith(f"{pack}\n")
    pack.write_bytes(pack.read_bytes()[:-200])
    run("pjsub", "job.sh", cwd=project.root, env=project.env)
    assert pjm()[-1] != "0"
    assert "Hello" not in (project.root / "job.9001_0.out").read_text()
    assert not list(project.root.rglob("pwned"))


def diamond(project):
    """Left and right each take longer than one job has."""
    samples.note(project, "top")
    for side in ("left", "right"):
        parts = " ".join(f"part{number}" for number in range(8))
        makefile = (
            f"all: {parts}\npart%:\n\tsleep 2; echo $@ > $@\n"
            f"install:\n\tcat {parts} > $(PREFIX)/{side}\n"
        )
        body = '[build]\nsystem = "make"'
        project.recipe(side, body, top='depends = ["top"]', files={"Makefile": makefile})
    samples.note(project, "bottom", top='depends = ["left", "right"]')


@pytest.mark.slow
def test_on_real_slurm_a_diamond_uses_both_nodes_and_outlives_its_time_limit(project):
    diamond(project)
    with two_nodes(project) as slurm:
        options = ("--scheduler=slurm", "--time-limit=14s", "--max-jobs=8", "-j1")
        slurm(*project.command, "submit", "bottom", *options)
        wait_for(
            lambda: (
                " n1" in (shown := slurm(*project.command, "status", "bottom")) and " n2" in shown
            )
        )
        wait_for(lambda: time.sleep(1) or not slurm("squeue", "--noheader"), seconds=300)
        assert "slurm: done" in slurm(*project.command, "status", "bottom")
        printed = [path.read_text() for path in sorted(project.home.glob("submissions/*/*.log"))]
        assert sorted(("left: build" in text, "right: build" in text) for text in printed[:2]) == [
            (False, True),
            (True, False),
        ]
        assert any("resuming in build" in text for text in printed)

        project.script("bad", "false")
        slurm(*project.command, "submit", "bad", *options)
        wait_for(lambda: time.sleep(1) or not slurm("squeue", "--noheader"))
        assert len(list(project.home.glob("submissions/*-bad/*.log"))) == 1

        # The second chain waits for a node until the first has built everything.
        samples.note(project, "quick")
        slurm("scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason=test")
        slurm(*project.command, "submit", "quick", "--nodes=2", *options)
        wait_for(lambda: time.sleep(1) or not slurm("squeue", "--noheader"))
        assert len(list(project.home.glob("submissions/*-quick/*.log"))) == 1

    local = Project(project.root)
    local.env["FORGEBUILD_HOME"] = str(project.root / "other-state")
    assert snapshot(local.build("bottom", "--prefix=local", "-j16")) == snapshot(
        project.root / "install/bottom"
    )


@pytest.mark.slow
def test_on_real_slurm_a_job_runs_from_a_pack_on_both_nodes(project):
    options = ("--scheduler=slurm", "--nodes=2", f"--local-disk={project.root}/local")
    command = ("sh", "-c", 'echo "$(hello) from $SLURMD_NODENAME"')
    project.write(
        "job.sh", project.forge("job-script", hello_pack(project), *options, "--", *command).stdout
    )
    with two_nodes(project) as slurm:
        slurm("env", "SBATCH_EXPORT=NONE", "sbatch", "--wait", "--output=out", "job.sh")
    assert sorted((project.root / "out").read_text().splitlines()) == [
        "Hello from n1",
        "Hello from n2",
    ]
    assert list((project.root / "local").iterdir()) == []
