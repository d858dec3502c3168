"""Propose the unity batches of a CMake project, for a new version of its source.

    python propose_batches.py SOURCE BUILD/compile_commands.json KILOBYTES TARGET_PATTERN

Configure with the option `unity` off, and generate the project's sources first. It needs Universal
Ctags. No file joins a batch if it mentions a name that another keeps to itself, since it might
then find that one and not its own. Clashes with headers show only when the batches are compiled:
take the file that the error names out of the printed list. Then run check_batches.py, since some
clashes give no error.
"""

import json
import os
import re
import subprocess
import sys
import textwrap
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

MOST_FILES = 32
BYTES_FOR_HEADERS = 3000  # What a file adds to a batch's cost, even if it is empty.
COMMENTS_AND_STRINGS = re.compile(r'//.*|/\*[\s\S]*?\*/|"(?:\\.|[^"\\\n])*"')
UNQUALIFIED_NAME = re.compile(r"(?<![\w.])(?<!->)(?<!::)[A-Za-z_]\w*")
SWITCHES_FOR_HEADERS = re.compile(r"TORCH_ASSERT_|__STDC_|_USE_MATH_|_CRT_")


@dataclass(frozen=True)
class Unit:
    name: str
    size: int
    private_names: frozenset[str]
    mentioned_names: frozenset[str]
    sets_up_headers: bool

    def clashes_with(self, other: "Unit") -> bool:
        if self.sets_up_headers or other.sets_up_headers:
            return True
        return bool(
            self.private_names & other.mentioned_names or other.private_names & self.mentioned_names
        )


def is_private(tag: dict[str, str], text: str) -> bool:
    """Return whether a definition stays in its file when that is compiled alone."""
    name, kind = tag["name"], tag["kind"]
    if kind == "macro":
        is_undefined = re.search(rf"#\s*undef\s+{name}\b", text)
        return not is_undefined and not SWITCHES_FOR_HEADERS.match(name)
    if tag.get("scopeKind", "namespace") != "namespace":
        return False
    if kind == "function" and name.isupper():  # The call of a macro.
        return False
    if kind in ("function", "variable") and "__anon" not in tag.get("scope", ""):
        declaration = f"{tag.get('properties')} {tag['pattern']}"
        keywords = "static|inline" if kind == "function" else "static|const"
        return bool(re.search(keywords, declaration))
    return True


def read_unit(name: str, path: Path) -> Unit:
    text = path.read_text(errors="replace")
    if wrapped := re.fullmatch(r'#include "(/.*)"\s*', text):  # As ATen's kernels are.
        return read_unit(name, Path(wrapped[1]))
    options = ["--output-format=json", "--fields=+KZ", "--fields-c++=+{properties}"]
    ctags = ["ctags", "--language-force=c++", "--kinds-c++=cdfgstuv", *options, "-f-", str(path)]
    tags = map(json.loads, subprocess.check_output(ctags, text=True).splitlines())
    private = {tag["name"] for tag in tags if "kind" in tag and is_private(tag, text)}
    code = COMMENTS_AND_STRINGS.sub(" ", text)
    mentioned = UNQUALIFIED_NAME.findall(code)
    size = len(code) + BYTES_FOR_HEADERS
    return Unit(name, size, frozenset(private), frozenset(mentioned), sets_up_headers(code))


def sets_up_headers(code: str) -> bool:
    """Return whether it defines a macro for its headers, which a batch may have read already."""
    before_last_header = code.partition("\nnamespace ")[0].rpartition("#include")[0]
    macros = re.findall(r"#\s*define\s+(\w+)", before_last_header)
    return not all(map(SWITCHES_FOR_HEADERS.match, macros))


def units_by_flags(source: Path, commands: Path, targets: str) -> list[list[Unit]]:
    groups = defaultdict(list)
    for entry in json.loads(commands.read_text()):
        target = re.search(r"CMakeFiles/([^/]+)\.dir", entry["output"])
        path = Path(entry["file"]).resolve()
        if target and re.fullmatch(targets, target[1]) and path.suffix in (".cpp", ".cc"):
            words = entry["command"].partition(" -o ")[0].split()
            flags = tuple(word for word in words if not word.startswith("-W"))
            name = re.sub(r"\.(cpp|cc)(\..*)?$", "", str(path.relative_to(source)))
            area = tuple(name.split("/")[:2])
            groups[target[1], flags, area].append(read_unit(name, path))
    return list(groups.values())


def in_batches(units: list[Unit], most_bytes: int) -> list[list[Unit]]:
    batches: list[list[Unit]] = []
    for unit in units:
        for batch in batches:
            size = unit.size + sum(member.size for member in batch)
            has_room = len(batch) < MOST_FILES and size <= most_bytes
            if has_room and not any(map(unit.clashes_with, batch)):
                batch.append(unit)
                break
        else:
            batches.append([unit])
    return batches


def declaration(batch: list[Unit]) -> str:
    folder = os.path.commonpath([os.path.dirname(unit.name) for unit in batch])
    names = " ".join(unit.name.removeprefix(f"{folder}/") for unit in batch)
    call = f"unity_batch({folder} {names})"
    return textwrap.fill(call, 100, subsequent_indent="  ", break_on_hyphens=False)


def main(source: str, commands: str, kilobytes: str, targets: str) -> None:
    for units in units_by_flags(Path(source).resolve(), Path(commands), targets):
        for batch in in_batches(units, int(kilobytes) * 1000):
            if len(batch) > 1:
                print(declaration(batch))


if __name__ == "__main__":
    main(*sys.argv[1:])
