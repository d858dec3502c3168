"""A shell in a stage's tree, with the environment of its build."""

import os
import subprocess

from forgebuild.engine.request import Request
from forgebuild.engine.stage_inputs import services_for, stage_input
from forgebuild.host.resources import usable_cores
from forgebuild.stage.attempt import Attempt, attempting
from forgebuild.stage.build import settle_pins
from forgebuild.stage.compile_cache import open_cache
from forgebuild.stage.environment import step_environment
from forgebuild.stage.pool.jobs import JobPool, Share
from forgebuild.stage.tree import prepare_for_shell, wanted_for
from forgebuild.stage.workdir.inflight import next_tick, work_files
from forgebuild.stage.workdir.local_disk import work_in_place
from forgebuild.stage.workdir.shell_edits import begin_session, save_edits
from forgebuild.system.errors import ForgeError
from forgebuild.system.events import Emit, StageIdle
from forgebuild.system.process import MARK, end_marked
from forgebuild.system.stop import Stop
from forgebuild.system.trees import folders_of


def open_shell(request: Request, name: str, command: str | None, emit: Emit, stop: Stop) -> int:
    stage = request.plan.stage(name)
    with request.home.in_use(stop):
        state = request.state(request.fetcher(stop))
        if missing := [need for need in stage.needs if need not in state.done]:
            raise ForgeError(
                f"{name} needs {', '.join(missing)}, which must be built first",
                f"Build the stack with --until {missing[0]}.",
            )
        cache = open_cache(request.plan.profile, request.home, lambda text: None)
        services = services_for(state, JobPool(usable_cores(), stop), emit, stop, cache)
        with attempting(stage_input(state, stage, services)) as attempt:
            pins = settle_pins(attempt)
            wanted = wanted_for(attempt, pins)
            with work_in_place(attempt.writer, wanted, stop, attempt.say):
                prepare_for_shell(attempt, pins, wanted)
                return _lend_tree(attempt, command)


def _lend_tree(attempt: Attempt, command: str | None) -> int:
    """Run the shell, and let a build go on in the tree only if the user changed nothing there.

    Otherwise the changes would be stored under the key of a source that does not have them.
    """
    writer, slot = attempt.writer, attempt.slot
    identity, since = writer.journal.identity, next_tick(slot)
    writer.set_identity(None)
    saved = begin_session(slot, since, attempt.services.home.shell_edits)
    status = _run_bash(attempt, command)
    end_marked(str(slot.root))
    save_edits(slot)
    if saved.exists():
        attempt.say(f"the source files that you changed are saved in {saved}")
    files = work_files(slot)
    statuses = [*files.values(), *((slot.work / name).lstat() for name in folders_of(files))]
    if all(status.st_ctime_ns < since for status in statuses):
        writer.set_identity(identity)
    return status


def _run_bash(attempt: Attempt, command: str | None) -> int:
    stage, slot = attempt.stage, attempt.slot
    attempt.services.emit(StageIdle(stage.name))
    if command is None:
        attempt.say("the next build does not use changes made here; `patch edit` makes a patch")
    env = step_environment(attempt.given, slot, Share(attempt.services.pool.size), "shell")
    env |= {MARK: str(slot.root), "PS1": f"({stage.name}) \\W \\$ ", "HISTFILE": os.devnull}
    env |= {name: os.environ[name] for name in ("TERM", "EDITOR") if name in os.environ}
    argv = ["bash", "--norc", *([] if command is None else ["-c", command])]
    status = subprocess.run(argv, cwd=slot.source / (stage.build.dir or "."), env=env).returncode
    return status if status >= 0 else 128 - status
