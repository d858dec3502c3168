"""The build systems, by the name that a recipe uses."""

from msgspec.structs import replace

from forgebuild.plan.builders import cmake, make, meson, python, scikit_build
from forgebuild.plan.builders.builder import Builder, Command, Script, Steps
from forgebuild.plan.builders.environment import build_environment
from forgebuild.plan.toolchain.compiler import Compiler, Machine
from forgebuild.plan.toolchain.flags import translated
from forgebuild.spec.profile import Profile
from forgebuild.spec.stage import Stage
from forgebuild.system.variables import Assignments

_BUILDERS = {
    "autotools": make.AUTOTOOLS,
    "cmake": cmake.BUILDER,
    "make": make.MAKEFILE,
    "meson": meson.BUILDER,
    "python": python.BUILDER,
    "scikit-build": scikit_build.BUILDER,
    "script": Builder(lambda stage: Steps()),  # The recipe's own shell texts are all its steps.
}


def builder_for(stage: Stage) -> Builder:
    assert stage.build.system
    if stage.build.system == "python" and stage.is_wheels:
        return python.PACKAGE_SET_BUILDER
    return _BUILDERS[stage.build.system]


def is_incremental(stage: Stage) -> bool:
    declared = stage.build.incremental
    return builder_for(stage).incremental if declared is None else declared


def can_cross_compile(stage: Stage) -> bool:
    return stage.build.cross is not False


def can_be_shared(stage: Stage) -> bool:
    """Tell whether other nodes can do some of its compiles."""
    has_build = stage.build.build is not None or bool(builder_for(stage).steps(stage).build)
    return has_build and stage.build.jobserver is not False


def has_own_text(stage: Stage, step: str) -> bool:
    build = stage.build
    texts = {
        "configure": (build.before_configure, build.configure),
        "build": (build.build,),
        "install": (build.install, build.after_install),
    }
    return any(texts[step])


def step_variables(stage: Stage, step: str) -> Assignments:
    """Return what the build system adds to a step, unless the recipe has replaced that step."""
    texts = {"build": stage.build.build, "install": stage.build.install}
    return builder_for(stage).variables if step in texts and texts[step] is None else ()


def steps_for(stage: Stage, profile: Profile, compiler: Compiler, machine: Machine) -> Steps:
    """Return the build system's steps, except where the recipe has a shell text of its own."""
    builder = builder_for(stage)
    crossing = builder.cross_args(machine.arch) if profile.cross else ()
    is_cmake = stage.build.system in ("cmake", "scikit-build")
    definitions = [f"-D{name}={value}" for name, value in profile.cmake.items() if is_cmake]
    build = replace(
        stage.build,
        args=(
            *crossing,
            *definitions,
            *(translated(word, profile, compiler) for word in stage.build.args),
        ),
        env={name: translated(text, profile, compiler) for name, text in stage.build.env.items()},
    )
    usual = builder.steps(replace(stage, build=build))

    def own(text: str | None, otherwise: tuple[Command, ...] = ()) -> tuple[Command, ...]:
        return otherwise if text is None else (Script(text, build.args),)

    return Steps(
        configure=(*own(build.before_configure), *own(build.configure, usual.configure)),
        build=own(build.build, usual.build),
        install=(*own(build.install, usual.install), *own(build.after_install)),
        env=(
            *build_environment(stage, profile, compiler, machine),
            *(python.cross_settings(stage) if profile.cross else ()),
            *usual.env,
            *build.env.items(),
        ),
    )
