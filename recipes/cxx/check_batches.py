"""List the calls that a batch or a precompiled header may send to the wrong function.

    python check_batches.py BUILD

Run it on a finished build. It needs ninja and Universal Ctags. A file's private function may have a
namesake in a header that the file sees only through its neighbours. If that fits a call better, the
compiler takes it and says nothing. Compare the two that each line names. If both could take the
same arguments, take the file out of its batch. Operators differ by type, and are not listed.
"""

import functools
import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from propose_batches import is_private

INCLUDE = re.compile(r'(?m)^\s*#\s*include\s*[<"]([^>"]+)[>"]')
Tag = dict[str, str]


def files_of_each_object(build: Path) -> Iterator[set[str]]:
    """Yield the project's files that each compile read, with those of its precompiled header."""
    listing = subprocess.check_output(["ninja", "-t", "deps"], cwd=build, text=True)
    read = {}
    for block in filter(None, listing.strip().split("\n\n")):
        head, *names = block.splitlines()
        paths = (os.path.normpath(build / name.strip()) for name in names)
        read[head.partition(":")[0]] = {p for p in paths if p.startswith(f"{build.parent}/")}
    for output, files in read.items():
        header = output.partition(".dir/")[0] + ".dir/cmake_pch.hxx"
        if output.endswith(".o"):
            has_header = os.path.normpath(build / header) in files
            yield files | (read.get(f"{header}.gch", set()) if has_header else set())


def functions_in(files: Iterable[str]) -> dict[str, list[Tag]]:
    """Return each file's functions and their declarations, without those of classes."""
    options = ["--output-format=json", "--fields=+KZS", "--fields-c++=+{properties}"]
    ctags = ["ctags", "--language-force=c++", "--kinds-c++=fp", *options, "-f-", "-L-"]
    lines = subprocess.check_output(ctags, input="\n".join(files), text=True).splitlines()
    found = defaultdict(list)
    for tag in map(json.loads, lines):
        is_free = tag.get("scopeKind", "namespace") == "namespace"
        if "kind" in tag and is_free and not re.match(r"operator\b|[A-Z_]+$", tag["name"]):
            found[tag["path"]].append(tag)
    return found


@functools.cache
def includes_of(path: str) -> list[str]:
    return INCLUDE.findall(Path(path).read_text(errors="replace"))


def seen_alone(source: str, by_name: dict[str, list[str]]) -> set[str]:
    """Return the files that a source reaches by its own includes."""
    reached = [source]
    for path in reached:
        for name in includes_of(path):
            tail = "/" + name.rpartition("../")[2]
            fitting = (each for each in by_name[os.path.basename(name)] if each.endswith(tail))
            reached += [each for each in fitting if each not in reached]
    return set(reached)


def namesakes(files: set[str], functions: dict[str, list[Tag]]) -> Iterator[tuple[Tag, Tag]]:
    sources = [path for path in files if path.endswith((".cpp", ".cc"))]
    by_name, declared = defaultdict(list), defaultdict(list)
    for path in files:
        by_name[os.path.basename(path)].append(path)
        for tag in functions[path] if path not in sources else ():
            declared[tag["name"]].append(tag)
    for source in sources:
        own = [
            tag for tag in functions[source] if tag["kind"] == "function" and is_private(tag, "")
        ]
        pairs = [(tag, other) for tag in own for other in declared[tag["name"]]]
        alone = seen_alone(source, by_name) if pairs else set()
        yield from (pair for pair in pairs if pair[1]["path"] not in alone)


def main(folder: str) -> None:
    build = Path(folder).resolve()

    def described(tag: Tag) -> str:
        scope = re.sub(r"(::)?__anon\w+", "", tag.get("scope", ""))
        place = os.path.relpath(tag["path"], build.parent)
        return f"{place}: {scope}::{tag['name']}{tag.get('signature', '')}"

    objects = list(files_of_each_object(build))
    functions = functions_in(set().union(*objects))
    pairs = (pair for files in objects for pair in namesakes(files, functions))
    for own, other in sorted({(described(own), described(other)) for own, other in pairs}):
        print(f"{own}\n    {other}")


if __name__ == "__main__":
    main(*sys.argv[1:])
