"""Telling a stage's own files from its dependencies' in the private prefix."""

import os
from pathlib import Path

from forgebuild.prefix.layout import RESERVED, Layout, collision
from forgebuild.system.errors import ForgeError
from forgebuild.system.trees import still_holds, walk


def added_files(prefix: Path, dependencies: Layout) -> list[str]:
    return sorted(name for name, _ in walk(prefix) if name not in dependencies)


def strays(build: Path, prefix: Path) -> list[Path]:
    """What CMake says that it installed, and is outside the prefix."""
    manifest = build / "install_manifest.txt"
    lines = manifest.read_bytes().splitlines() if manifest.exists() else []
    paths, inside = (Path(os.fsdecode(line)) for line in lines), prefix.resolve()
    return [path for path in paths if not path.parent.resolve().is_relative_to(inside)]


def require_only_additions(stage: str, prefix: Path, dependencies: Layout, since: int) -> None:
    """`since` is when the dependencies were last known to be right."""
    for name, item in dependencies.items():
        if not still_holds(f"{prefix}/{name}", item.entry, since):
            raise ForgeError(
                f"{stage} changed or removed {name}, which belongs to {item.owner}",
                f"Each path has one owner. Stop {stage} from installing it; the store is intact.",
            )
    for name in RESERVED:
        if (prefix / name).exists():
            raise collision(name, "forgebuild", stage)
