"""What a stage takes from the host without requiring it: variables, named files and Fortran."""

import functools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from forgebuild.host.identity import compiler_identity, content_identity, is_distributions
from forgebuild.host.memo import Memo
from forgebuild.host.site import OF_THE_USER, Site
from forgebuild.spec.catalog import BUNDLED
from forgebuild.spec.profile import Profile
from forgebuild.spec.stage import Folder, Stage
from forgebuild.system.files import data_digest
from forgebuild.system.trees import MOST_LEVELS
from forgebuild.system.variables import assign, expand

# These say who runs a build, in which job, or how to reach a server. They shape no result.
_OF_THE_SESSION = re.compile(
    rf"{'|'.join(OF_THE_USER)}|PATH|LD_LIBRARY_PATH|HOME|TERM|DISPLAY|HOSTNAME|(SSH|XDG)_\w+"
    r"|(SLURM|PJM|PLE|PBS|LSB)_\w+|\w+_VISIBLE_DEVICES|\w+_(proxy|PROXY)|\w+_LICEN[CS]E_(FILE|PATH)"
)
_NAMED_PATH = re.compile(
    r"(?:(?<![^\s=,:;@\"'])|(?P<flag>(?<![^\s=,\"'])-(?:[ILBT]|i[a-z]+|f[\w-]*profile[\w-]*=))[\s\"]*)"
    r"(?P<path>/[^\s,:;\"']+)"
)
_FLAG_IN_SCRIPT = re.compile(r"(?<![\w-])-(?:L|I ?|(?:isystem|iquote|include) ?)\"?[/$][^\s;)|&]+")
_QUOTED_INCLUDE = re.compile(r'(?m)^\s*#\s*include\s*"([^"\n]+)"')
_HEADER = re.compile(
    r"[^.]+|.*\.([chit](pp|xx|\+\+)?|cc|hh|tcc|cuh?|inc|inl|def|tbl|s?mod|f[hi]?|f90)",
    re.IGNORECASE,
)
# The flag that each folder in these search paths stands for.
_SEARCH_FLAGS = {
    "CPATH": "-I",
    "C_INCLUDE_PATH": "-I",
    "CPLUS_INCLUDE_PATH": "-I",
    "LIBRARY_PATH": "-L",
}
_FORTRAN_SOURCE = re.compile(r".*\.(f|for|f77|f90|f95|f03|f08|fpp|pyf)", re.IGNORECASE)
_NAMES_FORTRAN = re.compile(r"\b(FC|F77|F90|gfortran|Fortran|fortran_\w+)\b|_Fortran_")
_MOST_FILES = 20_000  # In one folder that a flag names. More is a whole system, such as a sysroot.
_LARGEST_TEXT = 1 << 20


def kept_variables(profile: Profile) -> dict[str, str]:
    """Return a fact for each of the user's variables that reaches a build. It may hold a secret."""
    return {
        f"kept {name}": data_digest([name, value])[:12] for name, value in _kept(profile).items()
    }


def _kept(profile: Profile) -> dict[str, str]:
    names = sorted(set(profile.keep_env) - set(profile.unkeyed_env))
    return {
        name: os.environ[name]
        for name in names
        if os.environ.get(name) and not _OF_THE_SESSION.fullmatch(name)
    }


def stage_facts(
    stages: Sequence[Stage], profile: Profile, externals: Mapping[str, Site], memo: Memo
) -> dict[str, dict[str, str]]:
    """Return further facts for each stage that has any, by its name."""

    @functools.cache
    def fortran() -> str:
        return compiler_identity("FC", memo)

    @functools.cache
    def files_in(text: str) -> dict[str, str]:
        return {f"file {path}": content_identity(files, memo) for path, files in _named(text)}

    choice = profile.compiler
    common = [memo.env[name] for name in ("CC", "CXX", "FC") if " " in memo.env[name]]
    common += [*choice.cflags, *(choice.fast or ()), *choice.ldflags, *_flags_in(profile.env)]
    common += _flags_in(kept := _kept(profile))
    variables = assign(kept, profile.env.items())
    of_all = expand(" ".join(common), variables)
    facts = {}
    for stage in stages:
        if stage.is_wheels:
            continue
        build = stage.build
        own = [*build.cflags, *build.cxxflags, *build.ldflags, *build.args, *_flags_in(build.env)]
        if build.system in ("cmake", "scikit-build"):
            own += map(str, profile.cmake.values())
        own += _flags_in_scripts(stage)
        for site in (externals[name] for name in stage.externals):
            own += [*(f"-I{each}" for each in site.included), *(f"-L{e}" for e in site.linked)]
        own_variables = assign(variables, build.env.items())
        found = files_in(of_all) | files_in(expand(" ".join(own), own_variables))
        if _may_use_fortran(stage) and fortran():
            found["Fortran compiler"] = fortran()
        if found:
            facts[stage.name] = found
    return facts


def _flags_in(env: Mapping[str, str]) -> list[str]:
    """Return the values that are flags or programs. Another may name a file that a build writes."""
    flags = []
    for name, value in env.items():
        if name in _SEARCH_FLAGS:
            flags += [_SEARCH_FLAGS[name] + folder for folder in value.split(":")]
        elif re.search(r"(FLAGS|LIBS|ARGS)$", name) or os.access(value.partition(" ")[0], os.X_OK):
            flags.append(value)
    return flags


def _flags_in_scripts(stage: Stage) -> list[str]:
    """Return the flags with which the recipe's own shell text names headers or libraries."""
    build = stage.build
    texts = (build.before_configure, build.configure, build.build, build.install)
    return _FLAG_IN_SCRIPT.findall("\n".join(filter(None, texts)))


def _named(text: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each path in these flags, with the files through which it may shape a build."""
    for found in _NAMED_PATH.finditer(text):
        path, flag = found["path"], found["flag"]
        if is_distributions(path):
            continue
        if os.path.isfile(path):
            yield path, _with_those_it_names(path)
        elif flag and (files := _searched_files(path, flag)):
            yield path, files


def _with_those_it_names(path: str) -> list[str]:
    """Follow a header's own includes, and the paths in a file of flags, a script or specs."""
    files = [path]
    for file in files:
        if not os.access(file, os.R_OK) or os.path.getsize(file) > _LARGEST_TEXT:
            continue
        with open(file, errors="surrogateescape") as stream:
            text = stream.read()
        if "\0" in text:
            continue
        others = [os.path.join(os.path.dirname(file), n) for n in _QUOTED_INCLUDE.findall(text)]
        if file == path:
            others += [found["path"] for found in _NAMED_PATH.finditer(text)]
        for other in map(os.path.realpath, others):
            if other not in files and os.path.isfile(other) and _is_lasting(other):
                files.append(other)
    return files


def _is_lasting(path: str) -> bool:
    return not is_distributions(path) and not path.startswith(("/proc/", "/sys/", "/etc/", "/var/"))


def _searched_files(folder: str, flag: str) -> list[str]:
    """Return the files in a folder that a build may copy code from, or that are run for it."""
    if flag in ("-L", "-B"):
        names = sorted(os.listdir(folder)) if os.access(f"{folder}/.", os.R_OK) else []
        wanted = (name for name in names if flag == "-B" or name.endswith((".a", ".o")))
        paths: Iterator[str] = (os.path.join(folder, name) for name in wanted)
    elif "profile" in flag:
        paths = _walk(folder) if flag.endswith(("use=", "auto-profile=")) else iter(())
    else:
        paths = (path for path in _walk(folder) if _HEADER.fullmatch(os.path.basename(path)))
    return list(filter(os.path.isfile, islice(paths, _MOST_FILES)))


def _walk(root: str) -> Iterator[str]:
    """Yield the files in a fixed order, without hidden folders, state folders and prefixes."""
    seen = set(map(str, Path(os.path.realpath(root)).parents))  # A link may lead up, or in a ring.
    for folder, folders, names in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        is_ours = "home.json" in names or ".forgebuild" in folders
        is_too_deep = folder.removeprefix(root).count("/") > MOST_LEVELS
        if folder != root and (is_ours or is_too_deep or real in seen or is_distributions(real)):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (os.path.join(folder, name) for name in sorted(names))


def _may_use_fortran(stage: Stage) -> bool:
    """Tell whether Fortran cannot be ruled out. Installing it should not rebuild every stage."""
    if _NAMES_FORTRAN.search(repr(stage.build)):
        return True
    if stage.name in _bundled_names():  # Those that need Fortran require it.
        return False
    return any(
        not isinstance(placed.source, Folder) or _may_hold_fortran(placed.source.path)
        for placed in stage.sources
    )


def _may_hold_fortran(folder: Path) -> bool:
    files = list(islice(_walk(str(folder)), _MOST_FILES))
    return len(files) == _MOST_FILES or any(map(_FORTRAN_SOURCE.fullmatch, files))


@functools.cache
def _bundled_names() -> frozenset[str]:
    return frozenset(path.stem for path in (BUNDLED / "recipes").glob("*.toml"))
