"""The git tree in which patches are edited: the pristine source, then one commit per patch."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import msgspec

from forgebuild.sources.git import IDENTITY, Git
from forgebuild.sources.patches.apply import apply_patch
from forgebuild.spec.stage import Patch, Stage
from forgebuild.system.errors import InputError
from forgebuild.system.files import data_digest, read_record, remove, to_text, write_record

BASE = "refs/tags/pristine"
_TRAILER = re.compile(r"(?m)^Forgebuild-Patch: (.+)\n?")
_DIFF_START = re.compile(r"(?m)^(---( |$)|diff |Index: )")


class TreeRecord(msgspec.Struct, frozen=True):
    """What a tree was made from, or last saved to."""

    stage: str
    version: str
    # By patch: what its commit was when it last matched the file. Unchanged ones are not rewritten.
    fingerprints: dict[str, str]
    series: str  # A digest of the stack's version and patches when the two last agreed.
    # While a save is under way: each version and patch digest that the stack may have meanwhile.
    saving: tuple[str, ...] = ()


class Commit(msgspec.Struct, frozen=True):
    id: str
    patch: str | None  # The file that it was made from.
    message: str


class PatchTree:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._git = Git(folder / ".git", folder, IDENTITY)

    def start(self, subject: str) -> None:
        """Commit the pristine source that the folder holds."""
        for nested in list(self.folder.rglob(".git")):
            remove(nested)
        self._git.run("init", "--quiet", "--template=")
        (self.folder / ".git/info").mkdir(exist_ok=True)
        (self.folder / ".git/info/attributes").write_text(
            "* -text -filter -ident -working-tree-encoding\n"
        )
        self._git.run("config", "gc.auto", "0")
        self._commit_all(subject)
        self._git.run("update-ref", BASE, "HEAD")

    def commit_patch(self, patch: Patch) -> None:
        apply_patch(patch, self.folder)
        self._commit_all(
            f"{_description(patch.path) or patch.name}\n\nForgebuild-Patch: {patch.name}"
        )

    def rebase(self, pristine: Path, subject: str, first: Sequence[Patch], count: int) -> list[str]:
        """Move the last `count` commits onto another source, with the patches `first` applied.

        Returns the files in conflict, if it stopped.
        """
        branch, old_base = (
            self._git.run("symbolic-ref", "--short", "HEAD"),
            self._git.run("rev-parse", f"HEAD~{count}"),
        )
        self._git.run("checkout", "--quiet", "--detach", BASE)
        for child in self.folder.iterdir():
            if child.name != ".git":
                remove(child)
        shutil.copytree(
            pristine, self.folder, True, shutil.ignore_patterns(".git"), dirs_exist_ok=True
        )
        self._commit_all(subject)
        self._git.run("update-ref", BASE, "HEAD")
        for patch in first:
            self.commit_patch(patch)
        onto = self._git.run("rev-parse", "HEAD")
        done = self._git.attempt("rebase", "--merge", "--onto", onto, old_base, branch)
        conflicts = self._git.run("diff", "--name-only", "--diff-filter=U").splitlines()
        return (conflicts or [done.complaint]) if done.status else []

    def stopped_at(self) -> str | None:
        """Return the patch at which a rebase has stopped."""
        head = self._git.attempt("rev-parse", "-q", "--verify", "REBASE_HEAD").stdout.strip()
        return self._commit(head).patch if head else None

    def commits(self) -> list[Commit]:
        return [
            self._commit(id)
            for id in self._git.run("rev-list", "--reverse", f"{BASE}..HEAD").split()
        ]

    def changed_files(self, commit: Commit) -> list[str]:
        ends = f"{commit.id}^", commit.id
        return self._git.names("diff", "--name-only", "--no-renames", "-z", *ends)

    def patch_text(self, commit: Commit, folder: str = ".") -> bytes:
        options = ["--binary", "--no-ext-diff", "--no-textconv", "--no-color"]
        options += ["--src-prefix=a/", "--dst-prefix=b/", "--unified=3"]
        if folder != ".":
            options.append(f"--relative={os.path.normpath(folder)}/")
        diff = self._git.output("diff", *options, f"{commit.id}^", commit.id)
        return os.fsencode(f"{commit.message}\n\n") + os.fsencode(diff)

    def fingerprint(self, commit: Commit) -> str:
        """Digest its patch without the blob ids, which change with any earlier patch of a file."""
        text = re.sub(rb"(?m)^index \w+\.\.\w+.*\n", b"", self.patch_text(commit))
        return data_digest(os.fsdecode(text))

    def require_committed(self) -> None:
        if any((self.folder / ".git" / name).exists() for name in ("rebase-merge", "rebase-apply")):
            raise InputError(
                f"a rebase is under way in {self.folder}", "Finish it with `git rebase --continue`."
            )
        if changes := self._git.run("status", "--short"):
            raise InputError(
                f"{self.folder} has changes that are in no commit:\n{changes}",
                "Commit them: each commit becomes one patch.",
            )
        if self._git.run("rev-list", "--max-count=1", f"HEAD..{BASE}"):
            raise InputError(
                f"the commits in {self.folder} do not start from the tag pristine",
                "Rebase them onto it. If you gave up a refresh, remove the tree.",
            )
        if self._git.run("rev-list", "--merges", f"{BASE}..HEAD"):
            raise InputError(
                f"{self.folder} has a merge commit", "Run `git rebase pristine` there."
            )

    def ignored_files(self) -> list[str]:
        """List the new files that the source's own .gitignore hides from `git add`."""
        listing = self._git.run(
            "ls-files", "--others", "--ignored", "--exclude-standard", "--directory"
        )
        return listing.splitlines()

    def record(self) -> TreeRecord | None:
        return read_record(self.folder / ".git/forgebuild.json", TreeRecord)

    def note(self, record: TreeRecord) -> None:
        write_record(self.folder / ".git/forgebuild.json", record, indent=1)

    def _commit(self, id: str) -> Commit:
        message = self._git.run("show", "--no-patch", "--format=%B", id)
        found = _TRAILER.search(message)
        return Commit(id, found[1].strip() if found else None, _TRAILER.sub("", message).strip())

    def _commit_all(self, message: str) -> None:
        self._git.run("add", "--all", "--force")
        self._git.run("commit", "--quiet", "--allow-empty", "--no-verify", "--message", message)


def series_digest(stage: Stage) -> str:
    return data_digest([stage.version, [(p.name, p.sha256, p.dir) for p in stage.patches]])


def _description(patch: Path) -> str:
    """Return what a patch says before its diff, without the headers of `git format-patch`."""
    text = _DIFF_START.split(
        to_text(patch.read_bytes(), errors="replace").replace("\r\n", "\n"), maxsplit=1
    )[0]
    if re.match(r"From \w{40} ", text):
        headers, _, body = text.partition("\n\n")
        subject = re.search(r"(?m)^Subject: (\[.*?\] )?(.*(\n .*)*)", headers)
        author = re.search(r"(?m)^From: .*", headers)
        parts = (subject and subject[2].replace("\n", ""), body.strip(), author and author[0])
        return "\n\n".join(filter(None, parts))
    return text.strip()
