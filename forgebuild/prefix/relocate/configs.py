"""Files that tell other programs where things are: pkg-config, CMake, make, libtool and Python."""

import os
import re
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path

from forgebuild.plan.builders.environment import FLUSH_FLAG, SEARCH_PATH_ROOM
from forgebuild.prefix.relocate.place import Place

# In the cache, since a function or macro may be called later, from any file and any scope.
_CMAKE_HEAD = """\
get_filename_component({variable} "${{CMAKE_CURRENT_LIST_FILE}}" REALPATH)
get_filename_component({variable} "${{{variable}}}/../{up}" ABSOLUTE)
set({variable} "${{{variable}}}" CACHE INTERNAL "")
"""
_CMAKE_TOKEN = re.compile(
    r"""(?P<literal>\#?\[(?P<level>=*)\[.*?\](?P=level)\]|\#[^\n]*)|(?P<space>\s+)|[()]"""
    r"""|"(?:\\.|[^\\"])*"|(?:\\.|[^\s()#"\\])+""",
    re.DOTALL,
)
# The bar marks the path's end. A copy that was taken out of the prefix relies on `activate`.
_MAKE_HEAD = """\
{variable} := $(realpath $(lastword $(MAKEFILE_LIST)))|
{variable} := $(if $(findstring /{name}|,$({variable})),$(subst /{name}|,,$({variable})),$(or \
$(FORGEBUILD_PREFIX),$(error {name} cannot find its prefix: source `activate` first)))
"""


def _pkg_config(text: str, place: Place) -> str:
    return place.with_prefix(text, f"${{pcfiledir}}/{place.up}")


def _cmake(text: str, place: Place) -> str:
    """Relocate what reads as CMake commands. A template of a C header is named `.cmake` too."""
    mark = "\ufeff" if text.startswith("\ufeff") else ""
    tokens = list(_CMAKE_TOKEN.finditer(text, len(mark)))
    outline, depth = "", 0
    for token in tokens:
        if token[0] == ")":
            depth -= 1
        if not depth and not (token["literal"] or token["space"]):
            outline += token[0] + " "
        if token[0] == "(":
            depth += 1
    is_whole = mark + "".join(token[0] for token in tokens) == text
    if not is_whole or not re.fullmatch(r"(\w+ \( \) )*", outline):
        return text
    value = f"${{{place.variable}}}"
    body = "".join(t[0] if t["literal"] else place.with_prefix(t[0], value) for t in tokens)
    if mark + body == text:
        return text
    return mark + _CMAKE_HEAD.format(variable=place.variable, up=place.up) + body


def _makefile(text: str, place: Place) -> str:
    body = place.with_prefix(text, f"$({place.variable})")
    if body == text or not re.fullmatch(r"[\w./+@-]+", place.name):
        return text
    return _MAKE_HEAD.format(variable=place.variable, name=place.name) + body


def _pythons_makefile(text: str, place: Place) -> str:
    """Relocate it, and drop the source folder, which only Python's own build would read."""
    return _makefile(text, place).replace(str(place.work), ".")


def _sysconfig(text: str, place: Place) -> str:
    body = place.with_prefix(text, "@PREFIX@").replace(str(place.work), ".")
    tail = Path(__file__).with_name("locate_prefix.py.in").read_text()
    return f"{body}\n\n{tail.format(up=place.up)}"


def _python_path(text: str, place: Place) -> str:
    """Make each line of a `.pth` file that is a folder of the prefix relative to the file."""
    lines = text.split("\n")
    return "\n".join(place.relative(line) if place.in_prefix(line) else line for line in lines)


def _plugin_descriptor(text: str, place: Place) -> str:
    """Blank a `.la` file's paths. libltdl then looks beside it, and leaves the rest to ld.so."""
    return re.sub(r"(?m)^(libdir|dependency_libs|relink_command)=.*", r"\1=''", text)


_REWRITERS: dict[str, Callable[[str, Place], str]] = {
    "*.pc": _pkg_config,
    "*.cmake": _cmake,
    "*.la": _plugin_descriptor,
    "*/site-packages/*.pth": _python_path,
    "*/_sysconfigdata*.py": _sysconfig,
    "*/python3*/config-*/Makefile": _pythons_makefile,
    **dict.fromkeys(("*/[Mm]akefile", "*/GNUmakefile", "*/Makeconf", "*.mk"), _makefile),
    **dict.fromkeys(("*/Makefile.inc", "*/Makefile.config", "*/make.inc"), _makefile),
}


def relocate_config(text: str, place: Place) -> str:
    for pattern, rewrite in _REWRITERS.items():
        if fnmatch(f"/{place.name}", pattern):
            return rewrite(without_build_flags(text, place), place)
    return text


def pkg_config_for_link(text: str, link: Place, target: Place) -> str:
    """Return a `.pc` file's text for a link elsewhere, which pkg-config would not follow."""
    way = link.relative(os.path.dirname(target.prefix / target.name))
    return text.replace("${pcfiledir}", f"${{pcfiledir}}/{way}")


def without_build_flags(text: str, place: Place) -> str:
    """Drop the flags that served only this build from a record of its flags."""
    text = text.replace(f"-Wl,-rpath,{SEARCH_PATH_ROOM}", "")
    text = re.sub(rf"{FLUSH_FLAG}\S*/flush\.a", "", text)
    return re.sub(rf"-f(file|debug)-prefix-map={re.escape(str(place.work))}=\.", "", text)
