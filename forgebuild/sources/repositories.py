"""Git sources: a bare clone of each repository, exported with its nested submodules."""

import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import TYPE_CHECKING

import msgspec

from forgebuild.sources.access import Access, Unavailable, without_secrets
from forgebuild.sources.archives import inside
from forgebuild.sources.lock import Lock
from forgebuild.sources.mirror import Mirror
from forgebuild.spec.stage import Repository
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import data_digest, replacing
from forgebuild.system.lease import lease
from forgebuild.system.stop import Stop
from forgebuild.system.trees import walk

if TYPE_CHECKING:
    import git

_BRANCHES_AND_TAGS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
_PASSING = re.compile(r"early EOF|RPC failed|timed out|Connection reset|returned error: (429|50.)")


class Repositories(msgspec.Struct, frozen=True):
    folder: Path
    lock: Lock
    access: Access
    stop: Stop
    mirror: Mirror | None = None

    def known_commit(self, source: Repository) -> str | None:
        """A branch or tag keeps the commit that it had when it was first fetched."""
        return source.ref.lower() if _is_commit(source.ref) else self.lock.commit(source)

    def fetch(self, source: Repository, *, update: bool = False) -> str:
        """Keep the commit and all its submodules here, and return its id."""
        commit = self.known_commit(source)
        if not commit or (update and not _is_commit(source.ref)):
            commit = self._fetch_ref(source)
        elif not self._commit(source.url, _kept_ref(commit)):
            self._fetch_pinned(source, commit)
        if not _is_commit(source.ref):  # Also a pin that came from a mirror.
            self.lock.pin_commit(source, commit)
        failures = []
        for _, submodule in self._submodules(source.url, commit):
            try:
                self.fetch(submodule)
            except ForgeError as failure:
                self.stop.check()
                failures.append(failure)
        if failures:
            raise ForgeError("\n".join(failure.message for failure in failures), failures[0].hint)
        return commit

    def add_to(self, mirror: Mirror, source: Repository, commit: str) -> None:
        with lease(mirror.root / "git.lease", self.stop, lambda owner: None):
            _prepare(mirror.repository)
            kept = _kept_ref(commit)
            status, errors = _fetch(
                mirror.repository, str(self._clone(source.url)), f"{kept}:{kept}"
            )
            if status:
                raise ForgeError(f"cannot write to {mirror.repository}: {errors}", "Mend that.")
        for _, submodule in self._submodules(source.url, commit):
            self.add_to(mirror, submodule, submodule.ref)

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

    def _fetch_pinned(self, source: Repository, commit: str) -> None:
        try:
            self._fetch_ref(Repository(source.url, commit))
        except ForgeError as error:
            self.stop.check()
            if _is_commit(source.ref) or not (now := self._commit(source.url, source.ref)):
                raise
            raise ForgeError(
                f"{self.lock.path} has {source.ref} at {commit}, which "
                f"{without_secrets(source.url)} no longer has. There it is now {now}",
                "To take the new commit, run `forgebuild fetch` with --update.",
            ) from error

    def _fetch_ref(self, source: Repository) -> str:
        clone = self._clone(source.url)
        with lease(clone.with_suffix(".lease"), self.stop, lambda owner: None):
            _prepare(clone)
            try:
                commit = self._from_mirror(source) or self._from_origin(source)
            except Unavailable as problem:
                where = "the mirror or " if self.mirror else ""
                raise ForgeError(
                    without_secrets(
                        f"cannot fetch {source.ref} from {where}{source.url}: {problem}"
                    ),
                    "Check the source's git and ref, and that this machine can reach it.",
                ) from problem
            self._git(source.url).update_ref(_kept_ref(commit), commit)
        return commit

    def _from_mirror(self, source: Repository) -> str | None:
        if not (self.mirror and _is_commit(source.ref)):
            return None
        origin = str(self.mirror.repository)
        status, _ = _fetch(self._clone(source.url), origin, _kept_ref(source.ref))
        return None if status else self._commit(source.url, source.ref)

    def _from_origin(self, source: Repository) -> str:
        self.access.allow(source.url)
        redirects = "false" if self.access.registries_only else "initial"
        # Asking for the one ref is quickest, but not every server gives out a commit by its id.
        for wanted, name in (((source.ref,), "FETCH_HEAD"), (_BRANCHES_AND_TAGS, source.ref)):
            status, errors = self._insist(source.url, wanted, redirects)
            if status == 0 and (commit := self._commit(source.url, name)):
                return commit
        raise Unavailable(errors.partition("\n")[0] if status else "there is no such ref")

    def _insist(self, url: str, refs: tuple[str, ...], redirects: str) -> tuple[int, str]:
        for pause in (0, 1, 2, 4):
            self.stop.sleep(pause)
            status, errors = _fetch(self._clone(url), url, *refs, redirects=redirects)
            if not (status and _PASSING.search(errors)):
                break
        self.stop.check()
        return status, errors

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
        if not self._clone(url).exists():
            return None
        found = self._git(url).rev_parse(
            "-q", "--verify", f"{name}^{{commit}}", with_exceptions=False
        )
        return str(found) or None

    def _clone(self, url: str) -> Path:
        return self.folder / f"{data_digest(url)[:16]}.git"

    def _git(self, url: str) -> "git.Git":
        return _git_in(self._clone(url))


def _git_in(repository: Path) -> "git.Git":
    command: git.Git = _gitpython().Git(repository)
    command.update_environment(GIT_DIR=str(repository))
    return command


def _prepare(repository: Path) -> None:
    """To be called under the repository's lease."""
    if not repository.exists():
        with replacing(repository) as scratch:
            _gitpython().Repo.init(scratch, bare=True)
    for stale in repository.rglob("*.lock"):  # Left by a fetch that was killed.
        stale.unlink()


def _fetch(repository: Path, origin: str, *refs: str, redirects: str = "false") -> tuple[int, str]:
    env = {"GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh"}
    env |= {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "120"}
    status, _, errors = _git_in(repository)(c=f"http.followRedirects={redirects}").fetch(
        "--", origin, *refs, env=env, with_extended_output=True, with_exceptions=False
    )
    return status, errors.strip()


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
