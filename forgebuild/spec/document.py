"""Reading one TOML file, with errors that name the file, the line and the likely fix."""

import itertools
import re
import sys
import unicodedata
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from forgebuild.spec.mistakes import KeyPath, mistakes
from forgebuild.system.errors import InputError
from forgebuild.system.files import FORMAT, require_known_format, to_text
from forgebuild.system.secrets import WITHHELD, public_line, remember_secrets

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Kind = TypeVar("Kind")
# Far above any real file's. Past them, a parser would take minutes or overflow the stack.
_MOST_BYTES = 1 << 20
_MOST_DEPTH = 32
_MOST_SHOWN = 20


class Document(msgspec.Struct, frozen=True):
    origin: str
    text: str
    fields: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> "Document":
        """Read and parse a file. Its `fields` are shared with later reads, so never change them."""
        try:
            return cls._parse(path, _text_of(path))
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}", "Check the path.") from error
        except UnicodeDecodeError as error:
            raise InputError(f"{path}: not UTF-8 text", "Save it as UTF-8.") from error

    @classmethod
    @cache  # Resolving a stack reads each of its recipes several times.
    def _parse(cls, path: Path, text: str) -> "Document":
        if re.search(rf"(?m)^[ \t\[]*([\w\"'-]+[ \t]*\.[ \t]*){{{_MOST_DEPTH}}}", text):
            raise _too_deep(path)
        try:
            fields = tomllib.loads(text)
        except RecursionError as error:
            raise _too_deep(path) from error
        except ValueError as error:  # Also a number with thousands of digits.
            hint = _syntax_hint(text, error)
            raise InputError(f"{path}: not valid TOML: {error}", hint) from error
        if _is_too_deep(fields):
            raise _too_deep(path)
        if "\\u0000" in text or "\\U00000000" in text:
            raise InputError(f"{path}: a value holds a NUL character", "Remove it.")
        if WITHHELD in text:
            raise InputError(
                f"{path}: a value is {WITHHELD}, since `export` hands on no secret",
                "Put your own value in its place.",
            )
        remember_secrets(fields)
        require_known_format(path, fields.get("format", FORMAT))
        return cls(str(path), text, fields)

    def decode(self, kind: type[Kind]) -> Kind:
        try:
            return msgspec.convert(self.fields, kind)
        except msgspec.ValidationError as error:
            found = list(itertools.islice(mistakes(self.fields, kind), _MOST_SHOWN))
            lines = [f"{self._where(each.place)}: {each.problem}\n{each.hint}" for each in found]
            raise InputError("\nerror: ".join(lines)) from error

    def _where(self, place: KeyPath) -> str:
        """Find a key's line. The parser keeps none, so look for each key after the one before."""
        position, header = None, ""
        for step in place:
            start = self.text.rfind("\n", 0, position or 0) + 1
            if isinstance(step, int):
                tables = re.compile(rf"(?m)^[ \t]*\[\[{re.escape(header)}\]\]")
                found = next(itertools.islice(tables.finditer(self.text, start), step, None), None)
                position = found.end() if found else position
                continue
            header = f"{header}.{step}".lstrip(".")
            key = re.compile(rf"""(?m)^[^#\n]*?(?<![\w-])({re.escape(step)})["']?[ \t]*[=.\]]""")
            if found := key.search(self.text, start):
                position = found.start(1)
        if position is None:
            return self.origin
        line = self.text.count("\n", 0, position) + 1
        return f"{self.origin}:{line}"


def _text_of(path: Path) -> str:
    """Read a file of bounded size as text, also as a Windows editor saves it."""
    if path.exists() and not (path.is_file() or path.is_dir() or path.is_fifo()):
        raise InputError(f"{path}: not a file", "Check the path.")
    with path.open("rb") as stream:
        data = stream.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        raise InputError(f"{path}: larger than 1 MiB", "Check that it is the file you meant.")
    return to_text(data, errors="strict").replace("\r\n", "\n").replace("\r", "\n")


def _is_too_deep(fields: dict[str, Any]) -> bool:
    level: list[Any] = [fields]
    for _ in range(_MOST_DEPTH):
        held = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in held for item in items if isinstance(item, dict | list)]
    return bool(level)


def _too_deep(path: Path) -> InputError:
    return InputError(
        f"{path}: nested more than {_MOST_DEPTH} deep", "Check its brackets and dots."
    )


def parse_value(text: str) -> object:
    """Read a value from the command line as TOML, or else as bare text."""
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return text
    return value if isinstance(value, bool | int | str | list | dict) else text


def _syntax_hint(text: str, error: Exception) -> str:
    """Name the likely fix. Pasted text brings look-alikes of spaces and quotes."""
    if found := re.search(r"line (\d+), column (\d+)", str(error)):
        line = text.split("\n")[int(found[1]) - 1]
        column = int(found[2])
        line, character = public_line(line), line[column - 1 : column]
        if not character.isascii():
            return f"Retype the {unicodedata.name(character, 'character').lower()} in: {line}"
        if "\\" in line:
            return f"A backslash needs 'single quotes', or to be doubled, in: {line[:200]}"
        if re.search(r"=\s*\d+\.\d+\.", line):
            return f"Put the version in quotes: {line[:200]}"
        return f"Correct this line: {line[:200]}"
    return "Close the string, list or table that is still open."
