"""The kinds of pack, which a file's suffix chooses."""

from pathlib import Path
from typing import Literal

from forgebuild.system.errors import InputError

Format = Literal["tar", "gzip", "zstd", "squashfs", "sif"]
SUFFIXES: dict[str, Format] = {
    ".tar": "tar",
    ".tar.gz": "gzip",
    ".tgz": "gzip",
    ".tar.zst": "zstd",
    ".squashfs": "squashfs",
    ".sqfs": "squashfs",
    ".sqsh": "squashfs",
    ".sif": "sif",
}
EPOCH = 946684800  # 2000: the time of a pack's files, and later than any that bytecode relies on.


def format_of(pack: Path) -> Format:
    for suffix, kind in SUFFIXES.items():
        if pack.name.lower().endswith(suffix):
            return kind
    raise InputError(
        f"{pack}: its suffix names no kind of pack", f"Use one of {', '.join(SUFFIXES)}."
    )
