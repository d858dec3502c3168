"""The compile cache: ccache, behind the script that every build gets as its $CC and $CXX.

It runs in the preprocessor's mode. The direct mode is quicker, but gives a stale object when a
new header hides an old one, so the script allows it only where it has ruled that out.
"""

import os
import platform
import re
import shutil
from collections.abc import Callable
from pathlib import Path

import msgspec
from packaging.version import Version

from forgebuild.spec.profile import Profile
from forgebuild.system.files import real_path
from forgebuild.system.home import Home
from forgebuild.system.programs import run_program

OLDEST_CCACHE = "4.7"
_OTHER_CACHES = ("ccache", "sccache")
# The first two let it take units that use a precompiled header. Files are known by their content.
_SLOPPINESS = "pch_defines,time_macros,include_file_mtime,include_file_ctime"


class CompileCache(msgspec.Struct, frozen=True):
    program: str
    folder: Path
    max_size_gb: float

    def settings(self) -> dict[str, str]:
        """ccache's variables. They replace the user's and the system's configuration."""
        return {
            "CCACHE_CONFIGPATH": os.devnull,
            "CCACHE_DIR": str(self.folder),
            "CCACHE_MAXSIZE": f"{self.max_size_gb}G",
            "CCACHE_UMASK": _umask(),  # Builds run with 022, which would shut a group out.
            "CCACHE_NODIRECT": "1",
            "CCACHE_NOHASHDIR": "1",
            "CCACHE_PCH_EXTSUM": "1",
            "CCACHE_SLOPPINESS": _SLOPPINESS,
        }


class Units(msgspec.Struct, frozen=True):
    """What became of the C and C++ units that went to the cache."""

    compiled: int = 0
    cached: int = 0
    refused: int = 0  # Of those compiled, the ones that it could not keep.
    read: int = 0  # How many bytes of the log these numbers cover.

    def __str__(self) -> str:
        return f"{self.compiled} compiled, {self.cached} from the cache"


def cache_folder(profile: Profile, home: Home) -> Path:
    return real_path(profile.cache.dir) if profile.cache.dir else home.cache


def wants_cache(profile: Profile) -> bool:
    """A launcher that is a cache itself takes this one's place."""
    launcher = Path(profile.compiler.launcher[0]).name if profile.compiler.launcher else ""
    return profile.cache.enabled and launcher not in _OTHER_CACHES


def find_ccache(home: Home) -> str | None:
    """The host's where it is recent enough, and otherwise the one that forgebuild has installed."""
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
    """From ccache's log of statistics, which has a comment and then some counters for each call.

    Only what follows the count `before` is read.
    """
    before = before or Units()
    try:
        with log.open("rb") as stream:
            stream.seek(before.read)
            text = stream.read()
    except FileNotFoundError:
        return Units()
    calls = (b"\n" + text).split(b"\n# ")[1:]
    cached = sum(bool(re.search(rb"\n(direct|preprocessed)_cache_hit", call)) for call in calls)
    kept = sum(b"\ncache_miss" in call or b"\nrecache" in call for call in calls)
    failed = sum(b"\ncompile_failed" in call or b"\npreprocessor_error" in call for call in calls)
    refused = len(calls) - cached - kept - failed
    return Units(
        before.compiled + kept + refused,
        before.cached + cached,
        before.refused + refused,
        before.read + len(text),
    )


def _umask() -> str:
    """Read from /proc, since asking for it by a call would change it for other threads."""
    found = re.search(r"Umask:\s*(\d+)", Path("/proc/self/status").read_text())
    return found[1] if found else "022"
