"""What the build of a local Python project reads beyond its own files.

pip builds a folder in place, and forgebuild builds a copy. So the copy must bring along what the
project reads from the folders above it, and what git would say of it.
"""

import glob
import os
import re
from pathlib import Path

from forgebuild.spec.stage import Folder
from forgebuild.spec.submitted import in_submitted_source, submitted_description
from forgebuild.system.files import data_digest, file_digest
from forgebuild.system.programs import run_program

_METADATA_FILES = ("pyproject.toml", "setup.cfg", "setup.py", "requirements.txt")
_BUILD_FILES = (
    *("pyproject.toml", "setup.cfg", "setup.py", "hatch_build.py", "pdm_build.py"),
    *("CMakeLists.txt", "meson.build", "Cargo.toml", "Makefile"),
)
_MOST_BYTES = 1 << 20  # Of each of those that are searched.
_NAMES_A_PARENT = re.compile(
    r"""(?<!\.)\.\.[/"']|pardir|\w\.parent\b|parents\[[1-9]"""
    r"|dirname\((?![\w.(]*__file__)|dirname\([\w.(]*dirname"
)
_ASKS_GIT = re.compile(r"\bgit\b(?![+@:])|GIT_EXECUTABLE|scm|vcs|version(eer|ingit|ing)|\bpbr\b")


def metadata_digest(path: Path) -> str:
    """Hash a package file, or the files in which a folder usually states its requirements."""
    usual = [path / name for name in _METADATA_FILES] if path.is_dir() else [path]
    more = sorted([*path.glob("requirements*.txt"), *path.glob("requirements/*.txt")])
    digests = [file_digest(file) for file in usual if file.is_file()]
    return data_digest([data_digest(digests), *map(file_digest, more)])


def with_surroundings(project: Path) -> Folder:
    """Return the source of a project, which starts above it if its build files name a parent.

    In a repository, it then has all that git tracks. Elsewhere, it has the neighbours that the
    build files name. Either way, data and secrets that merely lie beside the project stay out.
    """
    text = _build_text(project)
    if not _NAMES_A_PARENT.search(text):
        return Folder(project)
    if _git(project, "ls-files"):
        top = Path(_git(project, "rev-parse", "--show-toplevel").rstrip("\n"))
        untracked = _git(top, "ls-files", "-z", "--others", "--directory").split("\0")[:-1]
        left_out = [name for name in untracked if not (top / name).is_relative_to(project)]
    else:
        top, named = project.parent, set(re.findall(r"""[/"']([\w.-]+)(?=[/"'])""", text))
        neighbours = set(os.listdir(top)) - {project.name} if os.access(top, os.R_OK) else set()
        if not neighbours & named:
            return Folder(project)
        left_out = sorted(neighbours - named)
    return Folder(top, tuple(f"/{glob.escape(name)}" for name in left_out))


def may_ask_git(project: Path) -> bool:
    """Say whether a project's build files mention git, or a tool that reads its tags."""
    return bool(_ASKS_GIT.search(_build_text(in_submitted_source(project))))


def describe_checkout(folder: Path) -> str:
    """Return TAG-DISTANCE-gCOMMIT, or the commit if it has no tag. Empty outside of git."""
    if (submitted := submitted_description(folder)) is not None:
        return submitted
    options = ("--tags", "--long", "--always", "--abbrev=40", "--match=*[0-9]*")
    return _git(folder, "describe", *options).strip()


def _build_text(project: Path) -> str:
    """Return the text of the build files, with that of the modules that they import or run."""
    text = "\n".join(_head(project / name) for name in _BUILD_FILES)
    pattern = r"""(?:from|import|backend\s*=)\s*["']?([\w.]+)|["']([\w/]+)\.py["']"""
    names = {module.replace(".", "/") or file for module, file in re.findall(pattern, text)}
    return "\n".join([text, *(_head(project / f"{name.lstrip('/')}.py") for name in sorted(names))])


def _head(path: Path) -> str:
    if not os.path.isfile(path):
        return ""
    with path.open(errors="replace") as file:
        return file.read(_MOST_BYTES)


def _git(folder: Path, *arguments: str) -> str:
    return run_program(["git", *arguments], cwd=folder).stdout
