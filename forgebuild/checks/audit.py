"""What ties a tree to a place or to a machine."""

from dataclasses import dataclass
from pathlib import Path

from forgebuild.prefix.inventory import files_in, prefix_named_in
from forgebuild.prefix.manifest import Manifest
from forgebuild.prefix.needs import Needs, linkages, needs_of
from forgebuild.relocate.traces import Trace, find_traces, membership


@dataclass(frozen=True)
class Audit:
    traces: list[Trace]
    needs: Needs


def audit(root: Path, manifest: Manifest) -> Audit:
    """The files themselves are read, so what the user added is covered too."""
    names = files_in(root)
    exists, listed = membership(names), manifest.files
    allowed = {name: stage.harmless_traces for stage in manifest.stages for name in stage.files}
    traces = [t for name in names for t in find_traces(root, name, exists, allowed.get(name, {}))]
    for name in names:
        is_software = name.startswith("bin/") or ".so" in name
        if is_software and name not in listed and (prefix := prefix_named_in(root, name)):
            traces.append(Trace(name, "own-path", f"{prefix}; `forgebuild copy` mends that"))
    return Audit(traces, needs_of(names, linkages(root, names)))
