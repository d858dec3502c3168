"""What a prefix has to know of Python: which files make one package, and how it starts."""

import ast
import csv
import os
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

_METADATA = re.compile(r"(.*/site-packages)/([^/-]+)[^/]*\.(dist|egg)-info(/|$)")
_PACKAGE_FILE = re.compile(r"lib[^/]*/python[^/]+/site-packages/(?![^/]*-info(/|$))")
_INIT = re.compile(r"(.*)/(?:__init__\.py|__pycache__/__init__\.[\w.-]+\.pyc)")
_STRAY = re.compile(
    r".*/site-packages/((tests?|docs?|examples?|benchmarks?)/|[A-Z]{3,}[\w-]*(\.(md|rst|txt))?$)"
)
_NAMESPACE_WORDS = {
    *("pkgutil", "extend_path", "pkg_resources", "declare_namespace"),
    *("__import__", "__name__", "__path__", "ImportError"),
}
_LANDMARK = re.compile(r"(lib/python3\.\w+)/os\.py")
# Python runs each line of a .pth file that starts with `import`.
_STARTUP = """\
# Packages in ~/.local come after the stack's own.
import site, sys; site.USER_SITE in sys.path and (sys.path.remove(site.USER_SITE), \
sys.path.append(site.USER_SITE))
# A venv that is made through a link to Python must name the real one, to find its library.
import os, sys; sys._base_executable = os.path.join(sys.base_prefix, "bin", \
os.path.basename(os.path.realpath(sys.executable))) if sys.executable and \
sys.prefix == sys.base_prefix and os.path.dirname(os.path.dirname(sys.executable)) != sys.prefix \
else sys._base_executable
"""


def startup_files(names: Collection[str]) -> dict[str, bytes]:
    """A `.pth` file for each CPython among these files. It works with or without `activate`."""
    libraries = (found[1] for name in names if (found := _LANDMARK.fullmatch(name)))
    folders = (f"{library}/site-packages" for library in libraries)
    return {f"{f}/forgebuild.pth": _STARTUP.encode() for f in folders if f not in names}


def may_share(name: str, first: Path, second: Path, *, is_equal: bool) -> bool:
    """Whether two trees may both hold this file, as the packages of one namespace do."""
    if not _PACKAGE_FILE.match(name):
        return False
    init = _INIT.fullmatch(name)
    files = [root / init[1] / "__init__.py" for root in (first, second)] if init else []
    return (
        is_equal
        or is_stray(name)
        or (bool(files) and all(f.is_file() and marks_namespace(f.read_bytes()) for f in files))
    )


def is_stray(name: str) -> bool:
    """Say whether this is a top-level `tests` folder or README, which packages ship by mistake."""
    return bool(_STRAY.match(name))


def marks_namespace(code: bytes) -> bool:
    """Whether an `__init__.py` does nothing but make its folder a package that others add to."""
    try:
        nodes = list(ast.walk(ast.parse(code)))
    except (SyntaxError, ValueError):
        return False
    words = {getattr(node, key, None) for node in nodes for key in ("id", "name", "attr", "module")}
    return words - {None} <= _NAMESPACE_WORDS


def users_files(root: Path, ours: Collection[str], is_ours: Callable[[str], bool]) -> set[str]:
    """The files of the packages that the user installed beside, or in place of, `ours`."""
    sites = {project[0] for name in ours if "-info" in name and (project := _project(name))}
    paths = (path for site in sites for path in (root / site).glob("*.dist-info/RECORD"))
    records = (str(path.relative_to(root)) for path in paths)
    return {name for r in records if not is_ours(r) for name in recorded_files(root, r)}


def rival_packages(
    root: Path, wanted: Collection[str], arriving: Collection[str], is_ours: Callable[[str], bool]
) -> Iterator[tuple[str, list[str]]]:
    """Each package that the user installed in place of a wanted one, with its files.

    That is another version of it, or a fork that owns a file which is about to be replaced.
    """
    projects = {_project(name) for name in wanted if "-info" in name} - {None}
    for site in sorted({project[0] for project in projects if project}):
        for path in sorted((root / site).glob("*.dist-info/RECORD")):
            if not is_ours(record := str(path.relative_to(root))):
                files = recorded_files(root, record)
                if _project(record) in projects or any(name in arriving for name in files):
                    yield (
                        path.parent.stem,
                        [n for name in files for n in with_bytecode(root, name)],
                    )


def second_versions(listed: Collection[str], added: Collection[str]) -> list[str]:
    """The metadata folders of added packages that the manifest has under another version."""
    ours = {found[0].rstrip("/") for name in listed if (found := _METADATA.match(name))}
    theirs = {found[0].rstrip("/") for name in added if (found := _METADATA.match(name))}
    projects = set(map(_project, ours))
    return sorted(folder for folder in theirs - ours if _project(folder) in projects)


def _project(name: str) -> tuple[str, str] | None:
    found = _METADATA.match(name)
    return (found[1], re.sub(r"[_.]+", "_", found[2]).lower()) if found else None


def recorded_files(root: Path, record: str) -> list[str]:
    """The files in the prefix that a package's RECORD lists. The RECORD itself comes last."""
    site = os.path.dirname(os.path.dirname(record))
    rows = csv.reader(os.fsdecode((root / record).read_bytes()).splitlines())
    names = (os.path.normpath(os.path.join(site, row[0])) for row in rows if row)
    return [*(n for n in names if n != record and not n.startswith(("/", "../", ".forge"))), record]


def with_bytecode(root: Path, name: str) -> list[str]:
    """Bytecode from a later import would keep the package's folders, and so keep it importable."""
    path = root / name
    cached = (
        (path.parent / "__pycache__").glob(f"{path.stem}.*.pyc") if path.suffix == ".py" else ()
    )
    return [*(str(each.relative_to(root)) for each in cached), name]
