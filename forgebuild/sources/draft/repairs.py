"""What a project needs because it was written for older compilers, or to be installed by root."""

import platform
import re
import shlex
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from forgebuild.sources.draft.project import read

_MAKEFILES = ("[Mm]akefile*", "GNUmakefile", "*.mk")
_INSTALLS = r"(^|[[:space:]@;-])(install[[:space:]]|[$][({]INSTALL)|^INSTALL[A-Z_]*[[:space:]:?+]*="
# What a Makefile may hold, and the sed script that takes it out.
_EDITS = (
    (
        r"(?m)([\s@;-](install[ \t]|\$[({]INSTALL)|^INSTALL[A-Z_]*[ \t:?+]*=)(.*[ \t])?-[og] ",
        f"/{_INSTALLS}/ s/[[:space:]]-[og] +[^ ]+//g",
    ),
    (r"(?m)^\t[@-]*ch(own|grp) ", r"s/^(\t[@-]*)ch(own|grp) /\1: /"),
    (r"(?m)^(\t[@-]*)(/s?bin/)?ldconfig\b", r"s,^(\t[@-]*)(/s?bin/)?ldconfig\b,\1:,"),
    (r"(?m)[ \t=]-Werror([ \t]|$)", "s/-Werror([[:space:]]|$)/ /g"),
)
_AUTOTOOLS_FILES = (
    "find . -name '*.m4' -o -name 'configure*' -o -name '*.am' -o -name '*.in' |\n"
    "    xargs -d '\\n' touch -r configure"
)


def year_of(tree: Path, *suffixes: str) -> int | None:
    """When the last of these source files was changed. None if there is none."""
    times = [p.lstat().st_mtime for p in tree.rglob("*") if p.suffix in suffixes]
    return datetime.fromtimestamp(max(times), UTC).year if times else None


def flags_of_its_time(tree: Path) -> dict[str, list[str]]:
    """The defaults that GCC had then: 10 stopped merging variables, and 11 took up C++17."""
    c, cxx = year_of(tree, ".c"), year_of(tree, ".cc", ".cpp", ".cxx", ".C")
    return {
        "cflags": ["-fcommon"] if c and c < 2021 else [],
        "cxxflags": ["-std=gnu++14", "-fpermissive"] if cxx and cxx < 2017 else [],
    }


def edits(folder: Path) -> Iterator[str]:
    """Commands that take out of its Makefiles what only root may do, and -Werror."""
    makefiles = {
        str(path.relative_to(folder)): read(path)
        for depth in range(3)
        for pattern in _MAKEFILES
        for path in sorted(folder.glob("*/" * depth + pattern))
        if path.is_file()
    }
    for pattern, script in _EDITS:
        if names := [name for name, text in makefiles.items() if re.search(pattern, text)]:
            yield f"sed -E -i {shlex.quote(script)} {shlex.join(names)}"


def autotools_repairs(folder: Path, is_edited: bool) -> Iterator[str]:
    """Commands for a configure script that came with the source. They follow the `edits`."""
    inputs = [path for name in ("configure.ac", "configure.in") if (path := folder / name).exists()]
    pairs = [(path, folder / made) for path in inputs for made in ("configure", "aclocal.m4")]
    pairs += [(path, path.with_suffix(".in")) for path in folder.rglob("Makefile.am")]
    pairs += [(folder / "aclocal.m4", folder / made) for made in ("configure", "Makefile.in")]
    is_stale = is_edited or any(
        a.exists() and b.exists() and a.stat().st_mtime > b.stat().st_mtime for a, b in pairs
    )
    if is_stale and (folder / "Makefile.am").exists():
        yield _AUTOTOOLS_FILES  # Or make would ask for the very version that generated them.
    for path in sorted(folder.glob("**/config.sub")):
        if path.is_file() and platform.machine() not in read(path):
            to = shlex.quote(str(path.parent.relative_to(folder)))
            yield f'cp -f "$(automake --print-libdir)"/config.{{guess,sub}} {to}'
