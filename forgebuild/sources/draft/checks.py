"""Drafting a check that fails unless the project has installed what its build files promise."""

import re
from pathlib import Path

from forgebuild.sources.draft.project import read_all

# By build system: its files, and how they name a program and a library.
_TARGETS = {
    "cmake": (
        "CMakeLists.txt",
        r"(?i)add_executable\s*\(\s*([\w+.-]+)",
        r"(?i)add_library\s*\(\s*([\w+.-]+)[\s)](?!\s*(?:INTERFACE|ALIAS|OBJECT))",
    ),
    "meson": ("meson.build", r"executable\s*\(\s*'([\w+.-]+)'", r"library\s*\(\s*'([\w+.-]+)'"),
    "autotools": (
        "Makefile.[ai][mn]",
        r"(?m)^bin_PROGRAMS\s*\+?=(.*)",
        r"(?m)^lib_(?:LT)?LIBRARIES\s*\+?=(.*)",
    ),
}
# A Makefile's target with no commands, or with one that names its output as a compiler does.
_LINKED_TARGET = r"(?m)^([\w+-]+)[ \t]*:(?!=)(?=.*\.[oc]\b.*\n(?!\t)|.*(?:\n\t.*)+ -o)"


def draft_check(tree: Path, system: str, name: str) -> str:
    """Check only for what is named like the project, since the rest may be optional."""
    core = _core(name)
    files, *patterns = _TARGETS.get(system, ("[Mm]akefile", _LINKED_TARGET, "(?!)"))
    text = read_all(tree, files)
    programs, libraries = (_targets_named(core, pattern, text) for pattern in patterns)
    otherwise = (
        "{ echo 'Its library was not installed. Write build.install in the recipe.'; false; }"
    )
    if libraries:
        return f"find \"$PREFIX\"/lib* -iname 'lib*{core}*' ! -type d | grep . || {otherwise}"
    if programs and not name.startswith("lib") and "OUTPUT_NAME" not in text:
        # Not every program knows --version, so any ending will do but not starting, or a crash.
        return (
            f'timeout 10 "$(PATH=$PREFIX/bin:$PREFIX/sbin:$PREFIX/games type -P {programs[0]})"'
            " --version < /dev/null"
            " || case $? in 12[67] | 13?) false ;; esac"
        )
    if (tree / f"{core}.h").exists() or any(tree.glob(f"include/{core}*")):
        return f"cd \"$PREFIX\" && find * -iname '*{core}*' | grep . || {otherwise}"
    # A draft has no dependencies, so whatever is there is its own.
    return 'cd "$PREFIX" && find * ! -type d | grep -E "^(s?bin|games|lib[^/]*|include|share)/"'


def _targets_named(core: str, pattern: str, text: str) -> list[str]:
    words = re.findall(r"[\w+.-]+", " ".join(re.findall(pattern, text)))
    return [word for word in words if _core(word) == core]


def _core(name: str) -> str:
    return re.sub(r"^lib(?=..)|\.l?a$", "", name.lower())
