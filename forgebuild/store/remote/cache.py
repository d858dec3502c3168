"""Takes stages from a remote during a build. Any trouble means a warning and a local build."""

import threading
from pathlib import Path

from forgebuild.sources.access import Access
from forgebuild.spec.config import config
from forgebuild.store.remote.artifact import ArtifactAddress, Remote, Unreachable, receive_artifact
from forgebuild.store.remote.conan import ConanRemote
from forgebuild.store.remote.folder import FolderRemote
from forgebuild.store.store import BuildRecord, Store
from forgebuild.system.errors import ForgeError
from forgebuild.system.events import Say
from forgebuild.system.files import real_path
from forgebuild.system.home import Home


def open_remote(reference: str, access: Access, home: Home) -> Remote:
    reference = config().locate_remote(reference)
    if "/" in reference or Path(reference).is_dir():
        return FolderRemote(real_path(reference))
    return ConanRemote(reference, access, home.root)


class RemoteCache:
    def __init__(self, remote: Remote, store: Store) -> None:
        self._remote: Remote | None = remote
        self._store = store
        self._asked: set[ArtifactAddress] = set()
        self._lock = threading.Lock()  # Conan's cache is for one user at a time.

    def take(self, address: ArtifactAddress, scratch: Path, say: Say) -> BuildRecord | None:
        with self._lock:
            if not self._remote or address in self._asked:
                return None
            self._asked.add(address)
            try:
                if self._remote.has(address):
                    origin = self._remote.describe(address)
                    with self._remote.get(address) as folder:
                        built = receive_artifact(folder, address, origin, self._store, scratch)
                    signature = f", signed by {built.signed_by}" if built.signed_by else ""
                    say(f"taken from {self._remote.locate(address)}{signature}")
                    return built
            except Unreachable as error:
                self._remote = None
                say(f"warning: building without the remote: {error.message}")
            except (ForgeError, OSError) as error:
                say(f"warning: building it here, as the remote's copy is unusable: {error}")
            return None
