"""Recipes that the site provides, as a profile's `externals` declares."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from forgebuild.plan.builders import python
from forgebuild.spec.catalog import Catalog
from forgebuild.spec.profile import External, Profile
from forgebuild.spec.recipe import Recipe
from forgebuild.spec.stage import Stage, UsedExternal
from forgebuild.spec.versions import satisfies
from forgebuild.system.errors import InputError


def used_external(name: str, profile: Profile, catalog: Catalog) -> UsedExternal | None:
    """Return the profile's external of this name. A recipe of that name says how to probe it."""
    if not isinstance(external := profile.externals.get(name), External):
        return None
    recipe = catalog.recipe(name, "externals")[0] if name in catalog.files("recipe") else None
    if name in python.BUILDER.depends or (recipe and _is_python_package(recipe)):
        raise InputError(
            f"profile {profile.name}: {name} cannot be an external",
            "A prefix holds its own Python and packages. Remove it from externals.",
        )
    probe = recipe.host if recipe else None
    if probe:
        probe = replace(probe, hint=f"Correct externals.{name}. {_to_build(name)}")
    return UsedExternal(external.version, external.prefix, external.module, probe, True)


def externals_of(
    direct: Mapping[str, UsedExternal], below: Iterable[Stage], depends: set[str]
) -> dict[str, UsedExternal]:
    """Gather the externals of a stage, and those that the stages `below` it need at run time.

    `depends` names what the stage needs at run time, of stages and of externals.
    """
    reached = [
        (needed.name, name, external)
        for needed in below
        for name, external in needed.externals.items()
        if external.at_run_time
    ]
    reached += [(name, name, external) for name, external in direct.items()]
    found: dict[str, UsedExternal] = {}
    for through, name, external in reached:
        is_kept = through in depends or (name in found and found[name].at_run_time)
        found[name] = replace(external, at_run_time=is_kept)
    return found


def require_version(name: str, external: UsedExternal, wanted: str, asker: str) -> None:
    if not satisfies(external.version, wanted):
        raise InputError(
            f"{asker}: needs {name}@{wanted}, but the external is {name}@{external.version}",
            f"Name another in the profile. {_to_build(name)}",
        )


def _to_build(name: str) -> str:
    return f"To do without it, add --set externals.{name}=false."


def _is_python_package(recipe: Recipe) -> bool:
    return recipe.name in python.BUILDER.build_depends or any(
        layer.provides or layer.build.system in ("python", "scikit-build")
        for layer in recipe.layers
    )
