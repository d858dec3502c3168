"""The download cache: verified files, named by their checksums."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from forgebuild.sources.access import Access, Unavailable, without_secrets
from forgebuild.spec.stage import Archive
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import file_digest, flush, replacing

OnBytes = Callable[[int, int | None], None]


@dataclass(frozen=True)
class Downloads:
    folder: Path
    access: Access

    def path(self, archive: Archive) -> Path:
        return self.folder / archive.sha256

    def fetch(self, archive: Archive, on_bytes: OnBytes) -> Path:
        path = self.path(archive)
        if path.is_file() and file_digest(path) == archive.sha256:
            return path
        problems = []
        for location, download in self._locations(archive, on_bytes):
            try:
                with replacing(path) as scratch:
                    download(scratch)
                    _verify(scratch, archive)
                    flush(scratch)
                return path
            except Unavailable as problem:
                problems.append(without_secrets(f"  {location}: {problem}"))
        raise ForgeError(
            "\n".join([f"cannot fetch {file_name(archive)}:", *problems]),
            f"Correct the source, or get the file some other way and save it as {path}",
        )

    def _locations(
        self, archive: Archive, on_bytes: OnBytes
    ) -> Iterator[tuple[str, Callable[[Path], None]]]:
        """The machine's own clients come first: they work where the internet is out of reach."""
        from forgebuild.sources import debian, pypi, web

        def from_pypi(project: str, to: Path) -> None:
            self.access.allow_registry()
            pypi.download(project, archive.sha256, to, on_bytes)

        def from_debian(file: str, to: Path) -> None:
            self.access.allow_registry()
            debian.download(file, to)

        if archive.pypi:
            yield "PyPI", partial(from_pypi, archive.pypi)
        if archive.debian:
            yield "Debian", partial(from_debian, archive.debian)
        for url in archive.urls:
            yield url, partial(web.download, url, on_bytes=on_bytes, allow=self.access.allow)


def file_name(archive: Archive) -> str:
    location = archive.urls[0] if archive.urls else archive.debian or archive.pypi or ""
    return location.partition("?")[0].rpartition("/")[2]


def _verify(path: Path, archive: Archive) -> None:
    if (actual := file_digest(path)) != archive.sha256:
        raise Unavailable(f"its sha256 is {actual}, but {archive.sha256} was expected")
