"""The options of `build`, which `submit` takes too and hands on to its jobs."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import msgspec

from forgebuild.cli.completion import complete_stage
from forgebuild.cli.request import Request
from forgebuild.cli.text import parse_duration
from forgebuild.host.probe import require_crossable
from forgebuild.plan.plan import Plan
from forgebuild.prefix.update import require_usable
from forgebuild.sources.mirror import Mirror
from forgebuild.spec.stage import Stage
from forgebuild.system.errors import InputError
from forgebuild.system.files import real_path
from forgebuild.system.home import require_plain

_OPTIONS = (
    click.option("--prefix", metavar="DIR", help="Where it goes.  [default: install/<stack>]"),
    click.option(
        "-j",
        "--jobs",
        type=click.IntRange(1, 4096),
        metavar="N",
        help="Compile jobs, shared among the stages.  [default: what cores and memory allow]",
    ),
    click.option(
        "--until",
        metavar="STAGE",
        shell_complete=complete_stage,
        help="Build only this and what it needs; no prefix.",
    ),
    click.option(
        "--rebuild",
        metavar="STAGE",
        shell_complete=complete_stage,
        multiple=True,
        help="Build this again, from clean.",
    ),
    click.option(
        "--time-limit",
        type=parse_duration,
        metavar="90s|45m|3h|HH:MM:SS",
        help="Stop after this long, with exit status 75. For submit: of each job.",
    ),
    click.option("--mirror", metavar="DIR", help="Take sources from what `fetch --mirror` filled."),
    click.option("--offline", is_flag=True, help="Use only sources on this machine."),
    click.option("--remote", metavar="NAME|DIR", help="Take finished stages from here."),
    click.option("--local-disk", metavar="DIR", help="Compile here. $NAME is expanded in the job."),
)


def build_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


class Orders(msgspec.Struct, frozen=True):
    prefix: str | None
    jobs: int | None
    until: str | None
    rebuild: tuple[str, ...]
    time_limit: float | None
    mirror: str | None
    offline: bool
    remote: str | None
    local_disk: str | None

    def arguments(self) -> list[str]:
        """As they would be typed."""
        words = []
        for name, given in msgspec.structs.asdict(self).items():
            option = f"--{name.replace('_', '-')}"
            values: Any = given if isinstance(given, tuple) else [given] if given else []
            suffix = "s" if name == "time_limit" else ""
            words += [option if v is True else f"{option}={_plain(v)}{suffix}" for v in values]
        return words

    def folder(self, plan: Plan) -> Path:
        return real_path(self.prefix or f"install/{plan.name}")

    def open_mirror(self) -> Mirror | None:
        return Mirror.open(real_path(self.mirror)) if self.mirror else None

    def open_local_disk(self) -> Path | None:
        if not self.local_disk:
            return None
        folder = real_path(os.path.expandvars(self.local_disk))
        require_plain("the local disk", folder, "Give another, or set the variable that it names.")
        return folder

    def stages(self, request: Request) -> list[Stage]:
        """Those to build, once it is clear that the orders can be carried out."""
        plan, home = request.plan, request.home.root
        goals = [plan.stage(self.until).name] if self.until else plan.wanted
        stages = plan.closure(goals, with_build_only=True)
        for name in self.rebuild:
            if plan.stage(name) not in stages:
                raise InputError(f"--until {self.until} does not reach {name}", "Leave one out.")
        require_crossable(plan.profile, stages)
        if not self.until:
            if (prefix := self.folder(plan)).is_relative_to(home) or home.is_relative_to(prefix):
                raise InputError(
                    f"the prefix {prefix} and the state folder {home} overlap",
                    "Choose another --prefix, or set FORGEBUILD_HOME.",
                )
            require_usable(prefix)
        return stages


def _plain(value: object) -> str:
    return f"{value:.1f}".removesuffix(".0") if isinstance(value, float) else str(value)
