"""Runs checks in an activated prefix."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from forgebuild.spec.stage import Check
from forgebuild.system.errors import CommandFailed
from forgebuild.system.files import fresh_folder
from forgebuild.system.process import Supervisor

_PREPARATION = Path(__file__).parent / "activation/check.sh"


def run_check(check: Check, folder: Path, env: Mapping[str, str], supervisor: Supervisor) -> None:
    """Run a check in `folder`, with its files. `$PREFIX` in `env` is the tree to check."""
    fresh_folder(folder)
    for name, text in check.files.items():
        (path := folder / Path(name).name).write_bytes(os.fsencode(text))
        path.chmod(0o755 if text.startswith("#!") else 0o644)
    lines: list[str] = []

    def keep(line: str) -> None:
        lines.append(line)
        supervisor.on_line(line)

    script = f"source {shlex.quote(str(_PREPARATION))}; {check.run}"
    argv = ["bash", "-euo", "pipefail", "-c", script]
    replace(supervisor, on_line=keep).run(argv, folder, env, title=check.run)
    if check.expect is not None and check.expect not in "\n".join(lines):
        first_line = check.run.strip().partition("\n")[0]
        raise CommandFailed(f"the output of `{first_line}` does not contain {check.expect!r}")
