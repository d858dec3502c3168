"""`list`: the stacks, profiles and recipes that can be named in this folder."""

from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

from forgebuild.spec.catalog import Catalog
from forgebuild.spec.document import Document
from forgebuild.spec.profile import Profile
from forgebuild.spec.selection import read_stack, select
from forgebuild.system.errors import ForgeError, InputError
from forgebuild.system.units import duration


class StackEntry(msgspec.Struct, frozen=True):
    name: str
    summary: str
    build_time: str

    @property
    def cells(self) -> tuple[str, ...]:
        return self.name, self.build_time, self.summary


class ProfileEntry(msgspec.Struct, frozen=True):
    name: str
    summary: str

    @property
    def cells(self) -> tuple[str, ...]:
        return self.name, self.summary


class RecipeEntry(msgspec.Struct, frozen=True):
    name: str
    summary: str
    versions: list[str]  # The default first.

    @property
    def cells(self) -> tuple[str, ...]:
        return self.name, ", ".join(self.versions), self.summary


CatalogEntry = StackEntry | ProfileEntry | RecipeEntry


def _stack(name: str, path: Path) -> CatalogEntry:
    stack = read_stack(path).stack
    return StackEntry(name, stack.summary, stack.build_time or _first_build_time(name))


def _first_build_time(stack: str) -> str:
    """Return what `plan` says before anything is built, or nothing if it could not tell."""
    # The lists of profiles and recipes need none of these.
    from forgebuild.engine.estimate import estimate
    from forgebuild.engine.request import make_request
    from forgebuild.host.resources import usable_cores

    try:
        plan = make_request(select(stack, None, None, ())).plan
    except ForgeError:
        return ""
    seconds = estimate(plan, None, plan.stages.values(), usable_cores()).seconds
    return f"~{duration(seconds)}" if seconds else ""


def _profile(name: str, path: Path) -> CatalogEntry:
    return ProfileEntry(name, Document.read(path).decode(Profile).summary)


def _recipe(name: str, path: Path) -> CatalogEntry:
    recipe, _ = Catalog.here().recipe(name, "list")
    versions = dict.fromkeys((recipe.version, *recipe.versions))
    return RecipeEntry(name, recipe.summary, list(versions))


KINDS: dict[str, Callable[[str, Path], CatalogEntry]] = {
    "stacks": _stack,
    "profiles": _profile,
    "recipes": _recipe,
}


def list_catalog(kinds: Iterable[str]) -> tuple[dict[str, list[CatalogEntry]], list[str]]:
    """Return the entries of each kind, and what is wrong with the files that are left out.

    One half-written file should not hide the rest.
    """
    listing: dict[str, list[CatalogEntry]] = {kind: [] for kind in kinds}
    problems = []
    for kind, entries in listing.items():
        singular = kind.removesuffix("s")
        for name, path in sorted(Catalog.here().files(singular).items()):
            try:
                entries.append(KINDS[kind](name, path))
            except InputError as error:
                problems.append(f"the {singular} {name} is left out: {error.message}")
    return listing, problems
