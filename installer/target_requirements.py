"""Print what a folder's wheels require only under some condition that holds on another machine.

usage: target_requirements.py FOLDER PYTHON_VERSION ARCH

`pip download --python-version` judges such conditions for the Python that runs it.
"""

import sys
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import Requirement


def target_requirements(folder: Path, python: str, arch: str) -> set[str]:
    target = {
        "python_version": python,
        "python_full_version": f"{python}.0",
        "platform_machine": arch,
        "extra": "",
    }
    needed = set()
    for wheel in distributions(path=[str(path) for path in folder.glob("*.whl")]):
        for requirement in map(Requirement, wheel.requires or ()):
            if requirement.marker and requirement.marker.evaluate(target):
                requirement.marker = None
                needed.add(str(requirement))
    return needed


if __name__ == "__main__":
    folder, python, arch = sys.argv[1:]
    print("\n".join(sorted(target_requirements(Path(folder), python, arch))))
