"""The steps from source to store, taken up where the journal left off."""

import socket
from collections.abc import Sequence
from contextlib import nullcontext
from datetime import datetime, timezone

import msgspec

from forgebuild.builders.builder import Command
from forgebuild.builders.systems import is_incremental
from forgebuild.engine import recovery, watch
from forgebuild.engine.attempt import Attempt
from forgebuild.engine.commands import run_command, step_environment
from forgebuild.engine.harvest import added_files, require_only_additions
from forgebuild.engine.source_tree import distrust_source, sync_source
from forgebuild.host.tools import BUILD_TOOLS, tool
from forgebuild.plan.keys import Inputs
from forgebuild.prefix.layout import combine, mirror
from forgebuild.store.store import Built
from forgebuild.system.errors import CommandFailed
from forgebuild.system.files import data_digest, fresh_folder
from forgebuild.system.trees import describe


class Compilation:
    def __init__(self, attempt: Attempt, pins: Sequence[str], inputs: Inputs) -> None:
        self._attempt = attempt
        self._stage, self._slot, self._ledger = attempt.stage, attempt.slot, attempt.ledger
        self._pins = pins
        self._inputs = inputs
        self._incremental = is_incremental(self._stage)
        self._dependencies = combine(self._ledger.store, self._ledger.outputs(self._stage.needs))

    def run(self, *, from_clean: bool) -> Built:
        if from_clean:
            self._slot.clean()
        self._take_up()
        is_resumed = self._slot.journal().has_objects
        try:
            self._run_steps()
        except CommandFailed:
            # Some commands cannot be run twice in one tree. ninja's can, and a compile error
            # would only come back, so neither is worth the objects.
            if not is_resumed or self._incremental or self._attempt.output.saw_compile_error:
                raise
            self._start_clean("the resumed step failed")
            self._take_up()
            self._run_steps()
        return self._relocate_and_store()

    def _take_up(self) -> None:
        """Leave the journal claiming only what still holds for these inputs."""
        source = data_digest([self._inputs["sources"], self._inputs["patches"]])
        tools = [str(tool(name)) for name in BUILD_TOOLS] if self._incremental else []
        dependencies = data_digest([self._inputs["dependencies"], tools])
        journal = self._slot.journal()
        is_same = (journal.source, journal.dependencies) == (source, dependencies)
        is_worth_keeping = journal.has_objects or (is_same and journal.is_done("configure"))
        if not (is_worth_keeping and self._slot.source.is_dir()):
            self._slot.clean()
        elif not is_same and not self._incremental:
            self._start_clean("its source, patches or dependencies changed")
        elif self._installs_early():
            self._start_clean("it writes into $PREFIX before its install step")
        else:
            self._recover()
        journal = self._slot.journal().keeping("patch", "configure", "build")
        if not is_same:
            journal = journal.keeping("patch") if journal.source == source else journal.keeping()
            watch.forget(self._slot)
        self._slot.save(msgspec.structs.replace(journal, source=source, dependencies=dependencies))

    def _installs_early(self) -> bool:
        """Resuming empties the prefix, and a finished step or rule would not fill it again."""
        journal = self._slot.journal()
        if journal.unfinished == "build" and added_files(self._slot.prefix, self._dependencies):
            self._slot.save(msgspec.structs.replace(journal, installs_early=True))
        return self._slot.journal().installs_early and not self._incremental

    def _recover(self) -> None:
        journal = self._slot.journal()
        found = recovery.recover(self._slot, incremental=self._incremental)
        if found.start_clean_because:
            self._start_clean(found.start_clean_because)
            return
        if found.restore:
            self._slot.save(journal.keeping())
            distrust_source(self._slot, found.restore)
        elif found.configure_again or journal.installs_early:
            self._slot.save(journal.keeping("patch"))
        recovery.carry_out(found, self._slot)
        if journal.unfinished in ("configure", "build", "install"):
            dropped = (
                f"; dropped {len(found.drop)} files that may be unfinished" if found.drop else ""
            )
            self._attempt.say(f"resuming in {journal.unfinished}{dropped}")

    def _start_clean(self, reason: str) -> None:
        self._attempt.say(f"starting clean: {reason}")
        self._slot.clean()

    def _run_steps(self) -> None:
        done, steps = self._slot.journal().steps, self._ledger.steps[self._stage.name]
        if "patch" not in done:
            self._attempt.fetch()
            with self._attempt.step("patch"):
                pristine = fresh_folder(self._slot.scratch) / "pristine"
                self._ledger.fetcher.lay_out(self._stage, self._pins, pristine)
                sync_source(pristine, self._slot)
        for folder in (self._slot.build, self._slot.work / "home"):
            folder.mkdir(exist_ok=True)
        mirror(self._dependencies, self._slot.prefix, self._attempt.stop)
        if "configure" not in done:
            self._run_step("configure", steps.configure, compiles=False)
        if "build" not in done:
            self._run_step("build", steps.build, compiles=True)
        self._run_step("install", steps.install, compiles=not steps.build)

    def _run_step(self, name: str, commands: Sequence[Command], *, compiles: bool) -> None:
        attempt = self._attempt
        if not commands:
            self._slot.save(self._slot.journal().marked(name, "done"))
            return
        share = attempt.pool.share(self._stage) if compiles else nullcontext(1)
        with share as jobs, attempt.step(name):
            env = step_environment(self._ledger, self._stage, jobs)
            supervisor = attempt.supervisor(watch.Watch(self._slot, name).tick)
            for command in commands:
                run_command(command, self._slot.source / self._inputs["dir"], env, supervisor)
            watch.forget(self._slot)
            if name != "install" and added_files(self._slot.prefix, self._dependencies):
                self._slot.save(msgspec.structs.replace(self._slot.journal(), installs_early=True))

    def _relocate_and_store(self) -> Built:
        from forgebuild.relocate.tree import relocate_tree

        prefix, store = self._slot.prefix, self._ledger.store
        with self._attempt.step("relocate"):
            require_only_additions(self._stage.name, prefix, self._dependencies)
            installed = added_files(prefix, self._dependencies)
            leftovers = relocate_tree(self._slot.work, prefix, installed, self._run_in_prefix)
            contents = {n: describe(prefix / n) for n in added_files(prefix, self._dependencies)}
            built = Built(
                key=data_digest(self._inputs),
                output=store.take(prefix, contents, self._slot.scratch),
                inputs=self._inputs,
                slot=self._slot.root.name,
                host=socket.gethostname(),
                finished=datetime.now(timezone.utc).isoformat(timespec="seconds"),
                leftovers=tuple(leftovers),
            )
            store.record(built)
        if not contents:
            self._attempt.say("warning: it installed nothing into $PREFIX")
        if leftovers:
            shown = ", ".join(leftovers[:5]) + (", ..." if leftovers[5:] else "")
            self._attempt.say(f"warning: these still name the work folder: {shown}")
        return built

    def _run_in_prefix(self, argv: Sequence[str], title: str) -> None:
        env = step_environment(self._ledger, self._stage, 1)
        self._attempt.supervisor().run(argv, self._slot.prefix, env, title)
