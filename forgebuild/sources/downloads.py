"""The download cache: verified files, named by their checksums."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from forgebuild.sources.access import Access, BadStart, TransientError, Unavailable
from forgebuild.sources.archives import unpack
from forgebuild.sources.mirror import Mirror
from forgebuild.spec.stage import Archive
from forgebuild.system.errors import ForgeError
from forgebuild.system.events import OnBytes, Say
from forgebuild.system.files import PARTIAL, data_digest, file_digest, flush, real_path
from forgebuild.system.lease import lease
from forgebuild.system.secrets import without_secrets
from forgebuild.system.stop import Stop
from forgebuild.system.trees import scan

_Download = Callable[[Path], None]
_PAUSES = (0.5, 1, 2)  # Seconds before each further try.
_WITHOUT_THE_POOL = (
    "Name a mirror or a snapshot of Debian that has it in FORGEBUILD_DEBIAN_MIRROR, "
    "or set options.upstream = true for the recipe if it has that option"
)


class Downloads(msgspec.Struct, frozen=True):
    folder: Path
    access: Access
    stop: Stop
    mirror: Mirror | None = None

    def path(self, archive: Archive) -> Path:
        return self.folder / archive.sha256

    def fetch(self, archive: Archive, on_bytes: OnBytes, say: Say) -> Path:
        """Return the verified file. `say` is told of each wait for another try."""
        path = self.path(archive)
        if not self.is_right(path, archive):
            with lease(self.folder / f"{archive.sha256}.lease", self.stop):
                if not self.is_right(path, archive):
                    self._download(archive, on_bytes, say)
        return path

    def is_right(self, path: Path, archive: Archive) -> bool:
        if not path.is_file():
            return False
        if file_digest(path) == archive.sha256:
            return True
        wanted = archive.tree_sha256
        return bool(wanted) and tree_digest(path, file_name(archive), self.stop) == wanted

    def _download(self, archive: Archive, on_bytes: OnBytes, say: Say) -> None:
        # With a fixed name, so that a later run continues it.
        part, problems = self.folder / f"{PARTIAL}{archive.sha256}", []
        for location, download in self._locations(archive, on_bytes):
            try:
                self._verify(partial(self._insist, location, download, archive, say), part, archive)
            except Unavailable as problem:
                problems.append(without_secrets(f"  {location}: {problem}"))
            else:
                flush(part)
                part.replace(self.path(archive))
                return
        remedy = _WITHOUT_THE_POOL if archive.debian and not archive.urls else "Correct the source"
        raise ForgeError(
            "\n".join([f"cannot fetch {file_name(archive)}:", *problems]),
            f"{remedy}, or get the file otherwise and save it as {self.path(archive)}",
        )

    def _verify(self, download: _Download, part: Path, archive: Archive) -> None:
        # A second time from its start, if what an earlier try had left may have been at fault.
        for _ in range(2 if part.exists() else 1):
            try:
                download(part)
            except BadStart:
                wrong = "it is shorter than what had already arrived"
            else:
                if self.is_right(part, archive):
                    return
                wrong = _mismatch(part, archive)
            part.unlink()
        raise Unavailable(wrong)

    def _insist(
        self, location: str, download: _Download, archive: Archive, say: Say, part: Path
    ) -> None:
        pauses, most = list(_PAUSES), 0
        while not self.is_right(part, archive):
            try:
                download(part)
                return
            except TransientError as error:
                size = part.stat().st_size if part.exists() else 0
                if size > most:  # A try that brings more of the file does not count.
                    pause, most = _PAUSES[0], size
                elif pauses:
                    pause = pauses.pop(0)
                else:
                    raise
                pause = max(error.retry_after, pause)
                say(without_secrets(f"fetch again in {pause:.1f} s from {location}: {error}"))
                self.stop.sleep(pause)

    def _locations(self, archive: Archive, on_bytes: OnBytes) -> Iterator[tuple[str, _Download]]:
        """Yield each place to try. The machine's own come first, as they need no internet."""
        from forgebuild.sources import conda, debian, pypi, web

        def from_pypi(project: str, to: Path) -> None:
            self.access.allow_registry()
            client = pypi.Client(archive.indexes, self.access)
            pypi.download(project, archive.sha256, to, on_bytes, client, archive.listed_as)

        def from_url(url: str, to: Path) -> None:
            web.download(url, to, on_bytes, self.access.allow)

        def from_registry(download: Callable[..., None], file: str) -> _Download:
            return partial(download, file, access=self.access, on_bytes=on_bytes)

        if self.mirror:
            yield "the mirror", partial(from_url, self.mirror.file(archive.sha256).as_uri())
        if archive.pypi:
            yield "PyPI", partial(from_pypi, archive.pypi)
        if archive.debian:
            yield "Debian", from_registry(debian.download, archive.debian)
        if archive.conda:
            yield "conda-forge", from_registry(conda.download, archive.conda)
        for url in archive.urls:
            yield url, partial(from_url, url)
        if archive.debian:
            yield "Debian's snapshots", from_registry(debian.download_snapshot, archive.debian)


def file_name(archive: Archive) -> str:
    in_registry = archive.debian or archive.pypi or archive.conda or ""
    location = archive.urls[0] if archive.urls else in_registry
    name = location.partition("?")[0].rpartition("/")[2]
    return "download" if name in ("", ".", "..") else name


def stays_packed(archive: Archive) -> bool:
    """Tell whether to leave it whole. A Java archive or a saved model is a zip file too."""
    if archive.unpack is None:
        return file_name(archive).endswith((".jar", ".war", ".npz", ".pt", ".pth"))
    return not archive.unpack


def pin_of(archive: Archive) -> str:
    """Return the checksum, with the name if the file may lie in the source under that name."""
    name = file_name(archive)
    if stays_packed(archive):
        return f"{archive.sha256} as {name}"
    if ".tar" in name or name.endswith((".tgz", ".zip", ".whl")):
        return archive.sha256
    return f"{archive.sha256} from {name}"


def tree_digest(file: Path, name: str, stop: Stop) -> str | None:
    """Digest the names, contents and executable bits that it unpacks to, if it does unpack."""
    with TemporaryDirectory() as scratch:
        try:
            unpack(file, name, tree := real_path(scratch) / "tree", stop)
        except ForgeError:
            stop.check()
            return None
        return data_digest(scan(tree))


def _mismatch(path: Path, archive: Archive) -> str:
    with path.open("rb") as stream:
        is_page = stream.read(256).lstrip().lower().startswith((b"<!doctype", b"<html"))
    arrived = f"{'a web page' if is_page else 'a file'} of {path.stat().st_size} bytes"
    return (
        f"it sent {arrived} whose sha256 is {file_digest(path)}, but {archive.sha256} was expected"
    )
