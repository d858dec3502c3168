"""The compile cache: ccache, behind the script that every build gets as its $CC and $CXX.

That script works out each unit's key, and ccache stores by it: see wrapper/cache.sh.
"""

import os
import platform
import re
import shutil
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import msgspec

from forgebuild.spec.profile import Profile
from forgebuild.system import proc
from forgebuild.system.files import real_path
from forgebuild.system.home import Home
from forgebuild.system.programs import run_program

OLDEST_CCACHE = "4.7"
_OTHER_CACHES = ("ccache", "sccache")


class CompileCache(msgspec.Struct, frozen=True):
    program: str
    folder: Path
    max_size_gb: float

    def settings(self) -> dict[str, str]:
        """Return ccache's variables. They replace the user's and the system's configuration."""
        return {
            "CCACHE_CONFIGPATH": os.devnull,
            "CCACHE_DIR": str(self.folder),
            "CCACHE_MAXSIZE": f"{self.max_size_gb}G",
            "CCACHE_UMASK": proc.umask(),  # Builds run with 022, which would shut a group out.
            "CCACHE_NODIRECT": "1",
            "CCACHE_NOINODECACHE": "1",
        }


class Units(msgspec.Struct, frozen=True):
    """What became of the C and C++ units that went to the cache."""

    compiled: int = 0
    cached: int = 0
    refused: int = 0  # Of those compiled, the ones that it could not keep.
    read: int = 0  # How many bytes of the log these numbers cover.

    @property
    def in_cache(self) -> int:
        return self.compiled + self.cached - self.refused

    def __str__(self) -> str:
        return f"{self.compiled} compiled, {self.cached} from the cache"


def cache_folder(profile: Profile, home: Home) -> Path:
    return real_path(profile.cache.dir) if profile.cache.dir else home.cache


def wants_cache(profile: Profile) -> bool:
    """Tell whether to use the cache. A launcher that is a cache itself takes its place."""
    launcher = Path(profile.compiler.launcher[0]).name if profile.compiler.launcher else ""
    return profile.cache.enabled and launcher not in _OTHER_CACHES


def find_ccache(home: Home) -> str | None:
    """Return the host's ccache if it is recent enough, or else the one in the state folder."""
    from packaging.version import Version  # A build with no work needs no cache.

    own = home.own_ccache / platform.machine() / "bin/ccache"
    for program in filter(None, (shutil.which("ccache"), str(own))):
        found = re.search(r"version (\d+\.\d+)", run_program([program, "--version"]).stdout)
        if found and Version(found[1]) >= Version(OLDEST_CCACHE):
            return program
    return None


def open_cache(profile: Profile, home: Home, say: Callable[[str], None]) -> CompileCache | None:
    if not wants_cache(profile):
        return None
    folder = cache_folder(profile, home)
    without = "compiling without a cache, so a change compiles a whole stage again"
    if not (program := find_ccache(home)):
        advice = "Put one on PATH, or have `forgebuild fetch` get conda-forge's"
        say(f"{without}: there is no ccache {OLDEST_CCACHE} or newer. {advice}")
        return None
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        say(f"{without}: cannot create {folder}: {error.strerror}")
        return None
    if not os.access(folder, os.W_OK):
        say(f"{without}: {folder} cannot be written")
        return None
    return CompileCache(program, folder, profile.cache.max_size_gb)


def count_units(log: Path, before: Units | None = None) -> Units:
    """Count the lines of the wrapper's log, each of which begins with what became of a unit.

    Only what follows the count `before` is read.
    """
    before = before or Units()
    try:
        with log.open("rb") as stream:
            stream.seek(before.read)
            text = stream.read()
    except FileNotFoundError:
        return Units()
    text = text[: text.rfind(b"\n") + 1]
    outcomes = Counter(line.partition(b" ")[0] for line in text.splitlines())
    return Units(
        before.compiled + outcomes[b"compiled"] + outcomes[b"refused"],
        before.cached + outcomes[b"cached"],
        before.refused + outcomes[b"refused"],
        before.read + len(text),
    )
