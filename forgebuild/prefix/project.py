"""The project that a prefix carries: its stacks, recipes, patches, lock and options.

Bundled recipes are carried too, since a colleague's forgebuild may have others. A local source is
only named: it may be large, and its owner may not mean to hand it on with every copy.
"""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace

from forgebuild.plan.plan import Plan
from forgebuild.spec.catalog import beside, root_of
from forgebuild.spec.document import Document
from forgebuild.spec.lock import Pins, read_pins
from forgebuild.spec.profile import Profile
from forgebuild.spec.selection import Selection, StackFile
from forgebuild.spec.stage import Archive, Folder, Repository, Source
from forgebuild.system.secrets import without_secrets

if TYPE_CHECKING:
    from forgebuild.spec.pip_list import PipList

_LARGEST_FILE = 1 << 20
# These say where and how fast a build runs, and never what comes of it.
_SITE_KEYS = (
    "extends",
    "batch",
    "cache",
    "data_area",
    "registries_only",
    "debian_mirror",
    "trusted_keys",
)
_PASSWORD = re.compile(r'(?<=://)(?![^/\s"]*\$)([^/\s":]*:[^/\s"]*|(?<=https://)[^/\s"]*)@')


class CarriedStack(msgspec.Struct, frozen=True):
    name: str  # Of its file in the project.
    text: str = ""
    fields: dict[str, Any] = {}  # For one that came from the command line.


class CarriedProject(msgspec.Struct, frozen=True):
    stacks: tuple[CarriedStack, ...]  # Each extends the one before.
    profile: dict[str, Any]  # With --optimize and --set applied.
    files: dict[str, str]
    executables: tuple[str, ...]
    not_carried: dict[
        str, str
    ]  # Where each local source must be put, and the stage that it is for.
    pins: Pins = Pins()


def carried_project(selection: Selection, plan: Plan) -> CarriedProject:
    """To be read before the build, as its files may be edited meanwhile. It has no pins yet."""
    lineage, catalog = selection.lineage, selection.catalog
    # Where each file goes that may name others by a relative path.
    places = {file.path: _place(file, selection) for file in lineage}
    paths: dict[str, Path] = {}
    names = {*plan.stages, *plan.from_host, *plan.profile.from_host}
    names.update(name for file in lineage for name in file.stack.from_host)
    known = catalog.files("recipe")
    for name in sorted(names & known.keys()):
        places[known[name]] = f"recipes/{name}.toml"
        paths[places[known[name]]] = known[name]
        paths |= _attached(known[name], name, Document.read(known[name]).fields)
    for file in lineage:
        for name, change in file.stack.recipe.items():
            recipe = root_of(file.path) / "recipes" / f"{name}.toml"
            paths |= _attached(recipe, name, msgspec.to_builtins(change))
    for stage in plan.stages.values():
        paths |= {f"patches/{stage.name}/{patch.name}": patch.path for patch in stage.patches}
    missing = dict(_local_sources(plan, selection, places))
    for path in plan.pip.pip_list.files if plan.pip else ():
        owners = (file.path for file in reversed(lineage) if path.is_relative_to(file.path.parent))
        if owner := next(owners, None):
            paths[_from(places[owner], str(path.relative_to(owner.parent)))] = path
        else:
            missing[os.path.relpath(path, lineage[-1].path.parent)] = "the pip list"
    missing |= {n: "a recipe" for n, path in paths.items() if path.stat().st_size > _LARGEST_FILE}
    missing |= {f"the working folder of {name}": "--develop" for name in plan.develop}
    paths = {name: path for name, path in sorted(paths.items()) if name not in missing}
    addresses = dict(_addresses(plan))

    def text(name: str) -> str:
        found = os.fsdecode(paths[name].read_bytes())
        return found if name.startswith("patches/") else _public(found, addresses)

    stacks = (
        CarriedStack(places[file.path], _public(Document.read(file.path).text, addresses))
        if file.origin == str(file.path) and file.path.is_file()
        else CarriedStack(f"option-{number}.toml", fields=_given(file.stack))
        for number, file in enumerate(lineage)
    )
    return CarriedProject(
        stacks=tuple(stacks),
        profile=_profile(plan.profile),
        files={name: text(name) for name in paths},
        executables=tuple(name for name, path in paths.items() if os.access(path, os.X_OK)),
        not_carried={
            place: owner
            for place, owner in sorted(missing.items())
            if not any(name.startswith(f"{place}/") for name in paths)
        },
    )


def _place(file: StackFile, selection: Selection) -> str:
    """Ancestors get folders of their own, so that what lies beside each cannot collide."""
    if file.path == selection.lineage[-1].path:
        return "stack.toml"
    return f"base-{selection.lineage.index(file) + 1}/{file.path.name}"


def _from(place: str, reference: str) -> str:
    """Where a relative path leads from the carried file at `place`."""
    is_absolute = reference.startswith(("/", "~"))
    return reference if is_absolute else os.path.normpath(Path(place).parent / reference)


def _attached(recipe: Path, name: str, fields: dict[str, Any]) -> dict[str, Path]:
    """The recipe's own folder, and the files that it takes from other recipes' folders."""
    own = (path for path in (recipe.parent / name).rglob("*") if "__pycache__" not in path.parts)
    shared = (recipe.parent / each for each in _values(fields, ("files",)))
    return {
        f"recipes/{path.relative_to(recipe.parent)}": path
        for path in (*own, *shared)
        if path.is_file() and ".git" not in path.relative_to(recipe.parent).parts
    }


def _values(fields: object, keys: tuple[str, ...], key: str = "") -> Iterator[str]:
    """Every text under one of these keys, however deep."""
    if isinstance(fields, dict):
        for name, value in fields.items():
            yield from _values(value, keys, name)
    elif isinstance(fields, list | tuple):
        for value in fields:
            yield from _values(value, keys, key)
    elif isinstance(fields, str) and key in keys:
        yield fields


def _local_sources(
    plan: Plan, selection: Selection, places: dict[Path, str]
) -> Iterator[tuple[str, str]]:
    """Each as the carried files name it, with its stage."""
    stacks = [(file.path, msgspec.to_builtins(file.stack.recipe)) for file in selection.lineage]
    local = {
        stage.name: paths
        for stage in plan.stages.values()
        if (paths := [path for placed in stage.sources if (path := _local_path(placed.source))])
    }
    for name, paths in local.items():
        recipe = plan.stages[name].recipe_file
        own = [(recipe, Document.read(recipe).fields)] if recipe.is_file() else []
        for file, fields in (*own, *stacks):
            for written in _values(fields, ("path", "git", "url")):
                reference = written.removeprefix("file://")
                if "://" not in reference and beside(file, reference) in paths:
                    yield _from(places[file], reference), name
    if plan.pip:
        for place in _local_packages(plan.pip.pip_list, selection, places):
            yield place, "the pip list"


def _local_packages(
    pip_list: "PipList", selection: Selection, places: dict[Path, str]
) -> Iterator[str]:
    """Folders and files of packages, and folders that serve as an index."""
    for entry in (*pip_list.requirements, *pip_list.constraints):
        if entry.address and (path := _local_path(entry.address.source)):
            written = entry.address.written
            owners = (f.path for f in selection.lineage if beside(f.path, written) == path)
            owner = next(owners, None)
            yield _from(places[owner], written) if owner else str(path)
    for url in _index_urls(pip_list):
        if url.startswith("file://"):
            path = Path(unquote(url.removeprefix("file://")))
            files = (f.path for f in reversed(selection.lineage))
            owner = next((file for file in files if path.is_relative_to(file.parent)), None)
            yield _from(places[owner], str(path.relative_to(owner.parent))) if owner else str(path)


def _index_urls(pip_list: "PipList") -> tuple[str, ...]:
    indexes = pip_list.indexes
    return (indexes.index_url or "", *indexes.extra_index_urls, *indexes.find_links)


def _local_path(source: Source) -> Path | None:
    if isinstance(source, Folder):
        return source.path
    urls = source.urls if isinstance(source, Archive) else ()
    urls = (source.url,) if isinstance(source, Repository) else urls
    if urls and all(url.startswith(("/", "file:")) for url in urls):
        return Path(urls[0].removeprefix("file://")).resolve()
    return None


def _addresses(plan: Plan) -> Iterator[tuple[str, str]]:
    """Each with what to carry in its place. That of a pip package must still match the lock."""
    for placed in (placed for stage in plan.stages.values() for placed in stage.sources):
        if isinstance(placed.source, Archive):
            yield from ((url, without_secrets(url)) for url in placed.source.urls)
    if plan.pip:
        pip_list = plan.pip.pip_list
        yield from ((url, without_secrets(url)) for url in _index_urls(pip_list))
        for entry in (*pip_list.requirements, *pip_list.constraints):
            if entry.address and isinstance(entry.address.source, Archive):
                yield entry.address.source.urls[0], entry.address.written.partition("#")[0]


def _public(text: str, addresses: dict[str, str]) -> str:
    """Without passwords, and without the queries of addresses, which may hold a token."""
    for address in sorted(addresses, key=len, reverse=True):  # One may be the start of another.
        if "?" in address:
            text = text.replace(address, addresses[address])
    return _PASSWORD.sub("", text)


def _profile(profile: Profile) -> dict[str, Any]:
    fields = _given(replace(profile, compiler=replace(profile.compiler, launcher=())))
    text = json.dumps({key: value for key, value in fields.items() if key not in _SITE_KEYS})
    public: dict[str, Any] = json.loads(_PASSWORD.sub("", text))
    return public


def _given(value: object) -> Any:
    """As TOML would have it: without the keys that were left out."""
    if isinstance(value, msgspec.Struct):
        fields = ((f, getattr(value, f.name)) for f in msgspec.structs.fields(value))
        return {f.encode_name: _given(v) for f, v in fields if v != f.default and v != {}}
    if isinstance(value, dict):
        return {key: _given(item) for key, item in value.items()}
    return [_given(item) for item in value] if isinstance(value, tuple) else value


def with_pins(project: CarriedProject, plan: Plan, lock: Path) -> CarriedProject:
    """Adds this stack's alone: the lock may be shared with others."""
    pins = read_pins(lock)
    git: dict[str, dict[str, str]] = {}
    for placed in (placed for stage in plan.stages.values() for placed in stage.sources):
        if isinstance(source := placed.source, Repository):
            address = without_secrets(source.written_as or source.url)
            if commit := pins.git.get(address, {}).get(source.ref):
                git.setdefault(address, {})[source.ref] = commit
    pip = (
        {plan.name: {plan.pip.arch: plan.pip.resolution}}
        if plan.pip and plan.pip.resolution
        else {}
    )
    return replace(project, pins=Pins(git, pip))
