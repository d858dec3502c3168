"""A Python package whose setup.py hands the compiling to CMake through scikit-build."""

import shlex

from msgspec.structs import replace

from forgebuild.plan.builders import cmake, python
from forgebuild.plan.builders.builder import Builder, Script, Steps
from forgebuild.spec.stage import Stage

# CMake installs into a staging folder, and that is the prefix which its files then name.
_NAME_THE_PREFIX = """
for staging in "$PWD"/_skbuild/*/cmake-install; do
    grep -rlZF --include='*.pc' --include='*.cmake' "$staging" "$PREFIX" |
        xargs -0r sed -i "s|$staging|$PREFIX|g" || true
done
"""


def _steps(stage: Stage) -> Steps:
    env = (
        ("CMAKE_GENERATOR", "Ninja"),
        ("SKBUILD_CONFIGURE_OPTIONS", shlex.join((*cmake.SETTINGS, *stage.build.args))),
    )
    steps = python.wheel_steps()
    return replace(steps, install=(*steps.install, Script(_NAME_THE_PREFIX)), env=env)


BUILDER = Builder(
    _steps,
    depends=python.BUILDER.depends,
    build_depends=(*python.BUILDER.build_depends, "scikit-build"),
)
