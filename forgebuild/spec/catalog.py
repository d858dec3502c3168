"""Where recipes, stacks, profiles and patches are looked for."""

import os
import shlex
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from forgebuild.spec.config import Config, ConfigValue, config
from forgebuild.spec.document import Document
from forgebuild.spec.mistakes import suggest
from forgebuild.spec.recipe import Included, Layer, Recipe, Requirement
from forgebuild.spec.submitted import as_submitted, as_written, root_as_submitted
from forgebuild.system.errors import InputError
from forgebuild.system.files import real_path, user_path

AnyLayer = TypeVar("AnyLayer", bound=Layer)

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel carries the data inside the package; a checkout has it at the top level.
BUNDLED = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent

# Well above a patch that regenerates a whole configure script.
_MOST_BYTES = 32 << 20
_MOST_LINES = 1_000_000
_FOLDERS = {
    "recipe": "recipes",
    "stack": "recipes/stacks",
    "profile": "recipes/profiles",
    "known issue": "recipes/known-issues",
    "shared suite": "recipes/suites/shared",
}


class Catalog(msgspec.Struct, frozen=True):
    """Folders that may hold `recipes/` and `patches/`: one's own, the search path, the bundled."""

    own_roots: tuple[Path, ...] = ()

    @classmethod
    def here(cls) -> "Catalog":
        """Return the catalog of someone who names things from the working folder."""
        return cls((Path.cwd(),))

    @property
    def roots(self) -> tuple[Path, ...]:
        shared = (*config().search_path, BUNDLED)
        own = (root for root in map(as_written, self.own_roots) if root not in shared)
        return tuple(map(root_as_submitted, dict.fromkeys((*own, *shared))))

    def files(self, kind: str) -> dict[str, Path]:
        folders = [root / _FOLDERS[kind] for root in reversed(self.roots)]
        return {path.stem: path for folder in folders for path in sorted(folder.glob("*.toml"))}

    def fact_names(self) -> set[str]:
        """Return the names that any profile states or probes, such as a toolkit's version."""
        profiles = [Document.read(path).fields for path in self.files("profile").values()]
        return {name for p in profiles for key in ("facts", "probed") for name in p.get(key, ())}

    def find(self, kind: str, name: str, wanted_by: object) -> Path:
        """Find a file by name. One that asks for its own name gets the one that it hides."""
        paths = [root / _FOLDERS[kind] / f"{name}.toml" for root in self.roots]
        if isinstance(wanted_by, Path) and wanted_by in paths:
            paths = [*paths[paths.index(wanted_by) + 1 :], wanted_by]
        for path in paths:
            if path.is_file():
                return path
        raise InputError(
            f"{wanted_by}: there is no {kind} named {name!r}", suggest(name, self.files(kind))
        )

    def recipe(self, name: str, wanted_by: object) -> tuple[Recipe, Path]:
        path = self.find("recipe", name, wanted_by)
        recipe = Document.read(path).decode(Recipe)
        if recipe.name != name:
            raise InputError(
                f"{path}: the recipe calls itself {recipe.name!r}",
                f"Set name = {name!r}, or rename the file.",
            )
        for file in reversed(included_files(path, recipe.include)):
            part = Document.read(file).decode(Included)
            versions = part.versions | recipe.versions
            when = (*part.conditional_layers(), *recipe.when)
            recipe = replace(recipe, versions=versions, when=when)
        return self._with_trial_files(recipe, path), path

    def suites(self) -> dict[str, Path]:
        """Return each stage's test suite, from its recipe's folder or from `recipes/suites`."""
        found: dict[str, Path] = {}
        for root in reversed(self.roots):
            found |= {path.parent.name: path for path in root.glob("recipes/*/suite.toml")}
            found |= {path.stem: path for path in root.glob("recipes/suites/*.toml")}
        return found

    def helper_files(self, names: Sequence[str], folder: Path, origin: object) -> dict[str, str]:
        """Return the texts of the files that a check, a trial or a suite names, by their names.

        Each is in the recipe's own `folder`, or is another's and named with that one's folder.
        """
        texts = {}
        for name in names:
            places = (folder, folder.parent, *(root / "recipes" for root in self.roots))
            path = next((place / name for place in places if (place / name).is_file()), None)
            if not path:
                raise InputError(
                    f"{origin}: the file {name!r} is missing",
                    f"Put it in {(folder / name).parent}.",
                )
            texts[path.name] = os.fsdecode(read_bounded(path))
        return texts

    def _with_trial_files(self, recipe: Recipe, path: Path) -> Recipe:
        """Start each early trial's script with commands that write the trial's files."""

        def folder_with(file: str) -> Path:
            """Prefer a project's or a site's own copy, such as its way of starting ranks."""
            folders = (root / "recipes" / path.stem for root in self.roots)
            return next((each for each in folders if (each / file).is_file()), path.with_suffix(""))

        def whole(need: Requirement) -> Requirement:
            trial = need.early_trial
            if not trial:
                return need
            run = ""
            for file in trial.files:
                for name, text in self.helper_files([file], folder_with(file), path).items():
                    run += f"printf %s {shlex.quote(text)} > {shlex.quote(name)}\n"
            return replace(need, early_trial=replace(trial, run=run + trial.run, files=()))

        def in_layer(layer: AnyLayer) -> AnyLayer:
            return replace(layer, requires=tuple(map(whole, layer.requires)))

        return replace(
            in_layer(recipe),
            versions={name: in_layer(layer) for name, layer in recipe.versions.items()},
            when=tuple(map(in_layer, recipe.when)),
            host=recipe.host and whole(recipe.host),
        )

    def has_patch(self, recipe: str, file: str) -> bool:
        return any((root / "patches" / recipe / file).exists() for root in self.roots)

    def patch(self, recipe: str, file: str, wanted_by: object) -> Path:
        folders = [root / "patches" / recipe for root in self.roots]
        for folder in folders:
            if (folder / file).is_file():
                return folder / file
        known = [path.name for folder in folders for path in folder.glob("*")]
        raise InputError(
            f"{wanted_by}: the patch {file!r} is missing",
            f"Put it in {folders[0]}. {suggest(file, known) if known else ''}".strip(),
        )


def included_files(recipe_file: Path, names: Iterable[str]) -> list[Path]:
    """Return where the files lie that a recipe's `include` names."""
    return [recipe_file.with_suffix("") / name for name in names]


def read_bounded(path: Path) -> bytes:
    """Read a patch or a helper file, unless it is too large to be one."""
    with path.open("rb") as file:
        data = file.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES or data.count(b"\n") > _MOST_LINES:
        raise InputError(
            f"{path} has more than {_MOST_BYTES >> 20} MiB or {_MOST_LINES:,} lines",
            "Split it, or bring its large files in through [[extra_sources]].",
        )
    return data


def whole_config() -> Config:
    """Return the configured defaults, followed by the built-in ones."""
    built_in = (
        ConfigValue("path", str(BUNDLED), "built in"),
        ConfigValue("profile", "native", "built in"),
    )
    return Config(config().files, (*config().settings, *built_in))


def is_shared(file: Path) -> bool:
    """Tell whether a recipe or stack is bundled or on the search path, and so is not written to.

    Someone who works in a folder of the search path keeps it, and its files are theirs.
    """
    roots = (BUNDLED, *(root for root in config().search_path if root != Path.cwd()))
    return any(as_written(file).is_relative_to(root / "recipes") for root in roots)


def is_path(reference: str) -> bool:
    return "/" in reference or reference.endswith(".toml")


@cache
def root_of(file: Path) -> Path:
    """Return the folder that holds the `recipes/` and `patches/` which go with a file."""
    for folder in _FOLDERS.values():
        if file.parent.match(folder):
            return file.parents[len(Path(folder).parts)]
    return file.parent


def beside(file: Path, reference: str) -> Path:
    return as_submitted(real_path(as_written(file).parent / user_path(reference)))
