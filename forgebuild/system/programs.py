"""Outside programs: running one for its output, or writing one. Builds go through `process`."""

import functools
import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec


class Finished(msgspec.Struct, frozen=True):
    """How a program ended. Bytes that are not UTF-8 survive, as they do in file names."""

    status: int
    stdout: str
    stderr: str
    timed_out: bool = False

    @property
    def complaint(self) -> str:
        """What the program said about its failure."""
        return self.stderr.strip() or self.stdout.strip() or f"it exited with status {self.status}"


def run_program(
    argv: Sequence[str | Path],
    *,
    cwd: Path | str | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str | bytes = b"",
    timeout: float | None = None,
    own_session: bool = False,
) -> Finished:
    """Run `argv` and capture its output. As in a shell, status 127 means that it could not start.

    `own_session` keeps it from a signal that is meant for our process group.
    """
    try:
        done = subprocess.run(
            argv,
            cwd=cwd,
            env=env,
            input=os.fsencode(stdin),
            capture_output=True,
            timeout=timeout,
            start_new_session=own_session,
        )
    except subprocess.TimeoutExpired:
        return Finished(124, "", f"{argv[0]} did not end within {timeout:g} s", timed_out=True)
    except OSError as error:
        return Finished(127, "", f"cannot run {argv[0]}: {error.strerror}")
    return Finished(done.returncode, os.fsdecode(done.stdout), os.fsdecode(done.stderr))


@functools.cache
def _bash() -> str:
    """Return bash's path, which spares each script a start of `env`."""
    return shutil.which("bash", path=os.defpath) or "/usr/bin/env bash"


def write_script(path: Path, body: str) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!{_bash()}\n{body}")
    path.chmod(0o755)
