"""Job scripts. Whatever the user named is quoted, and so stays text."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from forgebuild.engine.batch.scheduler import Job, Scheduler
from forgebuild.prefix.ship.formats import Format
from forgebuild.system.errors import InputError

_UNPACK: dict[Format, str] = {
    "tar": 'tar -xf "$1" -C "$new" --strip-components=1',
    "gzip": 'tar -xzf "$1" -C "$new" --strip-components=1',
    "zstd": 'zstd -dc < "$1" | tar -xif - -C "$new" --strip-components=1',
    "squashfs": 'unsquashfs -no-progress -force -dest "$new" "$1" > /dev/null',
}
# The tree gets its name only when it is whole. Nodes that share the disk do not get in the way.
_ONCE_PER_NODE = """
    set -euo pipefail
    mkdir -p "$2"
    new=$(mktemp -d "$2/new.XXXXXX")
    {unpack}
    test -f "$new/activate"
    mv -T "$new" "$2/prefix" 2> /dev/null || test -f "$2/prefix/activate"
"""


def build_script(
    scheduler: Scheduler, job: Job, cwd: Path, env: Mapping[str, str], argv: Sequence[str]
) -> str:
    exports = (f"export {name}={shlex.quote(value)}" for name, value in env.items())
    body = [f"cd {shlex.quote(str(cwd))}", *exports]
    if disk := job.batch.local_disk:
        # Compilers' temporary files belong there too. An unset name is forgebuild's to report.
        word = _with_variables(disk)
        body += ["set +u", f"if [ -d {word} ] && [ -w {word} ]; then export TMPDIR={word}; fi"]
    # With exec, the scheduler's warning reaches forgebuild itself.
    return _script(scheduler, job, [*body, f"exec {shlex.join(argv)}"])


def run_script(
    scheduler: Scheduler, job: Job, pack: Path, kind: Format, command: Sequence[str]
) -> str:
    if kind not in _UNPACK:
        raise InputError(f"{pack} is not unpacked, but run by Apptainer", "Use a .tar.zst.")
    disk = job.batch.local_disk
    ranks = job.ranks_per_node or 1
    body = [
        f"pack={shlex.quote(str(pack))}",
        f"local={_with_variables(disk) if disk else scheduler.LOCAL_DISK}",
        f"unpack='{_ONCE_PER_NODE.format(unpack=_UNPACK[kind])}'",
        "",
        *scheduler.spread(job),
        "",
        f"export OMP_NUM_THREADS=${{OMP_NUM_THREADS:-{_threads(job, ranks)}}}",
        'source "$here/prefix/activate"',
        shlex.join([*(job.batch.launcher or scheduler.launcher(job)), *command]),
    ]
    return _script(scheduler, job, body)


def _threads(job: Job, ranks: int) -> str:
    return str(job.batch.cpus or f"$(( ($(nproc) - 1) / {ranks} + 1 ))")


def _with_variables(text: str) -> str:
    """One shell word in which `$NAME` is expanded, and nothing else is."""
    parts = re.split(r"(\$\w+|\$\{\w+\})", text)
    return "".join(f'"{p}"' if i % 2 else shlex.quote(p) for i, p in enumerate(parts) if p)


def _script(scheduler: Scheduler, job: Job, body: Sequence[str]) -> str:
    return "\n".join(
        ["#!/bin/bash", *scheduler.directives(job), "set -euo pipefail", "", *body, ""]
    )
