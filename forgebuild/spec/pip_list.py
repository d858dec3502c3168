"""Reads a stack's `pip` list and the requirements files that it names, in pip's own syntax."""

import argparse
import hashlib
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NoReturn
from urllib.parse import parse_qs, unquote, urlsplit

import msgspec
from msgspec.structs import replace
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from forgebuild.spec.stage import Archive, Folder, Indexes, Repository
from forgebuild.system.errors import InputError
from forgebuild.system.files import file_digest, real_path, user_path
from forgebuild.system.secrets import lock_address, without_secrets
from forgebuild.system.text import to_text

PACKAGE_FILE = re.compile(r"\.(whl|zip|tar(\.(gz|bz2|xz))?|tgz)$")
_NAMED_ADDRESS = re.compile(r"([\w.-]+)\s*(\[[^]]*\])?\s*@\s*(\S.*)")


class Address(msgspec.Struct, frozen=True):
    """Where a package comes from, if not from an index."""

    written: str  # As in the lock: with no credential, and the same on another machine.
    source: Archive | Repository | Folder  # An archive's sha256 is empty until it is known.
    subdirectory: str = "."
    path: Path | None = None  # If it is on this machine.

    def pinned(self, sha256: str, commit: str) -> Archive | Repository | Folder:
        if isinstance(self.source, Archive):
            return replace(self.source, sha256=sha256)
        if isinstance(self.source, Repository):
            return replace(self.source, ref=commit)
        return self.source

    @property
    def file_name(self) -> str:
        assert isinstance(self.source, Archive)
        return unquote(urlsplit(self.source.urls[0]).path.rpartition("/")[2])


class Entry(msgspec.Struct, frozen=True):
    """One requirement or constraint."""

    origin: str
    name: str  # Normalised. Empty for an address that does not say what it holds.
    extras: tuple[str, ...] = ()
    specifier: str = ""
    marker: str = ""
    address: Address | None = None
    hashes: tuple[str, ...] = ()
    config_settings: tuple[str, ...] = ()

    def __str__(self) -> str:
        extras = f"[{','.join(self.extras)}]" if self.extras else ""
        address = f" @ {self.address.written}" if self.address else ""
        text = f"{self.name}{extras}{self.specifier}{address}".removeprefix(" @ ")
        return f"{text} ; {self.marker}" if self.marker else text


class PipList(msgspec.Struct, frozen=True):
    requirements: tuple[Entry, ...] = ()
    constraints: tuple[Entry, ...] = ()
    indexes: Indexes = Indexes()
    formats: tuple[tuple[str, str], ...] = ()  # In order, each as ("no-binary", name).
    switches: tuple[str, ...] = ()  # Of "pre", "no-deps" and "require-hashes".
    files: tuple[Path, ...] = ()  # The requirements files that were read.

    def format_of(self, name: str) -> str | None:
        """Returns "no-binary", "only-binary" or None. As in pip, a name outranks `:all:`."""
        chosen: dict[str, str] = {}
        for option, subject in self.formats:
            if subject == ":none:":
                chosen = {key: value for key, value in chosen.items() if value != option}
            elif subject == ":all:":
                chosen = {subject: option}
            else:
                chosen[canonicalize_name(subject)] = option
        return chosen.get(name, chosen.get(":all:"))


class Line(msgspec.Struct, frozen=True):
    text: str
    origin: str
    folder: Path  # The stack's: paths of packages start there, as if pip were run in it.
    trail: tuple[Path, ...] = ()  # The requirements files that led here.
    is_constraint: bool = False

    def beside(self, reference: str) -> Path:
        """The path of another requirements file, or of a folder of links."""
        folder = self.trail[-1].parent if self.trail else self.folder
        return real_path(folder / user_path(reference))

    def mistake(self, problem: str, hint: str) -> InputError:
        text = without_secrets(self.text)
        return InputError(f"{self.origin}: pip cannot take {text!r}: {problem}", hint)


def _format_pairs(option: str, names: str) -> list[tuple[str, str]]:
    return [(option, name) for name in names.split(",")]


class _Options(argparse.ArgumentParser):
    def __init__(self) -> None:
        super().__init__(add_help=False)
        for names in (
            *("-r --requirement", "-c --constraint", "-e --editable", "-C --config-settings"),
            *("-i --index-url", "--extra-index-url", "-f --find-links", "--trusted-host"),
            *("--hash", "--use-feature"),
        ):
            self.add_argument(*names.split(), action="append", default=[])
        for name in ("no-binary", "only-binary"):
            pairs = partial(_format_pairs, name)
            self.add_argument(f"--{name}", dest="formats", action="extend", default=[], type=pairs)
        for name in ("no-index", "pre", "no-deps", "require-hashes", "prefer-binary"):
            self.add_argument(f"--{name}", dest="switches", action="append_const", const=name)

    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def read_pip_list(lines: Sequence[Line], found: PipList | None = None) -> PipList:
    """Adds the lines to what was `found` before."""
    found, parser, waiting = found or PipList(), _Options(), list(reversed(lines))
    while waiting:
        line = waiting.pop()
        wanted, options = _split(line, parser)
        if wanted:
            entry = parse_entry(wanted, line)
            entry = replace(
                entry, hashes=_hashes(options, line), config_settings=(*options.config_settings,)
            )
            if entry.hashes and entry.address and not isinstance(entry.address.source, Archive):
                raise line.mistake(
                    "only a file has a hash", "Remove --hash. For git, name a commit after the @."
                )
            if not line.is_constraint:
                found = replace(found, requirements=(*found.requirements, entry))
            elif entry.name:
                found = replace(found, constraints=(*found.constraints, entry))
            else:
                raise line.mistake("a constraint needs a name", "Write it as NAME @ ADDRESS.")
        elif options.hash or options.config_settings:
            raise line.mistake(
                "this option is for one package", "Put it after that package, on the same line."
            )
        found = _with_options(found, options, line)
        for references, is_constraint in ((options.constraint, True), (options.requirement, False)):
            for reference in reversed(references):
                waiting += reversed(list(_included(reference, line, is_constraint)))
                found = replace(found, files=(*found.files, line.beside(reference)))
    return found


def parse_entry(text: str, line: Line) -> Entry:
    """A requirement as PEP 508 has it, or a path or an address with or without a name."""
    is_bare = text.startswith((".", "/", "~")) or "://" in text.partition("@")[0]
    named = None if is_bare else _NAMED_ADDRESS.fullmatch(text)
    first = re.split(r"[;\[]", text)[0].strip()
    if not (is_bare or named or "/" in first or PACKAGE_FILE.search(first)):
        return _parsed(text, line)
    separator = "; " if "://" in text else ";"  # A URL may hold one without the space.
    place, _, marker = (part.strip() for part in (named[3] if named else text).partition(separator))
    extras = ending[0] if (ending := re.search(r"\[[\w\s,.-]*\]$", place)) else ""
    place = place.removesuffix(extras)
    egg = re.search(r"[#&]egg=([\w.-]+)(\[[^]]*\])?", place)
    name, own_extras = (found[1], found[2] or "") if (found := named or egg) else ("", "")
    condition = f"; {marker}" if marker else ""
    entry = _parsed(f"{name or 'unnamed'}{own_extras or extras}{condition}", line)
    return replace(entry, name=entry.name if name else "", address=parse_address(place, line))


def parse_address(written: str, line: Line) -> Address:
    text = _expanded(written)
    if not re.match(r"[\w+]+:/", text):
        return _local(written, real_path(line.folder / user_path(text)), ".", line)
    url, _, fragment = text.partition("#")
    details = {key: values[0] for key, values in parse_qs(fragment).items()}
    if details.keys() & hashlib.algorithms_guaranteed - {"sha256"}:
        raise line.mistake("only sha256 hashes can be checked", "Write #sha256=DIGEST.")
    sha256 = details.get("sha256", "").lower()
    subdirectory = os.path.normpath(details.get("subdirectory", "."))
    if subdirectory.startswith(("/", "..")):
        raise line.mistake("its subdirectory is outside the source", "Give a path inside it.")
    if url.startswith("git+"):
        start = len(url.partition("://")[0]) + 3 + len(url.partition("://")[2].partition("/")[0])
        path, _, ref = url[start:].partition("@")
        if ref.startswith("-"):
            raise line.mistake("that is no branch, tag or commit", "Correct what follows the @.")
        source = Repository(url[len("git+") : start] + path, unquote(ref) or "HEAD")
        return Address(_for_lock(written), source, subdirectory)
    if url.startswith("file:"):
        path = re.sub(r"^file:(//(localhost)?)?", "", url)
        address = _local(written, Path(unquote(path)), subdirectory, line)
        if sha256 and not (isinstance(address.source, Archive) and address.source.sha256 == sha256):
            raise line.mistake(
                "what is there has another hash", "If you trust it, give what `pip hash` prints."
            )
        return address
    if not url.startswith(("http://", "https://")):
        raise line.mistake(
            "only git, http, https and file addresses can be locked",
            "Check it out yourself, and give the folder.",
        )
    return Address(_for_lock(written), Archive(sha256, (url,)), subdirectory)


def _for_lock(written: str) -> str:
    """An address that holds no credential, and still changes when it names something else.

    So variables are filled in only after the last slash, where the file or the git ref is.
    """
    place, tail = re.split(r"(?=[?#]|$)", written, maxsplit=1)
    if found := re.fullmatch(r"(.*://[^/]*/(?:[^@]*/)?)(.*)", place):
        place = found[1] + _expanded(found[2])
    return lock_address(place + tail)


def _local(written: str, path: Path, subdirectory: str, line: Line) -> Address:
    if not path.exists():
        raise InputError(
            f"{line.origin}: the pip package {path} is missing",
            "A relative path starts from the folder that holds the stack.",
        )
    source = Folder(path) if path.is_dir() else Archive(file_digest(path), (path.as_uri(),))
    return Address(written, source, subdirectory, path)


def _parsed(text: str, line: Line) -> Entry:
    try:
        wanted = Requirement(_expanded(text))
    except InvalidRequirement as error:
        raise line.mistake(
            str(error).partition("\n")[0],
            'Write a requirement such as "pandas==1.5.3", or a path that starts with "./".',
        ) from error
    return Entry(
        line.origin,
        canonicalize_name(wanted.name),
        tuple(sorted(map(canonicalize_name, wanted.extras))),
        str(wanted.specifier),
        str(wanted.marker or ""),
    )


def _split(line: Line, parser: _Options) -> tuple[str, argparse.Namespace]:
    """Into a requirement, which may be empty, and the options after it."""
    text = re.sub(r"(^|\s)#.*", "", line.text).strip()
    if line.text.startswith((".", "/", "~")) and os.path.exists(line.folder / line.text):
        return line.text, parser.parse_args([])  # A name may hold anything.
    wanted, *rest = re.split(r"(?:^|\s)(?=-)", text, maxsplit=1)
    try:
        options = parser.parse_args(shlex.split(_expanded("".join(rest))))
    except ValueError as error:
        raise line.mistake(
            str(error), "Keep to the options of a requirements file, each with its value."
        ) from error
    for target in options.editable:
        raise line.mistake(
            "a prefix holds its own files, so nothing in it is editable",
            f'List "{without_secrets(target)}" without -e. For a quick edit loop, build with '
            "--develop pip-NAME=DIR.",
        )
    return wanted.strip(), options


def _hashes(options: argparse.Namespace, line: Line) -> tuple[str, ...]:
    hashes = [each[7:].lower() for each in options.hash if each.startswith("sha256:")]
    if options.hash and not hashes:
        raise line.mistake("only sha256 hashes can be checked", "Write --hash=sha256:DIGEST.")
    return tuple(sorted(hashes))


def _with_options(found: PipList, options: argparse.Namespace, line: Line) -> PipList:
    old, switches = found.indexes, set(options.switches or ())
    for url in (*options.index_url, *options.extra_index_url):
        if "://" not in url and not line.beside(url).is_dir():
            raise line.mistake("the index is neither a URL nor a folder", "Correct its address.")

    def urls(places: list[str]) -> tuple[str, ...]:
        return tuple(each if "://" in each else line.beside(each).as_uri() for each in places)

    indexes = Indexes(
        index_url=urls(options.index_url)[-1] if options.index_url else old.index_url,
        extra_index_urls=old.extra_index_urls + urls(options.extra_index_url),
        find_links=old.find_links + urls(options.find_links),
        trusted_hosts=(*old.trusted_hosts, *options.trusted_host),
        no_index=old.no_index or "no-index" in switches,
    )
    return replace(
        found,
        indexes=indexes,
        formats=(*found.formats, *options.formats),
        switches=tuple(sorted({*found.switches, *switches} - {"no-index", "prefer-binary"})),
    )


def _included(reference: str, line: Line, is_constraint: bool) -> Iterator[Line]:
    if "://" in reference and not reference.startswith("file://"):
        raise line.mistake(
            "a file on a server could change unnoticed", "Download it, and give its path."
        )
    path = line.beside(reference.removeprefix("file://"))
    if path in line.trail:
        raise line.mistake(f"{path.name} includes itself", "Remove this line.")
    if not path.is_file():
        raise line.mistake(f"{path} is missing", "A path starts from the file that names it.")
    joined, first = "", 1
    for number, text in enumerate([*to_text(path.read_bytes()).splitlines(), ""], 1):
        is_comment = text.lstrip().startswith("#")
        if text.endswith("\\") and not is_comment:
            joined += text[:-1]
            continue
        whole = joined if is_comment else joined + text
        if whole.strip():
            yield Line(whole, f"{path}:{first}", line.folder, (*line.trail, path), is_constraint)
        joined, first = "", number + 1


def _expanded(text: str) -> str:
    """pip fills in `${NAME}`, so that a file need hold no token."""
    return re.sub(r"\$\{([A-Z0-9_]+)\}", lambda found: os.environ.get(found[1], found[0]), text)
