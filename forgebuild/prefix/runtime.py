"""What a prefix needs in order to run: the facts behind `activate` and the modulefile."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec

from forgebuild.host.probe import Host
from forgebuild.spec.fields import RunSettings
from forgebuild.spec.profile import Profile
from forgebuild.spec.stage import Stage
from forgebuild.toolchain import cpus
from forgebuild.toolchain.families import FAMILIES

PREFIX = re.compile(r"\$PREFIX\b|\$\{PREFIX\}")


class Setting(msgspec.Struct, frozen=True):
    name: str
    how: Literal["set", "default", "prepend"]
    value: str  # Plain text, except for `$PREFIX`.


class Runtime(msgspec.Struct, frozen=True):
    settings: tuple[Setting, ...]
    arch: str
    cpu: str = ""  # Empty if nothing is tuned for one.
    cpu_features: tuple[str, ...] = ()
    compiler_root: str = ""
    stack_limit_kb: int | None = None

    @property
    def wrong_cpu_warning(self) -> str:
        return f"warning: this is built for {self.cpu or self.arch}"

    @property
    def lost_compiler_warning(self) -> str:
        return f"warning: the compiler release that this needs is gone: {self.compiler_root}"


_SEARCH_PATHS = (
    Setting("PATH", "prepend", "$PREFIX/bin"),
    Setting("PKG_CONFIG_PATH", "prepend", "$PREFIX/lib/pkgconfig:$PREFIX/share/pkgconfig"),
    Setting("CMAKE_PREFIX_PATH", "prepend", "$PREFIX"),
)


def runtime_of(stages: list[Stage], profile: Profile, host: Host) -> Runtime:
    root, libraries = host.compiler.root, FAMILIES[host.compiler.family].LIBRARY_FOLDER
    of_compiler = (
        Setting("PATH", "prepend", f"{root}/bin"),
        Setting("LD_LIBRARY_PATH", "prepend", f"{root}/{libraries}"),
    )
    own = _settings([*(stage.activate for stage in stages), profile.activate])
    cpu = host.machine.cpu if any("cpu" in host.facts(stage) for stage in stages) else ""
    return Runtime(
        settings=(*(of_compiler if root else ()), *_SEARCH_PATHS, *own),
        arch=host.machine.arch,
        cpu=cpu,
        cpu_features=cpus.features(cpu) if cpu else (),
        compiler_root=root,
        stack_limit_kb=profile.stack_limit_kb,
    )


def _settings(tables: Iterable[RunSettings]) -> Iterator[Setting]:
    """Every table's prepend counts. Otherwise the last word on a variable stands."""
    single = {}
    for name, value in (pair for table in tables for pair in table.items()):
        if isinstance(value, str):
            single[name] = Setting(name, "set", value)
        elif value.default is not None:
            single[name] = Setting(name, "default", value.default)
        else:
            yield Setting(name, "prepend", value.prepend or "")
    yield from single.values()
