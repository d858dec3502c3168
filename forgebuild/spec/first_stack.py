"""`init`: a first forge.toml, from the files that a Python project already has."""

import json
import os
import re
import shlex
import unicodedata
from contextlib import suppress
from pathlib import Path

import msgspec
import tomlkit
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from forgebuild.spec.catalog import Catalog
from forgebuild.spec.document import Document
from forgebuild.spec.pip_list import conversion_advice
from forgebuild.spec.project_lists import PyProject
from forgebuild.spec.selection import PROJECT_FILE
from forgebuild.spec.versions import is_numbered, order
from forgebuild.system.errors import InputError
from forgebuild.system.files import to_text, write_durably

# The first of these that exists is the project's own list. Others are for tests and the like.
_OWN_LISTS = (
    *("pylock.toml", "requirements.txt", "requirements.in"),
    *(f"requirements/{name}.txt" for name in ("requirements", "base", "main", "common", "prod")),
)
_ANY_LIST = ("pylock.*.toml", "*requirements*.txt", "requirements/*.txt")
_OTHER_TOOLS = ("uv.lock", "pdm.lock", "poetry.lock", "Pipfile", "environment*.y*ml", "conda*.y*ml")


class Draft(msgspec.Struct, frozen=True):
    text: str
    notes: list[str]  # What the user should know or do.


def write_first_stack(folder: Path) -> Draft:
    path = folder / PROJECT_FILE
    if os.path.lexists(path):
        raise InputError(f"{path} exists already", "Edit it, or remove it to start again.")
    draft = draft_stack(folder)
    write_durably(path, draft.text)
    return draft


def draft_stack(folder: Path) -> Draft:
    pyproject = _read_pyproject(folder / "pyproject.toml")
    listed = _own_list(folder)
    python, notes = _choose_python(
        _pinned_python(folder), _python_bounds(folder, pyproject, listed)
    )
    lines = _pip_lines(folder, pyproject, listed)

    document = tomlkit.document()
    document["name"] = _stack_name(pyproject.project.name if pyproject.project else "", folder)
    document["extends"] = "starter"
    document["extends"].comment("`forgebuild list` shows the stacks that compile more.")
    if python:
        document["stages"] = [f"python@{python}"]
    document["pip"] = lines
    if optional := _optional_lines(folder, pyproject, listed):
        document.add(tomlkit.comment(f"The list could also have: {', '.join(optional)}"))

    if not (listed and listed.endswith(".toml")):
        for name in _files(folder, _OTHER_TOOLS):
            notes.append(f"{name} is not read. {conversion_advice(name)}")
    if not lines:
        notes.append('No list of packages was found. Name yours in `pip`, as in pip = ["numpy"].')
    return Draft(tomlkit.dumps(document), notes)


def _read_pyproject(path: Path) -> PyProject:
    return PyProject.parse(to_text(path.read_bytes()), path) if path.is_file() else PyProject()


def _setting(pyproject: PyProject, *keys: str) -> object:
    """Return a value from under [tool], or None."""
    value: object = pyproject.tool
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _files(folder: Path, patterns: tuple[str, ...]) -> list[str]:
    paths = [path for pattern in patterns for path in sorted(folder.glob(pattern))]
    return list(dict.fromkeys(str(path.relative_to(folder)) for path in paths if path.is_file()))


def _own_list(folder: Path) -> str | None:
    """Return the list that has a usual name, or else the only one, if nothing else describes it."""
    if usual := _files(folder, _OWN_LISTS):
        return usual[0]
    others = _files(folder, _ANY_LIST)
    has_project = (folder / "pyproject.toml").exists() or (folder / "setup.py").exists()
    return others[0] if len(others) == 1 and not has_project else None


def _stack_name(project_name: str, folder: Path) -> str:
    letters = unicodedata.normalize("NFKD", project_name or folder.name).encode("ascii", "ignore")
    return re.sub(r"[^\w.+-]+", "-", letters.decode()).strip("._+-") or "project"


def _pip_lines(folder: Path, pyproject: PyProject, listed: str | None) -> list[str]:
    """Return the list's lines: the requirements file or lock, and then the project itself."""
    lines = [f"-r {shlex.quote(listed)}"] if listed else []
    if listed and _names_own_folder(folder / listed):
        return lines
    if _is_package(folder, pyproject):
        return [*lines, "-e ."]
    is_locked = bool(listed and listed.endswith(".toml"))
    if pyproject.project and pyproject.project.dependencies and not is_locked:
        return [*lines, "-r pyproject.toml"]
    return lines


def _names_own_folder(listing: Path) -> bool:
    """Tell whether a requirements file or a pylock.toml already has the project itself."""
    lines = to_text(listing.read_bytes()).splitlines()
    in_requirements = r"^\s*(-e\s*|--editable[\s=]+)?\./?(\[.*\])?\s*(#.*)?$"
    in_lock = r"""\bpath\s*=\s*["']\./?["']"""
    return any(re.search(f"{in_requirements}|{in_lock}", line) for line in lines)


def _is_package(folder: Path, pyproject: PyProject) -> bool:
    """Tell whether the folder is meant to be installed, and is not just a set of scripts."""
    if _setting(pyproject, "uv", "package") is False:
        return False
    if _setting(pyproject, "poetry"):
        return _setting(pyproject, "poetry", "package-mode") is not False
    if pyproject.project and (pyproject.build_system or pyproject.project.dynamic):
        return True
    return (folder / "setup.py").is_file()


def _optional_lines(folder: Path, pyproject: PyProject, listed: str | None) -> list[str]:
    lines = [f"-r {shlex.quote(name)}" for name in _files(folder, _ANY_LIST) if name != listed]
    if pyproject.project:
        lines += [f"-r pyproject.toml[{name}]" for name in pyproject.project.optional_dependencies]
    lines += [f"--group {name}" for name in pyproject.dependency_groups]
    return [json.dumps(line) for line in lines]


def _pinned_python(folder: Path) -> str | None:
    """Return the minor version that .python-version names, as pyenv and uv write it."""
    path = folder / ".python-version"
    text = to_text(path.read_bytes()) if path.is_file() else ""
    found = re.search(r"^\s*(?:c?python[-@]?)?(\d+\.\d+)", text, re.MULTILINE)
    return found[1] if found else None


def _python_bounds(folder: Path, pyproject: PyProject, listed: str | None) -> SpecifierSet:
    """Return the versions of Python that the project and its pylock.toml allow."""
    stated = [pyproject.project.requires_python] if pyproject.project else []
    if listed and listed.endswith(".toml"):
        stated.append(str(Document.read(folder / listed).fields.get("requires-python", "")))
    if poetrys := _setting(pyproject, "poetry", "dependencies", "python"):
        with suppress(InvalidSpecifier):  # Of Poetry's own syntax, only ^ is common.
            stated.append(str(SpecifierSet(str(poetrys).replace("^", ">="))))
    try:
        return SpecifierSet(",".join(stated))
    except InvalidSpecifier as error:
        raise InputError(f"in requires-python: {error}", 'Write it as ">=3.10".') from error


def _choose_python(pinned: str | None, bounds: SpecifierSet) -> tuple[str | None, list[str]]:
    """Return the minor version to ask for, or None if the default will do, and any warning.

    Where the recipe lacks the wanted version, the next later one is taken, since it can at least
    read the project's code.
    """
    recipe, _ = Catalog.here().recipe("python", "init")
    known = sorted(filter(is_numbered, {recipe.version, *recipe.versions}), key=order)
    allowed = [version for version in known if order(version)[0] in bounds]
    if not pinned and recipe.version in allowed:
        return None, []
    if not pinned and allowed:
        return _minor(allowed[-1]), []
    if pinned and pinned in map(_minor, allowed):
        return pinned, []
    wanted = pinned or min((each.version.removesuffix(".*") for each in bounds), key=order)
    later = [version for version in allowed or known if order(version) > order(wanted)]
    chosen = _minor(later[0] if later else (allowed or known)[-1])
    asked = " and ".join(filter(None, [pinned, str(bounds)]))
    warning = (
        f"warning: the project asks for Python {asked}, and the recipe has only "
        f"{', '.join(known)}. The stack takes {chosen}.\nTo add the one that you need: "
        f"forgebuild recipe add-version python VERSION --stack {PROJECT_FILE}"
    )
    return chosen, [warning]


def _minor(version: str) -> str:
    return ".".join(version.split(".")[:2])
