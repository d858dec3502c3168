"""What the build of a local Python project reads beyond its own files.

pip builds a folder in place, and forgebuild builds a copy. So the copy must bring along what the
project reads from the folders above it, and what git would say of it.
"""

import glob
import itertools
import os
import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path, PurePath

from forgebuild.spec.stage import Folder
from forgebuild.spec.submitted import in_submitted_source, submitted_description
from forgebuild.system.files import data_digest, file_digest
from forgebuild.system.programs import run_program
from forgebuild.system.trees import names_in, walk

_METADATA_FILES = ("pyproject.toml", "setup.cfg", "setup.py", "requirements.txt")
_BUILD_FILES = (
    *("pyproject.toml", "setup.cfg", "setup.py", "hatch_build.py", "pdm_build.py"),
    *("CMakeLists.txt", "meson.build", "Cargo.toml", "build.rs", "Makefile"),
)
_MOST_BYTES = 1 << 20  # Of each of those that are searched.
_NAMES_A_PARENT = re.compile(
    r"""(?<!\.)\.\.[/"']|pardir|\w\.parent\b|parents\[[1-9]"""
    r"|dirname\((?![\w.(]*__file__)|dirname\([\w.(]*dirname"
)
_ASKS_GIT = re.compile(
    r"\bgit\b(?![+@:])|GIT_EXECUTABLE|scm|vcs|version(eer|ingit|ing)|\b(pbr|dunamai|dulwich|pygit2)\b"
    r"""|dynamic\s*=\s*\[[^]]*["']version"""  # Any plugin may then be the one that asks.
)
_CODE = (".py", ".sh", ".cmake", ".mk", ".rs")
_NOT_OWN = (".*", "python3.*", "node_modules")  # The second is in each environment and prefix.
_STANDS_FOR_ITS_FOLDER = ("__init__.py", "CMakeLists.txt", "meson.build", "Cargo.toml", "Makefile")
# What follows each of these names modules or folders, whose code then runs as part of the build.
_RUNS_CODE = re.compile(
    r"\b(?:from\s+(\S+)\s+)?import\s+(\([^)]*|.*)"
    r"|(?:backend\s*=|attr\s*[=:]|\b(?:import_module|add_subdirectory|subdir|include)\s*\()(.*)"
)
_MOST_NEIGHBOUR_BYTES = 1 << 30  # A larger folder beside a project is taken for data.
_MOST_TAG_SERIES = 30
DIRTY = "-dirty"


def metadata_digest(path: Path) -> str:
    """Hash a package file, or the files in which a folder usually states its requirements."""
    usual = [path / name for name in _METADATA_FILES] if path.is_dir() else [path]
    more = sorted([*path.glob("requirements*.txt"), *path.glob("requirements/*.txt")])
    digests = [file_digest(file) for file in usual if file.is_file()]
    return data_digest([data_digest(digests), *map(file_digest, more)])


def with_surroundings(project: Path) -> Folder:
    """Return the source of a project, which starts above it if its build code names a parent.

    It then has what that code names, and in a repository all that git tracks. So data and secrets
    that merely lie beside the project stay out.
    """
    text = "\n".join(filter(_NAMES_A_PARENT.search, _build_code(project)))
    if not text:
        return Folder(project)
    named = set(re.findall(r"""[/"']([\w.-]+)(?=[/"'\s)])""", text))
    if is_tracked := bool(_git(project, "ls-files")):
        top = Path(_git(project, "rev-parse", "--show-toplevel").rstrip("\n"))
        untracked = _git(top, "ls-files", "-z", "--others", "--directory").split("\0")[:-1]
        beside = [top / name for name in untracked if not (top / name).is_relative_to(project)]
    else:
        climbs = re.findall(r"""(?:\.\.[/"', ]+)+""", text)
        levels = max((climb.count("..") for climb in climbs), default=1)
        way = (project, *project.parents)[:levels]
        beside = [path for folder in way for path in _neighbours(folder)]
        top = way[-1].parent
    taken = [
        path for path in beside if named & {*path.relative_to(top).parts} and not _is_data(path)
    ]
    if not (is_tracked or taken):
        return Folder(project)
    left_out = sorted(str(path.relative_to(top)) for path in {*beside} - {*taken})
    return Folder(top, tuple(f"/{glob.escape(name)}" for name in left_out))


def may_ask_git(project: Path) -> bool:
    """Say whether a project's build code mentions git, or may leave its version to a tool."""
    return any(map(_ASKS_GIT.search, _build_code(in_submitted_source(project))))


def describe_commit(git: Callable[..., str], commit: str) -> str:
    """Return TAG-DISTANCE-gCOMMIT, or the commit if it has no tag. `git` gives a command's output.

    A project may ask for the last tag of one series, such as `v*` or `client-*`. So that of each
    other series follows, after a space.
    """
    tags = git("tag", "--merged", commit, "--sort=-creatordate").split()
    starts = (re.match(r"(.*?)\d+\.\d", tag) or re.match(r"(\D*)\d", tag) for tag in tags)
    series = list(dict.fromkeys(found[1] for found in starts if found))[:_MOST_TAG_SERIES]
    options = ("describe", "--tags", "--long", "--always", "--abbrev=40")
    patterns = ["*", *series] if len(series) > 1 else ["*"]
    answers = (git(*options, f"--match={start}[0-9]*", commit).strip() for start in patterns)
    return " ".join(dict.fromkeys(answers))


def describe_checkout(folder: Path) -> str:
    """Describe a folder's commit, with `-dirty` if a tracked file is edited. Empty outside git."""
    if (submitted := submitted_description(folder)) is not None:
        return submitted
    if not (description := describe_commit(partial(_git, folder), "HEAD")):
        return ""
    # A build writes the lock, and must not thereby change what it builds.
    edits = _git(folder, "status", "--porcelain", "-uno", "--", ":/", ":(top,exclude)*forge.lock")
    return description + DIRTY if edits else description


def _build_code(project: Path) -> list[str]:
    """Return the text of each build file, and of all the project's code that those lead to."""
    unread: dict[str, list[str]] = {}  # By each word that may lead to them.
    for file in map(PurePath, _own_files(project)):
        if file.name in _STANDS_FOR_ITS_FOLDER:
            unread.setdefault(file.parent.name, []).append(str(file))
        elif file.suffix in _CODE:
            for word in (file.stem, file.name):
                unread.setdefault(word, []).append(str(file))
    texts: dict[str, str] = {}
    waiting = list(_BUILD_FILES)
    while waiting:
        if (name := waiting.pop()) not in texts:
            text = texts[name] = _head(project / name)
            runs = " ".join(part for found in _RUNS_CODE.findall(text) for part in found)
            words = {*re.findall(r"[\w-]+", runs), *re.findall(r"\b[\w-]+\.[a-z]+\b", text)}
            waiting += [file for word in words for file in unread.pop(word, ())]
    return list(texts.values())


def _own_files(project: Path) -> Iterable[str]:
    """Return the names of a project's files, without its environments and what git ignores."""
    if tracked := _git(project, "ls-files", "-z"):
        options = ("--exclude-standard", *(f"--exclude={name}" for name in _NOT_OWN))
        return (tracked + _git(project, "ls-files", "-z", "--others", *options)).split("\0")[:-1]
    return names_in(project, lambda path: any(map(path.match, _NOT_OWN)))


def _neighbours(folder: Path) -> list[Path]:
    if not os.access(folder.parent, os.R_OK):
        return []
    return [path for path in folder.parent.iterdir() if path != folder]


def _is_data(path: Path) -> bool:
    sizes = (status.st_size for _, status in walk(path)) if os.path.isdir(path) else ()
    return any(total > _MOST_NEIGHBOUR_BYTES for total in itertools.accumulate(sizes))


def _head(path: Path) -> str:
    if not os.path.isfile(path):
        return ""
    with path.open(errors="replace") as file:
        return file.read(_MOST_BYTES)


def _git(folder: Path, *arguments: str) -> str:
    env = {**os.environ, "GIT_OPTIONAL_LOCKS": "0"}  # Or `status` would rewrite the user's index.
    return run_program(["git", *arguments], cwd=folder, env=env).stdout
