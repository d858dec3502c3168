"""A stage as it travels: its files, with a label that lets the receiver verify them."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

import msgspec
from msgspec.structs import replace

from forgebuild.store.store import BuildRecord, Store
from forgebuild.system.copying import place
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import (
    data_digest,
    decode_record,
    read_bytes,
    record_text,
    replacing,
    scratch_folder,
)
from forgebuild.system.stop import Stop
from forgebuild.system.trees import Contents, holds, is_one_tree

RECORDS = ".forgebuild"
_LABEL = f"{RECORDS}/stage.json"
_SIGNATURES = f"{RECORDS}/signatures.json"


class Unreachable(ForgeError):
    """The remote as a whole cannot be used."""


class ArtifactAddress(msgspec.Struct, frozen=True):
    name: str
    version: str
    key: str


class Remote(Protocol):
    def has(self, address: ArtifactAddress) -> bool: ...

    def builds_of(self, name: str) -> list[ArtifactAddress]:
        """Return the builds of a stage, with the newest first. A key may be cut short."""

    def peek(self, address: ArtifactAddress) -> AbstractContextManager[Path]:
        """Lend a folder that holds at least the artifact's records."""

    def get(self, address: ArtifactAddress) -> AbstractContextManager[Path]:
        """Lend a folder that holds the artifact."""

    def prepare(self) -> None:
        """Make the remote ready to be written, if it is new."""

    def locked(self, address: ArtifactAddress, stop: Stop) -> AbstractContextManager[None]:
        """Keep other writers of this address away. `put` needs it."""

    def put(self, address: ArtifactAddress) -> AbstractContextManager[Path]:
        """Lend a folder to write the artifact into. It replaces any other when the block ends."""

    def locate(self, address: ArtifactAddress) -> str: ...

    def describe(self, address: ArtifactAddress) -> str:
        """Return the address together with the remote's own, for a prefix's history."""


class _StoredLabel(msgspec.Struct, frozen=True):
    built: BuildRecord
    files: Contents


class Label(msgspec.Struct, frozen=True):
    """What an artifact says about itself. `text` is the very bytes that `signatures` cover."""

    built: BuildRecord
    files: Contents
    text: bytes
    signatures: bytes | None = None

    def signer(self, trusted_keys: Sequence[str]) -> str:
        """Return the fingerprint of the trusted key that signed it, or "" if none is asked for."""
        if not trusted_keys:
            return ""
        from forgebuild.store.remote.signing import find_signer

        return find_signer(self.text, self.signatures, trusted_keys)


def new_label(store: Store, built: BuildRecord) -> Label:
    built, files = replace(built, taken_from="", signed_by=""), store.contents(built.output)
    return Label(built, files, record_text(_StoredLabel(built, files)).encode())


def read_label(folder: Path, address: ArtifactAddress) -> Label:
    """Read the label in `folder`, which must agree with itself and with the address."""
    if (text := read_bytes(folder / _LABEL)) is None:
        raise ForgeError("its label is missing")
    fields = decode_record(text, _StoredLabel, folder / _LABEL)
    built = fields.built
    if built.key != data_digest(built.inputs) or not built.key.startswith(address.key):
        raise ForgeError("its label is for another build")
    if data_digest(fields.files) != built.output or not is_one_tree(fields.files):
        raise ForgeError("its list of files is damaged")
    return Label(built, fields.files, text, read_bytes(folder / _SIGNATURES))


def verify_files(label: Label, folder: Path) -> None:
    for name, entry in label.files.items():
        if not holds(folder / name, entry):
            raise ForgeError(f"{name} is missing or damaged")


def write_artifact(store: Store, label: Label, folder: Path) -> None:
    try:
        _copy_verified(label.files, store.files(label.built.output), folder)
    except ForgeError as error:
        name = label.built.inputs["name"]
        raise ForgeError(
            f"in the stored copy of {name}, {error}", f"Build it again with --rebuild {name}."
        ) from error
    for name, data in ((_SIGNATURES, label.signatures), (_LABEL, label.text)):
        if data:
            with replacing(folder / name) as scratch:
                scratch.write_bytes(data)


def receive_artifact(
    folder: Path, address: ArtifactAddress, origin: str, store: Store, scratch: Path
) -> BuildRecord:
    """Put the artifact in the store. Nothing enters until all of it has been verified."""
    label = read_label(folder, address)
    built = replace(label.built, taken_from=origin, signed_by=label.signer(store.trusted_keys))
    if changed := built.changed_host_files():
        raise ForgeError(f"it was built with another {changed[0]}")
    with scratch_folder(scratch):
        _copy_verified(label.files, folder, scratch / "files")
        store.take(scratch / "files", label.files, scratch / "staged")
    store.record(built)
    return built


def _copy_verified(contents: Contents, origin: Path, destination: Path) -> None:
    for name, entry in contents.items():
        if entry.kind != "file" or (origin / name).is_file():
            place(entry, origin / name, destination / name)
        if not holds(destination / name, entry):
            raise ForgeError(f"{name} is missing or damaged")
