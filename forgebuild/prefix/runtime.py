"""What a prefix needs in order to run: the facts behind `activate` and the modulefile."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec

from forgebuild.host.probe import Host
from forgebuild.host.site import Site
from forgebuild.plan.builders.search_paths import search_paths
from forgebuild.plan.toolchain import cpus
from forgebuild.plan.toolchain.families import FAMILIES
from forgebuild.prefix import relocate
from forgebuild.spec.fields import RunSettings
from forgebuild.spec.profile import Profile
from forgebuild.spec.stage import Stage
from forgebuild.system.errors import InputError
from forgebuild.system.secrets import is_secret
from forgebuild.system.trees import folders_of

PREFIX = re.compile(r"\$PREFIX\b|\$\{PREFIX\}")
_FOR_BUILDING = re.compile(r"(MPI)?(CC|CXX|FC)|[A-Z]*FLAGS|PYTHONHOME")


class Setting(msgspec.Struct, frozen=True):
    name: str
    how: Literal["set", "default", "prepend"]
    value: str  # Plain text, except for `$PREFIX`.

    @property
    def is_for_own_mpi(self) -> bool:
        """Tell whether it gives way to the MPI that FORGEBUILD_MPI names."""
        return self.value.startswith("$PREFIX/opt/openmpi/")


class Runtime(msgspec.Struct, frozen=True):
    settings: tuple[Setting, ...]
    arch: str
    cpu: str = ""  # Empty if nothing is tuned for one.
    cpu_features: tuple[str, ...] = ()
    compiler_root: str = ""
    stack_limit_kb: int | None = None
    modules: tuple[str, ...] = ()  # The site's, whose settings are among the above.
    site_folders: tuple[str, ...] = ()  # Outside the prefix, with programs or libraries for it.

    def effects(self) -> dict[str, object]:
        """Return what can change a check's result, with the version of the rules for traces."""
        fields = msgspec.structs.asdict(self) | {"relocation": relocate.VERSION}
        return {name: fields[name] for name in fields.keys() - {"modules", "site_folders"}}

    @property
    def has_own_mpi(self) -> bool:
        return any(setting.is_for_own_mpi for setting in self.settings)

    @property
    def wrong_cpu_warning(self) -> str:
        return f"warning: this is built for {self.cpu or self.arch}"

    @property
    def needed_folders(self) -> dict[str, str]:
        """Each folder of the site's that must exist, with what to say if it does not."""
        origin = (
            f" (it was built with the modules {' '.join(self.modules)})" if self.modules else ""
        )
        warnings = {
            folder: f"warning: a folder that this needs is gone: {folder}{origin}"
            for folder in self.site_folders
        }
        if root := self.compiler_root:
            others = {name: text for name, text in warnings.items() if not name.startswith(root)}
            return {root: f"warning: the compiler release that this needs is gone: {root}"} | others
        return warnings


_SEARCH_PATHS = (
    Setting("PATH", "prepend", "$PREFIX/bin"),
    Setting("PKG_CONFIG_PATH", "prepend", "$PREFIX/lib/pkgconfig:$PREFIX/share/pkgconfig"),
    Setting("CMAKE_PREFIX_PATH", "prepend", "$PREFIX"),
)


def runtime_of(stages: list[Stage], profile: Profile, host: Host) -> Runtime:
    site = _site_of(stages, host)
    own = list(_settings([*(stage.activate for stage in stages), profile.activate]))
    if secret := next((each.name for each in own if is_secret(each.name, each.value)), None):
        raise InputError(
            f"[activate] would put a secret, {secret}, in every copy of the prefix",
            "Set it in your shell instead, or give the path of a file that holds it.",
        )
    cpu = host.machine.cpu if any("cpu" in host.facts(stage) for stage in stages) else ""
    return Runtime(
        settings=(*_site_settings(site, {*profile.env, *profile.probed}), *_SEARCH_PATHS, *own),
        arch=host.machine.arch,
        cpu=cpu,
        cpu_features=cpus.features(cpu) if cpu else (),
        compiler_root=host.compiler.root,
        stack_limit_kb=profile.stack_limit_kb,
        modules=site.modules,
        site_folders=site.folders,
    )


def for_files(runtime: Runtime, names: Iterable[str]) -> Runtime:
    """Return the runtime with the search paths that only some prefixes need, such as `lib64`."""
    found = search_paths(folders_of(names))
    added = (Setting(variable, "prepend", f"$PREFIX/{folder}") for variable, folder in found)
    return msgspec.structs.replace(runtime, settings=(*runtime.settings, *added))


def _site_of(stages: list[Stage], host: Host) -> Site:
    """Return all that these stages need of the site when they run."""
    site = Site(paths={"LD_LIBRARY_PATH": host.library_folders}, folders=host.library_folders)
    if root := host.compiler.root:
        libraries = f"{root}/{FAMILIES[host.compiler.family].LIBRARY_FOLDER}"
        site = site.plus(Site(paths={"PATH": (f"{root}/bin",), "LD_LIBRARY_PATH": (libraries,)}))
    externals = (name for s in stages for name, each in s.externals.items() if each.at_run_time)
    return site.plus(host.site_with(dict.fromkeys(externals)))


def _site_settings(site: Site, overridden: set[str]) -> Iterator[Setting]:
    """Repeat what the modules did, so that a prefix needs no module command and no MODULEPATH."""
    for name, value in site.variables.items():
        if not (name in overridden or _FOR_BUILDING.fullmatch(name) or is_secret(name, value)):
            yield Setting(name, "set", value)
    for name, folders in sorted(site.paths.items()):
        if folders:
            yield Setting(name, "prepend", ":".join(folders))


def _settings(tables: Iterable[RunSettings]) -> Iterator[Setting]:
    """Merge the tables. Every prepend counts, and otherwise the last word on a variable stands."""
    single = {}
    for name, value in (pair for table in tables for pair in table.items()):
        if isinstance(value, str):
            single[name] = Setting(name, "set", value)
        elif value.default is not None:
            single[name] = Setting(name, "default", value.default)
        else:
            yield Setting(name, "prepend", value.prepend or "")
    yield from single.values()
