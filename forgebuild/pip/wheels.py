"""Reading and installing wheels, for another Python than the one that runs forgebuild."""

import base64
import hashlib
import json
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import BinaryIO

import msgspec
from installer.destinations import SchemeDictionaryDestination
from installer.exceptions import InstallerError
from installer.records import Hash, RecordEntry
from installer.sources import WheelFile
from installer.utils import Scheme

import installer
from forgebuild.prefix.python import is_stray, marks_namespace
from forgebuild.system.errors import ForgeError
from forgebuild.system.linkage import MAGIC
from forgebuild.system.programs import run_program
from forgebuild.system.trees import Contents, TreeEntry, describe

_DESCRIBE = """
import json, os, sys, sysconfig
version = ".".join(map(str, sys.version_info[:3]))
paths = sysconfig.get_paths()
names = ("purelib", "platlib", "scripts", "data")
folders = {name: os.path.relpath(paths[name], paths["data"]) for name in names}
print(json.dumps([sys.executable, version, paths["data"], folders]))
"""
_BLOCK_BYTES = 1 << 20


class Interpreter(msgspec.Struct, frozen=True):
    program: str
    version: str
    prefix: str
    folders: dict[str, str]  # Where in its prefix it installs packages, by sysconfig's names.


def interpreter_at(program: str | Path) -> Interpreter:
    done = run_program([program, "-I", "-c", _DESCRIBE])
    if done.status:
        raise ForgeError(f"{program} does not run: {done.complaint}", "Check the python stage.")
    return Interpreter(*json.loads(done.stdout))


def install_wheel(
    wheel: Path,
    python: Interpreter,
    root: Path,
    direct_url: object = None,
    relocate: Callable[[str], None] | None = None,
) -> Contents:
    """Install a wheel under `root`, without bytecode, and return what was written.

    `direct_url` records an address that it came from, as PEP 610 has it. `relocate` may rewrite
    each script and each compiled file, by its name under `root`.
    """
    records = {"INSTALLER": b"forgebuild\n"}
    if direct_url:
        records["direct_url.json"] = json.dumps(direct_url, sort_keys=True).encode()
    try:
        with WheelFile.open(wheel) as source:
            headers = f"include/python{python.version.rpartition('.')[0]}/{source.distribution}"
            folders = python.folders | {"headers": headers}
            destination = _WheelWriter(root, folders, python.program, relocate)
            installer.install(source, destination, records)
    except (InstallerError, zipfile.BadZipFile, zlib.error, KeyError, ValueError) as error:
        raise invalid_wheel(wheel.name, error) from error
    return destination.written


class _WheelWriter(SchemeDictionaryDestination):
    """Writes each file in one pass, which also gives its checksum for RECORD and for the store."""

    def __init__(
        self,
        root: Path,
        folders: Mapping[str, str],
        interpreter: str,
        relocate: Callable[[str], None] | None,
    ) -> None:
        super().__init__(
            {key: str(root / each) for key, each in folders.items()}, interpreter, "posix"
        )
        self.written: Contents = {}
        self._root, self._folders, self._relocate = root, folders, relocate
        self._made_folders: set[str] = set()

    def write_to_fs(
        self, scheme: Scheme, path: str, stream: BinaryIO, is_executable: bool
    ) -> RecordEntry:
        if os.path.normpath(path).startswith(("/", "../")):
            raise ValueError(f"{path} would lie outside the prefix")
        name = os.path.normpath(f"{self._folders[scheme]}/{path}")
        target = f"{self._root}/{name}"
        if (folder := os.path.dirname(target)) not in self._made_folders:
            os.makedirs(folder, exist_ok=True)
            self._made_folders.add(folder)
        head = stream.read(_BLOCK_BYTES)
        if name.endswith(".dist-info/METADATA"):
            head = _without_work_tree(head)
        if _may_stay(name, target, head):
            entry = describe(target)
        else:
            entry = _write(target, head, stream, is_executable or scheme == "scripts")
        if self._relocate and (scheme == "scripts" or head.startswith(MAGIC)):
            self._relocate(name)
            entry = describe(target)
        self.written[name] = entry
        digest = base64.urlsafe_b64encode(bytes.fromhex(entry.sha256)).decode().rstrip("=")
        return RecordEntry(path, Hash("sha256", digest), entry.size)


def _without_work_tree(metadata: bytes) -> bytes:
    """Leave only the name of a requirement on a folder of the build's own source, which will go."""
    if not (source := os.environ.get("FORGE_SOURCE")):
        return metadata
    address = re.escape(Path(source).as_uri().encode())
    return re.sub(rb"(?m)^(Requires-Dist:.*?) *@ *%b[^\s;]*" % address, rb"\1", metadata)


def _may_stay(name: str, target: str, content: bytes) -> bool:
    """Say whether a file that is there already serves as well, since another stage may own it."""
    if is_stray(name):
        return os.path.isfile(target)
    if name.endswith("/__init__.py") and os.path.isfile(target):
        return marks_namespace(content) and marks_namespace(Path(target).read_bytes())
    return False


def _write(target: str, block: bytes, rest: BinaryIO, is_executable: bool) -> TreeEntry:
    digest = hashlib.sha256()
    with open(target, "wb") as file:
        while block:
            digest.update(block)
            file.write(block)
            block = rest.read(_BLOCK_BYTES)
        entry = TreeEntry("file", is_executable, file.tell(), digest.hexdigest())
        os.fchmod(file.fileno(), entry.mode)
    return entry


def metadata_in(wheel: zipfile.ZipFile) -> bytes:
    (record,) = (n for n in wheel.namelist() if re.fullmatch(r"[^/]+-info/METADATA", n))
    with wheel.open(record) as file:
        return file.read(_BLOCK_BYTES)  # Only the description can be longer, and it comes last.


def has_headers(wheel: zipfile.ZipFile) -> bool:
    """Say whether other packages can be compiled against this wheel."""
    return any("/include/" in name and name.endswith(".h") for name in wheel.namelist())


def invalid_wheel(name: str, error: Exception) -> ForgeError:
    return ForgeError(f"{name} is not a valid wheel: {error}", "Choose another version of it.")
