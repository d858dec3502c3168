"""A multi-stage build of real and tiny projects, ended at random moments, always converges."""

import os
import random
import re
import shutil
import signal
import time
from collections import Counter
from contextlib import suppress

import pytest
from support import samples
from support.project import snapshot, wait_for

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


def is_running_at_a_random_moment(child, log, dice, real):
    """Counted in steps and not seconds, so that on a busy machine not every kill hits the first."""

    def steps():
        return len(re.findall(r"(?m): [a-z]+$", log.read_text()))

    wanted, delay = (
        steps() + dice.randint(1, 7),
        dice.uniform(0, dice.choice([0.1, 0.5, 2 if real else 0.2])),
    )
    wait_for(lambda: steps() >= wanted or child.poll() is not None, seconds=600)
    time.sleep(delay)
    return child.poll() is None


@pytest.mark.parametrize(
    ("kills", "real"),
    [
        pytest.param(36, (), marks=pytest.mark.slow),
        pytest.param(200, ("zlib", "libffi"), marks=pytest.mark.hours),
    ],
)
def test_every_disturbed_build_equals_an_undisturbed_one(python_project, kills, real):
    project = python_project
    samples.greet(project)
    samples.hello(project)
    samples.python_package(project)
    samples.units(project, "make", 12)
    stack = project.stack("units", "hello", "adder", *real)
    project.forge("fetch", stack)
    seed = shutil.copytree(project.home, project.root / "seed", symlinks=True)
    prefix = project.build(stack, "-j", "2")
    undisturbed = snapshot(prefix)

    dice, builds = random.Random(SEED), 0
    log = project.write("running.log", "")
    while kills:
        for folder in (project.home, prefix):
            shutil.rmtree(folder)
        shutil.copytree(seed, project.home, symlinks=True)
        status = None
        while status != 0:
            with project.running("build", stack, "-j", "2") as child:
                if kills and is_running_at_a_random_moment(child, log, dice, real):
                    dice.choice(ENDINGS)(project, child)
                    kills -= child.wait() != 0
                else:
                    assert child.wait() == 0, log.read_text()[-4000:]
                status = child.returncode
        assert snapshot(prefix) == undisturbed
        builds += 1
    resumed = Counter(re.findall(r"resuming in (\w+)", log.read_text()))
    assert resumed["build"]
    print(f"{builds} disturbed builds equalled the undisturbed one; resumed in {dict(resumed)}")
