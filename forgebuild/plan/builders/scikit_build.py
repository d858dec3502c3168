"""A Python package whose setup.py hands the compiling to CMake through scikit-build."""

import shlex
from pathlib import Path

from msgspec.structs import replace

from forgebuild.plan.builders import cmake, python
from forgebuild.plan.builders.builder import Builder, Script, Steps
from forgebuild.spec.stage import Stage


def _steps(stage: Stage) -> Steps:
    env = (
        ("CMAKE_GENERATOR", "Ninja"),
        ("SKBUILD_CONFIGURE_OPTIONS", shlex.join((*cmake.SETTINGS, *stage.build.args))),
    )
    steps = python.wheel_steps()
    correction = Script(Path(__file__).with_name("name_the_prefix.sh").read_text())
    return replace(steps, install=(*steps.install, correction), env=env)


BUILDER = Builder(
    _steps,
    depends=python.BUILDER.depends,
    build_depends=(*python.BUILDER.build_depends, "scikit-build"),
)
