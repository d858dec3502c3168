"""Copying a prefix or a pack. `cp -a` does too; this also verifies, resumes and updates."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from forgebuild.prefix.inventory import take_inventory
from forgebuild.prefix.ship.formats import format_of
from forgebuild.prefix.update import UNPACKED, Delivery, Step, Update, require_usable, updating
from forgebuild.system.errors import InputError
from forgebuild.system.events import Emit, Notice
from forgebuild.system.stop import Stop


def copy_prefix(source: Path, destination: Path, emit: Emit, stop: Stop) -> None:
    _check_destination(source, destination, emit)
    label, scratch = destination.name, destination / UNPACKED
    # An image is unpacked in the destination, and so under its lease. Any other source is
    # opened first, so that a bad one leaves no destination behind.
    if _is_image(source):
        with (
            updating(destination, label, emit, stop) as update,
            _open(source, scratch, emit) as new,
        ):
            has_written = update.apply(new)
    else:
        with (
            _open(source, scratch, emit) as new,
            updating(destination, label, emit, stop) as update,
        ):
            has_written = update.apply(new)
    emit(Notice(label, "copied and verified" if has_written else "up to date"))


def preview_copy(source: Path, destination: Path, emit: Emit, stop: Stop) -> list[Step]:
    """What `copy_prefix` would do. The destination is only read."""
    _check_destination(source, destination, emit)
    with (
        TemporaryDirectory(prefix="forgebuild-") as scratch,
        _open(source, Path(scratch, "image"), emit) as delivery,
    ):
        return Update(destination, destination.name, emit, stop).preview(delivery)


def _check_destination(source: Path, destination: Path, emit: Emit) -> None:
    if destination.is_relative_to(source) or source.is_relative_to(destination):
        raise InputError(
            f"{source} and {destination} overlap", "Choose a destination outside the source."
        )
    require_usable(destination)
    if ":" in str(destination):
        emit(Notice(destination.name, "warning: PATH cannot hold a colon, so activate will fail"))


def _is_image(source: Path) -> bool:
    return source.is_file() and format_of(source) in ("squashfs", "sif")


@contextmanager
def _open(source: Path, scratch: Path, emit: Emit) -> Iterator[Delivery]:
    if source.is_file():
        from forgebuild.prefix.ship.unpack import image_delivery, tar_delivery

        opened = (
            image_delivery(source, scratch, emit) if _is_image(source) else tar_delivery(source)
        )
        with opened as delivery:
            yield delivery
    else:
        with take_inventory(source, emit) as inventory:
            yield inventory.delivery(str(source))
