"""A compute node's facts, kept so that a login node can tell how its build stands."""

from pathlib import Path
from typing import Any

import msgspec

from forgebuild.host.probe import Host, ProbeKey
from forgebuild.host.requirements import ProbeResult
from forgebuild.host.site import Site
from forgebuild.plan.plan import Plan
from forgebuild.plan.toolchain.compiler import Compiler, Machine
from forgebuild.spec.recipe import Requirement
from forgebuild.system.files import data_digest, read_or_none, write_record
from forgebuild.system.home import Home
from forgebuild.system.secrets import remember_secrets


class _StoredHost(msgspec.Struct, frozen=True):
    """A `Host`, with its findings as lists, since JSON's keys are strings."""

    machine: Machine
    compiler: Compiler
    is_pinned: bool
    findings: tuple[tuple[Requirement, ProbeResult], ...]
    findings_with_externals: tuple[tuple[ProbeKey, ProbeResult], ...] = ()
    site: Site = Site()
    externals: dict[str, Site] = {}
    tools: dict[str, str] = {}
    common: dict[str, str] = {}
    library_folders: tuple[str, ...] = ()
    of_stages: dict[str, dict[str, str]] = {}


def remember_host(home: Home, plan: Plan, host: Host) -> None:
    findings = sorted(host.findings.items(), key=repr)
    fields: dict[str, Any] = msgspec.structs.asdict(host) | {
        "findings": tuple((need, found) for (need, names), found in findings if not names),
        "findings_with_externals": tuple(pair for pair in findings if pair[0][1]),
    }
    if _read(home, plan) != (stored := _StoredHost(**fields)):
        write_record(_file(home, plan), stored, indent=1, may_hold_secrets=True)


def recall_host(home: Home, plan: Plan) -> Host | None:
    if not (stored := _read(home, plan)):
        return None
    fields = msgspec.structs.asdict(stored)
    findings: dict[ProbeKey, ProbeResult] = dict(fields.pop("findings_with_externals"))
    findings |= {(need, ()): found for need, found in fields.pop("findings")}
    for stage in plan.stages.values():
        keys = {(need, tuple(stage.externals)) for need in stage.requires}
        if keys - findings.keys() or stage.externals.keys() - stored.externals.keys():
            return None
    return Host(findings=findings, **fields)


def _read(home: Home, plan: Plan) -> _StoredHost | None:
    try:
        stored = read_or_none(_file(home, plan), _StoredHost)
    except PermissionError:  # Another user's, which holds a secret.
        return None
    if stored:
        remember_secrets([stored.compiler.variables, stored.site.variables, stored.site.kept])
    return stored


def _file(home: Home, plan: Plan) -> Path:
    return home.hosts / f"{data_digest([plan.name, plan.profile.name])[:16]}.json"
