"""Files that tell other builds where things are: pkg-config, CMake, make and Python's sysconfig."""

import re
from collections.abc import Callable
from fnmatch import fnmatch

from forgebuild.builders.environment import FLUSH_FLAG, SEARCH_PATH_ROOM
from forgebuild.relocate.place import Place

_SYSCONFIG_TAIL = """

def _locate_prefix():
    import os

    prefix = os.path.normpath(os.path.join(os.path.dirname(os.path.realpath(__file__)), {up!r}))
    quoted = prefix
    if not all(c.isalnum() or c in "/._+-@" for c in prefix):
        quoted = "'" + prefix.replace("'", "'\\"'\\"'") + "'"
    for name, value in build_time_vars.items():
        if isinstance(value, str) and "@PREFIX@" in value:
            is_one_path = value.startswith("@PREFIX@") and " " not in value
            build_time_vars[name] = value.replace("@PREFIX@", prefix if is_one_path else quoted)


_locate_prefix()
del _locate_prefix
"""


def _pkg_config(text: str, place: Place) -> str:
    return re.sub(place.prefix_pattern, f"${{pcfiledir}}/{place.up}", text)


def _cmake(text: str, place: Place) -> str:
    return re.sub(place.prefix_pattern, f"${{CMAKE_CURRENT_LIST_DIR}}/{place.up}", text)


def _makefile(text: str, place: Place) -> str:
    definition = f"forge_prefix := $(abspath $(dir $(lastword $(MAKEFILE_LIST))){place.up})\n"
    return definition + re.sub(place.prefix_pattern, "$(forge_prefix)", text)


def _sysconfig(text: str, place: Place) -> str:
    return re.sub(place.prefix_pattern, "@PREFIX@", text) + _SYSCONFIG_TAIL.format(up=place.up)


_REWRITERS: dict[str, Callable[[str, Place], str]] = {
    "*.pc": _pkg_config,
    "*.cmake": _cmake,
    "Makefile": _makefile,
    "*.mk": _makefile,
    "_sysconfigdata*.py": _sysconfig,
}


def relocate_config(text: str, place: Place) -> str:
    for pattern, rewrite in _REWRITERS.items():
        if fnmatch(place.path.name, pattern):
            text = without_build_flags(rewrite(text, place), place)
            # make's and Python's files record the source folder, but never read it. Others would.
            return text if pattern in ("*.pc", "*.cmake") else text.replace(str(place.work), ".")
    return text


def without_build_flags(text: str, place: Place) -> str:
    """Drop the flags that served only this build from a record of its flags."""
    text = text.replace(f"-Wl,-rpath,{SEARCH_PATH_ROOM}", "")
    text = re.sub(rf"{FLUSH_FLAG}\S*/flush\.a", "", text)
    return re.sub(rf"-f(file|debug)-prefix-map={re.escape(str(place.work))}=\.", "", text)
