"""The part of the release notes that says where each stage came from."""

from forgebuild.evidence.report.notes import Section
from forgebuild.prefix.manifest import History, Manifest, Origin


def origins_section(manifest: Manifest, history: History) -> Section:
    rows = tuple(
        (name, origin.host, _route(origin), _units(origin))
        for name, origin in history.stages.items()
    )
    text = "" if rows else "It is not recorded."
    if names := ", ".join(manifest.developed):
        text = f"{names} came from --develop, and may differ from a clean build."
    heading = ("Stage", "Built on", "Taken from", "Units")
    return Section("Where each stage came from", text, heading, rows)


def _route(origin: Origin) -> str:
    if not origin.taken_from:
        return "no remote"
    checked = f"signed by {origin.signed_by}" if origin.signed_by else "no signature checked"
    return f"{origin.taken_from}, {checked}"


def _units(origin: Origin) -> str:
    if not (origin.compiled or origin.cached):
        return ""
    return f"{origin.compiled} compiled, {origin.cached} from the cache"
