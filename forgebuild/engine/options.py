"""The options of a build, and what they mean for a plan."""

import os
from pathlib import Path

import msgspec

from forgebuild.host.probe import require_crossable
from forgebuild.plan.develop import developing
from forgebuild.plan.plan import Plan
from forgebuild.prefix.update import require_usable
from forgebuild.sources.mirror import Mirror
from forgebuild.spec.stage import Stage
from forgebuild.system.errors import InputError
from forgebuild.system.files import real_path
from forgebuild.system.home import Home, require_plain


class BuildOptions(msgspec.Struct, frozen=True):
    prefix: str | None = None
    jobs: int | None = None
    until: str | None = None
    rebuild: tuple[str, ...] = ()
    time_limit: float | None = None
    mirror: str | None = None
    offline: bool = False
    remote: str | None = None
    local_disk: str | None = None
    no_cache: bool = False
    variant: bool = False
    develop: tuple[str, ...] = ()

    def arguments(self) -> list[str]:
        """Return the options as they would be typed."""
        words = []
        for name, value in msgspec.structs.asdict(self).items():
            option = f"--{name.replace('_', '-')}"
            if not value:
                continue
            if value is True:
                words.append(option)
            elif name == "time_limit":
                words.append(f"{option}={f'{value:.1f}'.removesuffix('.0')}s")
            elif isinstance(value, tuple):
                words += [f"{option}={each}" for each in value]
            else:
                words.append(f"{option}={value}")
        return words

    def folder(self, plan: Plan) -> Path:
        suffix = f"-{plan.profile.variant}" if self.variant else ""
        return real_path(f"{Path(self.prefix or f'install/{plan.name}')}{suffix}")

    def shared_folders(self, plan: Plan) -> list[Path]:
        """Return the folders outside the state folder that a batch job must reach."""
        return [self.folder(plan), *([real_path(self.mirror)] if self.mirror else [])]

    def with_working_folders(self, plan: Plan) -> Plan:
        """Return the plan in which the stages of --develop come from the user's folders."""
        if not self.develop:
            return plan
        if not plan.pip:
            return developing(plan, self.develop)
        from forgebuild.pip.planning import developing_packages  # Most stacks have no pip list.

        return developing_packages(plan, self.develop)

    def open_mirror(self) -> Mirror | None:
        return Mirror.open(real_path(self.mirror)) if self.mirror else None

    def open_local_disk(self) -> Path | None:
        if not self.local_disk:
            return None
        folder = real_path(os.path.expandvars(self.local_disk))
        require_plain("the local disk", folder, "Give another, or set the variable that it names.")
        return folder

    def stages(self, plan: Plan) -> list[Stage]:
        """Return the stages to build. A name that waits for the lock of a pip list is skipped."""
        until = None if plan.awaits(self.until or "") else self.until
        goals = [plan.stage(until).name] if until else plan.wanted
        stages = plan.closure(goals, with_build_only=True)
        for name in self.rebuild:
            if not plan.awaits(name) and plan.stage(name) not in stages:
                raise InputError(f"--until {self.until} does not reach {name}", "Leave one out.")
        require_crossable(plan.profile, stages)
        return stages


def check_options(options: BuildOptions, plan: Plan, home: Home) -> None:
    """Refuse options that cannot be obeyed, before anything is done."""
    options.stages(plan)
    if options.until:
        return
    prefix = options.folder(plan)
    if prefix.is_relative_to(home.root) or home.root.is_relative_to(prefix):
        raise InputError(
            f"the prefix {prefix} and the state folder {home.root} overlap",
            "Choose another --prefix, or set FORGEBUILD_HOME.",
        )
    require_usable(prefix)
