"""A plan's stages as a picture."""

import json
from collections.abc import Iterator

from forgebuild.plan.plan import Plan


def as_tree(plan: Plan) -> Iterator[str]:
    """Each stage above those that it needs. What is drawn once is later only named."""
    needed = {name for stage in plan.stages.values() for name in stage.needs}
    pending = [(name, "", "", False) for name in plan.stages if name not in needed]
    drawn = set()
    while pending:
        name, lead, indent, is_build_only = pending.pop()
        stage = plan.stages[name]
        remarks = ["to build"] * is_build_only + ["see above"] * bool(name in drawn and stage.needs)
        yield f"{lead}{name} {stage.version}" + (f" ({', '.join(remarks)})" if remarks else "")
        below = [] if name in drawn else stage.needs[::-1]
        drawn.add(name)
        for position, need in enumerate(below):
            branch, stem = ("|-- ", "|   ") if position else ("`-- ", "    ")
            pending.append((need, indent + branch, indent + stem, need in stage.build_depends))


def as_dot(plan: Plan) -> Iterator[str]:
    yield f"digraph {json.dumps(plan.name)} {{"
    yield "    rankdir=LR; node [shape=box];"
    for name, stage in plan.stages.items():
        yield f'    "{name}" [label="{name}\\n{stage.version}"];'
        for need in stage.needs:
            yield f'    "{need}" -> "{name}"{" [style=dashed]" * (need in stage.build_depends)};'
    yield "}"
