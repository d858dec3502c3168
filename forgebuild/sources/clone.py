"""One bare git repository of ours: fetching commits into it, and reading them out."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from forgebuild.sources.git import IDENTITY, Git
from forgebuild.system.files import replacing
from forgebuild.system.programs import Finished

_TO_SERVER = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh",
    "GIT_HTTP_LOW_SPEED_LIMIT": "1",
    "GIT_HTTP_LOW_SPEED_TIME": "120",
}
_LFS_POINTER = re.compile(r"version https://\S+/spec/v1\n(ext-.*\n)*oid sha256:([0-9a-f]{64})\n")
_LFS_POINTER_BYTES = 1024  # The most that its format allows.


class Submodule(msgspec.Struct, frozen=True):
    path: str
    address: str
    commit: str


class Clone(msgspec.Struct, frozen=True):
    path: Path

    @property
    def git(self) -> Git:
        return Git(self.path)

    def prepare(self) -> None:
        """Create it, or clear what a killed fetch left. To be called under its lease."""
        if not self.path.exists():
            with replacing(self.path) as scratch:
                Git(scratch).run("init", "--quiet", "--bare", "--template=")
        for stale in self.path.rglob("*.lock"):
            stale.unlink()

    def commit(self, name: str) -> str | None:
        if not self.path.exists():
            return None
        found = self.git.attempt("rev-parse", "-q", "--verify", f"{name}^{{commit}}")
        return found.stdout.strip() or None

    def has_whole(self, commit: str) -> bool:
        return bool(self.commit(_kept_ref(commit)))

    def keep(self, commit: str) -> None:
        """Give the commit a ref. That comes last, so it also shows that the fetch was whole."""
        self.git.run("update-ref", _kept_ref(commit), commit)

    def real_address(self, url: str) -> str:
        """Return where git will go for `url`, after the user's `insteadOf`."""
        return self._to_server().run("ls-remote", "--get-url", "--", url)

    def fetch(
        self, url: str, refs: Sequence[str], *, with_history: bool, follow_redirects: bool
    ) -> Finished:
        redirects = f"http.followRedirects={'initial' if follow_redirects else 'false'}"
        options = ["--no-recurse-submodules", "--update-shallow"]
        if not with_history:
            options.append("--depth=1")
        elif (self.path / "shallow").exists():
            options.append("--unshallow")
        return self._to_server().attempt("-c", redirects, "fetch", *options, "--", url, *refs)

    def fetched_a_tag(self, name: str) -> bool:
        return f"\ttag '{name}' of " in os.fsdecode((self.path / "FETCH_HEAD").read_bytes())

    def copy_commit(self, commit: str, to: Git, *options: str) -> Finished:
        """Copy it by way of borrowed objects, as git refuses to read another user's repository."""
        with TemporaryDirectory() as scratch:
            (lender := Clone(Path(scratch, "lender.git"))).prepare()
            (lender.path / "objects/info/alternates").write_bytes(bytes(self.path / "objects"))
            if (self.path / "shallow").exists():
                shutil.copy(self.path / "shallow", lender.path)
            ref = _kept_ref(commit)
            done = lender.git.attempt("update-ref", ref, commit)
            if done.status:
                return done
            return to.attempt("fetch", "--update-shallow", *options, lender.path, f"{ref}:{ref}")

    def submodules(self, commit: str) -> Iterator[Submodule]:
        """Yield the submodules, but as `git clone` does, not those with `update = none`."""
        settings = self._settings(commit, ".gitmodules")
        for key, path in settings.items():
            section = key.removesuffix(".path")
            address = settings.get(f"{section}.url")
            if key.endswith(".path") and address and settings.get(f"{section}.update") != "none":
                fields = self.git.run("ls-tree", commit, "--", path.rstrip("/")).split()
                if fields[1:2] == ["commit"]:
                    yield Submodule(path.rstrip("/"), address, fields[2])

    def files_with(self, attribute: str, commit: str) -> list[str]:
        """List the commit's files to which its .gitattributes give this attribute."""
        if self.git.attempt("grep", "-qF", attribute, commit, "--", "*.gitattributes").status:
            return []
        with TemporaryDirectory() as scratch:
            git = Git(self.path, Path(scratch), {"GIT_INDEX_FILE": f"{scratch}/.index"})
            git.run("read-tree", commit)
            return git.names("ls-files", "-z", f":(attr:{attribute})")

    def lfs_files(self, commit: str) -> dict[str, str]:
        """Return the sha256 of each file for which the commit holds only a Git LFS pointer."""
        if not (names := set(self.files_with("filter=lfs", commit))):
            return {}
        files = {}
        for entry in self.git.names("ls-tree", "-r", "-z", "--long", commit):
            about, _, name = entry.partition("\t")
            _, kind, blob, size = about.split()
            is_small = name in names and kind == "blob" and int(size) <= _LFS_POINTER_BYTES
            if is_small and (found := _LFS_POINTER.match(self.git.output("cat-file", kind, blob))):
                files[name] = found[2]
        return files

    def lfs_object(self, sha256: str) -> Path:
        return self.path / "lfs/objects" / sha256[:2] / sha256[2:4] / sha256

    def lfs_address(self, commit: str) -> str | None:
        """Return the LFS server that the commit names, if that is not its git server."""
        return self._settings(commit, ".lfsconfig").get("lfs.url")

    def fetch_lfs(self, url: str, commit: str, unwanted: Sequence[str]) -> Finished:
        settings = [f"remote.origin.url={url}", "lfs.storage=lfs"]
        if address := self.lfs_address(commit):
            settings.append(f"lfs.url={address}")
        words = [word for setting in settings for word in ("-c", setting)]
        filters = ("--include=", f"--exclude={','.join(unwanted)}")
        return self._to_server().attempt(*words, "lfs", "fetch", *filters, "origin", commit)

    def export(self, commit: str, destination: Path) -> None:
        """Write its files. `git archive` would leave out whatever is marked export-ignore."""
        with TemporaryDirectory() as scratch:
            git = Git(self.path, destination, {"GIT_INDEX_FILE": f"{scratch}/index"})
            git.run("-c", "core.symlinks=true", "read-tree", "--reset", "-u", commit)

    def check_out(self, commit: str, destination: Path, tag: str) -> None:
        """Write its files, with a `.git` that holds just this commit and this tag."""
        date = {"GIT_COMMITTER_DATE": f"@{self.time(commit)} +0000"}
        git = Git(destination / ".git", destination, IDENTITY | date)
        git.run("init", "--quiet", "--template=")
        git.require(self.copy_commit(commit, git, "--depth=1"))
        (destination / ".git/FETCH_HEAD").unlink()
        git.run("update-ref", "--no-deref", "HEAD", commit)
        git.run("tag", "--message", tag, "--", tag)
        # Patches must not make it look dirty: version tools would then add today's date.
        git.run("-c", "core.ignoreStat=true", "read-tree", "--reset", "-u", commit)

    def expand_placeholders(self, commit: str, destination: Path, tag: str) -> None:
        """Fill in `$Format:...$`, as `git archive` would if `tag` were the commit's only name."""

        def expanded(placeholder: re.Match[bytes]) -> bytes:
            # git before 2.32 lacks %(describe), and %d would list whatever else we have fetched.
            names = {"%d": f" (tag: {tag})", "%D": f"tag: {tag}", "%%": "%"}
            form = re.sub(
                r"%[dD%]|%\(describe[^)]*\)",
                lambda found: names.get(found[0], tag).replace("%", "%%"),
                os.fsdecode(placeholder[1]),
            )
            options = ("-1", "--abbrev=7", f"--format=format:{form}")
            return os.fsencode(self.git.output("log", *options, commit))

        for name in self.files_with("export-subst", commit):
            if (path := destination / name).is_file() and not path.is_symlink():
                path.write_bytes(re.sub(rb"\$Format:([^$\0]*)\$", expanded, path.read_bytes()))

    def time(self, commit: str) -> int:
        return int(self.git.run("log", "-1", "--format=%ct", commit) or 0)

    def _settings(self, commit: str, file: str) -> dict[str, str]:
        listing = self.git.attempt("config", "-z", "--list", f"--blob={commit}:{file}").stdout
        return dict(item.partition("\n")[::2] for item in listing.split("\0"))

    def _to_server(self) -> Git:
        return Git(self.path, env=_TO_SERVER, for_server=True)


def _kept_ref(commit: str) -> str:
    return f"refs/forgebuild/{commit}"
