"""The build tools that were installed with forgebuild."""

import re
import sys
import sysconfig
from functools import cache
from pathlib import Path

from forgebuild.spec.stage import Stage
from forgebuild.system.errors import ForgeError

BUILD_TOOLS = ("cmake", "ninja", "meson")


@cache
def tool(name: str) -> Path:
    # The usual places first, since reading a package's list of files takes a tenth of a second.
    usual = (f"{sysconfig.get_path('platlib')}/{name}/data/bin", sysconfig.get_path("scripts"))
    if sys.prefix != sys.base_prefix:
        for folder in usual:
            if (path := Path(folder, name)).is_file():
                return path.resolve()
    from importlib import metadata

    try:
        files = metadata.files(name) or []
    except metadata.PackageNotFoundError:
        files = []
    programs = [file for file in files if file.name == name and file.parent.name == "bin"]
    if not programs:
        raise ForgeError(
            f"{name} is missing from forgebuild's environment", "Reinstall forgebuild."
        )
    # Some wheels hold the real program under data/, and a slow Python wrapper in bin/.
    return Path(str(max(programs, key=lambda file: "data" in file.parts).locate())).resolve()


@cache
def tool_release(name: str) -> str:
    """Return a release such as 3.31. What a tool generates does not change with its fixes."""
    from importlib import metadata

    tool(name)
    return ".".join(metadata.version(name).split(".")[:2])


def tools_of(stage: Stage) -> list[str]:
    """Return the tools that may shape what a stage installs: of BUILD_TOOLS, and the linker."""
    if stage.is_wheels:
        return []
    if stage.build.system == "python":  # Its backend may run any of them, and does not say.
        return [*BUILD_TOOLS, "linker"]
    # The system's name, or a word in the recipe's own commands.
    text = repr(stage.build).replace("scikit-build", "cmake")
    named = {name for name in BUILD_TOOLS if re.search(rf"{name}\b", text)}
    return [*sorted(named | {"ninja"} if named else ()), "linker"]
