"""What the files of a Python project say about it, without running any of them."""

import ast
import configparser
import email
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from packaging.version import InvalidVersion, Version

from forgebuild.spec.document import Document
from forgebuild.system.errors import InputError
from forgebuild.system.files import data_digest, file_digest
from forgebuild.system.programs import run_program

TOOLS_FOLDER = ".forge-tools"  # In the source of a pip stage: its build requirements.
_METADATA_FILES = ("pyproject.toml", "setup.cfg", "setup.py", "requirements.txt")
_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".cu", ".f", ".f90", ".pyx", ".rs", ".i", ".s")
_NATIVE_BUILD_FILES = ("meson.build", "CMakeLists.txt")
_EXTENSIONS = ("ext_modules", "cffi_modules", "rust_extensions")
_TAG_READERS = re.compile(r"scm|vcs|pdm", re.IGNORECASE)


class BuildSystem(msgspec.Struct, frozen=True, rename="kebab"):
    """The table of pyproject.toml. The defaults are those of PEP 517 and PEP 518."""

    requires: tuple[str, ...] = ("setuptools", "wheel")
    build_backend: str = "setuptools.build_meta:__legacy__"
    backend_path: tuple[str, ...] = ()


class Metadata(msgspec.Struct, frozen=True):
    name: str
    version: str  # Empty if only a build can tell.
    requires: tuple[str, ...]  # As in Requires-Dist, with extras as markers.
    requires_python: str = ""

    @classmethod
    def parse(cls, data: bytes) -> "Metadata":
        """From a wheel's METADATA or an sdist's PKG-INFO."""
        fields = email.message_from_bytes(data)
        name, version, python = (
            str(fields.get(key, "")).strip() for key in ("Name", "Version", "Requires-Python")
        )
        requires = (" ".join(str(each).split()) for each in fields.get_all("Requires-Dist", []))
        return cls(name, version, tuple(requires), python)


def metadata_digest(path: Path) -> str:
    """Hash a package file, or the files in which a folder usually states its requirements."""
    usual = [path / name for name in _METADATA_FILES] if path.is_dir() else [path]
    more = sorted([*path.glob("requirements*.txt"), *path.glob("requirements/*.txt")])
    digests = [file_digest(file) for file in usual if file.is_file()]
    return data_digest([data_digest(digests), *map(file_digest, more)])


def build_system(tree: Path) -> BuildSystem | None:
    """None if the project has no such table."""
    table = _pyproject(tree).get("build-system")
    try:
        return None if table is None else msgspec.convert(table, BuildSystem)
    except msgspec.ValidationError as error:
        raise InputError(f"in its [build-system]: {error}", "Correct pyproject.toml.") from error


def is_project(tree: Path) -> bool:
    return (tree / "pyproject.toml").is_file() or (tree / "setup.py").is_file()


def compiles(tree: Path) -> bool:
    """Whether it may. Its sources can be templates, as `x.pyx.in`, or come from a generator."""
    return any(key in _setup_arguments(tree) for key in _EXTENSIONS) or any(
        path.name in _NATIVE_BUILD_FILES or any(s.lower() in _COMPILED for s in path.suffixes[-2:])
        for path in tree.rglob("*")
    )


def reads_tags(build_requires: Iterable[str]) -> bool:
    """Whether one of these tools, such as setuptools-scm, takes the version from git's tags."""
    return any(map(_TAG_READERS.search, build_requires))


def checkout_version(folder: Path) -> str:
    """The version that git's tags give a working folder. Empty outside of git."""
    argv = ["git", "describe", "--tags", "--long", "--always", "--match=*[0-9]*"]
    said = run_program(argv, cwd=folder).stdout.strip()
    if parts := re.fullmatch(r"(.*)-(\d+)-g(\w+)", said):
        return tag_version(parts[1], int(parts[2]), parts[3])
    return tag_version("0.0", 1, said) if said else ""


def tag_version(tag: str, distance: int, commit: str) -> str:
    try:
        version = Version(re.sub(r"^\D*", "", tag))
    except InvalidVersion:
        version = Version("0.0")
    return f"{version.base_version}.post{distance}+g{commit[:7]}" if distance else str(version)


def declared_metadata(tree: Path) -> Metadata | None:
    """From [project], or from what an sdist recorded when it was made."""
    project = _pyproject(tree).get("project", {})
    recorded = tree / "PKG-INFO"
    found = Metadata.parse(recorded.read_bytes()) if recorded.is_file() else None
    dynamic = {"dependencies", "optional-dependencies"}.intersection(project.get("dynamic", ()))
    if "name" in project and not dynamic:
        extras = project.get("optional-dependencies", {})
        return Metadata(
            project["name"],
            project.get("version") or (found.version if found else ""),
            _with_extras({"": project.get("dependencies", [])} | extras),
            project.get("requires-python", ""),
        )
    if found and not found.requires:
        for listing in (
            *tree.glob("*.egg-info/requires.txt"),
            *tree.glob("*/*.egg-info/requires.txt"),
        ):
            return msgspec.structs.replace(found, requires=_egg_requirements(listing))
    return found


def literal_metadata(tree: Path) -> Metadata | None:
    """From setup.py and setup.cfg, if they spell the name and the requirements out."""
    given = _setup_arguments(tree)
    name, requires = given.get("name"), given.get("install_requires", [])
    extras, version = given.get("extras_require"), given.get("version")
    if not (isinstance(name, str) and isinstance(requires, list | tuple)):
        return None
    return Metadata(
        name,
        version if isinstance(version, str) and ":" not in version else "",
        _with_extras({"": requires} | (extras if isinstance(extras, dict) else {})),
    )


def setup_requirements(tree: Path) -> list[str]:
    return list(_setup_arguments(tree).get("setup_requires") or ())


def setup_imports(tree: Path) -> set[str]:
    """The top-level modules that setup.py imports."""
    names = []
    for node in _setup_nodes(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            names.append(node.module)
    return {name.partition(".")[0] for name in names}


def _pyproject(tree: Path) -> dict[str, Any]:
    path = tree / "pyproject.toml"
    return Document.read(path).fields if path.is_file() else {}


def _setup_nodes(tree: Path) -> Iterator[ast.AST]:
    with suppress(OSError, SyntaxError, ValueError):
        yield from ast.walk(ast.parse((tree / "setup.py").read_bytes()))


def _setup_arguments(tree: Path) -> dict[str, Any]:
    """An argument that is computed is None."""
    config = configparser.ConfigParser(interpolation=None)
    with suppress(configparser.Error, ValueError):
        config.read(tree / "setup.cfg", encoding="utf-8")
    found: dict[str, Any] = dict(config["metadata"]) if "metadata" in config else {}
    for key in ("install_requires", "setup_requires"):
        if text := config.get("options", key, fallback=""):
            found[key] = None if text.startswith("file:") else text.strip().splitlines()
    for node in _setup_nodes(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[-1] == "setup":
            for argument in node.keywords:
                key = argument.arg or "install_requires"  # `**more` may hold them.
                try:
                    found[key] = ast.literal_eval(argument.value)
                except (ValueError, TypeError):
                    found[key] = None
    return found


def _egg_requirements(listing: Path) -> tuple[str, ...]:
    sections: dict[str, list[str]] = {}
    heading = ""
    for line in filter(None, map(str.strip, listing.read_text("utf-8", "replace").splitlines())):
        if line.startswith("["):
            heading = line[1:-1]
        else:
            sections.setdefault(heading, []).append(line)
    return _with_extras(sections)


def _with_extras(sections: dict[str, Any]) -> tuple[str, ...]:
    """Each section is named as in setuptools: `extra`, `extra:marker` or `:marker`."""
    lines = []
    for heading, requirements in sections.items():
        extra, _, condition = heading.partition(":")
        for text in [requirements] if isinstance(requirements, str) else requirements:
            wanted, _, own = str(text).partition("; " if "://" in str(text) else ";")
            markers = [f"({each.strip()})" for each in (own, condition) if each.strip()]
            markers += [f'extra == "{extra}"'] if extra else []
            lines.append(" ; ".join(filter(None, [wanted.strip(), " and ".join(markers)])))
    return tuple(lines)
