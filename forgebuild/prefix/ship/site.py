"""A site's published versions: where they lie, listing them, and withdrawing one.

ROOT/<stack>/<version>/ is the tree, and ROOT/modulefiles/<stack>/<version> loads it. In both
folders, the link `default` names the version that users get. A withdrawn one has no modulefile.
"""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec

from forgebuild.prefix.manifest import MANIFEST, whole_manifest
from forgebuild.prefix.transfer import readable_by_all
from forgebuild.spec.mistakes import suggest
from forgebuild.system.errors import InputError
from forgebuild.system.events import Emit, Notice
from forgebuild.system.files import flush, owner_of, remove, remove_partial_files, replacing
from forgebuild.system.lease import lease
from forgebuild.system.stop import Stop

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
        """Every version that has a tree, withdrawn or not."""
        names = (path.parents[1].name for path in self.trees.glob(f"*/{MANIFEST}"))
        return sorted(filter(_NAME.fullmatch, names))

    def is_loadable(self, version: str) -> bool:
        return (self.modules / version).exists()

    def default(self) -> str | None:
        link = self.modules / "default"
        return os.readlink(link) if link.is_symlink() else None

    def set_default(self, version: str | None) -> None:
        for folder in (self.trees, self.modules):
            if version:
                with replacing(folder / "default") as link:
                    link.symlink_to(version)
            else:
                (folder / "default").unlink(missing_ok=True)
            flush(folder)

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
    """Every version of every stack under a site's root. It only reads."""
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
        _move_default(stack, version, new_default, emit)
        (stack.modules / version).unlink(missing_ok=True)
        flush(stack.modules)
        if delete:
            remove((stack.trees / version).rename(stack.trees / ".deleted"))
            flush(stack.trees)
    fate = "deleted" if delete else "withdrawn. Its files stay for running jobs, until --delete"
    emit(Notice(name, f"{version} is {fate}"))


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
        stack.set_default(None)


def _not_published(stack: PublishedStack, version: str) -> InputError:
    listing = f"`forgebuild published {stack.root}` lists what is."
    return InputError(
        f"{stack.name}/{version} is not published in {stack.root}",
        f"{suggest(version, stack.versions())} {listing}".strip(),
    )
