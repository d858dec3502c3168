"""A pack as the source of a copy."""

import gzip
import itertools
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, cast

import msgspec
import zstandard

from forgebuild.prefix.inventory import take_inventory
from forgebuild.prefix.manifest import (
    CHANGES,
    HISTORY,
    MANIFEST,
    read_changes,
    read_history,
    require_inside,
    whole_manifest,
)
from forgebuild.prefix.ship import images
from forgebuild.prefix.ship.formats import format_of
from forgebuild.prefix.ship.tar import in_tar_order
from forgebuild.prefix.update import Delivery
from forgebuild.system.copying import blocks_of, write_file
from forgebuild.system.errors import ForgeError, InputError
from forgebuild.system.events import Emit
from forgebuild.system.files import scratch_folder
from forgebuild.system.trees import allowed_bits, require_shallow

_DAMAGE = (tarfile.TarError, zstandard.ZstdError, gzip.BadGzipFile, zlib.error, EOFError)


@contextmanager
def image_delivery(image: Path, scratch: Path, emit: Emit) -> Iterator[Delivery]:
    """Yield the files of a SquashFS or Apptainer image, which is first unpacked in `scratch`."""
    with (
        scratch_folder(scratch),
        take_inventory(images.extract(image, format_of(image), scratch), emit) as inventory,
    ):
        yield inventory.delivery(str(image))


@contextmanager
def tar_delivery(pack: Path) -> Iterator[Delivery]:
    """Yield the files of a tar, which is read once from start to end."""
    with TemporaryDirectory(prefix="forgebuild-") as records, _opened(pack) as tar:
        yield _delivery(pack, tar, Path(records))


@contextmanager
def _opened(pack: Path) -> Iterator[tarfile.TarFile]:
    kind = format_of(pack)
    try:
        with gzip.open(pack) if kind == "gzip" else pack.open("rb") as file:
            stream = zstandard.ZstdDecompressor().stream_reader(file) if kind == "zstd" else file
            # It only ever seeks forwards. tarfile's mode for streams would copy each block twice.
            with tarfile.open(mode="r:", fileobj=cast(IO[bytes], stream)) as tar:
                yield tar
    except _DAMAGE as error:
        raise ForgeError(f"{pack} is damaged: {error}", "Pack or transfer it again.") from error


def _delivery(pack: Path, tar: tarfile.TarFile, records: Path) -> Delivery:
    """Read the records. Only what they list is ever taken, and only as a regular file."""
    members: Iterator[tuple[str, tarfile.TarInfo]] = (
        (member.name.partition("/")[2], member) for member in tar
    )
    (records / ".forgebuild").mkdir()
    for name, member in members:
        if name in (MANIFEST, HISTORY, CHANGES):
            (records / name).write_bytes(_content(tar, member).read())
        elif name not in ("", ".forgebuild"):
            members = itertools.chain([(name, member)], members)
            break
    if not (records / MANIFEST).exists():
        raise InputError(f"{pack} was not written by `forgebuild pack`", "Unpack it with tar.")
    changes = read_changes(records)
    manifest = whole_manifest(records)
    files = changes.applied_to(manifest.files)
    require_inside(files, pack)
    require_shallow(files, pack)

    def damage(name: str) -> ForgeError:
        return ForgeError(f"{name} is damaged in {pack}", "Pack or transfer it again.")

    def write(name: str, path: str) -> bool:
        if not (member := next((m for found, m in members if found == name), None)):
            return False
        entry = files[name].closed_to(allowed_bits(member.mode))
        return write_file(path, entry, blocks_of(_content(tar, member)), int(member.mtime) * 10**9)

    return Delivery(
        stack=manifest.stack,
        files={name: files[name] for name in in_tar_order(files)},
        write=write,
        damage=damage,
        manifest=(records / MANIFEST).read_text(encoding="utf-8"),
        history=read_history(records),
        changes=msgspec.structs.replace(changes, source=str(pack)),
        is_stream=True,
    )


def _content(tar: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    if not (member.isreg() and (stream := tar.extractfile(member))):
        raise tarfile.ReadError(f"{member.name} is no regular file")
    return stream
