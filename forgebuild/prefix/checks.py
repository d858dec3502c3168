"""Runs checks in an activated prefix."""

import os
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from forgebuild.spec.stage import Check
from forgebuild.system.errors import CommandFailed
from forgebuild.system.files import fresh_folder
from forgebuild.system.process import Supervisor

# In a cross build, each program of the prefix gets a function of its name that emulates it. That
# serves where `verify` has no compilers to make the preload of host/emulation.py.
_PREPARE = """\
source "$PREFIX/activate"; [ -z "${EMULATOR-}" ] || for _file in "$PREFIX"/bin/*; do \
    if [ -f "$_file" ] && [ "$(head -c 4 "$_file" | tr -d '\\0')" = $'\\177ELF' ]; then \
        eval "$(printf '%q() { "$EMULATOR" %q "$@"; }' "${_file##*/}" "$_file")"; fi; done; """


def run_check(check: Check, folder: Path, env: Mapping[str, str], supervisor: Supervisor) -> None:
    """`$PREFIX` in `env` is the tree to check. The check starts in `folder`, with its files."""
    fresh_folder(folder)
    for name, text in check.files.items():
        (path := folder / Path(name).name).write_bytes(os.fsencode(text))
        path.chmod(0o755 if text.startswith("#!") else 0o644)
    lines: list[str] = []

    def keep(line: str) -> None:
        lines.append(line)
        supervisor.on_line(line)

    argv = ["bash", "-euo", "pipefail", "-c", _PREPARE + check.run]
    replace(supervisor, on_line=keep).run(argv, folder, env, title=check.run)
    if check.expect is not None and check.expect not in "\n".join(lines):
        first_line = check.run.strip().partition("\n")[0]
        raise CommandFailed(f"the output of `{first_line}` does not contain {check.expect!r}")
