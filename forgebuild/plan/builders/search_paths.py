"""Finding dependencies that did not install into `lib`, or that hold Autoconf macros.

These settings follow from what the dependencies installed, so they need no place in a key.
"""

import shutil
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

from forgebuild.system.programs import run_program

_OTHER_LIBRARY_FOLDERS = ("lib64", "lib/*-linux-gnu")  # Red Hat's and Debian's.
_LINKS = "library-links"  # In the work folder.
_OTHER_NAME = {"lib": "lib64", "lib64": "lib"}


def library_folders(prefix: Path) -> list[Path]:
    """List `lib`, and the other usual folders of libraries that the prefix has."""
    others = (path for pattern in _OTHER_LIBRARY_FOLDERS for path in sorted(prefix.glob(pattern)))
    return [prefix / "lib", *(path for path in others if path.is_dir() and not path.is_symlink())]


def search_paths(folders: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield each variable with a folder to add to it, given the folders that a prefix has."""
    for folder in sorted(folders):
        is_usual = any(fnmatch(folder, pattern) for pattern in _OTHER_LIBRARY_FOLDERS)
        if is_usual and folder.count("/") < 2:
            yield "PKG_CONFIG_PATH", f"{folder}/pkgconfig"
            yield "CMAKE_PREFIX_PATH", f"{folder}/cmake"
            yield "CMAKE_LIBRARY_PATH", folder
    if "share/aclocal" in folders:
        yield "ACLOCAL_PATH", "share/aclocal"


def with_search_paths(env: Mapping[str, str], work: Path, prefix: Path) -> dict[str, str]:
    """Add to a build's environment what it needs to find all that its prefix holds."""
    libraries = library_folders(prefix)[1:]
    folders = [path for path in (*libraries, prefix / "share/aclocal") if path.is_dir()]
    names = [str(path.relative_to(prefix)) for path in folders]
    added = [(variable, prefix / folder) for variable, folder in search_paths(names)]
    added += [
        (variable, path) for variable in ("LIBRARY_PATH", "LD_RUN_PATH") for path in libraries
    ]
    added += [("LIBRARY_PATH", path) for path in _links_for_gcc(env, work, prefix)]
    found = dict(env)
    for variable, path in added:
        found[variable] = ":".join(filter(None, [str(path), found.get(variable)]))
    for path in libraries:
        found["LDFLAGS"] = f"-L{path} -Wl,-rpath,{path} {found['LDFLAGS']}"
        if "-rpath-link" in env["LDFLAGS"]:
            found["LDFLAGS"] += f" -Wl,-rpath-link,{path}"
    return found


@cache
def _gccs_library_folder(gcc: str) -> str:
    return run_program([gcc, "-print-multi-os-directory"]).stdout.strip().removeprefix("../")


def _links_for_gcc(env: Mapping[str, str], work: Path, prefix: Path) -> list[Path]:
    """Make a folder for LIBRARY_PATH by which the prefix beats the host, for a plain `gcc -lz`.

    GCC first tries `FOLDER/../lib64` for each folder there and then for the host's, or
    `FOLDER/../lib` on Debian. A library of ours under the other name would come after the host's.
    """
    preferred = _gccs_library_folder(shutil.which("gcc", path=env["PATH"]) or "gcc")
    if preferred not in _OTHER_NAME or not (prefix / _OTHER_NAME[preferred]).is_dir():
        return []
    (work / _LINKS / "empty").mkdir(parents=True, exist_ok=True)
    if not (link := work / _LINKS / preferred).is_symlink():
        link.symlink_to(prefix / _OTHER_NAME[preferred])
    return [work / _LINKS / "empty"]


def link_aliases(work: Path, prefix: Path) -> dict[str, str]:
    """Map each path by which a build may record those links to its folder of the prefix."""
    links = work / _LINKS
    if not links.exists():
        return {}
    aliases = {f"{links}/empty": f"{prefix}/lib"}
    for name, other in _OTHER_NAME.items():
        aliases[f"{links}/{name}"] = aliases[f"{links}/empty/../{name}"] = f"{prefix}/{other}"
    return aliases
