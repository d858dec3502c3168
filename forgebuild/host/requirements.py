"""Probing for what recipes need from the host."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

import msgspec

from forgebuild.spec.recipe import Requirement

_PROBE_SECONDS = 60


class Finding(msgspec.Struct, frozen=True):
    met: bool
    detail: str  # If met, what identifies the host's copy; if not, what is wrong.


def probe(requirement: Requirement, env: Mapping[str, str]) -> Finding:
    details = []
    for subject, test in (
        (requirement.program, _program),
        (requirement.header, _header),
        (requirement.library, _library),
        (requirement.probe, _script),
    ):
        if subject:
            finding = test(subject, env)
            if not finding.met:
                return finding
            details.append(finding.detail)
    return Finding(True, " ".join(filter(None, details)))


def _program(name: str, env: Mapping[str, str]) -> Finding:
    found = shutil.which(name, path=env["PATH"])
    return Finding(True, "") if found else Finding(False, f"{name} is not on PATH")


def _header(name: str, env: Mapping[str, str]) -> Finding:
    # Asking is much quicker than including, and works for C++ headers too.
    text = f"#if !__has_include(<{name}>)\n#error\n#endif\n"
    found = run_probe("$CC $CFLAGS -E -x c -", env, text).met
    return Finding(found, "" if found else f"the header {name} was not found")


def _library(name: str, env: Mapping[str, str]) -> Finding:
    link = '$CC -shared -nostdlib -Wl,--trace -x c /dev/null $LDFLAGS -l"$1" -o probe.so'
    linked = run_probe(link, env, "", name)
    if not linked.met:
        return Finding(False, f"the library lib{name} was not found")
    # The real file's name carries the version, as in libdnnl.so.2.6.
    found = re.search(rf"/[^\s(]*lib{re.escape(name)}\.(so|a)\b", linked.detail)
    return Finding(True, Path(os.path.realpath(found[0])).name if found else "")


def _script(text: str, env: Mapping[str, str]) -> Finding:
    return run_probe(text, env, "")


def run_probe(text: str, env: Mapping[str, str], stdin: str, *arguments: str) -> Finding:
    """In an empty folder of its own."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            done = subprocess.run(
                ["bash", "-euo", "pipefail", "-c", text, "probe", *arguments],
                env=env,
                cwd=folder,
                input=stdin,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_PROBE_SECONDS,
            )
    except subprocess.TimeoutExpired:
        return Finding(False, f"its probe did not end within {_PROBE_SECONDS} s")
    if done.returncode:
        return Finding(False, ["its probe failed", *done.stderr.strip().splitlines()][-1])
    return Finding(True, done.stdout.strip())
