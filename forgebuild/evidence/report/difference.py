"""What changed between two builds."""

import msgspec

from forgebuild.plan.changes import changes
from forgebuild.prefix.manifest import Manifest, StageRecord
from forgebuild.system.errors import Damaged
from forgebuild.system.files import data_digest

_WHOLE = ("stack", "profile", "optimize", "blas", "accelerator", "compiler")


class Change(msgspec.Struct, frozen=True):
    subject: str
    text: str


def differences(old: Manifest, new: Manifest) -> list[Change]:
    found = [
        Change(name, f"from {getattr(old, name)} to {getattr(new, name)}")
        for name in _WHOLE
        if getattr(old, name) != getattr(new, name)
    ]
    if old.runtime != new.runtime:
        found.append(Change("activate", "its settings or its CPU changed"))
    then, now = ({stage.name: stage for stage in side.stages} for side in (old, new))
    for name in {**now, **then}:
        if name not in then:
            found.append(Change(name, f"added, at {now[name].version}"))
        elif name not in now:
            found.append(Change(name, f"removed; it was {then[name].version}"))
        else:
            found += [Change(name, text) for text in _of_stage(then[name], now[name])]
    return found


def _of_stage(old: StageRecord, new: StageRecord) -> list[str]:
    for stage in (old, new):
        if data_digest(stage.inputs) != stage.key:
            raise Damaged(
                f"a manifest is damaged: {stage.name}'s inputs do not match its key",
                "Build or copy that prefix again.",
            )
    names = ([patch.name for patch in stage.patches] for stage in (old, new))
    texts = changes(old.inputs, new.inputs, *names)
    if old.license != new.license:
        texts.append(f"licence changed from {old.license} to {new.license}")
    then, now = old.python_packages, new.python_packages
    texts += [
        f"package {name} changed from {then.get(name, 'none')} to {now.get(name, 'none')}"
        for name in {**then, **now}
        if then.get(name) != now.get(name) and len({**then, **now}) > 1
    ]
    if count := sum(
        old.files.get(name) != new.files.get(name) for name in {*old.files, *new.files}
    ):
        texts.append(f"{count} of its files differ{'s' * (count == 1)}")
    return texts
