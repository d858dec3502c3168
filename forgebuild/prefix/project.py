"""The project that a prefix carries: its stacks, recipes, patches, lock and options.

Only what the stack and its recipes name is carried, and of the user's own files only the values
that may travel, without comments. Bundled recipes are carried too, since a colleague's forgebuild
may have others. A local source is only named: it may be large, or not meant to be handed on.
"""

import json
import os
import re
from collections.abc import Iterator
from datetime import date, time
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace

from forgebuild.plan.plan import Plan
from forgebuild.spec.catalog import BUNDLED, beside, root_of
from forgebuild.spec.document import Document
from forgebuild.spec.lock import Pins, read_pins
from forgebuild.spec.profile import Profile
from forgebuild.spec.selection import Selection, StackFile
from forgebuild.spec.stage import Archive, Folder, Repository, Source
from forgebuild.system.files import to_text
from forgebuild.system.secrets import public, sure_secrets, without_secrets
from forgebuild.system.trees import allowed_bits, usual_bits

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
Fields = dict[str, Any]


class CarriedStack(msgspec.Struct, frozen=True):
    name: str  # Of its file in the project.
    text: str = ""  # Of a bundled one.
    fields: Fields = {}  # Of the user's own. One that is closed to others has neither.


class CarriedProject(msgspec.Struct, frozen=True):
    stacks: tuple[CarriedStack, ...]  # Each extends the one before.
    profile: Fields  # With --optimize and --set applied.
    files: dict[str, str]
    executables: tuple[str, ...]
    not_carried: dict[str, str]  # Where each missing file must be put, and what it is for.
    pins: Pins = Pins()
    documents: dict[str, Fields] = {}  # The user's own TOML files, apart from the stacks.
    closed: tuple[str, ...] = ()  # Those of the files not carried that others cannot read.

    def has_closed(self, recipe: str, file: str = "") -> bool:
        """Return whether a recipe, or one of the files in its folder, is closed to others."""
        ending = f"recipes/{recipe}/{file}" if file else f"recipes/{recipe}.toml"
        return any(name.endswith(ending) for name in self.closed)


def carried_project(selection: Selection, plan: Plan) -> CarriedProject:
    """Read the project, without its pins. Do so before the build, while it is still unedited."""
    # Where each file goes that may name others by a relative path.
    places = {file.path: _place(file, selection) for file in selection.lineage}
    places |= {path: f"recipes/{path.name}" for path in _recipes(selection, plan)}
    paths = {place: path for path, place in places.items() if path.is_file()}
    paths |= dict(_attachments(selection, plan, places))
    missing = dict(_local_sources(plan, selection, places))
    missing |= {f"the working folder of {name}": "--develop" for name in plan.develop}
    list_files = plan.pip.pip_list.files if plan.pip else ()
    for path in list_files:
        if place := _beside_a_stack(path, selection, places):
            paths[place] = path
        else:
            missing[os.path.relpath(path, selection.lineage[-1].path.parent)] = "the pip list"
    missing |= {n: "a recipe" for n, path in paths.items() if path.stat().st_size > _LARGEST_FILE}
    missing |= {n: "a patch that holds a secret" for n in paths if _is_secret_patch(n, paths[n])}
    closed = sorted(name for name, path in paths.items() if is_closed(path))
    missing |= dict.fromkeys(closed, "the project, as it is closed to others")
    paths = {name: path for name, path in sorted(paths.items()) if name not in missing}
    contents = {name: _content(name, path, plan) for name, path in paths.items()}
    stacks = []
    for number, file in enumerate(selection.lineage):
        if file.origin != str(file.path) or not file.path.is_file():
            stacks.append(CarriedStack(f"option-{number}.toml", fields=public(_given(file.stack))))
        elif isinstance(content := contents.pop(places[file.path], {}), str):
            stacks.append(CarriedStack(places[file.path], text=content))
        else:
            stacks.append(CarriedStack(places[file.path], fields=content))
    return CarriedProject(
        stacks=tuple(stacks),
        profile=_profile(plan.profile),
        files={name: text for name, text in contents.items() if isinstance(text, str)},
        documents={name: each for name, each in contents.items() if isinstance(each, dict)},
        executables=tuple(name for name, path in paths.items() if os.access(path, os.X_OK)),
        not_carried=dict(sorted(missing.items())),
        closed=tuple(closed),
    )


def _recipes(selection: Selection, plan: Plan) -> list[Path]:
    names = {*plan.stages, *plan.from_host, *plan.profile.from_host}
    names.update(name for file in selection.lineage for name in file.stack.from_host)
    known = selection.catalog.files("recipe")
    return [known[name] for name in sorted(names & known.keys())]


def _attachments(
    selection: Selection, plan: Plan, places: dict[Path, str]
) -> Iterator[tuple[str, Path]]:
    """Yield the place and the path of each file that a recipe, or a stack's change to it, names."""

    def named(root: Path, recipe: str, fields: object, to: str) -> Iterator[tuple[str, Path]]:
        roots = (root, *selection.catalog.roots)
        for file in _values(fields, ("files",)):
            paths = (each / "recipes" / own / file for each in roots for own in (recipe, ""))
            if path := next(filter(Path.is_file, paths), None):
                yield _from(to, f"recipes/{recipe}/{file}"), path

    for recipe in _recipes(selection, plan):
        fields = Document.read(recipe).fields
        parts = {name: recipe.with_suffix("") / name for name in fields.get("include", ())}
        yield from ((f"recipes/{recipe.stem}/{name}", path) for name, path in parts.items())
        whole = [fields, *(Document.read(path).fields for path in parts.values())]
        yield from named(root_of(recipe), recipe.stem, whole, ".")
    for file in selection.lineage:
        for name, change in file.stack.recipe.items():
            fields = msgspec.to_builtins(change)
            yield from named(root_of(file.path), name, fields, places[file.path])
    for stage in plan.stages.values():
        yield from ((f"patches/{stage.name}/{patch.name}", patch.path) for patch in stage.patches)


def is_closed(path: Path) -> bool:
    """Return whether a file is closed to someone whom the user's umask lets read a new one."""
    return allowed_bits(path.stat().st_mode) < usual_bits() and not _is_bundled(path)


def _is_bundled(path: Path) -> bool:
    return any(path.is_relative_to(BUNDLED / folder) for folder in ("recipes", "patches"))


def _is_secret_patch(place: str, path: Path) -> bool:
    """Return whether a patch of the user's must stay behind, as its text cannot be changed."""
    if _is_bundled(path) or not place.startswith("patches/"):
        return False
    return any(map(sure_secrets, os.fsdecode(path.read_bytes()).splitlines()))


def _content(place: str, path: Path, plan: Plan) -> str | Fields:
    """Return what is carried of a file. A patch must stay as it is, since its key is its digest."""
    if _is_bundled(path) or place.startswith("patches/"):
        return os.fsdecode(path.read_bytes())
    is_requirements = bool(plan.pip and path in plan.pip.pip_list.files)
    is_attached = re.search(r"(^|/)recipes/.*/", place) and not _is_included(path)
    if path.suffix == ".toml" and not is_attached:
        return dict(public(_with_locked_addresses(_given(Document.read(path).fields), plan)))
    if is_requirements:
        text = re.sub(r"(?m)(^|[ \t]+)#.*", "", to_text(path.read_bytes()))
        return str(public(_with_locked_addresses(text, plan)))
    return str(public(os.fsdecode(path.read_bytes())))


def _is_included(path: Path) -> bool:
    recipe = path.parent.with_name(f"{path.parent.name}.toml")
    return recipe.is_file() and path.name in Document.read(recipe).fields.get("include", ())


def _with_locked_addresses(data: Any, plan: Plan) -> Any:
    """Spell the address of each pip package as the lock does, so that the two still match."""
    text = json.dumps(data)
    entries = plan.pip.pip_list.entries if plan.pip else ()
    for entry in entries:
        source = entry.address.source if entry.address else None
        if entry.address and isinstance(source, Archive) and "?" in source.urls[0]:
            locked = entry.address.written.partition("#")[0]
            text = locked.join(re.split(re.escape(source.urls[0]) + r'(?=[\s\\"#;])', text))
    return json.loads(text)


def _beside_a_stack(path: Path, selection: Selection, places: dict[Path, str]) -> str | None:
    """Return the place of a path that lies below one of the stacks' folders."""
    for file in reversed(selection.lineage):
        if path.is_relative_to(file.path.parent):
            return _from(places[file.path], str(path.relative_to(file.path.parent)))
    return None


def _place(file: StackFile, selection: Selection) -> str:
    """Return a stack's place. Each ancestor has a folder, so that their files cannot collide."""
    if file.path == selection.lineage[-1].path:
        return "stack.toml"
    return f"base-{selection.lineage.index(file) + 1}/{file.path.name}"


def _from(place: str, reference: str) -> str:
    """Return where a relative path leads from the carried file at `place`."""
    is_absolute = reference.startswith(("/", "~"))
    return reference if is_absolute else os.path.normpath(Path(place).parent / reference)


def _values(fields: object, keys: tuple[str, ...], key: str = "") -> Iterator[str]:
    """Yield every text under one of these keys, however deep."""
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
    """Yield each local source as the carried files name it, with its stage."""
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
    """Yield the folders and files of packages, and the folders that serve as an index."""
    for entry in pip_list.entries:
        if entry.address and (path := entry.address.path or _local_path(entry.address.source)):
            written = entry.address.written
            owners = (f.path for f in selection.lineage if beside(f.path, written) == path)
            owner = next(owners, None)
            yield _from(places[owner], written) if owner else str(path)
    for url in pip_list.indexes.urls:
        if url.startswith("file://"):
            path = Path(unquote(url.removeprefix("file://")))
            yield _beside_a_stack(path, selection, places) or str(path)


def _local_path(source: Source) -> Path | None:
    if isinstance(source, Folder):
        return source.path
    urls = source.urls if isinstance(source, Archive) else ()
    urls = (source.url,) if isinstance(source, Repository) else urls
    if urls and all(url.startswith(("/", "file:")) for url in urls):
        return Path(urls[0].removeprefix("file://")).resolve()
    return None


def _profile(profile: Profile) -> Fields:
    fields = _given(replace(profile, compiler=replace(profile.compiler, launcher=())))
    return dict(public({key: value for key, value in fields.items() if key not in _SITE_KEYS}))


def _given(value: object) -> Any:
    """Return plain data for TOML and JSON, without the keys that were left out, or any dates."""
    if isinstance(value, msgspec.Struct):
        fields = ((f, getattr(value, f.name)) for f in msgspec.structs.fields(value))
        return {f.encode_name: _given(v) for f, v in fields if v != f.default and v != {}}
    if isinstance(value, dict):
        return {k: _given(v) for k, v in value.items() if not isinstance(v, date | time)}
    return [_given(item) for item in value] if isinstance(value, tuple | list) else value


def with_pins(project: CarriedProject, plan: Plan, lock: Path) -> CarriedProject:
    """Return the project with this stack's pins alone, as the lock may be shared with others."""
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
