"""Publishing a prefix as a read-only version under a site's root, with its modulefile."""

import os
import re
import shlex
import stat
from contextlib import suppress
from pathlib import Path

import msgspec

from forgebuild.prefix.inventory import Inventory, take_inventory
from forgebuild.prefix.manifest import MANIFEST, Manifest, read_changes, read_history, read_manifest
from forgebuild.prefix.ship.bytecode import with_timed_bytecode
from forgebuild.prefix.ship.site import PublishedStack, require_version_name
from forgebuild.prefix.update import updating
from forgebuild.spec.selection import select_profile
from forgebuild.store.roots import Roots
from forgebuild.store.store import Store
from forgebuild.system.copying import in_parallel
from forgebuild.system.errors import ForgeError, InputError
from forgebuild.system.events import Emit, Notice
from forgebuild.system.files import data_digest, flush, flush_file_system, write_durably
from forgebuild.system.home import Home
from forgebuild.system.stop import Stop
from forgebuild.system.trees import OPEN_TO_ALL, holds


class PublishOptions(msgspec.Struct, frozen=True):
    version: str | None = None
    as_default: bool = False
    variant: bool = False  # Whether the version's name ends in the variant's.
    profile: str | None = None  # For finding the state folder.


def publish(prefix: Path, root: Path, options: PublishOptions, emit: Emit, stop: Stop) -> Path:
    """Publish the prefix, and return the version's tree."""
    if options.version is not None:
        require_version_name(options.version)
    if root.is_relative_to(prefix):
        raise InputError(f"{root} is inside the prefix", "Choose another root.")
    with take_inventory(prefix, emit) as inventory:
        _refuse_private_files(inventory)
        manifest = inventory.manifest
        stack, version = PublishedStack(root, manifest.stack), _version(inventory, options)
        home, tree = _state_folder(manifest, options.profile), stack.trees / version
        if names := ", ".join(manifest.developed):
            emit(Notice(stack.name, f"warning: {names} came from --develop, not a clean build"))
        _check_personal_settings(manifest, root, emit)
        stack.require_free(version, as_default=options.as_default)
        with stack.changing(emit, stop):
            if tree.exists():
                _require_same(inventory, tree)
            else:
                _write_tree(with_timed_bytecode(inventory), tree, emit, stop)
            _drop_write_permission(tree)
            flush_file_system(tree)
            _keep_from_gc(manifest, tree, home, emit)
            _write_module(stack, version, manifest)
            # The first is the default too: with none named, `module` would take the newest.
            if options.as_default or stack.lacks_a_default():
                stack.set_default(version)
                emit(Notice(stack.name, f"{version} is now the default"))
    modules = shlex.quote(str(stack.modules.parent))
    emit(Notice(stack.name, f"to use it: module use {modules}; module load {stack.name}/{version}"))
    return tree


def _refuse_private_files(inventory: Inventory) -> None:
    closed = [name for name, entry in inventory.files.items() if entry.allowed != OPEN_TO_ALL]
    if not closed:
        return
    if closed[0] in inventory.changes.files:
        remedy = "Remove them, or `chmod -R go+rX` them first."
    else:
        remedy = "If they are no secret, have the recipe's `after_install` run `chmod -R a+rX`."
    raise InputError(
        f"{len(closed)} of its files are closed to others, such as {closed[0]}",
        f"All could read them once published. {remedy}",
    )


def _check_personal_settings(manifest: Manifest, root: Path, emit: Emit) -> None:
    """Object to variables that name the publisher's home, unless the site's root is there too."""
    home = Path.home()
    pattern = rf"{re.escape(str(home))}\b"
    names = sorted({s.name for s in manifest.runtime.settings if re.search(pattern, s.value)})
    if not names or root.is_relative_to(home.resolve()):
        return
    problem = f"every user will get {', '.join(names)} with a path in your home"
    remedy = "If a module sets it, list it in keep_env"
    if home.is_dir() and not home.stat().st_mode & (stat.S_IXGRP | stat.S_IXOTH):
        raise InputError(f"{problem}, which they cannot enter", f"{remedy}, and build again.")
    emit(Notice(manifest.stack, f"warning: {problem}. {remedy}"))


def _version(inventory: Inventory, options: PublishOptions) -> str:
    """Return the version's name. The default is fixed by the build, so a repeat does nothing."""
    manifest, version = inventory.manifest, options.version
    if not version:
        stages = read_history(inventory.root).stages.values()
        day = max((origin.finished[:10] for origin in stages), default="0")
        version = f"{day.replace('-', '.')}-{data_digest(inventory.files)[:8]}"
    if options.variant:
        version += f"-{manifest.variant or f'{manifest.profile}-{manifest.optimize}'}"
    for name in (manifest.stack, version):  # The records may have come from anywhere.
        require_version_name(name)
    return version


def _write_tree(inventory: Inventory, tree: Path, emit: Emit, stop: Stop) -> None:
    unfinished = tree.with_name(f".{tree.name}.unfinished")
    with updating(unfinished, tree.parent.name, emit, stop) as update:
        update.apply(inventory.delivery())
    for folder, _, files in os.walk(unfinished):
        for path in (Path(folder, file) for file in files):
            _drop_write_permission(path)
    os.utime(unfinished / MANIFEST)  # It vouches for the files as they are now.
    flush_file_system(unfinished)
    unfinished.rename(tree)


def _write_module(stack: PublishedStack, version: str, manifest: Manifest) -> None:
    path = stack.modules / version
    if not path.exists():
        write_durably(path, stack.module_text(version, manifest))
    _drop_write_permission(path)
    flush(path)


def _drop_write_permission(path: Path) -> None:
    """Make a file or a tree's folders read-only. Such a tree can no longer be resumed."""
    folders = [Path(folder) for folder, _, _ in os.walk(path)]
    for each in folders or [path]:
        if not each.is_symlink() and (mode := each.stat().st_mode) & 0o222:
            each.chmod(mode & ~0o222)


def _require_same(inventory: Inventory, tree: Path) -> None:
    manifest = read_manifest(tree)
    files = read_changes(tree).applied_to(manifest.files) if manifest else {}
    if files != inventory.files and files != with_timed_bytecode(inventory).files:
        is_variant = manifest and manifest.variant != inventory.manifest.variant
        raise InputError(
            f"{tree} is already published, with other contents",
            "Jobs may be running from it, so it is never changed. "
            + (
                "Add --variant to publish this beside it."
                if is_variant
                else "Give another --version."
            ),
        )
    is_whole = in_parallel(lambda name: holds(tree / name, files[name]), list(files))
    if damaged := [name for name, whole in zip(files, is_whole, strict=True) if not whole]:
        raise ForgeError(
            f"{tree} is already published, and its {damaged[0]} is missing or damaged",
            "Remove it with `forgebuild withdraw --delete`, and publish it again.",
        )


def _state_folder(manifest: Manifest, profile: str | None) -> Home:
    """Return the state folder that the prefix was built in, as far as a profile can tell."""
    if not profile:
        with suppress(InputError):  # The build's profile may have been given as a file.
            return Home.locate(select_profile(manifest.profile).data_area)
    return Home.locate(select_profile(profile).data_area)


def _keep_from_gc(manifest: Manifest, tree: Path, home: Home, emit: Emit) -> None:
    """Keep the stages that the prefix was built from. One from another machine has none here."""
    keys = Store(home.store).with_dependencies({s.name: s.key for s in manifest.stages})
    try:
        if keys:
            Roots(home.roots).keep(manifest.stack, tree, keys)
    except PermissionError as error:
        emit(Notice(manifest.stack, f"warning: gc may remove what this was built from: {error}"))
