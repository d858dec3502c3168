"""Slurm's commands, where a site or a user has set what changes their meaning."""

import re
import shutil
import time

import pytest
from support import modules, samples
from support.project import wait_for
from support.slurm import two_nodes


def sbatch_options(project, *options):
    printed = project.forge("submit", "zlib", "--scheduler=slurm", "--dry-run", *options).stdout
    return printed.splitlines()[-1].split()


def test_a_whole_node_comes_with_all_its_memory_unless_some_is_named(project):
    assert {"--exclusive", "--mem=0"} <= set(sbatch_options(project))
    for option in ("--cpus=4", "--memory=8G", "--directive=--mem-per-cpu 2G"):
        assert "--mem=0" not in sbatch_options(project, option)


def test_a_chain_stays_on_the_cluster_that_took_its_first_job(project):
    """With stand-ins, since several clusters need Slurm's database."""
    said = project.root / "said"
    replies = {"sbatch": f"$(wc -l < {said});gpu2", "squeue": "CLUSTER: gpu2\\n\\n2 PENDING"}
    for name in ("sbatch", "squeue", "scancel"):
        script = f'#!/bin/sh\necho {name} "$@" >> {said}; printf "{replies.get(name, "")}\\n"'
        project.write(f"bin/{name}", script, 0o755)
    project.env["PATH"] = f"{project.root}/bin:{project.env['PATH']}"
    samples.note(project, "pkg")
    project.forge("submit", "pkg", "--scheduler=slurm", "--max-jobs=2", "--directive=-M gpu1,gpu2")
    project.forge("cancel")
    *_, second, squeue, scancel = said.read_text().splitlines()
    assert "--dependency=afterany:1 --clusters=gpu2" in second
    assert squeue.startswith("squeue --clusters=gpu2 ")
    assert scancel == "scancel --clusters=gpu2 2"


@pytest.mark.slow
def test_on_real_slurm_a_users_variables_mislead_no_command(project):
    modules.with_lmod(project)
    modules.site_library(project, 1)
    compiler = modules.site_compiler(project)
    modules.user_of_the_library(project)
    project.env |= {
        "PATH": f"{compiler}/bin:{project.env['PATH']}",
        "LD_LIBRARY_PATH": f"{compiler}/lib64",
        "SBATCH_EXPORT": "NONE",
        "SBATCH_PARTITION": "absent",
        "SQUEUE_STATES": "FAILED",
        "SCANCEL_NAME": "another",
    }
    stack = ("user", '--set=modules=["greet/1"]')
    submit = (
        *project.command,
        "submit",
        *stack,
        "--scheduler=slurm",
        "--queue=all",
        "--max-jobs=2",
    )
    with two_nodes(project) as slurm:

        def is_idle():
            time.sleep(0.5)
            return not slurm("squeue", "--noheader", "--states=PENDING,RUNNING,COMPLETING")

        slurm(*submit, "--directive=--hold")
        assert "Cancelled" in slurm(*project.command, "cancel")
        wait_for(is_idle)
        slurm(*submit)
        wait_for(is_idle)
        shown = slurm(*project.command, "status", *stack)
    assert "slurm: done" in shown
    assert re.search(r"user .*done", shown)
    printed = modules.activated(project.root / "install/user", 'user; echo "$LD_LIBRARY_PATH"')
    assert printed.startswith("1\n")
    assert f"{compiler}/lib64" in printed


@pytest.mark.slow
def test_a_job_with_only_the_exported_variables_agrees_with_the_login_shell(project):
    """Neither builds with a module that the purge takes away, or with conda's programs."""
    modules.with_lmod(project)
    modules.site_library(project, 1)
    compiler = modules.site_compiler(project)
    shutil.copytree(compiler / "bin", conda := project.root / "conda/bin")
    project.env |= {"CONDA_PREFIX": str(conda.parent), "PATH": f"{conda}:{project.env['PATH']}"}
    project.env = modules.after_loading(project, "gcc") | {"SBATCH_EXPORT": "NONE"}
    samples.note(project, "pkg")
    stack = ("pkg", '--set=modules=["greet/1"]')
    project.build(*stack)
    preview = project.forge("submit", *stack, "--scheduler=slurm", "--dry-run").stdout
    names = ["HOME", *re.findall(r"(?:--export=|(?m:^)export )([\w,]+)", preview)]
    names.remove("FORGEBUILD_SUBMITTED")  # It names copies, which a dry run does not make.
    project.env = {name: project.env[name] for name in ",".join(names).split(",")}
    assert project.states(*stack) == {"pkg": "done"}
