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


def test_a_closed_source_file_stays_closed_in_a_job(project, pjm):
    project.script("pkg", 'cp licence "$PREFIX"', files={"licence": "mine"})
    (project.root / "src/pkg/licence").chmod(0o600)
    project.forge("submit", "pkg", *PJM)
    assert set(pjm()) == {"0"}, logs(project)
    assert not (project.root / "install/pkg/licence").stat().st_mode & 0o077
    assert project.states("pkg") == {"pkg": "done"}


def test_a_job_builds_what_was_submitted(project, pjm):
    """Every file has the word "submitted", and loses it while the job waits."""
    patch = "--- a/patched\n+++ b/patched\n@@ -1 +1 @@\n-old\n+submitted\n"
    install = 'echo submitted $OWN $SITE $BASE $(cat patched source far/file) > "$PREFIX/words"'
    far = f'[[extra_sources]]\npath = "{project.root}/far"\ndir = "far"'
    files = {"patched": "old\n", "source": "submitted\n"}
    project.script("pkg", install, top='patches = ["p.patch"]', files=files, rest=far)
    edited = [
        project.root / "recipes/pkg.toml",
        project.root / "src/pkg/source",
        project.write("far/file", " submitted"),
        project.write("patches/pkg/p.patch", patch),
        project.write("up/base.toml", 'name = "b"\n[recipe.pkg.build.env]\nBASE = "submitted"'),
        project.write("up/site.toml", 'name = "site"\n[env]\nSITE = "submitted"'),
        project.write(
            "submitted.toml", 'name = "own"\nextends = "up/site.toml"\n[env]\nOWN = "submitted"'
        ),
        project.write("config/forgebuild/config.toml", 'profile = "../../submitted.toml"'),
    ]
    stack = project.stack("pkg", rest='extends = "up/base.toml"')
    project.forge("submit", stack, *PJM)
    texts = {file: file.read_text() for file in edited}
    for file, text in texts.items():
        file.write_text(text.replace("submitted", "later"))
    (project.root / stack).rename(project.root / "gone")
    assert pjm() == ["0", "0", "0"], logs(project)
    assert (project.root / "install/demo/words").read_text().split() == ["submitted"] * 7

    (project.root / "gone").rename(project.root / stack)
    for file, text in texts.items():
        file.write_text(text)
    status = project.json("status", stack)
    assert [stage["state"] for stage in status["stages"]] == ["done"]
    states = [job["state"] for job in status["submission"]["jobs"]]
    assert states == ["finished", "not needed", "not needed"]
    project.forge("gc", "--yes")
    assert not list(project.home.glob("submissions/*/submitted"))


def test_a_job_gets_a_secret_that_is_in_neither_its_script_nor_its_record(project, pjm):
    address = "https://bob:s3cr3tw0rd@models.invalid"
    project.script("pkg", f'echo "$SERVER" > {project.root}/seen; touch "$PREFIX/file"')
    project.forge("submit", "pkg", *PJM, f"--set=env.SERVER={address}")
    assert pjm() == ["0", "0", "0"]
    assert (project.root / "seen").read_text() == f"{address}\n"
    (submission,) = project.home.glob("submissions/*")
    assert not (submission / "submitted").stat().st_mode & 0o077
    for file in (*submission.glob("*.*"), project.root / "pjm/jobs.json"):
        assert "s3cr3tw0rd" not in file.read_text(), file


def test_status_tells_jobs_that_were_deleted_from_outside(project, pjm):
    samples.note(project, "pkg")
    first = project.forge("submit", "pkg", *PJM).stdout.split()[0]
    run("pjdel", first.partition("_")[0], env=project.env)
    submission = project.json("status", "pkg")["submission"]
    assert {submission["state"], *(job["state"] for job in submission["jobs"])} == {"cancelled"}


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


def test_a_job_runs_under_a_profiler_and_with_large_pages(project, pjm):
    """The profiler is a stand-in that keeps the manual's rules for -C and -d."""
    project.write("pjm/llio_transfer", "#!/bin/sh\n", 0o755)
    project.write(
        "pjm/mpiexec", '#!/bin/sh\n[ $1 != -n ] || shift 2\nPLE_RANK_ON_NODE=0 "$@"', 0o755
    )
    fipp = '#!/bin/sh -e\n[ "$1 $2" = "-C -d" ]\nmkdir "$3"\ndata=$3\nshift 4\n"$@" > "$data/said"'
    project.write("pjm/fipp", fipp, 0o755)
    options = ("--scheduler=pjm", "--account=hp1", "--profiler=fipp", "--large-pages")
    command = ("sh", "-c", "echo $(hello) $THP_MEM_ALLOC_ENABLE")
    script = project.forge("job-script", hello_pack(project), *options, "--", *command).stdout
    run("pjsub", project.write("job.sh", script), cwd=project.root, env=project.env)
    assert pjm() == ["0"]
    assert (project.root / "fipp-9000_0/said").read_text() == "Hello 1\n"


def mpi_pack(project):
    """A pack whose program prints how many ranks MPI has."""
    need("mpicc")
    program = """
        #include <mpi.h>
        #include <stdio.h>
        int main(void) {
            int size;
            MPI_Init(0, 0), MPI_Comm_size(MPI_COMM_WORLD, &size), MPI_Finalize();
            printf("one of %d\\n", size);
        }
    """
    install = 'mkdir "$PREFIX/bin"; mpicc size.c -o "$PREFIX/bin/size"'
    project.script("size", install, top='depends = ["mpi"]', files={"size.c": program})
    project.forge("pack", project.build("size"), "-o", pack := project.root / "size.tar")
    return pack


@pytest.mark.slow
def test_on_real_slurm_ranks_are_connected_or_the_command_is_not_run(project):
    """This Slurm's default is no MPI protocol, and `env -i` makes ranks that know of no others."""
    options = ("--scheduler=slurm", "--ranks-per-node=2", f"--local-disk={project.root}/local")
    arguments = ("job-script", mpi_pack(project), *options)
    project.write("job.sh", project.forge(*arguments, "--", "size").stdout)
    launcher = ["srun", "env", "-i", "PATH=/usr/bin", "OMPI_MCA_ess_singleton_isolated=1"]
    alone = f"--set=batch.launcher={launcher}"
    project.write("alone.sh", project.forge(*arguments, alone, "--", "size").stdout)
    project.env |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    with two_nodes(project) as slurm:
        slurm("sh", "-c", "sbatch --wait -o out job.sh; sbatch --wait -o alone alone.sh; :")
    assert (project.root / "out").read_text().count("one of 2") == 2
    said = (project.root / "alone").read_text()
    assert "MPI connects 1 of 2 ranks" in said and "one of" not in said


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
        options = ("--scheduler=slurm", "--nodes=2", "--time-limit=14s", "--max-jobs=8", "-j1")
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
        slurm(*project.command, "submit", "bad", *options, "--nodes=1")
        wait_for(lambda: time.sleep(1) or not slurm("squeue", "--noheader"))
        assert len(list(project.home.glob("submissions/*-bad/*.log"))) == 1

        # The second chain waits for a node until the first has built everything.
        samples.note(project, "quick")
        slurm("scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason=test")
        slurm(*project.command, "submit", "quick", *options)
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


def test_status_says_why_a_job_failed_before_any_stage(project, pjm):
    samples.note(project, "pkg")
    cc = project.write("tools/gcc", '#!/bin/sh\nexec gcc "$@"\n', 0o755)
    project.forge("submit", "pkg", "--scheduler=pjm", "--account=hp1", f"--set=compiler.cc={cc}")
    cc.unlink()
    assert pjm()[0] == "1"
    said = project.forge("status", "pkg").stdout
    assert str(cc) in said.partition("Submitted to pjm: failed")[2].partition("cause: ")[2]
