"""Brings the lock up to date with a stack's `pip` list, so that the plan holds its stages.

A build calls `lock_before_build`, builds that plan, and then asks `relock_after_build` whether
what was built calls for another.
"""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from forgebuild.pip.check import Installation, installed_packages
from forgebuild.pip.inputs import WHEELS_STAGE, NeedsStackPython, PipInputs, inputs_of, stage_name
from forgebuild.pip.planning import plan_with_pip_list
from forgebuild.plan.plan import Plan
from forgebuild.prefix import layout
from forgebuild.sources.fetcher import Fetcher
from forgebuild.sources.lock import Lock
from forgebuild.sources.mirror import Mirror
from forgebuild.spec.lock import LockedPackage, Resolution, read_pins
from forgebuild.spec.requirement import Entry
from forgebuild.store.store import Store
from forgebuild.system.errors import ForgeError, InputError
from forgebuild.system.events import Emit, Notice
from forgebuild.system.stop import Stop


def lock_list(
    plan: Plan, fetcher: Fetcher, emit: Emit, stop: Stop, *, update: bool = False
) -> Plan:
    """Lock the list before anything is built, and perhaps on another kind of machine."""
    if not plan.pip or (plan.pip.resolution and not update):
        return plan
    if not update:
        for pins in fetcher.lock.all_pins():
            if resolution := inputs_of(plan).covered_by(pins):  # A mirror's.
                return _locked(inputs_of(plan), resolution, fetcher, emit)
    return _resolved(inputs_of(plan), fetcher, emit, stop, update=update)


def lock_before_build(plan: Plan, fetcher: Fetcher, emit: Emit, stop: Stop) -> Plan:
    """Lock the list. If only the stack's Python can do that, return a plan of the recipes alone."""
    try:
        return lock_list(plan, fetcher, emit, stop)
    except NeedsStackPython as error:
        if plan.profile.cross:
            raise InputError(
                f"a cross build cannot resolve this pip list: {error.message}", error.hint
            ) from error
    stages = {name: stage for name, stage in plan.stages.items() if name != WHEELS_STAGE}
    return replace(plan, stages=stages, wanted=inputs_of(plan).wanted)


def relock_after_build(
    plan: Plan, store: Store, outputs: Mapping[str, str], fetcher: Fetcher, emit: Emit, stop: Stop
) -> Plan | None:
    """Return a new plan if the build has shown the lock to be wrong or missing, and else None.

    A package's source may not say all that it requires. A working folder under `--develop` is
    what the user wants, whatever version it calls itself.
    """
    inputs = inputs_of(plan)
    if not inputs.resolution:
        with TemporaryDirectory(dir=store.root.parent) as folder:
            layout.sync_layout(layout.combine(store, outputs), Path(folder), stop)
            own = Path(folder, "bin/python3")
            return _resolved(inputs, fetcher, emit, stop, python=own if own.exists() else "python3")
    if not any(package.project for package in inputs.resolution.packages):
        return None  # Wheels are what they say.

    installed = installed_packages(store, outputs)
    developed = {name for name in installed if stage_name(name) in plan.develop}
    found = Installation(inputs, inputs.resolution, installed, developed)
    misnumbered, problems, truth = found.misnumbered(), found.unmet(), found.corrected()
    reasons = [f"{p.name} {p.version} builds as version {v}" for p, v in misnumbered.items()]
    reasons += problems or found.unneeded()
    if reasons and (misnumbered or truth != inputs.resolution):
        emit(Notice("pip", f"resolving again, since {reasons[0]}"))
        again = _resolved(_below(inputs, misnumbered), fetcher, emit, stop, earlier=truth)
        if inputs_of(again).resolution != inputs.resolution:
            return again
    if problems:
        raise ForgeError(
            "\n  ".join(["the pip packages do not fit together:", *problems]),
            "Run `forgebuild fetch --update`, or choose other versions.",
        )
    if developed:
        for problem in replace(found, developed=set()).unmet():
            emit(Notice("pip", f"warning: {problem}, from --develop"))
    return None


def add_lock_to(mirror: Mirror, plan: Plan, *, update: bool) -> None:
    """Copy the list's pins to a mirror. Others may go by those there, so they stay if they fit."""
    if not (plan.pip and plan.pip.resolution):
        return
    if update or not inputs_of(plan).covered_by(read_pins(mirror.lock)):
        Lock(mirror.lock).pin_resolution(plan.name, plan.pip.arch, plan.pip.resolution)


def _below(inputs: PipInputs, misnumbered: Mapping[LockedPackage, str]) -> PipInputs:
    """Rule out each sdist that builds as another version, since pip would take an older one."""
    bounds = tuple(
        Entry(
            f"{package.file}, which builds as {built},",
            package.name,
            specifier=f"<{package.version}",
        )
        for package, built in misnumbered.items()
        if not package.address
    )
    constraints = (*inputs.pip_list.constraints, *bounds)
    return replace(inputs, pip_list=replace(inputs.pip_list, constraints=constraints))


def _resolved(
    inputs: PipInputs,
    fetcher: Fetcher,
    emit: Emit,
    stop: Stop,
    *,
    earlier: Resolution | None = None,
    python: Path | str | None = None,
    update: bool = False,
) -> Plan:
    from forgebuild.pip.resolution import resolve_list  # Most runs find their list locked.

    earlier = earlier or next(filter(None, map(inputs.earlier, fetcher.lock.all_pins())), None)
    resolution = resolve_list(inputs, earlier, fetcher, emit, stop, python=python, update=update)
    return _locked(inputs, resolution, fetcher, emit)


def _locked(inputs: PipInputs, resolution: Resolution, fetcher: Fetcher, emit: Emit) -> Plan:
    """Write the lock, and return the plan that follows from it."""
    fetcher.lock.pin_resolution(inputs.selection.name, inputs.arch, resolution)
    emit(Notice("pip", f"{len(resolution.packages)} locked in {fetcher.lock.path}"))
    plan = plan_with_pip_list(inputs.selection, inputs.target)
    if not inputs_of(plan).resolution:
        raise ForgeError("the pip list changed while it was resolved", "Run the command again.")
    return plan
