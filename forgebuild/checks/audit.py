"""What ties a tree to a place or to a machine."""

from pathlib import Path

import msgspec

from forgebuild.prefix.inventory import files_in, prefix_named_in
from forgebuild.prefix.manifest import Manifest
from forgebuild.prefix.needs import Needs, linkages, needs_of
from forgebuild.relocate.traces import Trace, find_traces, membership
from forgebuild.system.trees import Contents


class Audit(msgspec.Struct, frozen=True):
    traces: list[Trace]
    needs: Needs


def audit(root: Path, manifest: Manifest) -> Audit:
    """The files themselves are read, so what the user added is covered too."""
    names = files_in(root)
    listed, traces = manifest.files, []
    seen: dict[str, Contents] = {}
    for stage in manifest.stages:  # Each is judged as in its build, by what it and its needs hold.
        seen[stage.name] = {
            n: e for name in stage.depends for n, e in seen[name].items()
        } | stage.files
        exists = membership(seen[stage.name])
        present = (name for name in stage.files if name in names)
        traces += [t for n in present for t in find_traces(root, n, exists, stage.harmless_traces)]
    exists = membership(names)
    traces += [
        t for name in names if name not in listed for t in find_traces(root, name, exists, {})
    ]
    for name in names:
        is_software = name.startswith("bin/") or ".so" in name
        if is_software and name not in listed and (prefix := prefix_named_in(root, name)):
            traces.append(Trace(name, "own-path", f"{prefix}; `forgebuild copy` mends that"))
    return Audit(traces, needs_of(names, linkages(root, names)))
