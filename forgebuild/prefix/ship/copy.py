"""Copying a prefix or a pack. `cp -a` does too; this also verifies, resumes and updates."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from forgebuild.prefix.actions import Action
from forgebuild.prefix.inventory import take_inventory
from forgebuild.prefix.ship.formats import format_of
from forgebuild.prefix.update import UNPACKED, Delivery, Update, require_usable, updating
from forgebuild.system.errors import InputError
from forgebuild.system.events import Emit, Notice
from forgebuild.system.stop import Stop


def copy_prefix(source: Path, destination: Path, emit: Emit, stop: Stop, *, replace: bool) -> None:
    """Make or update a copy. Only with `replace` may it take the place of another stack."""
    _check_destination(source, destination, emit)
    opening = _open(source, destination / UNPACKED, emit)
    leasing = updating(destination, destination.name, emit, stop)
    with ExitStack() as stack:
        # An image is unpacked in the destination, and so under its lease. Any other source is
        # opened first, so that a bad one leaves no destination behind.
        if _is_image(source):
            update, delivery = stack.enter_context(leasing), stack.enter_context(opening)
        else:
            delivery, update = stack.enter_context(opening), stack.enter_context(leasing)
        if not replace:
            _require_same_stack(update, delivery, destination)
        has_written = update.apply(delivery, keep_state=True)
    emit(Notice(destination.name, "copied and verified" if has_written else "up to date"))


def preview_copy(
    source: Path, destination: Path, emit: Emit, stop: Stop, *, replace: bool
) -> list[Action]:
    """Return what `copy_prefix` would do. The destination is only read."""
    _check_destination(source, destination, emit)
    with (
        TemporaryDirectory(prefix="forgebuild-") as scratch,
        _open(source, Path(scratch, "image"), emit) as delivery,
    ):
        update = Update(destination, destination.name, emit, stop)
        if not replace:
            _require_same_stack(update, delivery, destination)
        return update.preview(delivery)


def _require_same_stack(update: Update, delivery: Delivery, destination: Path) -> None:
    if update.held and update.held.stack != delivery.stack:
        raise InputError(
            f"{destination} holds the stack {update.held.stack}, and this is {delivery.stack}",
            "Choose another destination, or add --replace. Nothing was changed.",
        )


def _check_destination(source: Path, destination: Path, emit: Emit) -> None:
    if destination.is_relative_to(source) or source.is_relative_to(destination):
        raise InputError(
            f"{source} and {destination} overlap", "Choose a destination outside the source."
        )
    require_usable(destination)
    if ":" in str(destination):
        emit(Notice(destination.name, "warning: PATH cannot hold a colon, so activate will refuse"))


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
