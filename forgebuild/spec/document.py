"""Reading one TOML file, with errors that name the file, the line and the likely fix."""

import difflib
import re
import sys
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from forgebuild.spec.fields import PATTERN_MEANINGS
from forgebuild.system.errors import InputError
from forgebuild.system.files import FORMAT, require_known_format

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Kind = TypeVar("Kind")
_TOML_WORDS = {"`str`": "text in quotes", "`object`": "a table", "`array`": "a list"}


@dataclass(frozen=True)
class Document:
    origin: str
    text: str
    fields: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> "Document":
        try:
            text = path.read_text(encoding="utf-8-sig")
            fields = tomllib.loads(text)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}", "Check the path.") from error
        except UnicodeDecodeError as error:
            raise InputError(f"{path}: not UTF-8 text", "Save it as UTF-8.") from error
        except tomllib.TOMLDecodeError as error:
            raise InputError(
                f"{path}: not valid TOML: {error}", _syntax_hint(text, error)
            ) from error
        if "\\u0000" in text or "\\U00000000" in text:
            raise InputError(f"{path}: a value holds a NUL character", "Remove it.")
        require_known_format(path, fields.get("format", FORMAT))
        return cls(str(path), text, fields)

    def decode(self, kind: type[Kind]) -> Kind:
        try:
            return msgspec.convert(self.fields, kind)
        except msgspec.ValidationError as error:
            raise self._explain(str(error), kind) from error

    def _explain(self, message: str, kind: type) -> InputError:
        problem, _, location = message.partition(" - at ")
        steps = re.findall(r"\.([\w-]+)|(\[[^\]]*\])", location)
        keys = [key for key, _ in steps if key]
        types = _types_at(kind, [key for key, _ in steps])
        place = ".".join(keys)
        inside = f" in [{place}]" if place else ""
        if found := re.match(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
            known = [field.encode_name for field in _struct_fields(types)]
            where = self._where([*keys, found[1]])
            return InputError(
                f"{where}: unknown key {found[1]!r}{inside}", suggest(found[1], known)
            )
        if found := re.match(r"Object missing required field `(.*)`", problem):
            return InputError(f"{self._where(keys)}: {found[1]!r} is missing{inside}", "Add it.")
        where = self._where(keys)
        if found := re.match(r"Invalid enum value '(.*)'", problem):
            known = [str(v) for t in types if isinstance(t, inspect.LiteralType) for v in t.values]
            return InputError(f"{where}: {place} cannot be {found[1]!r}", suggest(found[1], known))
        subject = f"each key of {place}" if "`key`" in location else place
        return InputError(f"{where}: {subject}: {_in_toml_words(problem)}", "Correct the value.")

    def _where(self, keys: list[str]) -> str:
        """The TOML parser keeps no positions, so look for each key after the one before."""
        position = None
        for key in keys:
            pattern = re.compile(rf"""(?m)^[^#\n]*?(?<![\w-])({re.escape(key)})["']?\s*[=.\]]""")
            start = self.text.rfind("\n", 0, position or 0) + 1
            if found := pattern.search(self.text, start):
                position = found.start(1)
        if position is None:
            return self.origin
        line = self.text.count("\n", 0, position) + 1
        return f"{self.origin}:{line}"


def suggest(word: str, known: Iterable[str]) -> str:
    choices = sorted(set(known))
    if close := difflib.get_close_matches(word, choices, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(choices)}." if choices else "There is none to choose from."


def parse_value(text: str) -> object:
    """A value from the command line: a TOML boolean, integer, string or list, or else bare text."""
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
    return value if isinstance(value, bool | int | str | list | dict) else text


def _syntax_hint(text: str, error: Exception) -> str:
    """Pasted text brings look-alikes of spaces and quotes, which the eye cannot find."""
    if found := re.search(r"line (\d+), column (\d+)", str(error)):
        line = text.split("\n")[int(found[1]) - 1]
        if not (character := line[int(found[2]) - 1 :][:1]).isascii():
            return f"Retype the {unicodedata.name(character, 'character').lower()} in: {line}"
        return f"Correct this line: {line}"
    return "Close the string, list or table that is still open."


def _in_toml_words(problem: str) -> str:
    for pattern, meaning in PATTERN_MEANINGS.items():
        if repr(pattern) in problem:
            return f"expected {meaning}"
    problem = problem.replace(" | null", "")
    for python_word, toml_word in _TOML_WORDS.items():
        problem = problem.replace(python_word, toml_word)
    return problem[0].lower() + problem[1:]


def _types_at(kind: type, steps: list[str]) -> list[inspect.Type]:
    """The types allowed at a location. An empty step enters a list or a table of free keys."""
    types = [inspect.type_info(kind)]
    for step in steps:
        if step:
            found = [field.type for field in _struct_fields(types) if field.encode_name == step]
        else:
            found = [t.item_type for t in types if isinstance(t, inspect.VarTupleType)]
            found += [t.value_type for t in types if isinstance(t, inspect.DictType)]
        types = [m for t in found for m in (t.types if isinstance(t, inspect.UnionType) else [t])]
    return types


def _struct_fields(types: list[inspect.Type]) -> list[inspect.Field]:
    return [field for t in types if isinstance(t, inspect.StructType) for field in t.fields]
