"""What ties a tree to a place or to a machine."""

import json
import os
import stat
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import msgspec
from msgspec.structs import asdict

from forgebuild.plan.builders.python import takes_wheels_unchanged
from forgebuild.prefix.inventory import files_in, prefix_named_in
from forgebuild.prefix.layout import Layout
from forgebuild.prefix.manifest import whole_manifest
from forgebuild.prefix.needs import Needs, linkages, needs_of
from forgebuild.prefix.python import files_of_wheels
from forgebuild.prefix.relocate.libraries import ROOT, FileTree, Libraries
from forgebuild.prefix.relocate.traces import Trace, find_traces, membership
from forgebuild.prefix.runtime import PREFIX, Runtime
from forgebuild.spec.stage import Stage
from forgebuild.system.errors import ForgeError
from forgebuild.system.trees import Contents

_MOST_LISTED = 10


class Audit(msgspec.Struct, frozen=True):
    traces: list[Trace]
    needs: Needs
    runtime: Runtime

    @property
    def faults(self) -> list[Trace]:
        return [trace for trace in self.traces if trace.breaks_a_copy]

    def as_record(self) -> dict[str, object]:
        runtime = self.runtime
        traces = [asdict(each) | {"breaks_a_copy": each.breaks_a_copy} for each in self.traces]
        cpu = {"arch": runtime.arch, "cpu": runtime.cpu, "cpu_features": runtime.cpu_features}
        return {"ok": not self.faults, "traces": traces, **cpu, **asdict(self.needs)}

    def require_ok(self) -> None:
        if faults := self.faults:
            raise ForgeError(
                f"{len(faults)} of the traces would break a plain copy, first in {faults[0].file}",
                "Restore the missing libraries, or install them on this machine."
                if faults[0].kind == "library"
                else "Have those files find the prefix from their own location.",
            )


def audit(root: Path) -> Audit:
    """Audit a prefix by reading its files, so that what the user added is covered too."""
    manifest, names = whole_manifest(root), files_in(root)
    links = {
        n: os.readlink(root / n) for n, status in names.items() if stat.S_ISLNK(status.st_mode)
    }
    tree = FileTree(dict.fromkeys(names, root), links)
    libraries = Libraries(tree, _stated_folders(manifest.runtime))
    listed, traces = manifest.files, []
    seen: dict[str, Contents] = {}
    for stage in manifest.stages:  # Each is judged as in its build, by what it and its needs hold.
        seen[stage.name] = {
            n: e for name in stage.depends for n, e in seen[name].items()
        } | stage.files
        present = [name for name in stage.files if name in names]
        exists = membership(seen[stage.name], links)
        traces += _traces(root, present, exists, libraries, stage.harmless_traces)
    added = [name for name in names if name not in listed]
    traces += _traces(root, added, membership(names, links), libraries, {})
    for name in added:
        is_software = name.startswith("bin/") or ".so" in name
        if is_software and (prefix := prefix_named_in(root, name)):
            traces.append(Trace(name, "own-path", f"{prefix}; `forgebuild copy` fixes that"))
    return Audit(traces, needs_of(root, names, linkages(root, names)), manifest.runtime)


def refuse_traces(
    stage: Stage, delivered: Layout, at_build: Mapping[str, str], runtime: Runtime
) -> str:
    """Fail a stage whose files would not work in a copy of `delivered`. Returns any warning.

    `at_build` gives the owner of each file that the stage was built with.
    """
    own = [name for name, item in delivered.items() if item.owner == stage.name]
    if takes_wheels_unchanged(stage):
        # A wheel's other files are as its maker wrote them, so no build here can show in them.
        own = [
            name
            for name in own
            if ".so" in name or delivered[name].entry.executable or name.endswith("-info/WHEEL")
        ]
    if not own:
        return ""
    links = {n: item.entry.target for n, item in delivered.items() if item.entry.kind == "link"}
    tree = FileTree({name: item.root for name, item in delivered.items()}, links)
    owners = {os.path.basename(n): owner for n, owner in at_build.items() if n not in delivered}
    libraries = Libraries(tree, _stated_folders(runtime), owners)
    root, exists = delivered[own[0]].root, membership(delivered, links)
    traces = _traces(root, own, exists, libraries, stage.harmless_traces)
    faults = [trace for trace in traces if trace.breaks_a_copy]
    if paths := [trace for trace in faults if trace.kind != "library"]:
        raise ForgeError(
            _listing("a copy would be broken by these traces of the build:", paths),
            "Have it find the path from its own location, or from a variable in [activate]. "
            + _how_to_excuse(paths),
        )
    if faults:
        raise ForgeError(
            _listing("a copy would not find the libraries that these files need:", faults),
            f"{_remedy(faults[0].text, owners)} {_how_to_excuse(faults)}",
        )
    optional = [trace for trace in traces if trace.kind == "wheel-library"]
    heading = "warning: these files of prebuilt wheels need libraries that this machine lacks:"
    return _listing(heading, optional) if optional else ""


def _traces(
    root: Path,
    names: Collection[str],
    exists: Callable[[str], bool],
    libraries: Libraries,
    harmless: Mapping[str, str],
) -> list[Trace]:
    traces = [trace for name in names for trace in find_traces(root, name, exists)]
    missing = [(name, library) for name in names for library in libraries.missing(name)]
    # Prebuilt wheels often hold plug-ins for libraries that few users have.
    prebuilt = files_of_wheels(root, names if missing else (), lambda tags: b"manylinux" in tags)
    for name, library in missing:
        traces.append(Trace(name, "wheel-library" if name in prebuilt else "library", library))
    return [trace.excused_by(harmless) for trace in traces]


def _stated_folders(runtime: Runtime) -> list[str]:
    values = (setting.value for setting in runtime.settings if setting.name == "LD_LIBRARY_PATH")
    return [entry for value in values for entry in PREFIX.sub(ROOT, value).split(":")]


def _listing(heading: str, traces: list[Trace]) -> str:
    lines = [f"  {trace.file} ({trace.kind}): {trace.text}" for trace in traces[:_MOST_LISTED]]
    if len(traces) > _MOST_LISTED:
        lines.append(f"  and {len(traces) - _MOST_LISTED} more")
    return "\n".join([heading, *lines])


def _how_to_excuse(traces: list[Trace]) -> str:
    keys = (f"{trace.file}: {trace.name}" for trace in traces[:_MOST_LISTED])
    lines = (f'  {json.dumps(key, ensure_ascii=False)} = "the reason"' for key in keys)
    heading = "If a copy does not need one, say why in the recipe, which compiles nothing again:"
    return "\n".join([heading, "  [harmless_traces]", *lines])


def _remedy(library: str, owners: Mapping[str, str]) -> str:
    if library in owners:
        return f"Only the build has {library}: add {owners[library]} to the recipe's `depends`."
    for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":"):
        if folder.startswith("/") and os.path.exists(f"{folder}/{library}"):
            return (
                f"Only your own LD_LIBRARY_PATH leads to {library}. If copies may rely on it, name "
                "its module in the profile's `modules`, or put "
                f'LD_LIBRARY_PATH = {{ prepend = "{folder}" }} in the profile\'s [activate].'
            )
    return f"Install {library} in $PREFIX/lib, or link with -Wl,-rpath and the folder that has it."
