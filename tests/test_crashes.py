"""A multi-stage build of real and tiny projects, ended at random moments, always converges."""

import os
import random
import shutil
import signal
import subprocess
import time
from contextlib import suppress

import pytest
from support import samples
from support.project import snapshot

from forgebuild.system.process import marked

SEED = 20261225


def kill_build_processes(project):
    for slot in project.home.glob("work/*"):
        for pid, _ in marked(str(slot)):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def whole_tree(project, child):
    child.send_signal(signal.SIGSTOP)
    kill_build_processes(project)
    child.kill()


ENDINGS = [
    whole_tree,
    whole_tree,
    lambda project, child: child.kill(),
    lambda project, child: child.kill(),
    lambda project, child: child.terminate(),
    lambda project, child: child.send_signal(signal.SIGINT),
]


@pytest.mark.parametrize(
    "kills",
    [pytest.param(36, marks=pytest.mark.slow), pytest.param(200, marks=pytest.mark.hours)],
)
def test_every_disturbed_build_equals_an_undisturbed_one(python_project, kills):
    project = python_project
    samples.greet(project)
    samples.hello(project)
    samples.python_package(project)
    stack = project.stack("zlib", "libffi", "hello", "adder")
    project.forge("fetch", stack)
    seed = shutil.copytree(project.home, project.root / "seed", symlinks=True)
    started = time.monotonic()
    prefix = project.build(stack, "-j", "2")
    seconds, undisturbed = time.monotonic() - started, snapshot(prefix)

    dice, builds = random.Random(SEED), 0
    while kills > 0:
        for folder in (project.home, prefix):
            shutil.rmtree(folder)
        shutil.copytree(seed, project.home, symlinks=True)
        while True:
            with project.running("build", stack, "-j", "2") as child:
                try:
                    status = child.wait(dice.uniform(0.02, 0.4) * seconds if kills else None)
                    break
                except subprocess.TimeoutExpired:
                    dice.choice(ENDINGS)(project, child)
                    kills -= child.wait() != 0
        assert status == 0, (project.root / "running.log").read_text()[-4000:]
        assert snapshot(prefix) == undisturbed
        builds += 1
    print(f"{builds} disturbed builds equalled the undisturbed one, which took {seconds:.0f} s")
