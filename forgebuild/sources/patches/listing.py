"""Writing a series' order into the user's TOML file, leaving the rest of it as it was."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import tomlkit

from forgebuild.spec.recipe import PatchTable
from forgebuild.system.files import flush, replacing
from forgebuild.system.text import to_bytes, to_text

Listed = Sequence[PatchTable]


def list_in_stack(file: Path, stage: str, old: Listed, new: Listed, version: str | None) -> None:
    document = _read(file)
    recipes = document.setdefault("recipe", tomlkit.table(is_super_table=True))
    is_inline = isinstance(recipes, tomlkit.items.InlineTable)
    table = recipes.setdefault(stage, tomlkit.inline_table() if is_inline else tomlkit.table())
    if version:
        table["version"] = version
    if list(new[: len(old)]) == list(old):
        # Only additions, so later changes to the recipe's own series still reach this stack.
        if added := new[len(old) :]:
            table.setdefault("extra_patches", tomlkit.array()).extend(map(_entry, added))
    else:
        table.pop("extra_patches", None)
        table["patches"] = _array(new)
    _write(file, document)


def list_in_recipe(file: Path, old: Listed, new: Listed) -> bool:
    """False, with nothing written, if a version or a condition supplies some of the series."""
    document = _read(file)
    if len(document.get("patches", ())) != len(old):
        return False
    document["patches"] = _array(new)
    _write(file, document)
    return True


def _array(patches: Listed) -> Any:
    array = tomlkit.array()
    array.extend(map(_entry, patches))
    return array.multiline(len(patches) > 1)


def _entry(patch: PatchTable) -> Any:
    plain = msgspec.structs.asdict(PatchTable(file=patch.file, strip=1))
    unusual = {k: v for k, v in msgspec.structs.asdict(patch).items() if v not in (plain[k], None)}
    if not unusual:
        return patch.file
    table = tomlkit.inline_table()
    table.update({"file": patch.file, **unusual})
    return table


def _read(file: Path) -> Any:
    return tomlkit.parse(to_text(file.read_bytes()))


def _write(file: Path, document: Any) -> None:
    with replacing(file.resolve()) as scratch:
        scratch.write_bytes(to_bytes(tomlkit.dumps(document)))
        scratch.chmod(file.stat().st_mode)
        flush(scratch)
