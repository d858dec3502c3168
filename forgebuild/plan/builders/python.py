"""pip, run by the stack's own Python: offline, and with build tools that are stages themselves."""

from msgspec.structs import replace

from forgebuild.plan.builders.builder import Builder, Script, Steps
from forgebuild.spec.stage import Stage, Wheels
from forgebuild.system.variables import Assignments

_OFFLINE = "--no-index --no-deps --no-build-isolation"
# Bytecode is compiled later, by relocation.
_INSTALL = f"python3 -m pip install {_OFFLINE} --no-compile --ignore-installed"


def wheel_steps(args: tuple[str, ...] = ()) -> Steps:
    build = (
        'rm -rf "$FORGE_BUILD/wheel"\n'
        f'python3 -m pip wheel --verbose {_OFFLINE} --wheel-dir "$FORGE_BUILD/wheel" "$@" .'
    )
    return Steps(
        build=(Script(build, args),), install=(Script(f'{_INSTALL} "$FORGE_BUILD"/wheel/*.whl'),)
    )


def holds_packages(stage: Stage) -> bool:
    """Whether the source folder holds a set of packages, and is not one project."""
    return any(isinstance(placed.source, Wheels) for placed in stage.sources[:1])


def _steps(stage: Stage) -> Steps:
    if holds_packages(stage):
        return Steps(install=(Script(f'{_INSTALL} "$@" ./*', stage.build.args),))
    return wheel_steps(stage.build.args)


def cross_settings(stage: Stage) -> Assignments:
    """Python's own settings would link an extension with the compiler of the target."""
    linkers = (("LDSHARED", "$CC -shared"), ("LDCXXSHARED", "$CXX -shared"))
    return linkers if "python" in stage.depends else ()


BUILDER = Builder(_steps, depends=("python",), build_depends=("pip", "setuptools", "wheel"))
PACKAGE_SET_BUILDER = replace(BUILDER, build_depends=("pip",))
