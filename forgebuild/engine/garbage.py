"""Finding and removing what no stack uses any more."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from forgebuild.engine.batch.submission import JOB_ENDINGS, Submission
from forgebuild.spec.profile import Profile
from forgebuild.stage.compile_cache import CompileCache, cache_folder, find_ccache
from forgebuild.stage.workdir.journal import holding, read_journal
from forgebuild.stage.workdir.slot import Slot
from forgebuild.store.roots import Root, Roots
from forgebuild.store.store import Store
from forgebuild.store.usage import users_of
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import PARTIAL, remove
from forgebuild.system.home import Home
from forgebuild.system.lease import Busy, Owner, live_owner
from forgebuild.system.programs import run_program
from forgebuild.system.stop import Stop
from forgebuild.system.trees import walk
from forgebuild.system.units import size

# The state folder may be one that also holds the user's files. Only names like ours can go.
_DIGEST = re.compile(r"[0-9a-f]{64}|[0-9a-f]{16}\.git|[0-9a-f]{12}")


class Garbage(msgspec.Struct, frozen=True):
    kind: Literal["stage", "work", "download", "cache", "submission"]
    name: str
    path: Path
    size: int


class GcOptions(msgspec.Struct, frozen=True):
    """Where to look, and what goes beyond the stages and finished work trees that nothing uses."""

    profile: Profile
    work: bool = False
    unfinished: bool = False
    downloads: bool = False
    cache: bool = False

    @property
    def home(self) -> Home:
        return Home.locate(self.profile.data_area)


class GarbageReport(msgspec.Struct, frozen=True):
    items: list[Garbage]
    notes: list[str]  # About what stays.


def find_garbage(options: GcOptions) -> GarbageReport:
    home, cache = options.home, _cache_report(options)
    if not home.exists():
        return cache
    roots = Roots(home.roots).live(with_unfinished=not options.unfinished)
    items = list(_work_trees(home, {slot for root in roots for slot in root.slots}, options))
    items += _submitted_files(home)
    if users := home.users():  # A running build may come to need any stored stage or download.
        busy = f"{users[0]} is building, so stored stages and downloads stay"
        return GarbageReport(items + cache.items, [busy, *cache.notes])
    items += [*_stages(Store(home.store), roots), *_downloads(home, options)]
    items += _wheels(home, {item.path for item in items})
    if options.work and (held := _size(home.prefix_cache)):
        items.append(Garbage("work", home.prefix_cache.name, home.prefix_cache, held))
    return GarbageReport(items + cache.items, cache.notes)


def remove_garbage(options: GcOptions, shown: list[Garbage], stop: Stop) -> int:
    """Remove what was shown and is still garbage once no build can start. Returns bytes freed."""
    with options.home.collecting(stop):
        agreed = {item.path for item in shown}
        items = [item for item in find_garbage(options).items if item.path in agreed]
        return sum(_remove(item, options, stop) for item in items)


def _cache_report(options: GcOptions) -> GarbageReport:
    folder = cache_folder(options.profile, options.home)
    if not (held := _cache_size(folder)):
        return GarbageReport([], [])
    limit = round(options.profile.cache.max_size_gb * 10**9)
    note = f"the compile cache holds {size(held)} of at most {size(limit)}, in {folder}"
    if options.cache:
        return GarbageReport([Garbage("cache", "the whole compile cache", folder, held)], [note])
    excess = Garbage("cache", "the compile cache's oldest objects", folder, held - limit)
    return GarbageReport([excess] if held > limit else [], [note])


def _cache_size(folder: Path) -> int:
    """Return the size of ccache's entries, without the counters that it keeps beside them."""
    entries = (_size(path) for path in folder.glob("[0-9a-f]/**/*") if len(path.name) > 24)
    return sum(entries)


def _trim_cache(folder: Path, options: GcOptions) -> int:
    if not (program := find_ccache(options.home)):
        raise ForgeError(
            "the compile cache cannot be trimmed without ccache",
            f"Put ccache on PATH, or delete {folder}.",
        )
    before = _cache_size(folder)
    env = CompileCache(program, folder, options.profile.cache.max_size_gb).settings()
    done = run_program([program, "--clear" if options.cache else "--cleanup"], env=os.environ | env)
    if done.status:
        raise ForgeError(f"ccache failed: {done.complaint}", f"You may also delete {folder}.")
    return max(0, before - _cache_size(folder))


def _downloads(home: Home, options: GcOptions) -> Iterator[Garbage]:
    folders = (home.downloads, home.repositories, home.toolchains)
    for path in (path for folder in folders for path in folder.glob("*")):
        if path.name.startswith(PARTIAL) or (options.downloads and _DIGEST.fullmatch(path.name)):
            yield Garbage("download", path.name[:16], path, _size(path))


def _submitted_files(home: Home) -> Iterator[Garbage]:
    """Yield the copies of the user's files that no queued job will read."""
    for submission in Submission.all(home):
        if submission.copies.exists() and set(submission.job_states().values()) <= {*JOB_ENDINGS}:
            copies = submission.copies
            yield Garbage("submission", submission.folder.name, copies, _size(copies))


def _work_trees(home: Home, in_use: set[str], options: GcOptions) -> Iterator[Garbage]:
    for slot in (Slot(journal.parent) for journal in sorted(home.work.glob("*/journal.json"))):
        if live_owner(slot.lease) or not (any(slot.root.glob("tree*")) or slot.saved.exists()):
            continue
        if read_journal(slot).has_unstored_work:
            goes = options.unfinished
        else:
            goes = options.work or slot.root.name not in in_use
        if goes:
            yield Garbage("work", slot.root.name, slot.root, _size(slot.root))


def _stages(store: Store, roots: list[Root]) -> Iterator[Garbage]:
    builds = store.builds()
    users = users_of(builds, roots)
    live = {built.output for built in builds if built.key in users}
    names = {b.output: f"{b.inputs['name']} {b.inputs['version']}, {b.finished}" for b in builds}
    for output in store.outputs():
        if output not in live and _DIGEST.fullmatch(output):
            folder = store.files(output).parent
            yield Garbage("stage", names.get(output, output[:16]), folder, _size(folder))


def _wheels(home: Home, doomed: set[Path]) -> list[Garbage]:
    """Return the unpacked wheels to which no stage that stays has a link."""
    record = "files/lib*/*/site-packages/*.dist-info/RECORD"
    outputs = (folder for folder in home.store.glob("outputs/*") if folder not in doomed)
    linked = {path.stat().st_ino for folder in outputs for path in folder.glob(record)}
    found = []
    for tree in home.wheels.glob("*"):
        is_used = any(path.stat().st_ino in linked for path in tree.glob(record))
        if tree.name.startswith(PARTIAL) or (_DIGEST.fullmatch(tree.name) and not is_used):
            found.append(Garbage("download", f"unpacked wheel {tree.name[:12]}", tree, _size(tree)))
    return found


def _remove(item: Garbage, options: GcOptions, stop: Stop) -> int:
    """Remove the item, and return the bytes freed."""
    if item.kind == "cache":
        return _trim_cache(item.path, options)
    if item.kind == "stage":
        Store(options.home.store).forget(item.path.name)
    elif item.kind == "submission" or item.path == options.home.prefix_cache:
        remove(item.path)
    elif item.kind == "download":
        doomed = item.path.rename(item.path.with_name(PARTIAL + item.path.name[-32:]))
        remove(doomed)  # Renamed first, so that half a git mirror is never used.
    else:
        try:
            with holding(lambda: Slot(item.path), stop, _give_up) as writer:
                writer.discard()
        except Busy:
            return 0
    return item.size


def _give_up(owner: Owner) -> None:
    raise Busy


def _size(path: Path) -> int:
    with suppress(FileNotFoundError):
        return sum(s.st_size for _, s in walk(path)) if path.is_dir() else path.lstat().st_size
    return 0
