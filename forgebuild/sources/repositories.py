"""Git sources: a bare mirror of each repository, exported with its nested submodules."""

import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import TYPE_CHECKING

from forgebuild.sources.access import Access, Unavailable, without_secrets
from forgebuild.sources.archives import inside
from forgebuild.spec.stage import Repository
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import data_digest, read_record, replacing, write_record
from forgebuild.system.lease import lease
from forgebuild.system.stop import Stop
from forgebuild.system.trees import walk

if TYPE_CHECKING:
    import git

_BRANCHES_AND_TAGS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")


@dataclass(frozen=True)
class _Pin:
    ref: str
    commit: str


@dataclass(frozen=True)
class Repositories:
    folder: Path
    pins: Path  # Apart from the mirrors, which `gc` may remove.
    access: Access
    stop: Stop

    def known_commit(self, source: Repository) -> str | None:
        """A branch or tag keeps the commit that it had when it was first fetched."""
        if _is_commit(source.ref):
            return source.ref.lower()
        pin = read_record(self._pin_file(source), _Pin)
        return pin.commit if pin else None

    def fetch(self, source: Repository, *, update: bool = False) -> str:
        """Mirror the commit and all its submodules, and return its id."""
        commit = self.known_commit(source)
        if not commit or (update and not _is_commit(source.ref)):
            commit = self._fetch_ref(source)
            write_record(self._pin_file(source), _Pin(source.ref, commit))
        elif not self._commit(source.url, _kept_ref(commit)):
            self._fetch_ref(Repository(source.url, commit))
        for _, submodule in self._submodules(source.url, commit):
            self.fetch(submodule)
        return commit

    def export(self, source: Repository, commit: str, destination: Path) -> None:
        destination.mkdir(parents=True, exist_ok=True)
        repository = self._git(source.url)
        # `git archive` would leave out whatever is marked export-ignore.
        with TemporaryDirectory() as scratch:
            env = {"GIT_INDEX_FILE": f"{scratch}/index", "GIT_WORK_TREE": str(destination)}
            repository(c="core.autocrlf=false").read_tree("--reset", "-u", commit, env=env)
        time = int(repository.show("--no-patch", "--no-show-signature", "--format=%ct", commit))
        for name, _ in walk(destination):
            os.utime(destination / name, (time, time), follow_symlinks=False)
        for path, submodule in self._submodules(source.url, commit):
            self.export(submodule, submodule.ref, inside(destination, path))

    def _fetch_ref(self, source: Repository) -> str:
        mirror = self._mirror(source.url)
        with lease(mirror.with_suffix(".lease"), self.stop, lambda owner: None):
            try:
                self.access.allow(source.url)
                commit = self._download(source, mirror)
            except Unavailable as problem:
                raise ForgeError(
                    without_secrets(f"cannot fetch {source.ref} from {source.url}: {problem}"),
                    "Check the source's git and ref, and that this machine can reach it.",
                ) from problem
            self._git(source.url).update_ref(_kept_ref(commit), commit)
        return commit

    def _download(self, source: Repository, mirror: Path) -> str:
        git_module = _gitpython()
        if not mirror.exists():
            with replacing(mirror) as scratch:
                git_module.Repo.init(scratch, bare=True)
        for stale in mirror.rglob("*.lock"):  # Left by a fetch that was killed.
            stale.unlink()
        repository = self._git(source.url)
        env = {"GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh"}
        redirects = f"http.followRedirects={'false' if self.access.registries_only else 'initial'}"
        # Asking for the one ref is quickest, but not every server gives out a commit by its id.
        for wanted, name in (((source.ref,), "FETCH_HEAD"), (_BRANCHES_AND_TAGS, source.ref)):
            status, _, errors = repository(c=redirects).fetch(
                "--", source.url, *wanted, env=env, with_extended_output=True, with_exceptions=False
            )
            self.stop.check()
            if status == 0 and (commit := self._commit(source.url, name)):
                return commit
        raise Unavailable(errors.strip().partition("\n")[0] if status else "there is no such ref")

    def _submodules(self, url: str, commit: str) -> Iterator[tuple[str, Repository]]:
        repository = self._git(url)
        listing = repository.config(
            "-z", "--list", blob=f"{commit}:.gitmodules", with_exceptions=False
        )
        settings = dict(item.partition("\n")[::2] for item in listing.split("\0"))
        for key, path in settings.items():
            address = settings.get(f"{key.removesuffix('.path')}.url")
            if key.endswith(".path") and address:
                fields = repository.ls_tree(commit, "--", path).split()
                if fields[1:2] == ["commit"]:
                    yield path, Repository(_submodule_url(url, address), fields[2])

    def _commit(self, url: str, name: str) -> str | None:
        if not self._mirror(url).exists():
            return None
        found = self._git(url).rev_parse(
            "-q", "--verify", f"{name}^{{commit}}", with_exceptions=False
        )
        return str(found) or None

    def _pin_file(self, source: Repository) -> Path:
        return self.pins / f"{data_digest([source.url, source.ref])[:16]}.json"

    def _mirror(self, url: str) -> Path:
        return self.folder / f"{data_digest(url)[:16]}.git"

    def _git(self, url: str) -> "git.Git":
        command: git.Git = _gitpython().Git(self._mirror(url))
        command.update_environment(GIT_DIR=str(self._mirror(url)))
        return command


def _gitpython() -> ModuleType:
    try:
        import git
    except ImportError as error:  # GitPython's way of saying that it found no git.
        raise ForgeError("a git source needs git, which is not on PATH", "Install git.") from error
    return git


def _is_commit(ref: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-fA-F]{40}", ref))


def _kept_ref(commit: str) -> str:
    """Written last, so it also shows that the commit was fetched whole."""
    return f"refs/forgebuild/{commit}"


def _submodule_url(parent: str, address: str) -> str:
    if not address.startswith(("./", "../")):
        return address
    found = re.fullmatch(r"(\w+://[^/]*|[^/]*:|)(.*)", parent)
    assert found
    return found[1] + posixpath.normpath(f"{found[2]}/{address}")
