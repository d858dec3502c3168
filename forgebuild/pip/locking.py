"""Brings the lock up to date with a stack's `pip` list, so that the plan holds its stages."""

from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from forgebuild.engine.ledger import Ledger
from forgebuild.engine.request import Request, make_request
from forgebuild.pip.check import corrected, installed_packages, unmet, unneeded
from forgebuild.pip.lock import resolve_list
from forgebuild.pip.stages import stage_name
from forgebuild.pip.wheels import Interpreter, interpreter_at
from forgebuild.prefix import layout
from forgebuild.sources.fetcher import Fetcher
from forgebuild.sources.lock import Lock
from forgebuild.sources.mirror import Mirror
from forgebuild.spec.lock import Resolution, read_pins
from forgebuild.system.errors import ForgeError
from forgebuild.system.events import Emit, Notice
from forgebuild.system.stop import Stop


def lock_ahead(
    request: Request, fetcher: Fetcher, emit: Emit, stop: Stop, *, update: bool = False
) -> Request:
    """Before anything is built, and perhaps on another kind of machine."""
    inputs = request.plan.pip
    if not inputs or (inputs.resolution and not update):
        return request
    for pins in () if update else fetcher.lock.all_pins():
        if resolution := inputs.covered_by(pins):  # A mirror's.
            return _locked(request, resolution, fetcher, emit)
    return _resolved(request, fetcher, emit, stop, update=update)


def add_lock_to(mirror: Mirror, request: Request, *, update: bool) -> None:
    """Others may go by the mirror's pins, so those stay for as long as they cover the list."""
    inputs = request.plan.pip
    if inputs and inputs.resolution and (update or not inputs.covered_by(read_pins(mirror.lock))):
        Lock(mirror.lock).pin_resolution(inputs.stack, inputs.arch, inputs.resolution)


def lock_with_stack(request: Request, ledger: Ledger, emit: Emit, stop: Stop) -> Request:
    """Once the other stages are built, for a list that only their Python can resolve."""
    assert request.plan.pip
    with TemporaryDirectory(dir=request.home.root) as folder:
        outputs = ledger.outputs(request.plan.pip.wanted)
        layout.mirror(layout.combine(ledger.store, outputs), Path(folder), stop)
        own = Path(folder, "bin/python3")
        python = interpreter_at(own if own.exists() else "python3")
        return _resolved(request, ledger.fetcher, emit, stop, python=python)


def relock_if_unmet(request: Request, ledger: Ledger, emit: Emit, stop: Stop) -> Request | None:
    """None if every package has just what it requires, which its source may not have said.

    A working folder under `--develop` is what the user wants, whatever version it calls itself.
    """
    inputs = request.plan.pip
    assert inputs and inputs.resolution
    installed = installed_packages(ledger.store, ledger.outputs(request.plan.wanted))
    developed = {name for name in installed if stage_name(name) in ledger.plan.develop}
    problems = unmet(inputs, installed, developed)
    reasons = problems or unneeded(inputs, installed, developed)
    if (
        reasons
        and (truth := corrected(inputs.resolution, installed, developed)) != inputs.resolution
    ):
        emit(Notice("pip", f"resolving again, since {reasons[0]}"))
        again = _resolved(request, ledger.fetcher, emit, stop, earlier=truth)
        if again.plan.pip and again.plan.pip.resolution != inputs.resolution:
            return again
    if problems:
        raise ForgeError(
            "\n  ".join(["the pip packages do not fit together:", *problems]),
            "Run `forgebuild fetch --update`, or choose other versions.",
        )
    for problem in unmet(inputs, installed, set()) if developed else ():
        emit(Notice("pip", f"warning: {problem}, from --develop"))
    return None


def _resolved(
    request: Request,
    fetcher: Fetcher,
    emit: Emit,
    stop: Stop,
    *,
    earlier: Resolution | None = None,
    python: Interpreter | None = None,
    update: bool = False,
) -> Request:
    inputs = request.plan.pip
    assert inputs
    earlier = earlier or next(filter(None, map(inputs.earlier, fetcher.lock.all_pins())), None)
    resolution = resolve_list(inputs, earlier, fetcher, emit, stop, python=python, update=update)
    return _locked(request, resolution, fetcher, emit)


def _locked(request: Request, resolution: Resolution, fetcher: Fetcher, emit: Emit) -> Request:
    assert request.plan.pip
    fetcher.lock.pin_resolution(request.plan.name, request.plan.pip.arch, resolution)
    emit(Notice("pip", f"{len(resolution.packages)} locked in {fetcher.lock.path}"))
    again = replace(make_request(request.selection), arguments=request.arguments)
    if not (again.plan.pip and again.plan.pip.resolution):
        raise ForgeError("the pip list changed while it was resolved", "Run the command again.")
    return again
