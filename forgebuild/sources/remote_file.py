"""A file on a server, of which only the parts that are read are downloaded."""

import io
import re
from collections.abc import Callable
from typing import Any

from forgebuild.sources import web
from forgebuild.sources.access import Unavailable

_LEAST_BYTES = 128 << 10  # The end of most wheels, with their list of files and their metadata.


class RemoteFile(io.RawIOBase):
    """Raises `Unavailable` if the server cannot send parts of a file."""

    def __init__(self, url: str, allow: Callable[[str], None], **settings: Any) -> None:
        allow(url)
        self._url, self._allow, self._settings = url, allow, settings
        self._parts: dict[int, bytes] = {}  # By where each starts.
        self._position = self._size = 0
        self._fetch(f"-{_LEAST_BYTES}")

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        start = self._position
        end = self._size if size is None or size < 0 else min(self._size, start + size)
        if start >= end:
            return b""
        held = (at for at, part in self._parts.items() if at <= start and end <= at + len(part))
        if (at := next(held, None)) is None:
            at = self._fetch(f"{start}-{min(self._size, max(end, start + _LEAST_BYTES)) - 1}")
        self._position = end
        return self._parts[at][start - at : end - at]

    def _fetch(self, wanted: str) -> int:
        """Download a range of bytes, and return where it starts."""
        headers = {"Range": f"bytes={wanted}"}
        with web.opened(self._url, self._allow, headers=headers, **self._settings) as response:
            sent = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
            if response.status_code != 206 or not sent:
                raise Unavailable("the server sends only whole files")
            start, self._size = int(sent[1]), int(sent[2])
            self._parts[start] = response.content
        return start
