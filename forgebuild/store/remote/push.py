"""Sharing finished stages. When a push succeeds, the remote's copy is whole."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from forgebuild.store.remote.artifact import (
    ArtifactAddress,
    Label,
    Remote,
    Unreachable,
    new_label,
    read_label,
    verify_files,
    write_artifact,
)
from forgebuild.store.store import BuildRecord, Store
from forgebuild.system.errors import ForgeError, InputError
from forgebuild.system.files import LaterFormat
from forgebuild.system.stop import Stop
from forgebuild.system.trees import OPEN_TO_ALL

if TYPE_CHECKING:
    from forgebuild.store.remote.signing import SigningKey


def push_stages(
    remote: Remote,
    store: Store,
    builds: Sequence[BuildRecord],
    key: "SigningKey | None",
    stop: Stop,
) -> Iterator[str]:
    """Push each build, and yield a line that says what was done with it."""
    if names := [built.inputs["name"] for built in builds if built.is_develop]:
        raise InputError(
            f"{', '.join(names)} came from --develop, which is never pushed",
            "Save the changes as patches, and build without --develop.",
        )
    _refuse_closed_files(store, builds)
    if key:
        _refuse_to_sign_unverified(builds)
    remote.prepare()
    for built in builds:
        stop.check()
        address = ArtifactAddress(built.inputs["name"], built.inputs["version"], built.key)
        with remote.locked(address, stop):
            outcome, label = _decide(_examine(remote, address), new_label(store, built), key)
            if label:
                with remote.put(address) as folder:
                    write_artifact(store, label, folder)
        yield f"{address.name}: {outcome} {remote.locate(address)}"


def _refuse_closed_files(store: Store, builds: Sequence[BuildRecord]) -> None:
    """Refuse what would open a file to all who can read the remote."""
    for built in builds:
        for name, entry in store.contents(built.output).items():
            if entry.allowed != OPEN_TO_ALL:
                raise InputError(
                    f"{built.inputs['name']}'s {name} is closed to others, and is never pushed",
                    "If it is no secret, have the recipe's `after_install` run `chmod a+r` on it.",
                )


def _refuse_to_sign_unverified(builds: Sequence[BuildRecord]) -> None:
    """Refuse to pass off whatever someone left in a remote as the signer's own."""
    for built in builds:
        if built.taken_from and not built.signed_by:
            name = built.inputs["name"]
            raise InputError(
                f"{name} was taken from {built.taken_from} with no check of a signature",
                f"To sign it, first build it here with --rebuild {name}.",
            )


def _examine(remote: Remote, address: ArtifactAddress) -> Label | ForgeError | None:
    """Return the label of the remote's copy, or its fault, or None if there is no copy."""
    if not remote.has(address):
        return None
    try:
        with remote.get(address) as folder:
            label = read_label(folder, address)
            verify_files(label, folder)
    except (Unreachable, LaterFormat):
        raise
    except ForgeError as fault:
        return fault
    return label


def _decide(
    theirs: Label | ForgeError | None, ours: Label, key: "SigningKey | None"
) -> tuple[str, Label | None]:
    """Return the words for what is to happen, and the label to write, if any."""
    if theirs is None:
        return "pushed to", _signed(ours, key)
    if isinstance(theirs, ForgeError):
        return f"replaced a damaged copy ({theirs.message}) at", _signed(ours, key)
    if not key or _is_signed(theirs, key):
        return "already at", None
    if theirs.built.output == ours.built.output:
        return "signed at", _signed(theirs, key)
    return "replaced a copy with other files at", _signed(ours, key)


def _signed(label: Label, key: "SigningKey | None") -> Label:
    return replace(label, signatures=key.sign(label.text, label.signatures)) if key else label


def _is_signed(label: Label, key: "SigningKey") -> bool:
    try:
        return bool(label.signer([key.public]))
    except ForgeError:
        return False
