"""Supervised commands: logged, stoppable, and leaving no process behind."""

import os
import re
import select
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from forgebuild.system import proc
from forgebuild.system.errors import CommandFailed, ForgeError
from forgebuild.system.secrets import masking, remember_secrets
from forgebuild.system.stop import Stop

# Every descendant inherits this variable. Process groups would not do: ninja makes its own.
MARK = "FORGE_SLOT"
_LONGEST_LINE = 1 << 16  # The log gets all of a longer one, and our readers only a part.
_TICK = 0.25  # The most seconds until a silent command's supervisor sees a stop.


class Supervisor(msgspec.Struct, frozen=True):
    mark: str
    log: Path
    stop: Stop
    on_line: Callable[[str], None] = lambda line: None
    on_tick: Callable[[], None] = lambda: None

    def run(self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], title: str = "") -> None:
        self.stop.check()
        remember_secrets([dict(env), argv])
        with masking(self.log) as log:
            log(os.fsencode(f"$ {title or shlex.join(argv)}\n"))
            child = _start(argv, cwd, {**env, MARK: self.mark})
            try:
                with _killed_with_us(child.pid):
                    self._follow(child, log)
            except BaseException:
                child.kill()
                end_marked(self.mark)
                raise
            finally:
                child.wait()
                if child.stdout:
                    child.stdout.close()
        if child.returncode:
            # A scheduler signals the whole job, so the child may hear of a stop before we do.
            self.stop.sleep(0.1)
            self.stop.check()
            name = (title or Path(argv[0]).name).strip().splitlines()
            shown = name[0] + (" ..." if name[1:] else "")
            was_killed = child.returncode in (-signal.SIGKILL, 128 + signal.SIGKILL)
            message = f"`{shown}` {_ending(child.returncode)}"
            raise CommandFailed(message, was_killed=was_killed, status=child.returncode)

    def _follow(self, child: "subprocess.Popen[bytes]", log: Callable[[bytes], None]) -> None:
        """Pass on the child's output until it has exited, and so has all that it started."""
        assert child.stdout
        unfinished, has_exited = b"", False
        while True:
            self.stop.check()
            if not has_exited and child.poll() is not None:
                has_exited = True
                end_marked(self.mark)  # What it left running could keep the pipe busy for ever.
            is_readable = select.select([child.stdout], [], [], 0 if has_exited else _TICK)[0]
            if is_readable and (block := os.read(child.stdout.fileno(), 1 << 16)):
                log(block)
                *lines, unfinished = re.split(rb"[\r\n]", unfinished[:_LONGEST_LINE] + block)
                for line in lines:
                    self.on_line(line.decode(errors="replace"))
            elif has_exited:
                self.on_line(unfinished.decode(errors="replace"))
                return
            elif is_readable:  # It has closed its output, and is about to exit.
                with suppress(subprocess.TimeoutExpired):
                    child.wait(_TICK)
                    continue
            self.on_tick()


def marked(mark: str) -> Iterator[tuple[int, list[bytes]]]:
    """Yield the id and environment of each running process that carries the mark."""
    wanted = os.fsencode(f"{MARK}={mark}")
    for pid in proc.all_pids():
        if wanted in (variables := proc.read_environment(pid)):
            yield pid, variables


def end_marked(mark: str) -> None:
    deadline = time.monotonic() + 30
    while survivors := [pid for pid, _ in marked(mark)]:
        if time.monotonic() > deadline:
            raise ForgeError(
                f"processes {survivors} of an earlier build will not end",
                "They may be waiting for a file server. Try again when they are gone.",
            )
        for pid in survivors:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.02)


def end_descendants() -> None:
    processes = filter(None, map(proc.read_process, proc.all_pids()))
    for pid in proc.descendants(os.getpid(), proc.children_by_parent(processes)):
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)


def _start(argv: Sequence[str], cwd: Path, env: Mapping[str, str]) -> "subprocess.Popen[bytes]":
    if not cwd.is_dir():
        raise ForgeError(f"the folder {cwd} is missing", "Correct `dir` in the recipe's [build].")
    try:
        return subprocess.Popen(
            argv,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            umask=0o022,
        )
    except OSError as error:
        raise ForgeError(
            f"cannot run {argv[0]} in {cwd}: {error.strerror}",
            "Install it, or correct the recipe's [build] table.",
        ) from error


@contextmanager
def _killed_with_us(group: int) -> Iterator[None]:
    """Kill the group when our end of a pipe closes, which even SIGKILL cannot prevent."""
    watchdog = subprocess.Popen(
        ["/bin/sh", "-c", f"read -r line; kill -9 -{group}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield
    finally:
        watchdog.communicate()


def _ending(status: int) -> str:
    if status > 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"
