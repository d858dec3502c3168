"""What a source tree says of itself, read from its files without running any."""

import re
from pathlib import Path

from forgebuild.system.files import to_text

_VERSION = r"v?(\d+(?:\.\d+)+[\w.+-]*)"
_DECLARATIONS = (
    ("PKG-INFO", rf"^Version: {_VERSION}"),
    ("pyproject.toml", rf"""^version\s*=\s*["']{_VERSION}"""),
    ("setup.cfg", rf"^version\s*=\s*{_VERSION}"),
    ("setup.py", rf"""\bversion\s*=\s*["']{_VERSION}["']"""),
    ("CMakeLists.txt", rf"""(?i:\bproject)\s*\([^)]*?\bVERSION\s+"?{_VERSION}"""),
    ("meson.build", rf"\bproject\s*\([^)]*?\bversion\s*:\s*'{_VERSION}"),
    ("configure.ac", rf"AC_INIT\([^,]*,\s*\[?{_VERSION}"),
    ("Makefile", rf"^VERSION\s*[:?]?=\s*{_VERSION}"),
    *((name, rf"\A\s*{_VERSION}") for name in ("VERSION", "VERSION.txt", "version.txt")),
)
_ASKS_GIT = (
    r"setuptools.scm|use_scm_version|hatch.vcs|versioneer|versioningit|dynamic.versioning|"
    r"git-version-gen|vcs_tag|git_describe|(?i:git)\W*(\w+\W+)?describe"
)


def read(path: Path) -> str:
    """Return a file's text, or nothing if there is no such file."""
    return to_text(path.read_bytes(), errors="replace") if path.is_file() else ""


def read_all(tree: Path, name: str) -> str:
    """Return the text of every file of this name near the top, without comment lines."""
    paths = (path for depth in range(3) for path in sorted(tree.glob("*/" * depth + name)))
    return re.sub(r"(?m)^\s*#.*", "", "\n".join(map(read, paths))).replace("\\\n", " ")


def declared_version(tree: Path) -> str | None:
    found = (re.search(pattern, read(tree / file), re.MULTILINE) for file, pattern in _DECLARATIONS)
    return next((each[1] for each in found if each), None)


def asks_git_for_version(tree: Path) -> bool:
    return any(re.search(_ASKS_GIT, read(tree / file)) for file, _ in _DECLARATIONS)
