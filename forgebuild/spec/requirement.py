"""One requirement in pip's syntax: a name with versions, a path or an address."""

import hashlib
import os
import re
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import msgspec
from msgspec.structs import replace
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from forgebuild.spec.project_folder import metadata_digest, with_surroundings
from forgebuild.spec.stage import Archive, Folder, PackageFile, Repository
from forgebuild.spec.submitted import as_submitted, as_written, in_submitted_source
from forgebuild.system.errors import InputError
from forgebuild.system.files import data_digest, file_digest, real_path, user_path
from forgebuild.system.secrets import is_secret, lock_address, remember_secrets, without_secrets

PACKAGE_FILE = re.compile(r"\.(whl|zip|tar(\.(gz|bz2|xz))?|tgz)$")
_NAMED_ADDRESS = re.compile(r"([\w.-]+)\s*(\[[^]]*\])?\s*@\s*(\S.*)")
_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
_GIT_ADDRESS = re.compile(r"git\+([^/]*//[^/]*[^@]*)@?(.*)")
_MOST_CHARACTERS = 4096
_MOST_QUOTED = 200


class Address(msgspec.Struct, frozen=True):
    """Where a package comes from, if not from an index."""

    written: str  # As in the lock: with no credential, and the same on another machine.
    source: Archive | Repository | Folder  # An archive's sha256 is empty until it is known.
    subdirectory: str = "."
    path: Path | None = None  # The file, or the project's own folder, if it is on this machine.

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

    @property
    def digest(self) -> str:
        """A digest of the files that state a local package's requirements. Empty for any other."""
        return metadata_digest(in_submitted_source(self.path)) if self.path else ""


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
    is_locked: bool = False  # Whether it is from a pylock.toml, which also has all that it needs.
    files: tuple[PackageFile, ...] = ()  # Those that such a lock lists, in place of an index's.

    def __str__(self) -> str:
        extras = f"[{','.join(self.extras)}]" if self.extras else ""
        address = f" @ {self.address.written}" if self.address else ""
        text = f"{self.name}{extras}{self.specifier}{address}".removeprefix(" @ ")
        return f"{text} ; {self.marker}" if self.marker else text


class Line(msgspec.Struct, frozen=True):
    text: str
    origin: str
    folder: Path  # The stack's: paths of packages start there, as if pip were run in it.
    trail: tuple[Path, ...] = ()  # The requirements files that led here.
    is_constraint: bool = False
    is_literal: bool = False  # As a package's metadata is: it must not read the user's variables.

    def beside(self, reference: str) -> Path:
        """Return the path of another requirements file, or of a folder of links."""
        folder = self.trail[-1].parent if self.trail else self.folder
        return _from(folder, reference)

    def expand(self, text: str) -> str:
        """Fill in each `${NAME}`, as pip does so that a file need hold no token."""
        if self.is_literal:
            return text
        values = {name: os.environ[name] for name in _VARIABLE.findall(text) if name in os.environ}
        remember_secrets(values)
        return _VARIABLE.sub(lambda found: values.get(found[1], found[0]), text)

    def mistake(self, problem: str, hint: str) -> InputError:
        text = without_secrets(self.text[:_MOST_CHARACTERS])[:_MOST_QUOTED]
        return InputError(f"{self.origin}: cannot take {text!r}: {problem}", hint)


def parse_entry(text: str, line: Line) -> Entry:
    """Parse a requirement as PEP 508 has it, or a path or an address with or without a name."""
    if len(text) > _MOST_CHARACTERS:
        raise line.mistake(
            f"it is longer than {_MOST_CHARACTERS:,} characters", "Give one requirement a line."
        )
    if _VARIABLE.match(text) and "://" in (filled := line.expand(text)):
        text = filled  # Only now is it seen to be an address.
    first = re.split(r"[;\[]", text)[0].strip()
    is_bare = text.startswith((".", "/", "~")) or "://" in text.partition("@")[0]
    named = None if is_bare else _NAMED_ADDRESS.fullmatch(text)
    if not (is_bare or named or "/" in first or PACKAGE_FILE.search(first)):
        return _parse_requirement(text, line)

    separator = "; " if "://" in text else ";"  # A URL may hold one without the space.
    place, _, marker = (named[3] if named else text).partition(separator)
    ending = re.search(r"\[[\w\s,.-]*\]$", place.strip())
    extras = ending[0] if ending else ""
    place = place.strip().removesuffix(extras)
    name = ""
    if found := named or re.search(r"[#&]egg=([\w.-]+)(\[[^]]*\])?", place):
        name, extras = found[1], found[2] or extras
    condition = f"; {marker}" if marker.strip() else ""
    entry = _parse_requirement(f"{name or 'unnamed'}{extras}{condition}", line)
    return replace(entry, name=entry.name if name else "", address=parse_address(place, line))


def parse_address(written: str, line: Line) -> Address:
    text = line.expand(written)
    if not re.match(r"[\w+]+:/", text):
        return _local(written, _from(line.folder, text), ".", line)
    url, _, fragment = text.partition("#")
    details = {key: values[0] for key, values in parse_qs(fragment).items()}
    if details.keys() & hashlib.algorithms_guaranteed - {"sha256"}:
        raise line.mistake("only sha256 hashes can be checked", "Write #sha256=DIGEST.")
    sha256 = details.get("sha256", "").lower()
    subdirectory = os.path.normpath(details.get("subdirectory", "."))
    if subdirectory.startswith(("/", "..")):
        raise line.mistake("its subdirectory is outside the source", "Give a path inside it.")
    locked = _for_lock(written, line)
    # A variable in the path may be a token, which nothing could tell from a folder's name.
    shown = locked.partition("#")[0] if re.search(r"://[^/]*/.*\$\{", locked) else ""
    if git := _GIT_ADDRESS.fullmatch(url):
        if git[2].startswith("-"):
            raise line.mistake("that is no branch, tag or commit", "Correct what follows the @.")
        place, mark, query = shown.partition("?")
        source = Repository(git[1], unquote(git[2]) or "HEAD", repository_in(place) + mark + query)
        return Address(locked, source, subdirectory)
    if url.startswith("file:"):
        path = re.sub(r"^file:(//(localhost)?)?", "", url)
        address = _local(lock_address(written), Path(unquote(path)), subdirectory, line)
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
    return Address(locked, Archive(sha256, (url,), written_as=shown), subdirectory)


def repository_in(address: str) -> str:
    """Return the URL in a `git+URL@REF`."""
    return _GIT_ADDRESS.sub(r"\1", address)


def for_lock(requirement: str) -> str:
    """Return a package's own requirement without any secret in its address."""
    return re.sub(r"[\w+]+://\S*", lambda found: lock_address(found[0]), requirement)


def variables_digest(address: str, line: Line) -> str:
    """Return a digest of what an address's variables hold. Empty if all are logins or secrets.

    A secret is known by its name alone, since a compute node may lack the variable.
    """
    names = _VARIABLE.findall(re.sub(r"//[^/]*@", "", address))
    values = [line.expand(f"${{{name}}}") for name in names if not is_secret(name, "a value")]
    return data_digest(list(map(lock_address, values))) if values else ""


def _for_lock(written: str, line: Line) -> str:
    """Return an address that holds no credential, and still changes when it names something else.

    So variables are filled in only after the last slash, where the file or the git ref is. Any
    other joins the query, which becomes a digest.
    """
    rest, mark, fragment = written.partition("#")
    place, _, query = rest.partition("?")
    if found := re.fullmatch(r"(.*://[^/]*/(?:[^@]*/)?)(.*)", place):
        place = found[1] + line.expand(found[2])
    query += variables_digest(f"{place}?{query}#{fragment}", line)
    return lock_address(f"{place}{'?' if query else ''}{query}{mark}{fragment}")


def _from(folder: Path, reference: str) -> Path:
    return as_submitted(real_path(as_written(folder) / user_path(reference)))


def _local(written: str, path: Path, subdirectory: str, line: Line) -> Address:
    if not path.exists():
        raise InputError(
            f"{line.origin}: the pip package {path} is missing",
            "A relative path starts from the folder that holds the stack. A path that `pip freeze` "
            "or conda wrote on another machine is better replaced by NAME==VERSION.",
        )
    if not path.is_dir():
        return Address(written, Archive(file_digest(path), (path.as_uri(),)), subdirectory, path)
    project = path / subdirectory
    source = with_surroundings(project) if subdirectory == "." else Folder(path)
    return Address(written, source, str(project.relative_to(source.path)), project)


def _parse_requirement(text: str, line: Line) -> Entry:
    try:
        wanted = Requirement(line.expand(text))
    except (InvalidRequirement, RecursionError) as error:
        raise line.mistake(
            str(error).partition("\n")[0],
            'Write a requirement such as "pandas==1.5.3", or a path that starts with "./".',
        ) from error
    if wanted.url:  # An index's package of that name must not take its place.
        raise line.mistake("a variable hides its address", "Write it as NAME @ ADDRESS.")
    return Entry(
        line.origin,
        canonicalize_name(wanted.name),
        tuple(sorted(map(canonicalize_name, wanted.extras))),
        str(wanted.specifier),
        str(wanted.marker or ""),
    )
