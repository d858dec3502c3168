"""Adds the stages of a stack's `pip` list to the plan of its recipes."""

from collections.abc import Sequence

from msgspec.structs import replace

from forgebuild.pip.inputs import inputs_of, pip_inputs, stage_name
from forgebuild.pip.stages import DESCRIBE, PipStages
from forgebuild.plan.builders import python
from forgebuild.plan.choices import choices_in
from forgebuild.plan.develop import developing, parse_choice
from forgebuild.plan.layers import Target
from forgebuild.plan.plan import Plan
from forgebuild.plan.resolve import refuse_idle_changes, walk_recipes
from forgebuild.spec.project_folder import describe_checkout, may_ask_git
from forgebuild.spec.python_project import is_project
from forgebuild.spec.selection import Selection
from forgebuild.system.errors import InputError

# A prefix with a pip list has pip and its tools, so that its user can install more.
_IMPLIED_RECIPES = (*python.BUILDER.depends, *python.BUILDER.build_depends)


def plan_with_pip_list(selection: Selection, target: Target) -> Plan:
    """Plan the recipes, and then again with the list's stages, which may need more recipes."""
    recipes = walk_recipes(selection, target, _IMPLIED_RECIPES)
    inputs = pip_inputs(selection, target, recipes)
    stages = PipStages(inputs, choices_in(selection), recipes.delivered).stages()
    plan = replace(walk_recipes(selection, target, _IMPLIED_RECIPES, stages), pip=inputs)
    refuse_idle_changes(selection, plan)
    return plan


def developing_packages(plan: Plan, choices: Sequence[str]) -> Plan:
    """Apply `--develop` to a plan with a pip list. A stage that awaits the lock is passed over."""
    resolution = inputs_of(plan).resolution
    packages = {stage_name(p.name): p for p in resolution.packages} if resolution else {}
    stages, places = dict(plan.stages), {}
    choices = [choice for choice in choices if not plan.awaits(parse_choice(choice)[0])]
    for name, folder in map(parse_choice, choices):
        if not (package := packages.get(name)):
            continue
        if not package.project:
            raise InputError(
                f"--develop {name}: {package.name} comes as a wheel, so nothing builds it",
                f'Add "--no-binary={package.name}" to the pip list, or list the folder instead.',
            )
        build = stages[name].build
        # The package may be in a subdirectory, and the folder either that or the whole repository.
        project = folder / (build.dir or ".")
        if not is_project(project):
            project, places[name] = folder, build.dir or "."
        if may_ask_git(project):  # Unlike an sdist, it has no PKG-INFO.
            description = describe_checkout(folder) or package.project.describe or package.version
            env = build.env | {DESCRIBE: description}
            stages[name] = replace(stages[name], build=replace(build, env=env))
    return developing(replace(plan, stages=stages), choices, places)
