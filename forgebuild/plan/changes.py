"""Why a stage is built again: the differences between two sets of build inputs, in words."""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from forgebuild.plan.keys import Inputs
from forgebuild.system.units import some_of
from forgebuild.system.variables import assign

# Names the files that differ between two outputs or two pins, where it knows them.
FilesChanged = Callable[[str | None, str | None], list[str]]


def changes(
    old: Inputs,
    new: Inputs,
    old_patches: Sequence[str],
    new_patches: Sequence[str],
    files_changed: FilesChanged = lambda old, new: [],
) -> list[str]:
    """Say what differs. A part that `new` leaves out is not yet known, and is not compared."""
    reasons: list[str] = []
    for part, now in new.items():
        if (then := old.get(part)) == now:
            continue
        if part == "patches":
            reasons += _patches(
                list(zip(old_patches, then or (), strict=False)),
                list(zip(new_patches, now, strict=True)),
            )
        elif described := list(_describe(part, then, now, files_changed)):
            reasons += described
        elif part != "env" or not reasons:  # It repeats the version and the options.
            reasons.append(f"its {part} changed")
    return reasons


def _describe(part: str, old: Any, new: Any, files_changed: FilesChanged) -> Iterator[str]:
    match part:
        case "relocation" | "compiler wrapper":
            yield f"this forgebuild has another {part}"
        case "version" | "dir":
            yield f"{part} changed from {old} to {new}"
        case "host":
            yield from _values("the host's ", old, new)
        case "options":
            yield from _values("option ", old, new)
        case "env":
            for name, then, now in _differing(assign({}, old), assign({}, new)):
                if not name.startswith("FORGE_"):  # These repeat the version and the options.
                    yield _words(name, (then or "").split(), (now or "").split())
        case "configure" | "build" | "install":
            yield _words(f"the {part} command", _command_words(old), _command_words(new))
        case "dependencies":
            for name, then, now in _differing(old, new):
                yield f"dependency {name} {_verb(then, now)}{_some(files_changed(then, now))}"
        case "sources":
            pins = [{source["dir"]: source["pin"] for source in side} for side in (old, new)]
            for folder, then, now in _differing(*pins):
                source = "the source" if folder == "." else f"the source in {folder}"
                yield f"{source} {_verb(then, now)}{_some(files_changed(then, now))}"


def _some(names: Sequence[str]) -> str:
    return f": {some_of(names)}" if names else ""


def _patches(old: list[tuple[str, Any]], new: list[tuple[str, Any]]) -> list[str]:
    found = [f"patch {name} {_verb(a, b)}" for name, a, b in _differing(dict(old), dict(new))]
    return found or ["the order of the patches changed"]


def _values(label: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for name, then, now in _differing(old, new):
        yield f"{label}{name.removeprefix('requires ')} changed from {then!r} to {now!r}"


def _differing(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[tuple[str, Any, Any]]:
    return [(k, old.get(k), new.get(k)) for k in {**old, **new} if old.get(k) != new.get(k)]


def _verb(old: object, new: object) -> str:
    if old is None:
        return "was added"
    return "was removed" if new is None else "changed"


def _command_words(commands: Sequence[Mapping[str, Any]]) -> list[str]:
    return [
        word
        for command in commands
        for word in command.get("argv") or (*command["text"].splitlines(), *command["args"])
    ]


def _words(subject: str, old: Sequence[str], new: Sequence[str]) -> str:
    lost, gained = [w for w in old if w not in new], [w for w in new if w not in old]
    parts = [
        f"{verb} {shlex.join(words)}"
        for verb, words in (("lost", lost), ("gained", gained))
        if words
    ]
    return f"{subject} {' and '.join(parts) or 'changed'}"
