"""The steps from source to store: patch, configure, build, install and relocate."""

import os
import platform
import socket
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime, timezone

from forgebuild.host.emulation import bytecode_compiler
from forgebuild.plan.builders.builder import Command
from forgebuild.plan.builders.systems import builder_for, has_own_text
from forgebuild.plan.toolchain.flags import is_tuned
from forgebuild.stage import flag_coverage, installed_files
from forgebuild.stage.attempt import Attempt
from forgebuild.stage.compile_cache import count_units
from forgebuild.stage.download_guard import without_downloads
from forgebuild.stage.environment import run_command, step_environment
from forgebuild.stage.output import require_features
from forgebuild.stage.pool.jobs import Share
from forgebuild.stage.tools import wrapped_programs
from forgebuild.stage.tracer.host_files import files_read
from forgebuild.stage.tracer.preload import with_tracer
from forgebuild.stage.tree import Tree, prefix_cache_for, prepare_tree, start_clean
from forgebuild.stage.workdir.inflight import Watch
from forgebuild.stage.workdir.resume import Wanted
from forgebuild.store.store import BuildRecord, FlagCoverage
from forgebuild.system.activity import Activity
from forgebuild.system.errors import CommandFailed, TriedToDownload
from forgebuild.system.files import data_digest
from forgebuild.system.secrets import sure_secrets
from forgebuild.system.trees import scan_installed
from forgebuild.system.variables import assign


class Compilation:
    def __init__(self, attempt: Attempt, pins: Sequence[str], wanted: Wanted) -> None:
        self._attempt = attempt
        self._stage, self._services = attempt.stage, attempt.services
        self._pins = pins
        self._wanted = wanted
        self._jobs_used = 1
        self._job_limit: int | None = None

    def run(self) -> BuildRecord:
        while True:
            tree = prepare_tree(self._attempt, self._pins, self._wanted)
            try:
                self._run_steps(tree)
            except CommandFailed as failure:
                if not self._arrange_retry(failure, tree):
                    raise
            else:
                return self._relocate_and_store(tree)

    def compile_only(self) -> None:
        """Go as far as the end of the build step, which is all that puts objects into the cache."""
        tree = prepare_tree(self._attempt, self._pins, self._wanted)
        steps = self._attempt.task.steps
        self._run_step("configure", steps.configure, tree, compiles=False)
        self._run_step("build", steps.build, tree, compiles=True)

    def _arrange_retry(self, failure: CommandFailed, tree: Tree) -> bool:
        output, writer = self._attempt.output, self._attempt.writer
        if isinstance(failure, TriedToDownload):
            return False
        if failure.was_killed or output.saw_kill:
            if self._jobs_used == 1:
                failure.hint = "It was killed with a single job running. Give it more memory."
                return False
            self._job_limit = self._jobs_used // 2
            self._attempt.say(f"killed, probably for memory; going on with -j {self._job_limit}")
            return True
        # Some commands cannot be run twice in one tree. But a compile error, a full disk or
        # the last attempt's error would only come back, and must not cost the tree.
        cause = data_digest([failure.message, output.telling_line()])
        if not tree.is_resumed or output.saw_plain_cause or cause == writer.journal.failure:
            writer.note_failure(cause)
            return False
        start_clean(self._attempt, "the resumed step failed")
        return True

    def _run_steps(self, tree: Tree) -> None:
        journal, steps = self._attempt.writer.journal, self._attempt.task.steps
        if not journal.is_done("configure"):
            self._run_step("configure", steps.configure, tree, compiles=False)
        if not journal.is_done("build"):
            self._require_coverage()  # CMake and Meson already know, so no hours are lost.
            self._run_step("build", steps.build, tree, compiles=True)
        self._require_coverage()
        self._run_step("install", steps.install, tree, compiles=not steps.build)

    def _run_step(
        self, name: str, commands: Sequence[Command], tree: Tree, *, compiles: bool
    ) -> None:
        attempt, slot, stage = self._attempt, self._attempt.slot, self._stage
        features = [feature for feature in stage.features if feature.after == name]
        if not (commands or features):
            attempt.writer.mark(name, "done")
            return
        watch = None
        if name != "configure":  # An unfinished configure step starts over in a fresh tree.
            watch = Watch(slot, attempt.writer.lease)
            builder = builder_for(stage)
            knows_targets = builder.runs_make or builder.incremental
            watch.begin_step(name, is_script=has_own_text(stage, name) or not knows_targets)
        with self._turn(compiles=compiles) as share, attempt.step(name):
            with watch.running() if watch else nullcontext():
                output = self._run_commands(
                    name, commands, share, watch, keep_output=bool(features)
                )
            require_features(features, output, slot.work)
            if name == "install":
                installed_files.make_writable(slot.prefix)
                installed_files.require_something(stage, slot.prefix, tree.dependencies)
                installed_files.require_no_strays(slot.build, slot.work)
            elif installed_files.added_files(slot.prefix, tree.dependencies):
                attempt.writer.note_early_install()

    def _turn(self, *, compiles: bool) -> AbstractContextManager[Share]:
        """Wait for a step's first job from the pool. One that compiles nothing needs none."""
        if not compiles:
            return nullcontext(Share(1))
        stage, services = self._stage, self._services
        board = services.board_for(stage) if services.board_for else None
        return services.pool.share(stage, self._job_limit, self._attempt.say, board)

    def _run_commands(
        self,
        step: str,
        commands: Sequence[Command],
        share: Share,
        watch: Watch | None,
        *,
        keep_output: bool,
    ) -> list[str]:
        attempt, slot = self._attempt, self._attempt.slot
        self._jobs_used = share.jobs
        lines: list[str] = []

        def on_tick() -> None:
            if watch:
                watch.tick(has_failure=attempt.output.saw_failed_command)

        with without_downloads() as proxies:
            anew = attempt.writer.journal.is_rebuilding
            env = proxies | step_environment(attempt.given, slot, share, step, is_rebuilding=anew)
            env["FORGE_RULE_LOG"] = str(slot.rule_log)
            env = with_tracer(env, slot, self._services.profile)
            supervisor = attempt.supervisor(on_tick, lines.append if keep_output else None)
            for command in commands:
                run_command(command, slot.source / (self._stage.build.dir or "."), env, supervisor)
        return lines

    def _coverage(self) -> FlagCoverage | None:
        env = assign({}, self._attempt.task.steps.env)
        intended = self._stage.build.lower_levels
        return flag_coverage.measure(self._attempt.slot, env["CFLAGS"], env["CXXFLAGS"], intended)

    def _require_coverage(self) -> None:
        if is_tuned(self._stage):
            self._attempt.current_step = "configure"
            flag_coverage.require(self._coverage())

    def _relocate_and_store(self, tree: Tree) -> BuildRecord:
        from forgebuild.prefix.relocate.tree import relocate_tree

        attempt, slot, store = self._attempt, self._attempt.slot, self._services.store
        prefix, dependencies = slot.prefix, tree.dependencies
        with attempt.step("relocate"):
            installed_files.require_only_additions(
                self._stage.name, prefix, dependencies, tree.mirrored_at
            )
            installed = installed_files.added_files(prefix, dependencies)
            if self._services.host.machine.arch != platform.machine():
                installed_files.require_no_own_code(self._stage, prefix, installed)
            aliases = wrapped_programs(slot, self._services.profile, self._services.host.compiler)
            relocate_tree(slot.work, prefix, installed, aliases, self._run_in_prefix)
            installed = installed_files.added_files(prefix, dependencies)
            self._close_files_with_secrets(installed)
            contents = scan_installed(prefix, installed)
            finished = installed_files.finished_files(slot.finished)
            contents |= finished
            output = store.take(prefix, contents, slot.incoming, slot.finished / "files", finished)
            built = self._record(output)
            attempt.writer.lease.require_held()  # Or another process may have been in the tree.
            store.record(built)
            attempt.writer.note_stored()
        # With a build step, the tree may still be of use, and its programs need the prefix.
        if not attempt.task.steps.build and (cache := prefix_cache_for(attempt)):
            cache.keep(prefix, dependencies, tree.mirrored_at)
        self._warn_of_oddities(built, is_empty=not contents)
        return built

    def _close_files_with_secrets(self, installed: list[str]) -> None:
        attempt, profile, build = self._attempt, self._services.profile, self._stage.build
        kept = {name: os.environ.get(name, "") for name in profile.keep_env}
        probed = self._services.host.compiler.variables
        secrets = sure_secrets([kept, probed, profile.env, profile.cmake, build.env, build.args])
        for name in installed_files.close_files_with(secrets, attempt.slot.prefix, installed):
            attempt.say(f"{name} holds a secret that the build was given, so only you can read it")

    def _warn_of_oddities(self, built: BuildRecord, *, is_empty: bool) -> None:
        attempt, slot = self._attempt, self._attempt.slot
        if text := flag_coverage.complaint(built.flag_coverage):
            attempt.say(f"warning: {text}")
        if is_empty:
            attempt.say("warning: it installed nothing into $PREFIX")
        units = count_units(slot.unit_log)
        if 2 * units.refused > units.compiled + units.cached:
            attempt.say(
                f"the compile cache could not keep {units.refused} of its units, so a change "
                f"compiles them again. {slot.unit_log} names the cause"
            )

    def _record(self, output: str) -> BuildRecord:
        inputs = self._attempt.given.build_inputs(self._pins)
        reading, units = self._attempt.meter.reading, count_units(self._attempt.slot.unit_log)
        seconds, earlier = round(reading.seconds, 2), self._attempt.given.earlier
        activity: Activity | None = reading.activity
        if earlier and units.cached > units.compiled and earlier.seconds > seconds:
            # A stage's time is that of its real compile, not of a small rebuild.
            seconds, activity = earlier.seconds, earlier.activity
        distribution_files, host_files = files_read(self._attempt.slot)
        return BuildRecord(
            key=data_digest(inputs),
            output=output,
            inputs=inputs,
            slot=self._attempt.slot.root.name,
            host=socket.gethostname(),
            finished=datetime.now(timezone.utc).isoformat(timespec="seconds"),
            patch_names=tuple(patch.name for patch in self._stage.patches),
            seconds=seconds,
            flag_coverage=self._coverage(),
            compiled=units.compiled,
            cached=units.cached,
            activity=activity,
            host_files=host_files,
            distribution_files=distribution_files,
        )

    def _run_in_prefix(self, argv: Sequence[str], title: str) -> None:
        """Run the prefix's Python, to compile bytecode."""
        env = step_environment(self._attempt.given, self._attempt.slot, Share(1), "relocate")
        if self._services.profile.cross:
            argv = [*bytecode_compiler(argv[0], env), *argv[1:]]
        self._attempt.supervisor().run(argv, self._attempt.slot.prefix, env, title)
