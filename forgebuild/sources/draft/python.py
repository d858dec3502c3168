"""Drafting the recipe of a Python package from its metadata."""

import email
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tomlkit
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from forgebuild.sources.draft.origin import DraftSource
from forgebuild.sources.draft.project import read
from forgebuild.spec.catalog import Catalog
from forgebuild.spec.versions import matches
from forgebuild.system.files import file_digest
from forgebuild.system.programs import run_program

_ALWAYS_THERE = ("setuptools", "wheel", "pip", "cmake", "ninja", "scikit-build")
_WHEELS_FOLDER = ".build-requirements"
_WITH_WHEELS = {
    "before_configure": "python3 -m pip install --no-index --no-deps --upgrade "
    f'--target "$FORGE_BUILD/tools" {_WHEELS_FOLDER}/*.whl',
    "env": {"PYTHONPATH": "$FORGE_BUILD/tools"},
}


def is_python_package(tree: Path) -> bool:
    """Look inside pyproject.toml, where many a C project keeps only its linters' settings."""
    return (tree / "setup.py").exists() or bool({"build-system", "project"} & {*_pyproject(tree)})


def needs_of(tree: Path, python: str) -> dict[str, str]:
    """Return the bounds on each package that this one needs at run time."""
    listed = email.message_from_string(read(tree / "PKG-INFO")).get_all("Requires-Dist")
    declared = _pyproject(tree).get("project", {}).get("dependencies")
    return _requirements(listed or declared or _egg_requirements(tree), python)


def draft_package(
    origin: DraftSource, name: str, catalog: Catalog
) -> tuple[dict[str, Any], list[str]]:
    """Return the recipe's keys, and what its reader still has to do."""
    tree, python = origin.tree, catalog.recipe("python", "new")[0].version
    about, project = email.message_from_string(read(tree / "PKG-INFO")), _pyproject(tree)
    declared = project.get("project", {})
    needs = needs_of(tree, python)
    # Pure Python gains nothing from a build, and may need tools that we lack.
    tools = {} if origin.wheel else _requirements(_build_requirements(tree), python)
    lacking = {tool: each for tool, each in _lacking(tools, catalog).items() if tool not in needs}
    wheels = _pure_wheels(lacking, python) if lacking else {}
    if wheels:
        tools = {tool: bounds for tool, bounds in tools.items() if tool not in lacking}
    todo = [
        f"It needs a recipe for {need}{bounds}: forgebuild new {need}"
        for need, bounds in _lacking(tools | needs, catalog).items()
    ]
    wanted = {"python": _bounds(about["Requires-Python"] or declared.get("requires-python", ""))}
    if _lacking(wanted, catalog):  # pip will refuse it unless the stack takes another.
        todo.append(f"It asks for python{wanted.pop('python')}, and that recipe is at {python}.")
    wanted |= needs
    uses_skbuild = "skbuild" in read(tree / "setup.py") and not origin.wheel
    licence = about["License-Expression"] or about["License"] or ""
    keys = {
        "summary": about["Summary"] or declared.get("description"),
        "license": licence if re.fullmatch(r"(?!UNKNOWN).{1,40}", licence) else "",
        "depends": list(needs),
        "build_depends": [tool for tool in tools if tool not in (*_ALWAYS_THERE, *needs)],
        "source": {"wheels": origin.wheel} if origin.wheel else origin.source,
        "build": {"system": "scikit-build" if uses_skbuild else "python"}
        | (_WITH_WHEELS if wheels else {}),
        "extra_sources": wheels and [{"dir": _WHEELS_FOLDER, "wheels": wheels}],
        "check": [{"run": f"python3 -c 'import {_module(tree, name)}'"}],
        "rule": [_rule(name, need, bounds) for need, bounds in wanted.items() if bounds],
    }
    return keys, todo


def _rule(name: str, need: str, bounds: str) -> dict[str, object]:
    table = tomlkit.inline_table()
    table[need] = bounds
    choices = tomlkit.array()
    choices.append(table)
    return {
        "any": choices,
        "reason": f"{name} asks for {need} {bounds}.",
        "remedy": f"Take another version of {need}, or of {name}.",
    }


def _lacking(wanted: dict[str, str], catalog: Catalog) -> dict[str, str]:
    """Select the packages that have no recipe, or one at a version out of their bounds."""

    def is_there(need: str, bounds: str) -> bool:
        if need not in catalog.files("recipe"):
            return need in _ALWAYS_THERE
        return not bounds or matches(catalog.recipe(need, "new")[0].version, bounds)

    return {need: bounds for need, bounds in wanted.items() if not is_there(need, bounds)}


def _pure_wheels(wanted: dict[str, str], python: str) -> dict[str, str]:
    """Return the checksum of each wheel that they need, if all are for any machine."""
    lines = [name + re.sub(r"([=!]=[\d.]+)", r"\1.*", bounds) for name, bounds in wanted.items()]
    with TemporaryDirectory() as folder:
        argv = [sys.executable, "-m", "pip", "download", "--no-input", "--dest", folder]
        argv += ["--only-binary=:all:", "--platform=any", f"--python-version={python}", *lines]
        if run_program(argv).status:
            return {}
        return {path.name: file_digest(path) for path in sorted(Path(folder).iterdir())}


def _build_requirements(tree: Path) -> list[str]:
    listed = _pyproject(tree).get("build-system", {}).get("requires", [])
    older = re.search(r"setup_requires\s*=\s*\[(.*?)\]\s*[,)]", read(tree / "setup.py"), re.DOTALL)
    return [*listed, *re.findall(r"""["']([^"']+)["']""", older[1] if older else "")]


def _requirements(lines: Iterable[str], python: str) -> dict[str, str]:
    """Return the bounds on each package that is needed with that Python, and with no extras."""
    short = ".".join(python.split(".")[:2])
    facts = {"extra": "", "python_version": short, "python_full_version": python}
    needed = {}
    for line in lines:
        with suppress(InvalidRequirement):
            if not (each := Requirement(line)).marker or each.marker.evaluate(facts):
                needed[str(canonicalize_name(each.name))] = _bounds(str(each.specifier))
    return needed


def _bounds(specifier: str) -> str:
    """Rewrite a specifier for a rule, which compares only as many numbers as its bound has."""
    bounds = []
    with suppress(InvalidSpecifier):
        for each in sorted(SpecifierSet(specifier), key=str, reverse=True):
            if not (found := re.match(r"\d+(\.\d+)*", each.version)):
                continue
            sign, release = each.operator.replace("===", "=="), found[0]
            is_release = each.version in (release, f"{release}.*")
            if sign == "~=":
                bounds += [f">={release}", f"=={release.rpartition('.')[0]}"]
            elif sign in (">=", "<") or each.version.endswith("*"):
                bounds.append(sign + release)
            elif is_release or sign in ("==", "<="):
                bounds.append(sign + release + ".0" * (2 - release.count(".")))
            elif sign == ">":  # Above some pre-release.
                bounds.append(f">={release}")
    return ",".join(bounds)


def _egg_requirements(tree: Path) -> list[str]:
    """Read requires.txt up to its first section, the only list that older sdists have."""
    texts = (read(path) for path in sorted(tree.glob("**/*.egg-info/requires.txt")))
    return re.split(r"(?m)^\[", next(texts, ""))[0].splitlines()


def _pyproject(tree: Path) -> dict[str, Any]:
    try:
        return tomlkit.parse(read(tree / "pyproject.toml")).unwrap()
    except tomlkit.exceptions.TOMLKitError:
        return {}


def _module(tree: Path, name: str) -> str:
    listed = (read(path).split() for path in sorted(tree.glob("**/*.egg-info/top_level.txt")))
    inits = (*sorted(tree.glob("src/*/__init__.py")), *sorted(tree.glob("*/__init__.py")))
    found = [*(module for names in listed for module in names), *(p.parent.name for p in inits)]
    public = [m for m in found if m.isidentifier() and not re.match(r"_|(tests?|docs?)$", m)]
    guess = name.replace("-", "_")
    return next((m for m in public if m.lower() == guess), public[0] if public else guess)
