"""Reads a stack's `pip` list and the files that it names, in pip's own syntax."""

import argparse
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NoReturn

import msgspec
from msgspec.structs import replace
from packaging.utils import canonicalize_name

from forgebuild.spec.project_lists import PyProject, read_pylock
from forgebuild.spec.requirement import Entry, Line, parse_entry, variables_digest
from forgebuild.spec.stage import Archive, Indexes, PackageFile
from forgebuild.system.errors import InputError
from forgebuild.system.files import to_text
from forgebuild.system.secrets import without_secrets

# Far above any real list's. A lock of a thousand packages, with every hash, has about 5 MiB.
_MOST_BYTES = 16 << 20  # Of all its files together.
_MOST_LINES = 10_000  # That hold a requirement or an option.
_MOST_DEPTH = 32
_MOST_OPTION_CHARACTERS = 4096  # On one line, beside its hashes.

_FORMATS = ("no-binary", "only-binary")
_MATURITIES = ("all-releases", "only-final")
_SWITCHES = ("no-index", "pre", "no-deps", "require-hashes", "no-require-hashes", "prefer-binary")
_HASH = re.compile(r"(?<!\S)--hash[=\s]\s*(\w+):(\w+)")
_LIST_FILE = re.compile(r"[^@]*\.(txt|in|toml|lock|ya?ml)(\[[^]]*\])?|(.*/)?Pipfile")
_USE_PYLOCK = 'and list "-r pylock.toml".'
_USE_TEXT = 'and list "-r requirements.txt".'
_CONVERSIONS = {
    r"uv\.lock": f"Run `uv export --format pylock.toml -o pylock.toml`, {_USE_PYLOCK}",
    r"pdm\.lock": f"Run `pdm export -f pylock -o pylock.toml`, {_USE_PYLOCK}",
    r"poetry\.lock": f"Run `poetry export -o requirements.txt`, {_USE_TEXT}",
    r"Pipfile(\.lock)?": f"Run `pipenv requirements >requirements.txt`, {_USE_TEXT}",
    r".*\.ya?ml": "Its packages are conda's. Copy the Python ones and its `pip:` part to a "
    'requirements.txt, with == for conda\'s =, and list "-r requirements.txt". Python and C '
    "libraries belong in the stack's `stages`.",
}


class PipList(msgspec.Struct, frozen=True):
    requirements: tuple[Entry, ...] = ()
    constraints: tuple[Entry, ...] = ()
    indexes: Indexes = Indexes()
    index_names: tuple[str, ...] = ()  # The same on another machine, and with no credential.
    choices: tuple[tuple[str, str], ...] = ()  # In order, each as ("no-binary", name).
    switches: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()  # Those that were read.
    conditions: tuple[tuple[str, str], ...] = ()  # Each pylock.toml, with the machines it is for.
    remarks: tuple[str, ...] = ()  # On what the user may have expected to take effect.

    @property
    def entries(self) -> tuple[Entry, ...]:
        return (*self.requirements, *self.constraints)

    def format_of(self, name: str) -> str | None:
        """Return "no-binary", "only-binary" or None."""
        return self._choice(name, _FORMATS)

    def maturity_of(self, name: str) -> str | None:
        """Return "all-releases", "only-final" or None."""
        return self._choice(name, _MATURITIES) or (
            "all-releases" if "pre" in self.switches else None
        )

    def locked_files(self, name: str) -> list[PackageFile]:
        """Return the files of a package that a `pylock.toml` lists."""
        return [file for entry in self.requirements if entry.name == name for file in entry.files]

    def archive(self, name: str, file: str, sha256: str) -> Archive:
        """Return a package's file, with the places that may have it."""
        listed = [each.archive for each in self.locked_files(name) if each.archive.sha256 == sha256]
        urls = listed[0].urls if listed else ()
        return Archive(sha256, urls, name, indexes=self.indexes, listed_as=Path(file).name)

    def _choice(self, name: str, options: Sequence[str]) -> str | None:
        """Return which of two rival options holds. As in pip, a name outranks `:all:`."""
        chosen: dict[str, str] = {}
        for option, subject in self.choices:
            if option not in options:
                continue
            if subject == ":none:":
                chosen = {key: value for key, value in chosen.items() if value != option}
            elif subject == ":all:":
                chosen = {subject: option}
            else:
                chosen[canonicalize_name(subject)] = option
        return chosen.get(name, chosen.get(":all:"))


def read_pip_list(lines: Sequence[Line]) -> PipList:
    reader = _ListReader()
    for line in lines:
        reader.read(line)
    return reader.result()


def conversion_advice(file_name: str) -> str | None:
    """Say how to turn another tool's list into one that can be read. None if it is no such list."""
    found = (advice for name, advice in _CONVERSIONS.items() if re.fullmatch(name, file_name))
    return next(found, None)


class _Options(argparse.ArgumentParser):
    def __init__(self) -> None:
        super().__init__(add_help=False)
        for names in (
            *("-r --requirement", "-c --constraint", "-e --editable", "-C --config-settings"),
            *("-i --index-url", "--extra-index-url", "-f --find-links", "--trusted-host"),
            *("--group", "--use-feature"),
        ):
            self.add_argument(*names.split(), action="append", default=[])
        for name in (*_FORMATS, *_MATURITIES):
            self.add_argument(
                f"--{name}", dest="choices", action=_AddChoices, const=name, default=[]
            )
        for name in _SWITCHES:
            self.add_argument(f"--{name}", dest="switches", action="append_const", const=name)

    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


class _AddChoices(argparse.Action):
    def __call__(
        self, _: object, options: argparse.Namespace, names: object, __: object = None
    ) -> None:
        options.choices = options.choices + [(self.const, name) for name in str(names).split(",")]


class _ListReader:
    def __init__(self) -> None:
        self._parser = _Options()
        self._list = PipList()
        self._requirements: list[Entry] = []
        self._constraints: list[Entry] = []
        self._included: set[tuple[Path, str, bool]] = set()
        self._index_names: dict[str, str] = {}  # By URL.
        self._bytes_left, self._lines_left = _MOST_BYTES, _MOST_LINES

    def result(self) -> PipList:
        return replace(
            self._list,
            requirements=tuple(self._requirements),
            constraints=tuple(self._constraints),
            index_names=tuple(self._index_names[url] for url in self._list.indexes.urls),
        )

    def read(self, line: Line) -> None:
        self._count(1, line)
        wanted, hashes, options = self._split(line)
        settings = tuple(map(line.expand, options.config_settings))
        # A prefix holds its own files, so an editable project is built as any other.
        for text in filter(None, [wanted, *map(_as_place, options.editable)]):
            _refuse_list_as_package(text, line)
            entry = parse_entry(text, line)
            self._add(replace(entry, hashes=hashes, config_settings=settings), line)
        if (hashes or settings) and not (wanted or options.editable):
            raise line.mistake(
                "this option is for one package", "Put it after that package, on the same line."
            )
        self._take_options(options, line)
        for reference in options.requirement:
            self._include(reference, replace(line, is_constraint=False))
        for reference in options.constraint:
            self._include(reference, replace(line, is_constraint=True))
        for reference in options.group:
            file, _, group = reference.rpartition(":")
            self._include(file or "pyproject.toml", line, group)

    def _split(self, line: Line) -> tuple[str, tuple[str, ...], argparse.Namespace]:
        """Return the line's requirement, which may be empty, its hashes and its other options."""
        if line.text.startswith((".", "/", "~")) and os.path.exists(line.folder / line.text):
            return line.text, (), self._parser.parse_args([])  # A name may hold anything.
        text = re.sub(r"(^|\s)#.*", "", line.text).strip()
        wanted, *rest = re.split(r"(?:^|\s)(?=-)", text, maxsplit=1)
        hashes = _HASH.findall("".join(rest))
        usable = sorted(digest.lower() for kind, digest in hashes if kind == "sha256")
        if hashes and not usable:
            raise line.mistake("only sha256 hashes can be checked", "Write --hash=sha256:DIGEST.")
        words = _HASH.sub("", "".join(rest)).strip()
        try:
            if len(words) > _MOST_OPTION_CHARACTERS:
                raise ValueError(
                    f"its options are longer than {_MOST_OPTION_CHARACTERS:,} characters"
                )
            options = self._parser.parse_args(shlex.split(words))
        except ValueError as error:
            raise line.mistake(
                without_secrets(str(error)),
                "Keep to the options of a requirements file, each with its value.",
            ) from error
        return wanted.strip(), tuple(usable), options

    def _add(self, entry: Entry, line: Line) -> None:
        if entry.hashes and entry.address and not isinstance(entry.address.source, Archive):
            raise line.mistake(
                "only a file has a hash", "Remove --hash. For git, name a commit after the @."
            )
        if not line.is_constraint:
            self._requirements.append(entry)
        elif entry.name:
            self._constraints.append(entry)
        else:
            raise line.mistake("a constraint needs a name", "Write it as NAME @ ADDRESS.")

    def _take_options(self, options: argparse.Namespace, line: Line) -> None:
        def urls(places: list[str], *, are_indexes: bool = True) -> tuple[str, ...]:
            return tuple(self._index_url(place, line, are_indexes) for place in places)

        old, switches = self._list.indexes, {*self._list.switches, *(options.switches or ())}
        indexes = Indexes(
            index_url=urls(options.index_url)[-1] if options.index_url else old.index_url,
            extra_index_urls=old.extra_index_urls + urls(options.extra_index_url),
            find_links=old.find_links + urls(options.find_links, are_indexes=False),
            trusted_hosts=(*old.trusted_hosts, *map(line.expand, options.trusted_host)),
            no_index=old.no_index or "no-index" in switches,
        )
        # Hashes are never demanded unless --require-hashes asks, so its opposite changes nothing.
        switches -= {"no-index", "no-require-hashes"}
        choices = (
            *self._list.choices,
            *((key, line.expand(name)) for key, name in options.choices),
        )
        self._list = replace(
            self._list, indexes=indexes, choices=choices, switches=tuple(sorted(switches))
        )

    def _index_url(self, written: str, line: Line, is_index: bool) -> str:
        url = line.expand(written)
        if "://" not in url:
            if is_index and not line.beside(url).is_dir():
                raise line.mistake(
                    "the index is neither a URL nor a folder", "Correct its address."
                )
            url = line.beside(url).as_uri()
        # As it is written, since a variable may hold a token, and a folder may move with the stack.
        name = without_secrets(written).removeprefix("./").rstrip("/")
        self._index_names[url] = name + variables_digest(written, line)
        return url

    def _include(self, reference: str, line: Line, group: str = "") -> None:
        """Read a file of requirements, a `pyproject.toml` or a `pylock.toml`."""
        reference, chosen = line.expand(reference), ""
        if with_extras := re.fullmatch(r"(.*\.toml)\[(.*)\]", reference):
            reference, chosen = with_extras.groups()
        path = _included_path(reference, line)
        if (key := (path, group or chosen, line.is_constraint)) in self._included:
            return
        self._included.add(key)
        if path not in self._list.files:
            self._list = replace(self._list, files=(*self._list.files, path))
        text = self._text_of(path, line)
        inside = replace(line, origin=str(path), trail=(*line.trail, path))
        if path.suffix != ".toml":
            for number, each in _logical_lines(text):
                self.read(replace(inside, text=each, origin=f"{path}:{number}"))
            return
        extras = [
            str(canonicalize_name(name.strip())) for name in chosen.split(",") if name.strip()
        ]
        entries = self._entries_in(text, path, extras, group, replace(inside, is_literal=True))
        self._count(len(entries), line)
        for entry in entries:
            self._add(entry, line)

    def _entries_in(
        self, text: str, path: Path, extras: list[str], group: str, line: Line
    ) -> list[Entry]:
        if re.fullmatch(r"pylock\.(.+\.)?toml", path.name):
            entries, condition = read_pylock(text, path, extras, line)
            self._list = replace(
                self._list, conditions=(*self._list.conditions, (str(path), condition))
            )
            return entries
        project = PyProject.parse(text, path)
        entries = project.group(group, line) if group else project.dependencies(extras, line)
        remarks = project.remarks((entry.name for entry in entries), path)
        self._list = replace(self._list, remarks=(*self._list.remarks, *remarks))
        return entries

    def _text_of(self, path: Path, line: Line) -> str:
        try:
            with path.open("rb") as file:
                data = file.read(self._bytes_left + 1)
            self._bytes_left -= len(data)
            if self._bytes_left < 0:
                raise line.mistake(
                    f"a list's files may hold {_MOST_BYTES >> 20} MiB together",
                    f"Check that {path} is the file that you mean.",
                )
            return to_text(data)
        except (OSError, UnicodeDecodeError) as error:
            raise line.mistake(
                str(error), "Check that it is a text file that you may read."
            ) from error

    def _count(self, lines: int, line: Line) -> None:
        self._lines_left -= lines
        if self._lines_left < 0:
            raise InputError(
                f"{line.origin}: a pip list may have {_MOST_LINES:,} requirements and options",
                "Check that this is the file that you mean.",
            )


def _as_place(editable: str) -> str:
    """Return what follows `-e` as a path or an address, since it is never a name in an index."""
    return editable if re.match(r"[./~$]|.*://", editable) else f"./{editable}"


def _refuse_list_as_package(text: str, line: Line) -> None:
    if _LIST_FILE.fullmatch(text) and os.path.isfile(line.folder / text.partition("[")[0]):
        advice = conversion_advice(os.path.basename(text)) or f'Write it as "-r {text}".'
        raise line.mistake("that is a list of packages, and not a package", advice)


def _included_path(reference: str, line: Line) -> Path:
    if "://" in reference and not reference.startswith("file://"):
        raise line.mistake(
            "a file on a server could change unnoticed", "Download it, and give its path."
        )
    path = line.beside(reference.removeprefix("file://"))
    if advice := conversion_advice(path.name):
        raise line.mistake(f"{path.name} is in another tool's format", advice)
    if path in line.trail:
        raise line.mistake(f"{path.name} includes itself", "Remove this line.")
    if len(line.trail) >= _MOST_DEPTH:
        raise line.mistake(
            f"files may include one another {_MOST_DEPTH} deep", "Include it from nearer the top."
        )
    if not os.path.isfile(path):
        raise line.mistake(f"{path} is missing", "A path starts from the file that names it.")
    return path


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line that says something, joined with its continuations, and its number."""
    parts: list[str] = []
    for number, part in enumerate([*text.splitlines(), ""], 1):
        is_comment = part.lstrip().startswith("#")
        if part.endswith("\\") and not is_comment:
            parts.append(part[:-1])
            continue
        whole = "".join(parts) + ("" if is_comment else part)
        if whole.strip():
            yield number - len(parts), whole
        parts = []
