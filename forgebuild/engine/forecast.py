"""What a build would do with each stage, for `plan`: take it, build it or leave it, and why."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from forgebuild.engine.estimate import work_left
from forgebuild.engine.request import Request
from forgebuild.engine.state import BuildState
from forgebuild.engine.status import StageStatus, explain, stage_statuses, unknown_status
from forgebuild.sources.access import Access
from forgebuild.spec.stage import Stage
from forgebuild.stage.identity import Listings, differences
from forgebuild.store.remote.artifact import ArtifactAddress, Label, Remote, Unreachable, read_label
from forgebuild.store.store import BuildRecord
from forgebuild.system.errors import ForgeError

_MOST_COMPARED = 8  # Of a remote's builds of one stage, the newest.


class RemoteAnswer(msgspec.Struct, frozen=True):
    is_taken: bool
    reasons: tuple[str, ...]


class Forecast(msgspec.Struct, frozen=True):
    status: StageStatus
    action: str  # The state in a word or two: what would happen, where that is plainer.
    reasons: tuple[str, ...] = ()
    seconds: float | None = None  # A guess at the time that is left.
    remote: RemoteAnswer | None = None


def forecast(
    request: Request, state: BuildState | None, remote: str | None, jobs: int
) -> dict[str, Forecast]:
    """Return each stage's forecast. Of a remote, only the labels are read."""
    stages = request.plan.stages
    if not state:
        status = unknown_status(request.compiler)
        return {
            name: Forecast(status, "unknown", seconds=work_left(None, stage, jobs).seconds_on(jobs))
            for name, stage in stages.items()
        }
    found = {
        name: _locally(state, stages[name], status, jobs)
        for name, status in stage_statuses(state).items()
    }
    if not remote:
        return found
    from forgebuild.store.remote.cache import open_remote

    origin = open_remote(remote, Access.of(request.plan.profile), request.home)
    for name in [name for name in stages if name not in state.built]:
        answer, built = _ask(origin, state, stages[name])
        found[name] = replace(found[name], reasons=answer.reasons, remote=answer)
        if built:
            state = state.with_build(name, built, is_checked=False)  # Later keys need it.
            action = "take" if answer.is_taken else "done"
            found[name] = replace(found[name], action=action, seconds=0)
    return found


def _locally(state: BuildState, stage: Stage, status: StageStatus, jobs: int) -> Forecast:
    action: str = status.state
    reasons = explain(state, stage, status)
    if status.state in ("ready", "waiting"):
        action = "build"
        if status.state == "waiting" and len(reasons) > 1:
            reasons.pop()  # That it waits is plain from the order of the stages.
        if lacking := state.host.unmet(stage):
            action, reasons = "blocked", [f"the host lacks {', '.join(n.name for n in lacking)}"]
    return Forecast(status, action, tuple(reasons), work_left(state, stage, jobs).seconds_on(jobs))


def _miss(*reasons: str) -> tuple[RemoteAnswer, None]:
    return RemoteAnswer(False, reasons), None


def _ask(
    remote: Remote, state: BuildState, stage: Stage
) -> tuple[RemoteAnswer, BuildRecord | None]:
    """Return the remote's answer, with the build that would be used if there is one."""
    pins = state.known_pins(stage)
    unbuilt = [name for name in stage.needs if name not in state.built]
    if key := state.known_key(stage):
        address = ArtifactAddress(stage.name, stage.version, key)
        if stored := state.store.find(address.key):
            return RemoteAnswer(False, ("it is in the store already",)), stored
        if remote.has(address):
            try:
                label = _label(remote, address)
                signer = label.signer(state.store.trusted_keys)
            except Unreachable:
                raise
            except (ForgeError, OSError) as error:
                return _miss(f"the remote's copy is unusable: {error}")
            if changed := label.built.changed_host_files():
                return _miss(f"the remote's copy was built with another {changed[0]}")
            reason = f"signed by {signer}" if signer else "the remote has it"
            return RemoteAnswer(True, (reason,)), label.built
    ours = state.known_inputs(stage, pins)
    listings = Listings(state.home, state.store, state.fetcher)
    theirs = (label.built for label in _labels(remote, stage.name))
    compared = [differences(built, stage, ours, listings) for built in theirs]
    if not compared:
        return _miss("the remote has no build of it")
    if nearest := min(compared, key=len):
        return _miss(*(f"unlike the remote's: {difference}" for difference in nearest))
    if unbuilt:
        names = ", ".join(unbuilt)
        return _miss(f"it is taken only if {names} gives the same files as there")
    if pins is None:
        return _miss("its source is not resolved yet: `forgebuild fetch` does that")
    return _miss("the remote's build has an input that this one lacks")


def _label(remote: Remote, address: ArtifactAddress) -> Label:
    with remote.peek(address) as folder:
        return read_label(folder, address)


def _labels(remote: Remote, name: str) -> Iterator[Label]:
    for address in remote.builds_of(name)[:_MOST_COMPARED]:
        with suppress(ForgeError, OSError):
            yield _label(remote, address)
