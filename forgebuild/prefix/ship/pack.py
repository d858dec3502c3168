"""Writing a prefix as one file, which takes its name only when it is whole and on disk."""

import stat
from pathlib import Path

from forgebuild.prefix.actions import free_name
from forgebuild.prefix.inventory import take_inventory
from forgebuild.prefix.ship.bytecode import with_timed_bytecode
from forgebuild.prefix.ship.formats import format_of
from forgebuild.prefix.ship.tar import write_tar
from forgebuild.system.errors import ForgeError, InputError
from forgebuild.system.events import Emit, Notice, StepStarted
from forgebuild.system.files import flush, scratch_folder
from forgebuild.system.lease import lease
from forgebuild.system.stop import Stop
from forgebuild.system.trees import OPEN_TO_ALL
from forgebuild.system.units import size


def pack_prefix(prefix: Path, pack: Path, base: str | None, emit: Emit, stop: Stop) -> None:
    """Write `pack`. `base` is the system that a .sif starts from."""
    kind = format_of(pack)
    if pack.is_relative_to(prefix) or pack.is_dir():
        raise InputError(f"{pack} is a folder, or inside the prefix", "Choose another --output.")
    if base and kind != "sif":
        raise InputError("--base is only for a .sif", "Leave it out.")
    lock = pack.with_name(f".{pack.name}.lease")
    with (
        take_inventory(prefix, emit) as inventory,
        lease(lock, stop, lambda owner: emit(Notice("pack", f"waiting for {owner}"))),
        scratch_folder(pack.with_name(f".{pack.name}.unfinished")) as scratch,
    ):
        emit(StepStarted("pack", f"writing {len(inventory.files)} files"))
        inventory, written = with_timed_bytecode(inventory), scratch / pack.name
        allowed = min((entry.allowed for entry in inventory.files.values()), default=OPEN_TO_ALL)
        scratch.chmod(scratch.stat().st_mode & (allowed | stat.S_ISGID))
        if kind in ("tar", "gzip", "zstd"):
            write_tar(inventory, written, kind, emit, stop)
        else:
            from forgebuild.prefix.ship import images

            if kind == "sif":
                images.write_sif(inventory, written, scratch, base, emit, stop)
            else:
                images.write_squashfs(inventory, written, scratch, emit, stop)
        if allowed != OPEN_TO_ALL:
            written.chmod(written.stat().st_mode & allowed)
            emit(Notice("pack", "it holds files that are closed to others, and so is closed too"))
        flush(written)
        if pack.is_file() and pack.stat().st_size and not _is_pack(pack):
            saved = pack.rename(pack.with_name(free_name(pack.parent, pack.name)))
            emit(Notice("pack", f"{pack.name} was no pack, and is now {saved}"))
        written.replace(pack)
        flush(pack.parent)
    emit(Notice("pack", size(pack.stat().st_size)))


def _is_pack(path: Path) -> bool:
    """Return whether `pack` wrote this file. Any other is the user's, and is never replaced."""
    from forgebuild.prefix.ship import images, unpack

    try:
        if (kind := format_of(path)) in ("squashfs", "sif"):
            return images.holds_a_prefix(path, kind)
        with unpack.tar_delivery(path):
            return True
    except ForgeError:
        return False
