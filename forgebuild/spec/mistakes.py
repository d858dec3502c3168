"""Every mistake in a table at once. msgspec stops at the first, so it is asked key by key."""

import re
import types
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec

from forgebuild.spec.fields import PATTERN_MEANINGS

KeyPath = tuple[str | int, ...]
_TOML_WORDS = {
    "`str`": "text in quotes",
    "`object`": "a table",
    "`array`": "a list",
    "`bool`": "true or false",
    "`int`": "a whole number",
    "`float`": "a number",
}
_TOP_LEVEL_KEYS = ("depends", "build_depends", "stages", "extends", "summary", "license")
_MISPLACED = "It belongs at the top of the file, before the first [table]."


class Mistake(msgspec.Struct, frozen=True):
    place: KeyPath
    problem: str
    hint: str


def suggest(word: str, known: Iterable[str]) -> str:
    choices = sorted(set(known))
    import difflib  # Only a mistake needs it.

    if close := difflib.get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(choices)}." if choices else "There is none to choose from."


def mistakes(value: Any, kind: Any, place: KeyPath = ()) -> Iterator[Mistake]:
    if not (problem := _problem(value, kind)):
        return
    inner = [found for each in _alternatives(kind) for found in _inside(value, each, place)]
    yield from inner or [_at(place, value, kind, problem)]


def _problem(value: Any, kind: Any) -> str | None:
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        return str(error).partition(" - at ")[0]
    return None


def _alternatives(kind: Any) -> list[Any]:
    if get_origin(kind) in (Union, types.UnionType):
        return [each for member in get_args(kind) for each in _alternatives(member)]
    return _alternatives(get_args(kind)[0]) if get_origin(kind) is Annotated else [kind]


def _inside(value: Any, kind: Any, place: KeyPath) -> Iterator[Mistake]:
    if isinstance(value, list | tuple) and get_origin(kind) is tuple:
        for number, item in enumerate(value):
            yield from mistakes(item, get_args(kind)[0], (*place, number))
    elif isinstance(value, dict) and get_origin(kind) is dict:
        for key, item in value.items():
            if problem := _problem(key, get_args(kind)[0]):
                text = f"each key of {_dotted(place)}: {_in_toml_words(problem)}"
                yield Mistake((*place, key), text, f"Correct {key!r}.")
            yield from mistakes(item, get_args(kind)[1], (*place, key))
    elif isinstance(value, dict) and isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        yield from _in_table(value, kind, place)


def _in_table(
    table: dict[str, Any], kind: type[msgspec.Struct], place: KeyPath
) -> Iterator[Mistake]:
    fields = {field.encode_name: field for field in msgspec.structs.fields(kind)}
    inside = f" in [{_dotted(place)}]" if place else ""
    hints = {key: suggest(key, fields) for key in table if key not in fields}
    hints |= {key: _MISPLACED for key in hints if place and key in _TOP_LEVEL_KEYS}
    for key, item in table.items():
        if key in fields:
            yield from mistakes(item, fields[key].type, (*place, key))
        else:
            yield Mistake((*place, key), f"unknown key {key!r}{inside}", hints[key])
    for key, field in fields.items():
        if field.required and key not in table and f"Did you mean {key!r}?" not in hints.values():
            yield Mistake(place, f"{key!r} is missing{inside}", "Add it.")


def _at(place: KeyPath, value: Any, kind: Any, problem: str) -> Mistake:
    name, allowed = _dotted(place), _alternatives(kind)
    words = [
        str(word) for each in allowed if get_origin(each) is Literal for word in get_args(each)
    ]
    if words and isinstance(value, str):
        return Mistake(place, f"{name} cannot be {value!r}", suggest(value, words))
    hint = "Correct the value."
    if str in allowed and isinstance(value, float):
        hint = f"Put it in quotes: without them TOML reads the number {value}, and 3.10 is 3.1."
    elif str in allowed and not isinstance(value, str | list | dict):
        hint = "Put it in quotes."
    elif isinstance(value, str | dict) and any(get_origin(each) is tuple for each in allowed):
        hint = f"Write [[{name}]]." if isinstance(value, dict) else "Put it in [square brackets]."
    return Mistake(place, f"{name}: {_in_toml_words(problem)}", hint)


def _dotted(place: KeyPath) -> str:
    return ".".join(step for step in place if isinstance(step, str))


def _in_toml_words(problem: str) -> str:
    for pattern, meaning in PATTERN_MEANINGS.items():
        if repr(pattern) in problem:
            return f"expected {meaning}"
    problem = re.sub(r"(?<=\w) \| (?=\w)", "` or `", problem.replace(" | null", ""))
    for python_word, toml_word in _TOML_WORDS.items():
        problem = problem.replace(python_word, toml_word)
    return problem[0].lower() + problem[1:]
