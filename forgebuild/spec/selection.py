"""What the user asked for: a stack with its ancestors, a profile, and command-line settings."""

import os
import platform
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from forgebuild.spec.catalog import Catalog, beside, is_path, is_shared, root_of
from forgebuild.spec.config import config
from forgebuild.spec.document import Document, parse_value
from forgebuild.spec.fields import Level, refuse_self_reference, split_request
from forgebuild.spec.mistakes import suggest
from forgebuild.spec.profile import Batch, Profile
from forgebuild.spec.stack import Stack
from forgebuild.spec.submitted import as_submitted
from forgebuild.system.errors import InputError
from forgebuild.system.files import user_path
from forgebuild.system.secrets import remember_secrets

PROJECT_FILE = "forge.toml"  # The stack that is meant when none is named.


class StackFile(msgspec.Struct, frozen=True):
    stack: Stack
    path: Path
    origin: str  # What an error calls it.


class Selection(msgspec.Struct, frozen=True):
    name: str
    lineage: tuple[StackFile, ...]  # The oldest ancestor first; later ones override.
    profile: Profile
    catalog: Catalog
    profile_files: tuple[Path, ...] = ()  # The profile's own, and then those that it extends.

    @property
    def lock(self) -> Path:
        """The lock file lies beside the user's own stack, and never in a shared folder."""
        file = self.lineage[-1].path
        return as_submitted((Path.cwd() if is_shared(file) else file.parent) / "forge.lock")


def select(
    stack: str, profile: str | None, optimize: Level | None, settings: Sequence[str]
) -> Selection:
    lineage = _lineage(_first_stack(stack))
    own = lineage[-1]
    catalog = Catalog(tuple(root_of(file.path) for file in reversed(lineage)))
    overrides = _parse_settings(settings)
    if "recipe" in overrides:
        fields = {"name": own.stack.name, "recipe": overrides.pop("recipe")}
        lineage += (StackFile(Document("--set", "", fields).decode(Stack), own.path, "--set"),)
    if optimize:
        overrides["optimize"] = optimize
    fields, files = _profile_fields(_profile_file(profile, lineage, catalog), catalog)
    for file in lineage:
        refuse_self_reference(file.stack.activate, file.origin)
        fields["activate"] = fields.get("activate", {}) | msgspec.to_builtins(file.stack.activate)
        if file.stack.optimize:
            fields["optimize"] = file.stack.optimize
    fields = _merge(fields, overrides)
    chosen = Document("--set", "", fields).decode(Profile).on_machine(platform.machine())
    remember_secrets({"env": {name: os.environ.get(name, "") for name in chosen.keep_env}})
    return Selection(own.stack.name, lineage, chosen, catalog, files)


def select_profile(reference: str | None, settings: Sequence[str] = ()) -> Profile:
    """Read the profile of a command that takes no stack."""
    fields = _merge(profile_as_written(reference), _parse_settings(settings))
    return Document("--set", "", fields).decode(Profile)


def profile_as_written(reference: str | None) -> dict[str, Any]:
    """Return the keys that a profile sets, with those of the profiles that it extends."""
    catalog = Catalog.here()
    return _profile_fields(_profile_file(reference, (), catalog), catalog)[0]


def select_batch(profile: Profile, given: dict[str, Any]) -> Batch:
    """Lay a command's options over the profile's [batch] table. Its directives are added to."""
    chosen = {name: value for name, value in given.items() if value not in (None, ())}
    if seconds := chosen.pop("time_limit", None):
        chosen["time_limit"] = f"{seconds:.1f}s"
    chosen["directives"] = (*profile.batch.directives, *chosen.get("directives", ()))
    batch = Document("the options", "", msgspec.to_builtins(profile.batch) | chosen).decode(Batch)
    if not batch.scheduler:
        raise InputError(
            f"the profile {profile.name} names no scheduler", "Add --scheduler slurm or pjm."
        )
    return batch


def is_catalogued(reference: str) -> bool:
    """Tell whether this is the name of a stack or a recipe, with or without a version."""
    name, _ = split_request(reference)
    return name in Catalog.here().files("stack") or name in Catalog.here().files("recipe")


def read_stack(path: Path) -> StackFile:
    document = Document.read(path)
    if "version" in document.fields and "build" in document.fields:
        raise InputError(
            f"{path} is a recipe, and not a stack",
            f"From the folder that holds recipes/, name it as {path.stem}.",
        )
    return StackFile(document.decode(Stack), path, str(path))


def _first_stack(reference: str) -> StackFile:
    if is_path(reference):
        return read_stack(as_submitted(user_path(reference).absolute()))
    catalog = Catalog.here()
    stacks, recipes = catalog.files("stack"), catalog.files("recipe")
    name, version = split_request(reference)
    if name in stacks and not version:
        return read_stack(stacks[name])
    if name in recipes:
        alone = Document(reference, "", {"name": name, "stages": [reference]}).decode(Stack)
        return StackFile(alone, Path.cwd() / reference, reference)
    local = [path.name for path in Path.cwd().glob("*.toml")]
    raise InputError(
        f"there is no stack or recipe named {name!r}", suggest(name, [*stacks, *recipes, *local])
    )


def _lineage(youngest: StackFile) -> tuple[StackFile, ...]:
    lineage = [youngest]
    while reference := lineage[0].stack.extends:
        catalog = Catalog(tuple(root_of(file.path) for file in reversed(lineage)))
        parent = _referenced("stack", reference, lineage[0].path, catalog)
        _refuse_loop(parent, [file.path for file in reversed(lineage)])
        lineage.insert(0, read_stack(parent))
    return tuple(lineage)


def _profile_file(chosen: str | None, lineage: Sequence[StackFile], catalog: Catalog) -> Path:
    if chosen and is_path(chosen):
        return as_submitted(user_path(chosen).absolute())
    if not chosen:
        for file in reversed(lineage):
            if file.stack.profile:
                return _referenced("profile", file.stack.profile, file.path, catalog)
        if default := config().get("profile"):
            return _referenced("profile", default.value, Path(default.origin), catalog)
    return catalog.find("profile", chosen or "native", "--profile")


def _profile_fields(
    path: Path, catalog: Catalog, heirs: Sequence[Path] = ()
) -> tuple[dict[str, Any], tuple[Path, ...]]:
    """Return a profile's fields, with those that it inherits, and the files that they are from."""
    _refuse_loop(path, heirs)
    document = Document.read(path)
    if reference := document.decode(Profile).extends:
        parent = _referenced("profile", reference, path, catalog)
        inherited, files = _profile_fields(parent, catalog, (*heirs, path))
        return _merge(inherited, document.fields), files
    return dict(document.fields), (*heirs, path)


def _referenced(kind: str, reference: str, referrer: Path, catalog: Catalog) -> Path:
    if not is_path(reference):
        return catalog.find(kind, reference, referrer)
    if not (path := beside(referrer, reference)).is_file():
        raise InputError(
            f"{referrer}: the {kind} file {path} is missing",
            "Paths are relative to the file that names them.",
        )
    return path


def _refuse_loop(path: Path, heirs: Sequence[Path]) -> None:
    if path.resolve() in [heir.resolve() for heir in heirs]:
        chain = " -> ".join(file.name for file in (*heirs, path))
        raise InputError(f"{heirs[-1]}: extends goes in a cycle: {chain}", "Remove one of them.")


def _parse_settings(settings: Sequence[str]) -> dict[str, Any]:
    overrides: dict[str, Any] = {}
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not (key and equals):
            raise InputError(f"--set {setting}: not KEY=VALUE", "Write it as compiler.cc=clang.")
        nested: Any = text if key.endswith(".version") else parse_value(text)
        if key.startswith(("env.", "activate.")) and not isinstance(nested, dict):
            nested = text
        for part in reversed(key.split(".")):
            nested = {part: nested}
        remember_secrets(nested)
        overrides = _merge(overrides, nested)
    return overrides


def _merge(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in over.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if both_tables else value
    return merged
