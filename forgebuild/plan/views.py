"""A plan written out for people: its stages as a picture, or one of them as a recipe."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
import tomlkit

from forgebuild.plan.plan import Plan
from forgebuild.spec.selection import Selection
from forgebuild.spec.stage import Archive, Folder, Repository, Source, Stage, Wheels
from forgebuild.system.secrets import without_secrets


def as_tree(plan: Plan) -> Iterator[str]:
    """Draw each stage above those that it needs. What is drawn once is later only named."""
    needed = {name for stage in plan.stages.values() for name in stage.needs}
    pending = [(name, "", "", False) for name in plan.stages if name not in needed]
    drawn = set()
    while pending:
        name, lead, indent, is_build_only = pending.pop()
        stage = plan.stages[name]
        remarks = ["to build"] if is_build_only else []
        if name in drawn and stage.needs:
            remarks.append("see above")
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
            style = " [style=dashed]" if need in stage.build_depends else ""
            yield f'    "{need}" -> "{name}"{style};'
    yield "}"


def as_recipe(selection: Selection, plan: Plan, name: str) -> str:
    """Write a stage as a recipe in which every choice is made."""
    stage = plan.stage(name)
    changers = [file.origin for file in selection.lineage if name in file.stack.recipe]
    head = [
        str(stage.recipe_file),
        *(f"changed by {origin}" for origin in changers),
        f"as resolved for {plan.name}, profile {plan.profile.name}, optimize {stage.optimize}",
    ]
    return "".join(f"# {line}\n" for line in head) + tomlkit.dumps(_written(_fields(stage)))


def _fields(stage: Stage) -> dict[str, Any]:
    main = [_source(placed.source) for placed in stage.sources if placed.dir == "."]
    return {
        "name": stage.name,
        "version": stage.version,
        "summary": stage.summary,
        "license": stage.license,
        "depends": stage.depends,
        "build_depends": stage.build_depends,
        "provides": stage.provides,
        "measure": stage.measure,
        "options": stage.options,
        "source": main[0] if main else None,
        "extra_sources": [
            {"dir": s.dir} | _source(s.source) for s in stage.sources if s.dir != "."
        ],
        "patches": [
            {"file": str(patch.path), "dir": patch.dir, "strip": patch.strip, "fuzz": patch.fuzz}
            for patch in stage.patches
        ],
        "build": stage.build,
        "requires": stage.requires,
        "feature": stage.features,
        "check": [{"run": c.run, "expect": c.expect, "files": [*c.files]} for c in stage.checks],
        "activate": stage.activate,
        "harmless_traces": stage.harmless_traces,
        "rule": stage.rules,
    }


def _source(source: Source) -> dict[str, Any]:
    match source:
        case Archive():
            return {
                "url": [without_secrets(url) for url in source.urls],
                "pypi": source.pypi,
                "debian": source.debian,
                "sha256": source.sha256,
                "tree_sha256": source.tree_sha256,
            }
        case Repository():
            return {"git": without_secrets(source.url), "ref": source.ref}
        case Folder():
            return {"path": str(source.path)}
        case Wheels():
            return {"wheels": {file.name: file.archive.sha256 for file in source.files}}
    return {}


def _written(value: object) -> Any:
    """Drop what is empty, and give shell scripts lines of their own."""
    value = msgspec.to_builtins(value)
    if isinstance(value, dict):
        items = ((key, _written(item)) for key, item in value.items())
        return {key: item for key, item in items if item not in (None, [], {})}
    if isinstance(value, list | tuple):
        return [_written(item) for item in value]
    if isinstance(value, str) and "\n" in value:
        with suppress(ValueError):  # It may hold what such a text cannot.
            return tomlkit.value(f"'''\n{value}'''")
    return value
