"""A site's published versions: where they lie, listing them, and withdrawing one.

ROOT/<stack>/<version>/ is the tree, and ROOT/modulefiles/<stack>/<version> loads it. In both
folders, the link `default` names the version that users get. A withdrawn one has no modulefile.
"""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import msgspec

from forgebuild.prefix.actions import free_name
from forgebuild.prefix.activation.scripts import module_summary, tcl_module
from forgebuild.prefix.inventory import files_in
from forgebuild.prefix.manifest import MANIFEST, Manifest, read_changes, whole_manifest
from forgebuild.prefix.python import is_bytecode
from forgebuild.spec.mistakes import suggest
from forgebuild.system.copying import readable_by_all
from forgebuild.system.errors import InputError
from forgebuild.system.events import Emit, Notice
from forgebuild.system.files import flush, owner_of, remove, remove_partial_files, replacing
from forgebuild.system.lease import lease
from forgebuild.system.stop import Stop
from forgebuild.system.trees import folders_of

_NAME = re.compile(r"(?!default$|.*\.lua$)\w[\w.+-]*")


class PublishedStack(msgspec.Struct, frozen=True):
    """The place of one stack's versions under a site's root."""

    root: Path
    name: str

    @property
    def trees(self) -> Path:
        return self.root / self.name

    @property
    def modules(self) -> Path:
        return self.root / "modulefiles" / self.name

    def versions(self) -> list[str]:
        """Return every version that has a tree, withdrawn or not."""
        names = (path.parents[1].name for path in self.trees.glob(f"*/{MANIFEST}"))
        return sorted(filter(_NAME.fullmatch, names))

    def module_text(self, version: str, manifest: Manifest) -> str:
        return tcl_module(self.name, manifest.runtime, f"../../{self.name}/{version}")

    def is_loadable(self, version: str) -> bool:
        """Return whether the version has a modulefile that forgebuild wrote, edited or not."""
        path = self.modules / version
        if path.is_symlink() or not path.is_file():
            return False
        marks = (module_summary(self.name), f'"../../{self.name}/{version}"')
        return all(os.fsencode(mark) in path.read_bytes() for mark in marks)

    def require_free(self, version: str, *, as_default: bool) -> None:
        """Refuse to touch the site's own files, or to publish a module that one of them hides."""
        foreign = [self.modules / f"{version}.lua"]
        if not self.is_loadable(version):
            foreign.append(self.modules / version)
        if not self.modules.is_dir():
            foreign.append(self.modules)
        if as_default:
            foreign += [path for path in self._default_links if not path.is_symlink()]
        if path := next(filter(os.path.lexists, foreign), None):
            raise InputError(
                f"{path} was not written by forgebuild, and is left alone",
                "Move it away, or use another version's name or another root. Nothing was changed.",
            )

    @property
    def _default_links(self) -> tuple[Path, Path]:
        return self.trees / "default", self.modules / "default"

    def default(self) -> str | None:
        link = self.modules / "default"
        return os.readlink(link) if link.is_symlink() else None

    def lacks_a_default(self) -> bool:
        """Return whether one may be set unasked: nothing of the site's own would be overruled."""
        beside_trees = self.trees / "default"
        is_ours = beside_trees.is_symlink() and os.readlink(beside_trees) in self.versions()
        is_free = is_ours or not os.path.lexists(beside_trees)
        return is_free and all(map(self.is_loadable, os.listdir(self.modules)))

    def set_default(self, version: str) -> None:
        for path in self._default_links:
            with replacing(path) as link:
                link.symlink_to(version)
            flush(path.parent)

    def unset_default(self, version: str) -> None:
        for path in self._default_links:
            if path.is_symlink() and os.readlink(path) == version:
                path.unlink()
                flush(path.parent)

    @contextmanager
    def changing(self, emit: Emit, stop: Stop) -> Iterator[None]:
        """Be the only writer, and clear what a killed one left."""
        lock = self.trees / ".lease"
        with (
            readable_by_all(),
            lease(lock, stop, lambda owner: emit(Notice(self.name, f"waiting for {owner}"))),
        ):
            for folder in (self.trees, self.modules):
                remove_partial_files(folder)
            remove(self.trees / ".deleted")
            yield


class PublishedVersion(msgspec.Struct, frozen=True):
    stack: str
    version: str
    state: Literal["default", "available", "withdrawn", "damaged"]
    published: str
    owner: str
    size: int = 0
    profile: str = ""
    optimize: str = ""
    compiler: str = ""


def require_version_name(version: str) -> None:
    if not _NAME.fullmatch(version):
        raise InputError(f"{version!r} cannot name a version", "Use letters, digits and . _ + -.")


def published_versions(root: Path) -> list[PublishedVersion]:
    """Return every version of every stack under a site's root. It only reads."""
    if not (root / "modulefiles").is_dir():
        raise InputError(
            f"nothing is published in {root}", "Give the ROOT that `forgebuild publish` had."
        )
    stacks = (PublishedStack(root, name) for name in sorted(os.listdir(root / "modulefiles")))
    return [_describe(stack, version) for stack in stacks for version in stack.versions()]


def _describe(stack: PublishedStack, version: str) -> PublishedVersion:
    tree = stack.trees / version
    written = time.gmtime((tree / MANIFEST).stat().st_mtime)
    when, owner = time.strftime("%Y-%m-%dT%H:%M:%SZ", written), owner_of(tree)
    try:
        manifest = whole_manifest(tree)
    except InputError:
        return PublishedVersion(stack.name, version, "damaged", when, owner)
    state: Literal["default", "available", "withdrawn"] = "withdrawn"
    if stack.is_loadable(version):
        state = "default" if stack.default() == version else "available"
    size = sum(entry.size for entry in manifest.files.values())
    built_with = (manifest.profile, manifest.optimize, manifest.compiler)
    return PublishedVersion(stack.name, version, state, when, owner, size, *built_with)


def withdraw(
    root: Path, module: str, emit: Emit, stop: Stop, *, new_default: str | None, delete: bool
) -> None:
    """Take away the module STACK/VERSION. Its tree stays for running jobs, unless `delete`."""
    name, _, version = module.partition("/")
    if not (_NAME.fullmatch(name) and _NAME.fullmatch(version)):
        raise InputError(f"{module!r} names no version", "Write STACK/VERSION, as in pytorch/1.13.")
    stack = PublishedStack(root, name)
    if not (stack.trees.is_dir() and stack.modules.is_dir()):
        raise _not_published(stack, version)
    with stack.changing(emit, stop):
        if version not in stack.versions():
            raise _not_published(stack, version)
        stack.require_free(version, as_default=new_default is not None)
        if delete:
            _require_only_published_files(stack.trees / version)
        _move_default(stack, version, new_default, emit)
        _remove_module(stack, version, emit)
        if delete:
            remove((stack.trees / version).rename(stack.trees / ".deleted"))
            flush(stack.trees)
    fate = "deleted" if delete else "withdrawn. Its files stay for running jobs, until --delete"
    emit(Notice(name, f"{version} is {fate}"))


def _require_only_published_files(tree: Path) -> None:
    """Refuse to delete what someone has put in a version since. Damaged records tell nothing."""
    try:
        published = read_changes(tree).applied_to(whole_manifest(tree).files)
    except InputError:
        return
    folders = folders_of(published)
    for name in files_in(tree):
        if name not in published and name not in folders and not is_bytecode(name):
            raise InputError(
                f"{tree / name} was added after that version was published",
                "Move it away, or withdraw without --delete. Nothing was changed.",
            )


def _remove_module(stack: PublishedStack, version: str, emit: Emit) -> None:
    """Delete the modulefile, or save it beside the versions if someone may have edited it."""
    if not (path := stack.modules / version).exists():
        return
    written = None
    with suppress(InputError):
        written = stack.module_text(version, whole_manifest(stack.trees / version))
    if os.fsdecode(path.read_bytes()) == written:
        path.unlink()
    else:
        saved = free_name(stack.trees, f"modulefile-{version}")
        shutil.move(path, stack.trees / saved)
        emit(Notice(stack.name, f"its modulefile may hold edits, and is now {stack.trees / saved}"))
    flush(stack.modules)


def _move_default(stack: PublishedStack, leaving: str, chosen: str | None, emit: Emit) -> None:
    others = [each for each in stack.versions() if each != leaving and stack.is_loadable(each)]
    choices = f"Name the new one with --default: {', '.join(others)}."
    if chosen is not None:
        if chosen not in others:
            hint = choices if others else "No other version is available. Leave --default out."
            raise InputError(f"{stack.name}/{chosen} cannot become the default", hint)
        stack.set_default(chosen)
        emit(Notice(stack.name, f"{chosen} is now the default"))
    elif stack.default() == leaving:
        if others:
            raise InputError(f"{stack.name}/{leaving} is the default", choices)
        stack.unset_default(leaving)


def _not_published(stack: PublishedStack, version: str) -> InputError:
    listing = f"`forgebuild published {stack.root}` lists what is."
    return InputError(
        f"{stack.name}/{version} is not published in {stack.root}",
        f"{suggest(version, stack.versions())} {listing}".strip(),
    )
