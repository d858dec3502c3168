"""What a command means when it names no stack, no options or no prefix.

Each build and submission notes its stack, its options and its prefix, so that later commands can
get from any one to the others. The notes are kept in the state folder that no profile has moved,
since the profile is among the options.
"""

import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from forgebuild.spec.catalog import is_path
from forgebuild.spec.fields import LEVELS, Level
from forgebuild.spec.selection import PROJECT_FILE, Selection, is_catalogued, read_stack, select
from forgebuild.system.errors import InputError
from forgebuild.system.files import data_digest, read_or_none, real_path, write_record
from forgebuild.system.home import Home
from forgebuild.system.secrets import remember_secrets


class Invocation(msgspec.Struct, frozen=True):
    """A stack as the user names it, with the options that decide what is built."""

    stack: str = ""
    profile: str | None = None
    optimize: Level | None = None
    settings: tuple[str, ...] = ()
    prefix: str | None = None  # Where such a build went, if that is known.

    @property
    def options(self) -> tuple[str, ...]:
        """The options as they would be typed, such as `--optimize=fast`."""
        pairs = [("profile", self.profile), ("optimize", self.optimize)]
        pairs += [("set", setting) for setting in self.settings]
        return tuple(f"--{name}={value}" for name, value in pairs if value)

    def select(self) -> Selection:
        return select(self.stack, self.profile, self.optimize, self.settings)


class _LastBuild(msgspec.Struct, frozen=True):
    words: tuple[str, ...] = ()  # The options, as they were typed.
    stack: str = ""
    folder: str = ""  # In which a stack's name was looked up. Empty for a stack file.
    prefix: str | None = None

    def invocation(self, stack: str) -> Invocation:
        pairs = [word.partition("=")[::2] for word in self.words]
        level = next((level for level in LEVELS if ("--optimize", level) in pairs), None)
        settings = tuple(value for name, value in pairs if name == "--set")
        remember_secrets({"env": dict(setting.partition("=")[::2] for setting in settings)})
        return Invocation(stack, dict(pairs).get("--profile"), level, settings, self.prefix)


def remember_build(arguments: Sequence[str], prefix: Path | None) -> None:
    """Note STACK and its options, as `Request.arguments` has them, and where the build goes."""
    stack, *words = arguments
    earlier = read_or_none(_file_for_stack(stack), _LastBuild) or _LastBuild()
    note = _LastBuild(
        words=tuple(map(_valid_anywhere, words)),
        stack=str(real_path(stack)) if is_path(stack) else stack,
        folder="" if is_path(stack) else os.getcwd(),
        prefix=str(prefix) if prefix else earlier.prefix,
    )
    files = [_file_for_stack(stack), *([_file_for_prefix(prefix)] if prefix else [])]
    with suppress(OSError):  # A compute node may not be able to write to the user's home.
        for file in files:
            if read_or_none(file, _LastBuild) != note:
                write_record(file, note, indent=1, may_hold_secrets=True)


def last_build(stack: str) -> Invocation | None:
    note = read_or_none(_file_for_stack(stack), _LastBuild)
    return note.invocation(stack) if note else None


def find_stack(given: Invocation, *, as_last_built: bool) -> Invocation:
    """Fill in what the user left out. A prefix stands for the stack and options that built it."""
    folder = real_path(given.stack)
    if given.stack and _is_prefix(folder) and not is_catalogued(given.stack):
        found = _build_of(folder)
        return replace(given, stack=found.stack, prefix=found.prefix) if given.options else found
    given = replace(given, stack=_stack_reference(given.stack))
    last = last_build(given.stack) if as_last_built else None
    return last if last and given.options in ((), last.options) else given


def find_prefix(reference: str | None) -> Path:
    """Return the prefix or pack that is named, or else where the stack was last built."""
    path = real_path(reference or ".")
    is_pack = path.is_file() and path.suffix != ".toml"
    if reference and (is_pack or _is_prefix(path) or not _names_stack(reference)):
        return path
    invocation = find_stack(Invocation(reference or ""), as_last_built=True)
    prefix = real_path(invocation.prefix or f"install/{invocation.select().name}")
    if not prefix.exists():
        stack = shlex.quote(invocation.stack)
        raise InputError(
            f"{invocation.stack} is not built: there is no {prefix}",
            f"`forgebuild status {stack}` shows how far its last build or submission came."
            if invocation.prefix
            else f"Run `forgebuild build {stack}`, or name a prefix.",
        )
    return prefix


def means_a_stage(word: str, *, as_last_built: bool) -> bool:
    """Tell whether the first word of a command like `plan [STACK] [STAGE]...` is a STAGE.

    It is one of ./forge.toml if it names no stack. A command that needs a built stack also passes
    over a stack that was never built here, as `test pytorch` does in a project that has PyTorch.
    """
    if is_path(word) or _is_prefix(real_path(word)) or not os.path.exists(PROJECT_FILE):
        return False
    if as_last_built and last_build(PROJECT_FILE) and not last_build(word):
        return True
    return not _names_stack(word)


def _names_stack(reference: str) -> bool:
    return is_catalogued(reference) or _stack_reference(reference).endswith(".toml")


def _stack_reference(given: str) -> str:
    """Return the reference to a stack. A forge.toml also goes by its folder, or by its name."""
    if os.path.lexists(real_path(given) / PROJECT_FILE) and not is_catalogued(given):
        return str(Path(given, PROJECT_FILE))
    if not given:
        raise InputError(
            f"no stack is named, and {os.getcwd()} has no {PROJECT_FILE}",
            "Write one with `forgebuild init`, or name a stack from `forgebuild list`.",
        )
    return PROJECT_FILE if _is_this_projects_name(given) else given


def _is_this_projects_name(word: str) -> bool:
    if is_path(word) or is_catalogued(word) or not os.path.isfile(PROJECT_FILE):
        return False
    return read_stack(Path(PROJECT_FILE).absolute()).stack.name == word


def _build_of(prefix: Path) -> Invocation:
    note = read_or_none(_file_for_prefix(prefix), _LastBuild)
    if not note:
        raise InputError(
            f"none of your builds wrote {prefix}, so its stack is not known",
            "Name the stack. `forgebuild export PREFIX FOLDER` writes out the one that it carries.",
        )
    if note.folder not in ("", os.getcwd()):
        raise InputError(
            f"{prefix} was built from {note.stack}, as that is named in {note.folder}",
            "Run the command in that folder.",
        )
    return note.invocation(note.stack)


def _is_prefix(folder: Path) -> bool:
    return os.path.isdir(folder / ".forgebuild")


def _valid_anywhere(word: str) -> str:
    option, _, value = word.partition("=")
    return f"{option}={real_path(value)}" if option == "--profile" and is_path(value) else word


def _file_for_stack(stack: str) -> Path:
    """Return this user's note on a stack file, or on a stack's name in this working folder."""
    return _file(str(real_path(stack))) if is_path(stack) else _file(stack, os.getcwd())


def _file_for_prefix(prefix: Path) -> Path:
    return _file("the prefix", str(prefix))


def _file(*subject: str) -> Path:
    return Home.locate().root / "options" / f"{data_digest([os.getuid(), *subject])[:16]}.json"
