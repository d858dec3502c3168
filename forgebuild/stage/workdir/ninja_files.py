"""What ninja's own files say of a tree: the commands that finished, and those it will repeat.

Names are relative to the tree, and times are in nanoseconds.
"""

import os
import re
from collections.abc import Collection, Iterator, Set
from pathlib import Path

import msgspec

_LOG_ENTRY = re.compile(
    r"(?m)^(?P<start>\d+)\t(?P<end>\d+)\t(?P<time>\d+)\t(?P<output>[^\t\n]+)\t\w+$"
)
_RULE = re.compile(r"(?m)^build ((?![ |])(?:\$.|[^$:\n])+): (\S+)(.*)$")
_NAME = re.compile(r"(?:\$.|[^$ |])+")


class Rule(msgspec.Struct, frozen=True):
    outputs: list[str]
    inputs: list[str]
    is_always_stale: bool  # As Meson's build_always_stale makes it.


def finished_targets(tree: Path, files: Collection[str]) -> dict[str, int]:
    """Return the output of each command that has finished, with the earliest that it began."""
    finished = {}
    for folder, text in _texts(tree, files, ".ninja_log"):
        for entry in _LOG_ENTRY.finditer(text):
            # The time is that of the command's start, or of its output.
            time, milliseconds = int(entry["time"]), int(entry["end"]) - int(entry["start"])
            tick = 1000 if time % 10**9 == 0 else 10  # The file clock may have whole seconds.
            began = time - (milliseconds + tick) * 10**6
            finished[_in_tree(tree, folder, entry["output"])] = began
    return finished


def rules_of_each_build(tree: Path, files: Collection[str]) -> list[list[Rule]]:
    """Return the rules of each build.ninja in the tree."""
    return [list(_rules(tree, *found)) for found in _texts(tree, files, "build.ninja")]


def unrelated_to(targets: Set[str], builds: list[list[Rule]]) -> set[str]:
    """Return the targets that the rules put neither before these nor after them."""
    for rules in builds if targets else ():
        inputs_of: dict[str, list[str]] = {}
        users_of: dict[str, list[str]] = {}
        for rule in rules:
            first, *others = rule.outputs  # One command makes them all, so the first stands for it.
            inputs_of |= {name: [first] for name in others} | {first: rule.inputs + others}
            users_of.setdefault(first, []).extend(others)
            for name in rule.inputs + others:
                users_of.setdefault(name, []).append(first)
        if targets <= inputs_of.keys():  # Otherwise another build's rules may lead here.
            return inputs_of.keys() - _reached(targets, inputs_of) - _reached(targets, users_of)
    return set()


def _reached(start: Set[str], links: dict[str, list[str]]) -> set[str]:
    reached, pending = set(start), list(start)
    while pending:
        new = set(links.get(pending.pop(), ())) - reached
        reached |= new
        pending += new
    return reached


def _rules(tree: Path, folder: str, text: str) -> Iterator[Rule]:
    def names(words: str) -> list[str]:
        escaped = _NAME.findall(words.replace("${cmake_ninja_workdir}", ""))
        return [_in_tree(tree, folder, re.sub(r"\$(.)", r"\1", word)) for word in escaped]

    for outputs, kind, inputs in _RULE.findall(text.replace("$\n", "")):
        is_always_stale = kind.startswith("CUSTOM_COMMAND") and "PHONY" in inputs.split()
        yield Rule(names(outputs), names(inputs), is_always_stale)


def _texts(tree: Path, files: Collection[str], name: str) -> Iterator[tuple[str, str]]:
    for path in (tree / file for file in files if file.endswith(f"/{name}")):
        yield str(path.parent), os.fsdecode(path.read_bytes())


def _in_tree(tree: Path, folder: str, name: str) -> str:
    return os.path.normpath(os.path.join(folder, name)).removeprefix(f"{tree}/")
