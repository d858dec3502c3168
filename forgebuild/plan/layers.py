"""One recipe becomes one stage: its version's, conditions' and stacks' layers are merged."""

from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from forgebuild.plan.builders.systems import builder_for
from forgebuild.plan.choices import Choice
from forgebuild.plan.toolchain.compiler import Machine
from forgebuild.plan.toolchain.flags import names_kfast
from forgebuild.spec.catalog import Catalog, root_of
from forgebuild.spec.fields import (
    LEVELS,
    Family,
    Level,
    OptionValue,
    refuse_self_reference,
    several,
    split_request,
)
from forgebuild.spec.mistakes import suggest
from forgebuild.spec.profile import Profile
from forgebuild.spec.recipe import (
    Build,
    Condition,
    Layer,
    Recipe,
    Requirement,
    Version,
)
from forgebuild.spec.sources import read_patch, source_from
from forgebuild.spec.stage import Check, PlacedSource, Stage
from forgebuild.spec.suite import SuiteLayer
from forgebuild.spec.versions import best_version, is_range, matches
from forgebuild.system.errors import InputError
from forgebuild.system.variables import expand

_NO_BUILD = Build()  # Most layers say nothing of the build, and need not be merged into it.
_Layers = list[tuple[Layer, Path]]  # Each with the file that its paths start from.


class Target(msgspec.Struct, frozen=True):
    """What a recipe's conditions can ask about, apart from its own version and options."""

    profile: Profile
    machine: Machine
    family: Family | None


def stage_from(
    recipe: Recipe, file: Path, choice: Choice, target: Target, catalog: Catalog
) -> Stage:
    """Merge a recipe's layers into a stage, whose dependencies may still name versions."""
    _validate(recipe, file)
    version = _version(recipe, choice)
    options = _options(recipe, version, choice)
    level = choice.optimize or target.profile.optimize
    layers = _layers(recipe, file, choice, version, options, level, target)
    layer: Layer = reduce(overlay, (each for each, _ in layers), Layer())
    is_fast_anyway = names_kfast(layer.build) or (level == "fast" and layer.build.flush_when_fast)
    level = min(level, layer.build.max_optimize or level, key=LEVELS.index)
    if not layer.build.system:
        raise InputError(f"{file}: 'system' is missing in [build]", 'Add one, as system = "cmake".')
    for each, origin in layers:
        refuse_self_reference(each.activate, origin)
    own = () if choice.replaces_patches else layer.patches
    patches = (*((patch, str(file)) for patch in own), *choice.patches)
    stage = Stage(
        name=recipe.name,
        version=version,
        recipe_file=file,
        license=recipe.license,
        cpe=recipe.cpe or "",
        optimize=level,
        options=options,
        sources=_sources(layers),
        patches=tuple(read_patch(recipe.name, *patch, catalog) for patch in patches),
        depends=layer.depends,
        build_depends=layer.build_depends,
        requires=layer.requires,
        build=layer.build,
        checks=tuple(_checks(layers, recipe.name, version, catalog)),
        activate=layer.activate,
        summary=recipe.summary,
        rules=layer.rule,
        provides=layer.provides or _provides_by_default(recipe, version),
        harmless_traces=layer.harmless_traces,
        measure=layer.measure,
        features=layer.feature,
        flushes=level == "fast" or bool(is_fast_anyway),
    )
    return _with_profile_needs(_with_builder_needs(stage, target.profile), target.profile)


# Each applies a patch exactly or not at all, so its release is in no key.
PATCHERS = {
    name: Requirement(name=name, program=name, hint=f"Install {name}, which applies the patches.")
    for name in ("git", "patch")
}


def _with_builder_needs(stage: Stage, profile: Profile) -> Stage:
    builder = builder_for(stage)
    programs = [
        Requirement(name=name, program=name, hint=f"Install the system package {name}.")
        for name in builder.host_programs
    ]
    if stage.patches:
        patcher = "patch" if profile.toolchain else "git"  # A toolchain brings patch.
        programs.append(PATCHERS[patcher])
    return replace(
        stage,
        depends=(*stage.depends, *builder.depends),
        build_depends=(*stage.build_depends, *builder.build_depends),
        requires=(*stage.requires, *programs),
    )


def _with_profile_needs(stage: Stage, profile: Profile) -> Stage:
    """Add the toolchain's run-time libraries, and name the profile's substitutes."""
    runtime = profile.toolchain.runtime if profile.toolchain else None
    added = [runtime] if runtime and runtime != stage.name else []
    return replace(
        stage,
        depends=(*(_substituted(request, profile) for request in stage.depends), *added),
        build_depends=tuple(_substituted(request, profile) for request in stage.build_depends),
    )


def _substituted(request: str, profile: Profile) -> str:
    """Return the substitute, unless the profile also says where the site has the original."""
    name, _ = split_request(request)
    if profile.externals.get(name) or name in profile.from_host:
        return request
    return profile.substitutes.get(name, request)


def _validate(recipe: Recipe, file: Path) -> None:
    """Catch what would otherwise pass in silence: a condition or a probe that tests nothing."""
    versions = {recipe.version, *recipe.versions}
    for table in recipe.versions.values():
        for name, value in table.options.items():
            _validate_option(recipe, name, value, str(file))
    for when in recipe.when:
        for name, value in when.condition.options.items():
            _validate_option(recipe, name, value, str(file))
        for version in several(when.condition.version):
            if version not in versions and not is_range(version):
                raise InputError(
                    f"{file}: a condition names the unknown version {version!r}",
                    suggest(version, versions),
                )
    for need in (recipe.host, *(need for layer in recipe.layers for need in layer.requires)):
        if need and not (need.program or need.header or need.library or need.probe):
            raise InputError(
                f"{file}: the requirement {need.name!r} has no probe",
                "Give it a program, header, library or probe.",
            )


def known_versions(recipe: Recipe, choice: Choice) -> list[str]:
    """List the recipe's versions, its default first. A stack adds one by giving its source."""
    added = (each.version for each in choice.layers if each.layer.source and each.version)
    return list(dict.fromkeys((recipe.version, *recipe.versions, *added)))


def no_such_version(name: str, wanted: str, known: list[str], origin: str) -> InputError:
    return InputError(
        f"{origin}: {name} has no version {wanted!r}",
        f"Choose from: {', '.join(known)}. "
        f"To add one: forgebuild recipe add-version {name} VERSION SOURCE --stack FILE",
    )


def _version(recipe: Recipe, choice: Choice) -> str:
    wanted, origin = choice.version or (recipe.version, "")
    known = known_versions(recipe, choice)
    if not (version := best_version(known, [wanted])):
        raise no_such_version(recipe.name, wanted, known, origin)
    return version


def _options(recipe: Recipe, version: str, choice: Choice) -> dict[str, OptionValue]:
    for name, (value, origin) in choice.options.items():
        _validate_option(recipe, name, value, origin)
    defaults = recipe.options | recipe.versions.get(version, Version()).options
    return defaults | {name: value for name, (value, _) in choice.options.items()}


def _validate_option(recipe: Recipe, name: str, value: OptionValue, origin: str) -> None:
    if name not in recipe.options:
        raise InputError(
            f"{origin}: {recipe.name} has no option {name!r}", suggest(name, recipe.options)
        )
    if type(value) is not type(default := recipe.options[name]):
        raise InputError(
            f"{origin}: the option {name!r} of {recipe.name} cannot be {value!r}",
            f"Give a value like its default, {msgspec.json.encode(default).decode()}.",
        )


def _layers(
    recipe: Recipe,
    file: Path,
    choice: Choice,
    version: str,
    options: dict[str, OptionValue],
    level: Level,
    target: Target,
) -> _Layers:
    """List the layers that apply, in the order in which they are merged.

    A source that does not say which version it is belongs to the default one, and to no other.
    """
    own = recipe.versions.get(version, Layer())
    stacks: _Layers = []
    for added in choice.layers:
        is_for_version = matches(version, added.version or recipe.version)
        layer = added.layer if is_for_version else replace(added.layer, source=None)
        stacks.append((layer, added.file))
    # Conditions see the level that the stage gets, so that a cap also holds back `fast` extras.
    caps = [each.build.max_optimize for each in (recipe, own, *(each for each, _ in stacks))]
    last_cap = next(filter(None, reversed(caps)), level)
    level = min(level, last_cap, key=LEVELS.index)
    held = [w for w in recipe.when if condition_holds(w.condition, version, options, level, target)]
    unversioned = [when for when in held if when.source and not when.condition.version]
    if any(each.source for each, _ in stacks):
        # Such a condition describes another source, as Debian's repacking, and what that needs.
        held = [when for when in held if not when.source]
    elif version != recipe.version:
        has_source = any(each.source for each in (own, *held))
        has_others = any(each.source for each in recipe.layers)
        if unversioned:
            raise InputError(
                f"{file}: a [[when]] would give {recipe.name} {version} another version's source",
                f'Add version = "{recipe.version}" to its `if`, or whichever that source is.',
            )
        if has_others and not has_source:
            raise InputError(
                f"{file}: version {version} has no source of its own",
                f'Give it one in [versions."{version}"], even if it is the same as the default\'s.',
            )
    return [*((each, file) for each in (recipe, own, *held)), *stacks]


def condition_holds(
    condition: Condition, version: str, options: dict[str, OptionValue], level: Level, at: Target
) -> bool:
    pairs = (
        (condition.optimize, level),
        (condition.compiler, at.family),
        (condition.profile, at.profile.name),
        (condition.arch, at.machine.arch),
        (condition.target, at.profile.target),
        (condition.os, at.machine.os),
        (condition.accelerator, at.profile.accelerator),
        (condition.blas, at.profile.blas),
    )
    return (
        condition.options.items() <= options.items()
        and condition.cross in (None, bool(at.profile.cross))
        and any(matches(version, each) for each in several(condition.version or version))
        and all(not allowed or actual in several(allowed) for allowed, actual in pairs)
    )


def overlay(base: Any, over: Any) -> Any:
    """Join lists, merge tables, and replace single values, of which a source is one."""
    if isinstance(base, tuple):
        return base + over
    if isinstance(base, dict):
        return base | over
    if over is None or over == _NO_BUILD:
        return base
    if isinstance(base, Layer | Build | SuiteLayer):
        merged = {f: overlay(getattr(base, f), getattr(over, f)) for f in base.__struct_fields__}
        if isinstance(base, Build):  # So that a layer can add to a value, as X = "$X more".
            merged["env"] |= {
                n: expand(over.env[n], {n: v}) for n, v in base.env.items() if n in over.env
            }
        return type(base)(**merged)
    return over


def _sources(layers: _Layers) -> tuple[PlacedSource, ...]:
    main = [(layer.source, file) for layer, file in layers if layer.source]
    if main and main[-1][0].git:
        table, file = main[-1]
        unused = (path for layer, _ in layers for path in layer.unused_submodules)
        main.append((replace(table, exclude=(*table.exclude, *unused)), file))
    extra = [(table, file) for layer, file in layers for table in layer.extra_sources]
    return (
        *(PlacedSource(source_from(table, file)) for table, file in main[-1:]),
        *(PlacedSource(source_from(table, file), table.dir) for table, file in extra),
    )


def _checks(layers: _Layers, name: str, version: str, catalog: Catalog) -> Iterator[Check]:
    for layer, file in layers:
        folder = root_of(file) / "recipes" / name
        for table in layer.check:
            expect = table.expect and expand(table.expect, {"FORGE_VERSION": version})
            yield Check(table.run, expect, catalog.helper_files(table.files, folder, file))


def _provides_by_default(recipe: Recipe, version: str) -> tuple[str, ...]:
    """Name the package of a version that a stack adds, after that of the default version."""
    usual = recipe.versions.get(recipe.version, Layer()).provides
    if version in recipe.versions or len(usual) != 1:
        return ()
    return (f"{usual[0].partition('==')[0]}=={version}",)
