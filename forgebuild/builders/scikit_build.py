"""A Python package whose setup.py hands the compiling to CMake through scikit-build."""

import shlex
from dataclasses import replace

from forgebuild.builders import cmake, python
from forgebuild.builders.builder import Builder, Steps
from forgebuild.spec.stage import Stage


def _steps(stage: Stage) -> Steps:
    env = (
        ("CMAKE_GENERATOR", "Ninja"),
        ("SKBUILD_CONFIGURE_OPTIONS", shlex.join((*cmake.SETTINGS, *stage.build.args))),
    )
    return replace(python.wheel_steps(), env=env)


BUILDER = Builder(
    _steps,
    jobserver=True,
    cross_args=None,
    depends=python.BUILDER.depends,
    build_depends=(*python.BUILDER.build_depends, "scikit-build"),
)
