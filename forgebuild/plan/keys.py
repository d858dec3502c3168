"""What identifies a stage's work folder, its build and its checks.

Each function returns the plain data that is hashed, so that two of them can be compared.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from forgebuild.plan.builders.builder import Steps
from forgebuild.spec.stage import Patch, Stage
from forgebuild.system.files import data_digest
from forgebuild.system.secrets import fingerprinted

Inputs = dict[str, Any]


def slot_name(stage: Stage, steps: Steps, facts: Mapping[str, str], slots: Sequence[str]) -> str:
    """Name the work folder. Sources and patches stay out, so that an edit replaces its tree."""
    return f"{stage.name}-{data_digest([_setup(stage, steps, facts), sorted(slots)])[:12]}"


def build_inputs(
    stage: Stage,
    steps: Steps,
    facts: Mapping[str, str],
    pins: Sequence[str],
    outputs: Mapping[str, str],
    versions: Mapping[str, int],
) -> Inputs:
    """Return all that decides a build. `versions` are those of our own code that shapes it."""
    inputs: Inputs = _plain(
        {
            **versions,  # First, so that they are the first reason that `why` gives.
            **_setup(stage, steps, facts),
            "install": steps.install,
            "sources": [{"dir": s.dir, "pin": p} for s, p in zip(stage.sources, pins, strict=True)],
            "patches": [_patch(patch) for patch in stage.patches],
            "dependencies": dict(outputs),
            **({"features": stage.features} if stage.features else {}),
        }
    )
    return inputs


def check_key(
    stage: Stage, settings: object, outputs: Mapping[str, str], versions: Mapping[str, int]
) -> str:
    """Return what a passed check is known by. New rules for relocation call for a new audit."""
    allowed = sorted(stage.harmless_traces)
    return data_digest([stage.checks, allowed, settings, dict(outputs), dict(versions)])


def _setup(stage: Stage, steps: Steps, facts: Mapping[str, str]) -> Inputs:
    return {
        "name": stage.name,
        "version": stage.version,
        "options": stage.options,
        "host": dict(facts),
        "dir": stage.build.dir or ".",
        "env": steps.env,
        "configure": steps.configure,
        "build": steps.build,
    }


def _patch(patch: Patch) -> Inputs:
    fuzz = {"fuzz": patch.fuzz} if patch.fuzz else {}
    return {"sha256": patch.sha256, "dir": patch.dir, "strip": patch.strip, **fuzz}


def _plain(data: object) -> Any:
    """Return the data as it will be when it is read back from JSON, with digests for secrets."""
    return fingerprinted(json.loads(json.dumps(msgspec.to_builtins(data))))
