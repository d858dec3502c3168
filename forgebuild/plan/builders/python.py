"""Python packages: a project's PEP 517 back end builds a wheel, and forgebuild installs wheels.

Nothing is downloaded. A recipe's build tools are stages themselves.
"""

from msgspec.structs import replace

from forgebuild.plan.builders.builder import Builder, Script, Steps
from forgebuild.spec.stage import Stage
from forgebuild.system.variables import Assignments

_STEPS = "forge-python -m forgebuild.pip.steps"
BUILD_WHEEL = f'{_STEPS} build "$@"'
INSTALL_BUILT_WHEEL = f'{_STEPS} install "$FORGE_BUILD/wheel"'
# Part of the key of every stage that runs those steps, and of every wheel that is kept unpacked.
# Raise it when the same project or wheel would be installed differently.
STEPS_VERSION = {"FORGE_WHEEL_STEPS": "1"}


def wheel_steps(args: tuple[str, ...] = ()) -> Steps:
    return Steps(
        build=(Script(BUILD_WHEEL, args),),
        install=(Script(INSTALL_BUILT_WHEEL),),
        env=tuple(STEPS_VERSION.items()),
    )


def install_packages(stage: Stage) -> str:
    """Return the command that installs a set of wheels.

    Wheels that are kept unpacked go straight to the store, where `after_install` cannot reach.
    """
    return f'{_STEPS} {"install" if stage.build.after_install else "take"} . "$@"'


def takes_wheels_unchanged(stage: Stage) -> bool:
    """Say whether the stage installs a set of wheels, with no command of a recipe's own."""
    is_usual_install = stage.build.install in (None, install_packages(stage))
    return stage.is_wheels and is_usual_install and not stage.build.after_install


def _steps(stage: Stage) -> Steps:
    if not stage.is_wheels:
        return wheel_steps(stage.build.args)
    install = Script(install_packages(stage), stage.build.args)
    return Steps(install=(install,), env=tuple(STEPS_VERSION.items()))


def cross_settings(stage: Stage) -> Assignments:
    """Return the linkers of extensions, for which Python would name the target's own compiler."""
    linkers = (("LDSHARED", "$CC -shared"), ("LDCXXSHARED", "$CXX -shared"))
    return linkers if "python" in stage.depends else ()


BUILDER = Builder(_steps, depends=("python",), build_depends=("pip", "setuptools", "wheel"))
PACKAGE_SET_BUILDER = replace(BUILDER, build_depends=("pip",))
