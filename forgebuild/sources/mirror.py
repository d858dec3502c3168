"""A folder of sources that can be carried to a machine with no network.

`files/<sha256>` are the downloads and LFS files. `git/` is one bare repository with every commit
that is needed, whichever repository it came from.
`forge.lock` has the pins that the sources were fetched for.
"""

import os
from pathlib import Path

import msgspec

from forgebuild.system.errors import InputError
from forgebuild.system.files import read_record, record_text, write_record


class Mirror(msgspec.Struct, frozen=True):
    root: Path

    @classmethod
    def open(cls, root: Path) -> "Mirror":
        if read_record(root / "mirror.json", dict) is None:
            raise InputError(
                f"{root} is not a mirror", "Fill one with `forgebuild fetch STACK --mirror DIR`."
            )
        return cls(root)

    @classmethod
    def create(cls, root: Path) -> "Mirror":
        if read_record(root / "mirror.json", dict) is None:
            if os.path.lexists(root) and (not root.is_dir() or any(root.iterdir())):
                raise InputError(
                    f"{root} is not empty, and is not a mirror", "Choose a new or empty folder."
                )
            write_record(root / "mirror.json", {})
        return cls(root)

    def file(self, sha256: str) -> Path:
        return self.root / "files" / sha256

    @property
    def repository(self) -> Path:
        return self.root / "git"

    @property
    def lock(self) -> Path:
        return self.root / "forge.lock"


def is_mirror(folder: Path) -> bool:
    """Tell a mirror by the content of its mark, since a source may have a file of that name."""
    mark = folder / "mirror.json"
    return os.path.isfile(mark) and mark.read_bytes() == record_text({}).encode()
