"""What the files of a Python project say about it, without running any of them."""

import ast
import configparser
import email.parser
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from forgebuild.spec.document import Document
from forgebuild.system.errors import InputError

TOOLS_FOLDER = ".forge-tools"  # In the source of a pip stage: its build requirements.
_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".cu", ".f", ".f90", ".pyx", ".rs", ".i", ".s")
_NATIVE_BUILD_FILES = ("meson.build", "CMakeLists.txt")
_EXTENSIONS = ("ext_modules", "cffi_modules", "rust_extensions")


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
    is_certain: bool = True  # Whether any build of the project must agree with it.

    @classmethod
    def parse(cls, data: bytes) -> "Metadata":
        """Parse a wheel's METADATA or an sdist's PKG-INFO."""
        headers = re.split(rb"\r?\n\r?\n", data, maxsplit=1)[0]  # A long description follows.
        fields = email.parser.BytesHeaderParser().parsebytes(headers)
        name, version, python, kind = (
            str(fields.get(key, "")).strip()
            for key in ("Name", "Version", "Requires-Python", "Metadata-Version")
        )
        requires = (" ".join(str(each).split()) for each in fields.get_all("Requires-Dist", []))
        dynamic = {str(field).lower() for field in fields.get_all("Dynamic", [])}
        is_certain = (
            kind not in ("1.0", "1.1", "1.2", "2.0", "2.1") and "requires-dist" not in dynamic
        )
        return cls(name, version, tuple(requires), python, is_certain)


def build_system(tree: Path) -> BuildSystem | None:
    """Return the project's [build-system], or None if it has no such table."""
    table = _pyproject(tree).get("build-system")
    try:
        return None if table is None else msgspec.convert(table, BuildSystem)
    except msgspec.ValidationError as error:
        raise InputError(f"in its [build-system]: {error}", "Correct pyproject.toml.") from error


def is_project(tree: Path) -> bool:
    return (tree / "pyproject.toml").is_file() or (tree / "setup.py").is_file()


def compiles(tree: Path) -> bool:
    """Say whether it may compile code. Sources can be templates, as `x.pyx.in`, or generated."""
    return any(key in _setup_arguments(tree) for key in _EXTENSIONS) or any(
        path.name in _NATIVE_BUILD_FILES or any(s.lower() in _COMPILED for s in path.suffixes[-2:])
        for path in tree.rglob("*")
    )


def declared_metadata(tree: Path) -> Metadata | None:
    """Return what [project] says, or what an sdist recorded when it was made."""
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
            is_certain="version" in project or bool(found and found.is_certain),
        )
    listings = [*tree.glob("*.egg-info/requires.txt"), *tree.glob("*/*.egg-info/requires.txt")]
    if found and listings and not found.requires:
        return msgspec.structs.replace(found, requires=_egg_requirements(listings[0]))
    return found


def addressed_requirements(tree: Path) -> list[str]:
    """Return the requirements with a URL that the project's files spell out."""
    stated = declared_metadata(tree) or literal_metadata(tree)
    texts = (*(stated.requires if stated else ()), *(build_system(tree) or BuildSystem()).requires)
    return [text for text in texts if re.search(r"@\s*(git\+\w+|https?)://", text)]


def literal_metadata(tree: Path) -> Metadata | None:
    """Return what setup.py and setup.cfg say, if they spell the name and the requirements out."""
    given = _setup_arguments(tree)
    name, requires = given.get("name"), given.get("install_requires", [])
    extras, version = given.get("extras_require"), given.get("version")
    if not (isinstance(name, str) and isinstance(requires, list | tuple)):
        return None
    return Metadata(
        name,
        version if isinstance(version, str) and ":" not in version else "",
        _with_extras({"": requires} | (extras if isinstance(extras, dict) else {})),
        is_certain=False,
    )


def setup_requirements(tree: Path) -> list[str]:
    return list(_setup_arguments(tree).get("setup_requires") or ())


def setup_imports(tree: Path) -> set[str]:
    """Return the top-level modules that setup.py imports."""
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
    """Return the arguments of `setup()`. One that is computed is None."""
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
    """Flatten sections that are named as in setuptools: `extra`, `extra:marker` or `:marker`."""
    lines = []
    for heading, requirements in sections.items():
        extra, _, condition = heading.partition(":")
        for text in [requirements] if isinstance(requirements, str) else requirements:
            wanted, _, own = str(text).partition("; " if "://" in str(text) else ";")
            markers = [f"({each.strip()})" for each in (own, condition) if each.strip()]
            if extra:
                markers.append(f'extra == "{extra}"')
            lines.append(" ; ".join(filter(None, [wanted.strip(), " and ".join(markers)])))
    return tuple(lines)
