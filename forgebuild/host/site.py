"""What the site adds to a build's environment: modules, a compiler's folder, and externals."""

import glob
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from forgebuild.host.modules import SEARCH_PATHS, Loaded, full_name, load_modules, modules_in
from forgebuild.spec.profile import Profile
from forgebuild.spec.stage import UsedExternal
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import user_path
from forgebuild.system.units import numbers

# Where an installation keeps what each search path looks for.
_BELOW_A_PREFIX = {
    "PATH": ("bin",),
    "CPATH": ("include",),
    "LIBRARY_PATH": ("lib", "lib64"),
    "LD_LIBRARY_PATH": ("lib", "lib64"),
    "PKG_CONFIG_PATH": ("lib/pkgconfig", "lib64/pkgconfig", "share/pkgconfig"),
    "CMAKE_PREFIX_PATH": (".",),
}
OF_THE_USER = ("USER", "LOGNAME", "TMPDIR")  # A build gets these, whatever `keep_env` says.
# These are searched anyway. At the head of a path they would hide the compiler's own files.
SYSTEM_PREFIXES = (Path("/"), Path("/usr"))
_SYSTEM_FOLDER = re.compile(r"(/usr)?/(include|lib|lib64)(/[^/]+-linux-gnu)?")
_HEADER_PATHS = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
_LIBRARY_PATHS = ("LIBRARY_PATH", "LD_LIBRARY_PATH")


class Site(msgspec.Struct, frozen=True):
    """Changes to an environment. They enter a stage's key, and a prefix makes them again."""

    modules: tuple[str, ...] = ()
    paths: dict[str, tuple[str, ...]] = {}  # The folders that each search path gains.
    variables: dict[str, str] = {}
    folders: tuple[str, ...] = ()  # Those with programs or libraries, which a prefix will need.
    kept: dict[str, str] = {}  # Variables that only reach the build, and neither key nor prefix.
    included: tuple[str, ...] = ()  # The externals' folders of headers, for the compiler's -I.
    linked: tuple[str, ...] = ()  # The externals' folders of libraries, for the linker's -L.
    recorded: tuple[str, ...] = ()  # Those of them in which a program looks when it runs.

    def plus(self, other: "Site") -> "Site":
        """Combine the two, as if `other` were loaded second."""
        paths = {
            name: _unique(*other.paths.get(name, ()), *self.paths.get(name, ()))
            for name in {**self.paths, **other.paths}
        }
        return Site(
            modules=_unique(*self.modules, *other.modules),
            paths=paths,
            variables=self.variables | other.variables,
            folders=_unique(*self.folders, *other.folders),
            kept=self.kept | other.kept,
            included=_unique(*other.included, *self.included),
            linked=_unique(*other.linked, *self.linked),
            recorded=_unique(*other.recorded, *self.recorded),
        )

    def flags_for_externals(self, env: Mapping[str, str]) -> dict[str, str]:
        """Extend the variables by which a program is built on the externals, and runs on them.

        Search paths alone would not do: Clang looks in the system's folders before LIBRARY_PATH,
        some builds read only flags, and LD_LIBRARY_PATH is set only after `activate`.
        """
        includes = [f"-I{folder}" for folder in self.included]
        links = [f"-L{folder}" for folder in self.linked]
        links += [f"-Wl,-rpath,{folder}" for folder in self.recorded]
        return {
            "CPPFLAGS": " ".join([*includes, env.get("CPPFLAGS", "")]).strip(),
            "LDFLAGS": " ".join([*links, env.get("LDFLAGS", "")]).strip(),
            "LD_RUN_PATH": ":".join([*self.recorded, env.get("LD_RUN_PATH", "")]).strip(":"),
        }

    def facts(self) -> dict[str, str]:
        """Return what a key holds of it.

        A variable may be read by a compiler's wrapper, so it identifies the compiler too.
        """
        lists = {name: ":".join(folders) for name, folders in self.paths.items()}
        searched = {name: lists.pop(name) for name in SEARCH_PATHS if name in lists}
        others = lists | self.variables
        named = {"modules": " ".join(self.modules), "linked folders": ":".join(self.linked)}
        return {
            **{name: value for name, value in named.items() if value},
            **{f"search path {name}": value for name, value in searched.items()},
            **{f"compiler environment {name}": value for name, value in others.items()},
        }


def profile_site(profile: Profile) -> Site:
    """Return what every stage gets."""
    loaded = profile_modules(profile)
    site = _site_of(loaded, profile) if loaded else Site()
    if root := compiler_root(profile):
        site = site.plus(_with_folders({"PATH": (f"{root}/bin",)}))
        site = site.plus(_with_folders({"LD_LIBRARY_PATH": (f"{root}/lib64",)}))
    return site


def external_site(name: str, external: UsedExternal, profile: Profile) -> Site:
    """Return what only the stages that need this external get."""
    site, prefixes = Site(), []
    if external.module:
        below = profile_modules(profile)
        loaded = _load((*_profile_module_names(profile), external.module), profile)
        site = _site_of(_beyond(loaded, below) if below else loaded, profile)
        prefixes = _prefixes_in(site)
        site = site.plus(_for_cmake(site))
    if external.prefix:
        if not (prefix := user_path(external.prefix)).is_dir():
            raise ForgeError(
                f"the external {name} is not in {prefix}: there is no such folder",
                f"Correct the profile, or have it built with --set externals.{name}=false.",
            )
        prefixes.insert(0, prefix)
    site = _prefix_site(prefixes).plus(site)
    # A folder that only LIBRARY_PATH has may hold stubs, as CUDA's does, which must never be run.
    recorded = _own_folders(site, "LD_LIBRARY_PATH")
    linked = _unique(*_own_folders(site, "LIBRARY_PATH"), *recorded)
    return replace(site, included=_own_folders(site, "CPATH"), linked=linked, recorded=recorded)


def require_agreement(sites: Iterable[Site], user: str) -> None:
    """Refuse two releases of one module, which go unnoticed as each external is loaded alone."""
    releases: dict[str, str] = {}
    for module in (module for site in sites for module in site.modules):
        if (other := releases.setdefault(module.rpartition("/")[0] or module, module)) != module:
            raise ForgeError(
                f"{user} would get both of the modules {other} and {module}",
                "Choose externals that were built with the same ones.",
            )


def profile_modules(profile: Profile) -> Loaded | None:
    return _load(names, profile) if (names := _profile_module_names(profile)) else None


def compiler_root(profile: Profile) -> str | None:
    if not (pattern := profile.compiler.root):
        return None
    if not (found := glob.glob(pattern)):
        raise ForgeError(
            f"there is no compiler in {pattern}", "Name its folder with --set compiler.root=DIR."
        )
    return max(found, key=numbers)


def pinned_release(profile: Profile) -> list[str]:
    """Return settings that spell out each release, so that a queued build keeps them."""
    pins = []
    loaded: tuple[str, ...] = ()
    with suppress(ForgeError):  # The compute nodes may have what this one lacks.
        if found := profile_modules(profile):
            loaded = found.modules
    if module := profile.compiler.module:
        pins.append(f"compiler.module={full_name(module, loaded) or module}")
    others = tuple(full_name(name, loaded) or name for name in profile.modules)
    if others != profile.modules:
        pins.append(f"modules={msgspec.json.encode(others).decode()}")
    with suppress(ForgeError):
        if root := compiler_root(profile):
            pins.append(f"compiler.root={root}")
    return pins


def _profile_module_names(profile: Profile) -> tuple[str, ...]:
    module, others = profile.compiler.module, profile.modules
    if module and "/" in module:
        return (module, *others)
    if module:
        # No release is named, so the one that is loaded stands, or else the site's default.
        # Where there is no such module, the compiler may be on PATH already.
        with suppress(ForgeError):
            names = (full_name(module, modules_in(os.environ)) or module, *others)
            _load(names, profile)
            return names
    return others


def _load(names: tuple[str, ...], profile: Profile) -> Loaded:
    return load_modules(names, _kept(profile))


def _kept(profile: Profile) -> tuple[str, ...]:
    """Name the variables that differ from job to job, or from user to user."""
    return (*OF_THE_USER, *profile.keep_env)


def _site_of(loaded: Loaded, profile: Profile) -> Site:
    kept = {name: value for name, value in loaded.variables.items() if name in _kept(profile)}
    variables = {name: value for name, value in loaded.variables.items() if name not in kept}
    variables.pop("PYTHONHOME", None)  # No other Python could start with it.
    paths = dict(loaded.paths)
    if "PYTHONPATH" in paths:
        # The site's programs may need it. The stack's Python puts what is named here last.
        paths["FORGEBUILD_SITE_PYTHONPATH"] = tuple(map(os.path.normpath, paths["PYTHONPATH"]))
    return Site(loaded.modules, paths, variables, _with_folders(paths).folders, kept)


def _beyond(loaded: Loaded, below: Loaded) -> Loaded:
    paths = {
        name: tuple(folder for folder in folders if folder not in below.paths.get(name, ()))
        for name, folders in loaded.paths.items()
    }
    return Loaded(
        modules=tuple(name for name in loaded.modules if name not in below.modules),
        paths={name: folders for name, folders in paths.items() if folders},
        variables=dict(sorted(loaded.variables.items() - below.variables.items())),
        shell=loaded.shell,
    )


def _prefixes_in(site: Site) -> list[Path]:
    """Find the installations that a module points to, since it seldom sets every search path.

    Spack's modules name only the prefix, and those written by hand only `lib` and `include`.
    """
    named = [Path(folder) for folder in site.paths.get("CMAKE_PREFIX_PATH", ())]
    folders = map(Path, _own_folders(site, *_HEADER_PATHS, *_LIBRARY_PATHS))
    implied = [folder.parent for folder in folders if folder.name in ("include", "lib", "lib64")]
    return named or implied


def _for_cmake(site: Site) -> Site:
    """Show CMake the folders of any other name, since it reads none of the compiler's paths."""
    paths = {
        "CMAKE_INCLUDE_PATH": _own_folders(site, *_HEADER_PATHS),
        "CMAKE_LIBRARY_PATH": _own_folders(site, *_LIBRARY_PATHS),
    }
    return Site(paths={name: folders for name, folders in paths.items() if folders})


def _own_folders(site: Site, *variables: str) -> tuple[str, ...]:
    """List the folders in these search paths, without those that are searched anyway."""
    folders = _unique(*(folder for name in variables for folder in site.paths.get(name, ())))
    return tuple(
        folder
        for folder in folders
        if folder.startswith("/") and not _SYSTEM_FOLDER.fullmatch(os.path.realpath(folder))
    )


def _prefix_site(prefixes: list[Path]) -> Site:
    own = [prefix for prefix in prefixes if prefix.resolve() not in SYSTEM_PREFIXES]
    paths = {
        name: _unique(*(str(p / part) for p in own for part in parts if (p / part).is_dir()))
        for name, parts in _BELOW_A_PREFIX.items()
    }
    return _with_folders({name: folders for name, folders in paths.items() if folders})


def _with_folders(paths: dict[str, tuple[str, ...]]) -> Site:
    named = _unique(*paths.get("PATH", ()), *paths.get("LD_LIBRARY_PATH", ()))
    return Site(paths=paths, folders=tuple(filter(os.path.isdir, named)))


def _unique(*words: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(words))
