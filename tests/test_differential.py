"""After random edits, kills and purges, the prefix equals that of a clean build with no cache."""

import json
import random
import re
import shutil
import signal
import time
from collections import Counter
from contextlib import suppress

import pytest
from support.mutable import BUILD, OF_THE_APP, SETTINGS, SYSTEMS, write_project
from support.project import need, snapshot, wait_for

SEED = 20261226


def interrupt(project, dice):
    """Kill a build soon after a random one of its steps has begun."""
    log = project.write("running.log", "")
    step = dice.choice(
        ["tool: install", "app: configure", "app: build", "app: build", "app: install"]
    )
    with project.running(*BUILD) as child:
        wait_for(lambda: step in log.read_text() or child.poll() is not None, seconds=600)
        time.sleep(dice.uniform(0, dice.choice([0.05, 0.4])))
        child.send_signal(dice.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM]))
        return child.wait() != 0


def purge(project, dice):
    """Delete files as a scratch file system does, without regard to what they are."""
    pattern = dice.choice(
        ["work/app-*/tree/**/*", "work/app-*/notes/*", "work/app-*/*", "cache/**/*"]
    )
    files = sorted(path for path in project.home.glob(pattern) if path.is_file())
    newest = sorted(files, key=lambda path: path.stat().st_ctime)[-40:]
    for path in dice.sample(newest, min(len(newest), dice.choice([1, 3, 10]))):
        with suppress(FileNotFoundError):
            path.unlink()
    return bool(files)


class Reference:
    """Clean builds with no cache. The settings decide what is built again, and no key does."""

    def __init__(self, project):
        self._project = project
        # With a path as long as the usual one, since relocation pads what it overwrites.
        self._home = shutil.copytree(project.home, project.home.with_name("clean"), symlinks=True)
        self._tool_settings = None

    def build(self, settings):
        tool_settings = {name: settings[name] for name in settings.keys() - OF_THE_APP}
        forgotten = {"app"} if tool_settings == self._tool_settings else {"app", "tool"}
        self._tool_settings = tool_settings
        for record in self._home.glob("store/keys/*.json"):
            if json.loads(record.read_text())["inputs"]["name"] in forgotten:
                record.unlink()
        prefix = self._project.root / "reference"
        for folder in (self._home / "work", prefix):
            shutil.rmtree(folder, ignore_errors=True)
        env = {"FORGEBUILD_HOME": str(self._home)}
        self._project.forge(*BUILD, "--no-cache", "--prefix", prefix, env=env)
        return snapshot(prefix)


def edits(dice):
    """Yield each setting's name once before any comes again, so that short runs vary too."""
    while True:
        yield from dice.sample(list(SETTINGS), len(SETTINGS))


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.parametrize(
    "steps", [pytest.param(4, marks=pytest.mark.slow), pytest.param(167, marks=pytest.mark.hours)]
)
def test_every_prefix_equals_a_clean_builds(request, project, system, steps):
    need("ccache")
    need("clang")
    if system == "python":
        request.getfixturevalue("python_project")
    project.home.mkdir(exist_ok=True)
    reference = Reference(project)
    dice, seen = random.Random(f"{SEED} {system} {steps}"), Counter()
    settings = {name: dice.choice(values) for name, values in SETTINGS.items()}
    names = edits(dice)
    write_project(project, system, settings)
    project.forge(*BUILD)

    def edit():
        name = next(names)
        settings[name] = dice.choice([value for value in SETTINGS[name] if value != settings[name]])
        write_project(project, system, settings)
        return name

    for step in range(steps):
        edited = [edit()]
        if dice.random() < 0.6:
            seen["kills"] += interrupt(project, dice)
            if dice.random() < 0.25:
                edited.append(edit())
        if dice.random() < 0.3:
            seen["purges"] += purge(project, dice)
        said = project.forge(*BUILD).stderr
        seen.update(re.findall(r"resuming|starting clean|from the cache", said))
        found = snapshot(project.root / "install/app")
        assert found == reference.build(settings), (step, edited, settings, said)
        print(f"{system}: {step + 1} steps agree, after {edited}: {dict(seen)}")
    assert seen["from the cache"]
