"""Git sources: a clone of each repository, exported with its nested submodules and LFS files.

A pin is a commit id, followed by whatever else shapes the tree, as in `3f2a... tag=v1.0`.
"""

import os
import posixpath
import re
import shutil
import stat
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from forgebuild.sources.access import Access, Unavailable
from forgebuild.sources.archives import inside
from forgebuild.sources.clone import Clone
from forgebuild.sources.lock import Lock
from forgebuild.sources.mirror import Mirror
from forgebuild.sources.tidy import matches
from forgebuild.spec.project_folder import describe_commit
from forgebuild.spec.stage import Repository
from forgebuild.system.errors import ForgeError
from forgebuild.system.events import Say
from forgebuild.system.files import data_digest, file_digest, replacing
from forgebuild.system.lease import lease
from forgebuild.system.programs import Finished
from forgebuild.system.secrets import without_secrets
from forgebuild.system.stop import Stop
from forgebuild.system.trees import discard, walk

_BRANCHES = "+refs/heads/*:refs/heads/*"
_TAGS = "+refs/tags/*:refs/tags/*"
_CHECK_ADDRESS = "Check the source's git and ref, and that this machine can reach it."
_PARALLEL_SUBMODULES = 8
_TRANSIENT = re.compile(r"early EOF|RPC failed|timed out|Connection reset|error: (429|50.)")


class _Module(msgspec.Struct, frozen=True):
    """The source's own repository or one of its submodules, at a commit."""

    url: str
    commit: str
    exclude: tuple[str, ...]
    path: str = ""  # Its place in the source.

    def wants(self, name: str) -> bool:
        return not matches(posixpath.join(self.path, name), self.exclude)


class Repositories(msgspec.Struct, frozen=True):
    folder: Path
    lock: Lock
    access: Access
    stop: Stop
    mirror: Mirror | None = None

    def known_pin(self, source: Repository) -> str | None:
        locked = self._locked(source)
        return _pin(source, locked) if locked else None

    def fetch(
        self, source: Repository, *, update: bool = False, say: Say = lambda text: None
    ) -> str:
        """Keep the commit and all that belongs to it here, and return its pin.

        `say` is told of each submodule that has to be fetched.
        """
        locked = self._locked(source)
        if not locked or (update and not _is_commit(source.ref)):
            locked = self._fetch_ref(source.url, source.ref)
        elif not self._clone(source.url).has_whole(commit_of(locked)):
            self._fetch_locked(source, commit_of(locked))
        if not _is_commit(source.ref):  # Also a pin that came from a mirror.
            self.lock.pin_commit(source, locked)
        top = _Module(source.url, commit_of(locked), source.exclude)
        self._fetch_lfs(top)
        self._fetch_submodules(top, say)
        return _pin(source, locked)

    def add_to(self, mirror: Mirror, source: Repository, *, update: bool) -> None:
        """Copy a fetched source to the mirror. Others may go by its pins, so they seldom move."""
        if not (locked := self._locked(source)):
            return
        theirs = Clone(mirror.repository)
        for module in self._all(_Module(source.url, commit_of(locked), source.exclude)):
            clone = self._clone(module.url)
            with lease(mirror.root / "git.lease", self.stop):
                theirs.prepare()
                theirs.git.require(clone.copy_commit(module.commit, theirs.git))
            for sha256 in self._lfs_files(module).values():
                _copy_object(clone.lfs_object(sha256), mirror.file(sha256), sha256)
        pins = Lock(mirror.lock)
        if not _is_commit(source.ref) and (update or not pins.commit(source)):
            pins.pin_commit(source, locked)

    def export(self, source: Repository, pin: str, destination: Path) -> None:
        for module in self._all(_Module(source.url, commit_of(pin), source.exclude)):
            clone, folder = self._clone(module.url), inside(destination, module.path)
            folder.mkdir(parents=True, exist_ok=True)
            if source.describe and not module.path:
                clone.check_out(module.commit, folder, source.describe)
            else:
                clone.export(module.commit, folder)
                if f"tag={source.ref}" in pin.split() and not module.path:
                    clone.expand_placeholders(module.commit, folder, source.ref)
            for name, sha256 in self._lfs_files(module).items():
                shutil.copyfile(clone.lfs_object(sha256), inside(folder, name))
            _settle(folder, module, clone.time(module.commit))

    def nearest_tag(self, source: Repository, commit: str) -> tuple[str, int] | None:
        """Find the last numbered tag before a fetched commit, and count the commits since."""
        found = re.match(r"(\S*)-(\d+)-g\w+", self.describe(source, commit))
        return (found[1], int(found[2])) if found else None

    def describe(self, source: Repository, commit: str) -> str:
        """Return what `git describe` says of a fetched commit, for each series of tags."""
        clone = self._clone(source.url)
        if clone.fetched_a_tag(source.ref):
            return f"{source.ref}-0-g{commit}"
        self._insist(source.url, (source.ref, _TAGS), with_history=True)
        return describe_commit(lambda *words: clone.git.attempt(*words).stdout, commit)

    def _locked(self, source: Repository) -> str | None:
        """Return its commit. A branch or tag keeps the one that it had when first fetched."""
        return source.ref.lower() if _is_commit(source.ref) else self.lock.commit(source)

    def _fetch_submodules(self, top: _Module, say: Say) -> None:
        """Fetch each level of them in parallel, and then name every one that is missing."""
        failures: dict[str, ForgeError] = {}

        def fetch(module: _Module) -> list[_Module]:
            self.stop.check()
            try:
                if not self._clone(module.url).has_whole(module.commit):
                    say(f"fetch submodule {module.path}")
                    self._fetch_ref(module.url, module.commit)
                self._fetch_lfs(module)
            except ForgeError as failure:
                self.stop.check()
                failures[module.path] = failure
                return []
            return list(self._submodules(module))

        level = list(self._submodules(top))
        with ThreadPoolExecutor(_PARALLEL_SUBMODULES) as threads:
            while level:
                level = [module for below in threads.map(fetch, level) for module in below]
        if failures:
            raise _missing_submodules(failures)

    def _fetch_locked(self, source: Repository, commit: str) -> None:
        try:
            self._fetch_ref(source.url, commit)
        except ForgeError as error:
            self.stop.check()
            if _is_commit(source.ref) or not (now := self._clone(source.url).commit(source.ref)):
                raise
            raise ForgeError(
                f"{self.lock.path} has {source.ref} at {commit}, which "
                f"{without_secrets(source.url)} no longer has. There it is now {now}",
                "To take the new commit, run `forgebuild fetch` with --update.",
            ) from error

    def _fetch_ref(self, url: str, ref: str) -> str:
        """Return what to lock: the commit, and the tag's name if that is written into files."""
        clone = self._clone(url)
        with lease(clone.path.with_suffix(".lease"), self.stop):
            clone.prepare()
            try:
                commit = self._from_mirror(clone, ref) or self._from_origin(url, ref)
            except Unavailable as problem:
                where = "the mirror or " if self.mirror else ""
                raise ForgeError(
                    without_secrets(f"cannot fetch {ref} from {where}{url}: {problem}"),
                    _CHECK_ADDRESS,
                ) from problem
            clone.keep(commit)
            is_tag = not _is_commit(ref) and clone.fetched_a_tag(ref)
        is_named = is_tag and clone.files_with("export-subst", commit)
        return f"{commit} tag={ref}" if is_named else commit

    def _from_mirror(self, clone: Clone, ref: str) -> str | None:
        if not (self.mirror and _is_commit(ref)):
            return None
        return None if Clone(self.mirror.repository).copy_commit(ref, clone.git).status else ref

    def _from_origin(self, url: str, ref: str) -> str:
        clone = self._clone(url)
        self.access.allow(clone.real_address(url))
        # The one commit alone is quickest. But not every server cuts the history short, and not
        # every server gives out a commit by its id.
        for wanted, with_history, name in (
            ((ref,), False, "FETCH_HEAD"),
            ((ref,), True, "FETCH_HEAD"),
            ((_BRANCHES, _TAGS), True, ref),
        ):
            done = self._insist(url, wanted, with_history=with_history)
            if done.status == 0 and (commit := clone.commit(name)):
                return commit
            if _TRANSIENT.search(done.stderr):  # Asking for more would not help.
                break
        raise Unavailable(_first_line(done) if done.status else "there is no such ref")

    def _insist(self, url: str, refs: tuple[str, ...], *, with_history: bool) -> Finished:
        for pause in (0, 1, 2, 4):
            self.stop.sleep(pause)
            done = self._clone(url).fetch(
                url,
                refs,
                with_history=with_history,
                follow_redirects=not self.access.registries_only,
            )
            if not (done.status and _TRANSIENT.search(done.stderr)):
                break
        self.stop.check()
        return done

    def _fetch_lfs(self, module: _Module) -> None:
        clone = self._clone(module.url)
        missing = {
            name: sha256
            for name, sha256 in self._lfs_files(module).items()
            if not _is_intact(clone.lfs_object(sha256), sha256)
        }
        for name, sha256 in list(missing.items()):
            clone.lfs_object(sha256).unlink(missing_ok=True)
            if self.mirror and _is_intact(self.mirror.file(sha256), sha256):
                _copy_object(self.mirror.file(sha256), clone.lfs_object(sha256), sha256)
                del missing[name]
        if not missing:
            return
        try:
            self.access.allow(clone.real_address(clone.lfs_address(module.commit) or module.url))
            unwanted = [f"/{n}" for n in clone.lfs_files(module.commit) if not module.wants(n)]
            done = clone.fetch_lfs(module.url, module.commit, unwanted)
            if not all(_is_intact(clone.lfs_object(each), each) for each in missing.values()):
                raise Unavailable(_first_line(done))
        except Unavailable as problem:
            names = [posixpath.join(module.path, name) for name in missing]
            raise ForgeError(
                without_secrets(f"cannot fetch {', '.join(names[:5])} from Git LFS: {problem}"),
                "That needs git-lfs on PATH. If the build does without those files, add a "
                f'pattern for them to the source, as in exclude = ["{names[0]}"].',
            ) from problem

    def _lfs_files(self, module: _Module) -> dict[str, str]:
        files = self._clone(module.url).lfs_files(module.commit)
        return {name: sha256 for name, sha256 in files.items() if module.wants(name)}

    def _submodules(self, module: _Module) -> Iterator[_Module]:
        for each in self._clone(module.url).submodules(module.commit):
            if module.wants(each.path):
                url = _submodule_url(module.url, each.address)
                yield _Module(
                    url, each.commit, module.exclude, posixpath.join(module.path, each.path)
                )

    def _all(self, module: _Module) -> Iterator[_Module]:
        """Yield the module, and then the submodules below it."""
        yield module
        for submodule in self._submodules(module):
            yield from self._all(submodule)

    def _clone(self, url: str) -> Clone:
        return Clone(self.folder / f"{data_digest(url)[:16]}.git")


def _missing_submodules(failures: dict[str, ForgeError]) -> ForgeError:
    paths = sorted(failures)
    hint = failures[paths[0]].hint
    if hint == _CHECK_ADDRESS:
        listed = ", ".join(f'"{path}"' for path in paths)
        hint = f"If the build does without them, add exclude = [{listed}] to the source."
    return ForgeError("\n".join(f"submodule {p}: {failures[p].message}" for p in paths), hint)


def commit_of(pin: str) -> str:
    return pin.partition(" ")[0]


def _pin(source: Repository, locked: str) -> str:
    words = [f"{commit_of(locked)} describe={source.describe}" if source.describe else locked]
    return " ".join(words + [f"exclude={pattern!r}" for pattern in source.exclude])


def _settle(folder: Path, module: _Module, time: int) -> None:
    """Drop what is excluded, and take the user's umask and the clock out of the rest."""
    for name, status in list(walk(folder, lambda path: path == folder / ".git")):
        if not module.wants(name):
            discard(folder, name)
            continue
        if stat.S_ISREG(status.st_mode):
            (folder / name).chmod(0o755 if status.st_mode & stat.S_IXUSR else 0o644)
        os.utime(folder / name, (time, time), follow_symlinks=False)


def _is_intact(file: Path, sha256: str) -> bool:
    return file.is_file() and file_digest(file) == sha256


def _copy_object(origin: Path, destination: Path, sha256: str) -> None:
    if not _is_intact(destination, sha256):
        with replacing(destination) as scratch:
            shutil.copyfile(origin, scratch)


def _first_line(done: Finished) -> str:
    lines = done.complaint.splitlines()
    chatter = ("warning:", "hint:", "fetching reference")
    return next((line for line in lines if not line.lower().startswith(chatter)), lines[0])


def _is_commit(ref: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-fA-F]{40}", ref))


def _submodule_url(parent: str, address: str) -> str:
    if not address.startswith(("./", "../")):
        return address
    found = re.fullmatch(r"(\w+://[^/]*|[^/]*:|)(.*)", parent)
    assert found
    return found[1] + posixpath.normpath(f"{found[2]}/{address}")
