"""Bytecode for packs and published copies, with which an import does not read the source file.

A stage's bytecode holds its source's hash, which is right after any kind of copy, but Python must
read the source to check it. On a parallel file system, those opens are what users wait for.

Here it gets the source's size and time instead, which Python has from a `stat` that it makes
anyway. Unchecked bytecode would be as quick, but a pack is writable once it is unpacked, and an
edit must count. The time comes from the source's checksum, so no other version of it has the same.
"""

import hashlib
import re
import struct

from msgspec.structs import replace

from forgebuild.prefix.inventory import Inventory
from forgebuild.sources.tidy import EARLIEST
from forgebuild.system.copying import in_parallel
from forgebuild.system.files import record_text
from forgebuild.system.trees import Contents

_BYTECODE = re.compile(r"(.*/)__pycache__/([^/]+?)\.cpython-\d+\w*(\.opt-\d)?\.pyc")
_CHECKED_HASH = struct.pack("<I", 0b11)


def with_timed_bytecode(inventory: Inventory) -> Inventory:
    """Return the inventory with other headers for its bytecode, and a manifest that lists those."""
    files, changed = inventory.files, inventory.changes.files

    def convert(pair: tuple[str, str]) -> tuple[Contents, dict[str, bytes]]:
        name, source = pair
        with open(inventory.origin(name), "rb", buffering=0) as stream:
            data = stream.read()
        if hashlib.sha256(data).hexdigest() != files[name].sha256:
            raise inventory.damage(name)
        if data[4:8] != _CHECKED_HASH:
            return {}, {}
        # Within 17 years, so before the pack's own time. Some file systems hold only even seconds.
        mtime = EARLIEST + 2 * int(files[source].sha256[:7], 16)
        head = data[:4] + struct.pack("<III", 0, mtime, files[source].size)
        digest = hashlib.sha256(head + data[len(head) :]).hexdigest()
        timed = replace(files[source], mtime=mtime)
        return {name: replace(files[name], sha256=digest), source: timed}, {name: head}

    as_built = {n for n, entry in files.items() if entry.kind == "file" and n not in changed}
    matches = (_BYTECODE.fullmatch(name) for name in files if name.endswith(".pyc"))
    pairs = [(found[0], f"{found[1]}{found[2]}.py") for found in matches if found]
    entries: Contents = {}
    heads: dict[str, bytes] = {}
    for new_entries, head in in_parallel(convert, [p for p in pairs if as_built.issuperset(p)]):
        entries |= new_entries
        heads |= head
    if not heads:
        return inventory
    stages = tuple(
        replace(stage, files={name: entries.get(name, old) for name, old in stage.files.items()})
        for stage in inventory.manifest.stages
    )
    manifest = replace(inventory.manifest, stages=stages)
    return replace(
        inventory,
        manifest=manifest,
        manifest_text=record_text(manifest),
        files=files | entries,
        heads=heads,
    )
