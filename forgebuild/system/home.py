"""The state folder, which holds downloads, work trees and the store."""

import errno
import glob
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from forgebuild.system.errors import ForgeError, InputError
from forgebuild.system.files import read_or_none, real_path, write_record
from forgebuild.system.lease import Owner, lease, live_owner
from forgebuild.system.stop import Stop

_ELSEWHERE = "Set FORGEBUILD_HOME to another folder."


def require_plain(what: str, folder: Path, hint: str) -> None:
    """Refuse a path with characters that make, libtool or linker flags would split or expand."""
    if found := re.search(r"[^\w./+@-]", str(folder)):
        raise InputError(
            f"{what} {folder} has {found.group()!r} in its path, which build systems cannot handle",
            hint,
        )


class Home(msgspec.Struct, frozen=True):
    root: Path

    @classmethod
    def locate(cls, data_area: str | None = None) -> "Home":
        """Find the state folder, by default in the first writable match of `data_area`.

        One that is in use comes first, or joining another group would hide all earlier builds.
        """
        areas = sorted(glob.glob(os.path.expandvars(data_area))) if data_area else []
        areas.sort(key=lambda area: not os.path.exists(f"{area}/forgebuild/home.json"))
        area = next((area for area in areas if os.access(area, os.W_OK)), None)
        data = area or os.environ.get("XDG_DATA_HOME") or "~/.local/share"
        chosen = os.environ.get("FORGEBUILD_HOME") or f"{data}/forgebuild"
        home = cls(real_path(chosen))
        read_or_none(home._marker, dict)  # Refuses a folder in a later format.
        return home

    @contextmanager
    def in_use(self, stop: Stop) -> Iterator[None]:
        """Keep `gc` away from the store. Each side shows itself, then looks for the other."""
        self._create()
        with lease(self.root / "users" / os.urandom(8).hex(), stop):
            while live_owner(self.root / "gc.lease"):
                stop.sleep(0.2)
            yield

    @contextmanager
    def collecting(self, stop: Stop) -> Iterator[None]:
        with lease(self.root / "gc.lease", stop):
            for path in self.root.glob("users/*"):
                if not live_owner(path):
                    path.unlink(missing_ok=True)
            yield

    def exists(self) -> bool:
        return self._marker.exists()

    def users(self) -> list[Owner]:
        return [owner for path in self.root.glob("users/*") if (owner := live_owner(path))]

    def _create(self) -> None:
        require_plain("the state folder", self.root, _ELSEWHERE + " The prefix may have any name.")
        try:
            if not self._marker.exists():
                write_record(self._marker, {})
        except OSError as error:
            kind = ForgeError if error.errno in (errno.ENOSPC, errno.EDQUOT) else InputError
            raise kind(
                f"cannot create the state folder {self.root}: {error.strerror}", _ELSEWHERE
            ) from error

    @property
    def _marker(self) -> Path:
        return self.root / "home.json"

    @property
    def downloads(self) -> Path:
        return self.root / "downloads"

    @property
    def repositories(self) -> Path:
        return self.root / "git"

    @property
    def work(self) -> Path:
        return self.root / "work"

    @property
    def prefix_cache(self) -> Path:
        """Private copies of stages that wait to be used again."""
        return self.work / "spare-copies"

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    @property
    def own_ccache(self) -> Path:
        return self.root / "ccache"

    @property
    def toolchains(self) -> Path:
        return self.root / "toolchains"

    @property
    def wheels(self) -> Path:
        return self.root / "wheels"

    @property
    def store(self) -> Path:
        return self.root / "store"

    @property
    def roots(self) -> Path:
        return self.root / "roots"

    @property
    def hosts(self) -> Path:
        return self.root / "hosts"

    @property
    def tests(self) -> Path:
        return self.root / "tests"

    @property
    def shell_edits(self) -> Path:
        """Copies of what users changed in `shell`. They are theirs, so `gc` leaves them."""
        return self.root / "shell-edits"

    @property
    def submissions(self) -> Path:
        return self.root / "submissions"
