"""Drafting the `[build]` table of a project that has only a Makefile."""

import re
import shlex
from pathlib import Path

from forgebuild.sources.draft import installs, repairs
from forgebuild.sources.draft.project import BuildDraft, read

_HOST_PREFIX = r"(?:\$[({]DESTDIR[)}])?(?:/usr/local|/usr|/opt|~|\$[({]HOME[)}])(?!\w)"
_SYSTEM_FOLDER = r"(?:\$[({]DESTDIR[)}])?(?=/(?:etc|s?bin|lib)\b)"
_ASKS_FOR_PLATFORM = r"(?i)echo.*(specify|choose|select|one of).*(target|platform|system)"
_FOUND_BY_MAKE = ("GNUmakefile", "makefile", "Makefile")


def draft_make(file: Path, project: str) -> BuildDraft:
    text = read(file).replace("\\\n", " ")
    for name in re.findall(r"(?m)^-?include\s+([\w./-]+)\s*$", text):
        text += "\n" + read(file.parent / name)
    text = re.sub(r"(?m)#.*", "", text)
    first = list(repairs.edits(file.parent))
    if file.name not in _FOUND_BY_MAKE:
        first.append(f"cp {shlex.quote(file.name)} Makefile")
    folders, install = _install(text, file, project)
    # The build gets the folders too, since a program may be compiled to know where its data is.
    args = [f"{name}={value}" for name, value in (_compilers(text, file.parent) | folders).items()]
    table: dict[str, object] = {"before_configure": "\n".join(first), "args": args}
    platforms = re.findall(r"(?m)^(linux(?:-optimized|-gcc)?)\s*:(?!=)", text)
    if platforms and re.search(_ASKS_FOR_PLATFORM, text):
        table["build"] = f'make {platforms[0]} PREFIX="$PREFIX" prefix="$PREFIX" "$@"'
    return BuildDraft(table | install.table, install.todo)


def makes_folders(rules: str) -> bool:
    """Whether they make the folders that they install into. Many leave out `bin` and `man`."""
    making = "".join(
        re.findall(r"(?im)^.*(?:mkdir|mkinstalldirs|install[)}]?\s(?:.*\s)?-\w*d).*", rules)
    )
    if re.search(r"(?<!-)mkdir\s+[^-\s]", making) and not re.search(r"(test|\[) (! )?-d", rules):
        return True  # It would fail if the folder were there.
    usual = (word for word in ("bin", "man") if word in rules.lower())
    return bool(making) and all(word in making.lower() for word in usual)


def _compilers(text: str, folder: Path) -> dict[str, str]:
    """A Makefile's `CC = gcc` beats the environment, and its `CFLAGS = -O` the recipe's flags."""
    old = repairs.flags_of_its_time(folder)
    # Debian's linker drops a library that is named before the objects that need it.
    names_early = re.search(r"(?m)^(LD|C|CXX)FLAGS\s*[:?+]?=(.*\s)?-l\w", text)
    settings = {}
    for name, usual, flags in (
        ("CC", "g?cc", old["cflags"]),
        ("CXX", r"[gc]\+\+", old["cxxflags"]),
    ):
        own = re.findall(rf"(?m)^\s*{name}\s*[:?+]?=[ \t]*(.*?)\s*$", text)
        is_usual = all(re.fullmatch(rf"(\S*/)?{usual}|\$\(shell which {usual}\)", v) for v in own)
        is_used = re.search(rf"\$[({{]{name}[)}}]", text) or name == "CC"
        words = [*flags, *(["-Wl,--no-as-needed"] if names_early and is_used else [])]
        if is_usual and (own or words):
            settings[name] = " ".join([f"${name}", *words])
    return settings


def _install(text: str, file: Path, project: str) -> tuple[dict[str, str], BuildDraft]:
    """Each variable that names a folder of the host, led into the prefix, and the install step."""
    rules = "".join(
        re.findall(r"(?m)^(?:[^\t:=\n]*\s)?install[^\n=]*:.*\n((?:\t.*\n|\n)*)", text + "\n")
    )
    if not re.search(r"(?m)^([^\t:=\n]*\s)?install(\s[^:=\n]*)?:", text):
        return {}, installs.results_only("Its Makefile has no install target.", file, project)
    if found := re.search(r"\$[({](DESTDIR|PREFIX|prefix|ROOT)[)}]/?/usr\b", rules):
        return {}, BuildDraft({"install": installs.through_root(found[1])})
    if re.search(r"(?m)\s(/usr|/opt|/etc|/s?bin|~|\$[({]HOME[)}])(?!\w)\S*\s*$", rules):
        return {}, installs.results_only(
            "Its Makefile installs into a fixed folder.", file, project
        )
    folders = {
        name: f"$PREFIX{rest}"
        for name, rest in re.findall(
            rf"(?m)^(?:export\s+)?(\w+)\s*[:?]?=\s*(?:{_HOST_PREFIX}|{_SYSTEM_FOLDER})(\S*)\s*$",
            text,
        )
        if re.search(r"(?i)prefix|dir|dest|root|top|path|^(inst\w*|s?bin|man|lib|etc)$", name)
        and (
            re.search(rf"[({{]{name}[)}}]", rules)
            or re.search(r"(?i)prefix|inst|dest|bin|man", name)
        )
        and not re.search(r"/s?bin/.", rest)
    }
    if "DESTDIR" in rules and not re.search(rf"(?i)prefix|{_HOST_PREFIX}", text):
        folders = {"DESTDIR": "$PREFIX"}
    if makes_folders(rules):
        return folders, BuildDraft({})
    own = [path for path in folders.values() if path.count("/") and "." not in path]
    arguments = 'PREFIX="$PREFIX" prefix="$PREFIX" "$@"'
    return folders, BuildDraft({"install": installs.into_usual_folders(arguments, own)})
