"""Reading a source tree for its build system and its needs, and writing them down."""

import email
import re
from collections.abc import Collection
from pathlib import Path

import tomlkit

from forgebuild.draft.origin import Origin
from forgebuild.sources.pypi import normalised

_MARKS = (
    ("pyproject.toml", "python"),
    ("setup.py", "python"),
    ("CMakeLists.txt", "cmake"),
    ("meson.build", "meson"),
    ("configure", "autotools"),
    ("configure.ac", "autotools"),
    ("Makefile", "make"),
    ("GNUmakefile", "make"),
    ("makefile", "make"),
)
_ALWAYS_THERE = ("setuptools", "wheel", "pip", "cmake", "ninja", "scikit-build")


def draft_recipe(origin: Origin, name: str, recipes: Collection[str]) -> tuple[str, list[str]]:
    """The text, and what its reader still has to do."""
    tree, todo = origin.tree, []
    system, tools = _system(tree), _build_tools(tree)
    recipe = tomlkit.document()
    recipe.update(name=name, version=origin.version)
    source, build = origin.source, {"system": system}
    check = 'test -n "$(ls "$PREFIX/bin" "$PREFIX/lib" 2> /dev/null)"'
    if system in ("python", "scikit-build"):
        about = email.message_from_string(_text(tree / "PKG-INFO"))
        if origin.wheel:  # Pure Python gains nothing from a build, and may need tools that we lack.
            source, tools, build = {"wheels": origin.wheel}, [], {"system": "python"}
        needs = [_name(line) for line in about.get_all("Requires-Dist", []) if ";" not in line]
        licence = about["License-Expression"] or about["License"] or ""
        facts = {
            "summary": about["Summary"],
            "license": licence if re.fullmatch(r"(?!UNKNOWN).{1,40}", licence) else "",
            "depends": needs,
            "build_depends": [tool for tool in tools if tool not in (*_ALWAYS_THERE, *needs)],
        }
        recipe.update({key: value for key, value in facts.items() if value})
        missing = [need for need in (*needs, *tools) if need not in (*recipes, *_ALWAYS_THERE)]
        todo += [f"It needs a recipe for {need}: forgebuild new {need}" for need in missing]
        check = f"python3 -c 'import {_module(tree, name)}'"
    else:
        todo.append("Replace the check with one that runs what it installs.")
    if system == "autotools" and not (tree / "configure").exists():
        build["before_configure"] = "autoreconf --install"
    if system == "script":
        build["install"] = "false"
        todo.append("No build system was recognised. Write its build and install commands.")
    recipe.update(source=source, build=build, check=[{"run": check}])
    return tomlkit.dumps(recipe), todo


def _system(tree: Path) -> str:
    # Many a C project keeps only its linters' settings in pyproject.toml.
    is_package = re.search(r"(?m)^\[(build-system|project)\]", _text(tree / "pyproject.toml"))
    marks = _MARKS if is_package else _MARKS[1:]
    system = next((system for file, system in marks if (tree / file).exists()), "script")
    return "scikit-build" if "skbuild" in _text(tree / "setup.py") else system


def _build_tools(tree: Path) -> list[str]:
    try:
        table = tomlkit.parse(_text(tree / "pyproject.toml")).unwrap()
    except tomlkit.exceptions.TOMLKitError:
        return []
    return [
        _name(line) for line in table.get("build-system", {}).get("requires", []) if ";" not in line
    ]


def _module(tree: Path, name: str) -> str:
    listed = (_text(path).split() for path in sorted(tree.glob("**/*.egg-info/top_level.txt")))
    packages = (path.parent.name for path in sorted(tree.glob("src/*/__init__.py")))
    guess, found = (
        name.replace("-", "_"),
        [*(module for names in listed for module in names), *packages],
    )
    public = [module for module in found if module.isidentifier() and not module.startswith("_")]
    return guess if guess in public else next(iter(public), guess)


def _name(requirement: str) -> str:
    return normalised(re.split(r"[^\w.-]", requirement.strip())[0])


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
