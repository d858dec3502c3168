"""Continuing a tree whose journal has no identity, as forgebuild 0.1 wrote them.

That release also reused a tree after a change, so only one that has seen no change is trusted.
"""

from msgspec.structs import replace

from forgebuild.plan.keys import Inputs
from forgebuild.stage.workdir.inflight import Watch, last_baseline, last_note
from forgebuild.stage.workdir.journal import Identity, JournalWriter
from forgebuild.system.files import data_digest, read_hint


def adopt_old_tree(writer: JournalWriter, identity: Identity, inputs: Inputs) -> None:
    journal, slot = writer.journal, writer.slot
    source = data_digest([inputs["sources"], inputs["patches"]])
    dependencies = data_digest([inputs["dependencies"], identity.tools])
    if journal.identity or (journal.source, journal.dependencies) != (source, dependencies):
        return
    log = slot.log.read_bytes() if slot.log.exists() else b""
    if log.count(b": patch\n") != 1 or b": install\n" in log:
        return
    baseline, listing = last_baseline(slot), read_hint(slot.notes / "source.json", dict)
    if not (baseline and listing and last_note(slot)):
        return
    sources = frozenset(f"source/{name}" for name in listing["files"]) & baseline.files
    Watch(slot, writer.lease).note_baseline(replace(baseline, sources=sources))
    writer.set_identity(identity)
