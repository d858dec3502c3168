"""What a prefix has to know of Python: which files make one package, and how it starts."""

import ast
import csv
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from forgebuild.system.files import read_bytes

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


def startup_files(names: Collection[str]) -> dict[str, bytes]:
    """Return a `.pth` file for each CPython among these files. It works without `activate` too."""
    libraries = (found[1] for name in names if (found := _LANDMARK.fullmatch(name)))
    folders = (f"{library}/site-packages" for library in libraries)
    text = (Path(__file__).parent / "activation/forgebuild.pth").read_bytes()
    return {f"{folder}/forgebuild.pth": text for folder in folders if folder not in names}


def may_share(name: str, first: Path, second: Path, *, is_equal: bool) -> bool:
    """Return whether two trees may both hold this file, as the packages of one namespace do."""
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
    """Return whether an `__init__.py` only makes its folder a package that others add to."""
    try:
        nodes = list(ast.walk(ast.parse(code)))
    except (SyntaxError, ValueError):
        return False
    words = {getattr(node, key, None) for node in nodes for key in ("id", "name", "attr", "module")}
    return words - {None} <= _NAMESPACE_WORDS


def users_files(root: Path, ours: Collection[str], is_ours: Callable[[str], bool]) -> set[str]:
    """Return the files of the packages that the user installed beside, or in place of, `ours`."""
    sites = {project[0] for name in ours if "-info" in name and (project := _project(name))}
    paths = (path for site in sites for path in (root / site).glob("*.dist-info/RECORD"))
    records = (str(path.relative_to(root)) for path in paths)
    return {name for r in records if not is_ours(r) for name in recorded_files(root, r)}


def rival_packages(
    root: Path, wanted: Collection[str], arriving: Collection[str], is_ours: Callable[[str], bool]
) -> Iterator[tuple[str, list[str]]]:
    """Yield each package that the user installed in place of a wanted one, with its files.

    That is another version of it, or a fork that owns a file which is about to be replaced.
    """
    projects = {_project(name) for name in wanted if "-info" in name} - {None}
    for site in sorted({project[0] for project in projects if project}):
        for path in sorted((root / site).glob("*.dist-info/RECORD")):
            if not is_ours(record := str(path.relative_to(root))):
                files = recorded_files(root, record)
                if _project(record) in projects or any(name in arriving for name in files):
                    yield path.parent.stem, [*bytecode_of(root, files), *files]


def second_versions(listed: Collection[str], added: Collection[str]) -> list[str]:
    """Return the metadata folders of added packages that the manifest has in another version."""
    ours = {found[0].rstrip("/") for name in listed if (found := _METADATA.match(name))}
    theirs = {found[0].rstrip("/") for name in added if (found := _METADATA.match(name))}
    projects = set(map(_project, ours))
    return sorted(folder for folder in theirs - ours if _project(folder) in projects)


def _project(name: str) -> tuple[str, str] | None:
    found = _METADATA.match(name)
    return (found[1], re.sub(r"[_.]+", "_", found[2]).lower()) if found else None


def recorded_files(root: Path, record: str) -> list[str]:
    """Return the files in the prefix that a package's RECORD lists, and last the RECORD itself."""
    site = os.path.dirname(os.path.dirname(record))
    rows = csv.reader(os.fsdecode((root / record).read_bytes()).splitlines())
    names = (os.path.normpath(os.path.join(site, row[0])) for row in rows if row)
    return [*(n for n in names if n != record and not n.startswith(("/", "../", ".forge"))), record]


def files_of_wheels(
    root: Path, names: Iterable[str], is_wanted: Callable[[bytes], bool]
) -> set[str]:
    """Return the files of the installed wheels that are wanted, as their WHEEL files show."""
    files: set[str] = set()
    for name in (name for name in names if name.endswith(".dist-info/WHEEL")):
        record = f"{os.path.dirname(name)}/RECORD"
        if (root / record).is_file() and is_wanted(read_bytes(root / name) or b""):
            files.update(recorded_files(root, record))
    return files


def bytecode_of(root: Path, names: Iterable[str]) -> list[str]:
    """Return the cached bytecode of those of these files that are Python modules."""
    stems = {name.removesuffix(".py") for name in names if name.endswith(".py")}
    found = []
    for folder in sorted(set(map(os.path.dirname, stems))):
        cache = os.path.join(folder, "__pycache__")
        if (root / cache).is_dir():
            for child in os.listdir(root / cache):
                stem = os.path.join(folder, child.partition(".")[0])
                if child.endswith(".pyc") and stem in stems:
                    found.append(f"{cache}/{child}")
    return found


def is_bytecode(name: str) -> bool:
    """Return whether this is a cache that Python may rewrite, and that is nobody's work."""
    return name.endswith(".pyc") and os.path.dirname(name).endswith("__pycache__")


def is_software(name: str) -> bool:
    """Return whether this is where installers such as pip put their files."""
    return name.startswith(("bin/", "include/", "lib/", "lib64/", "libexec/", "sbin/", "share/"))
