"""The table of what a slot may hold, and whether its tree may then continue."""

import pytest
from msgspec.structs import replace

from forgebuild.stage.workdir.inflight import Baseline, Note
from forgebuild.stage.workdir.journal import Identity, Journal
from forgebuild.stage.workdir.resume import Continue, Found, Fresh, Wanted, decide

# The source came at time 10, the step began at 20, and the last note is from 50.
ME = Identity("key", "/slot", 1000)
BUILDING = Journal(ME, {"patch": "done", "configure": "done", "build": "started"}, True)
INSTALLING = replace(BUILDING, steps={**BUILDING.steps, "build": "done", "install": "started"})
STORED = replace(INSTALLING, steps={**INSTALLING.steps, "install": "done", "relocate": "done"})
OLD_FILES = {"source/a.c": 10, "source/Makefile": 15, "source/a.Po": 15, "build/.ninja_log": 15}
BASELINE = Baseline("build", 20, frozenset(OLD_FILES), sources=frozenset({"source/a.c"}))
IN_BUILD = ("patch", "configure")
UNCACHED = {"units_in_cache": 0}
NINJA = {"is_incremental": True}


def decision(*, wanted=None, files=None, gone=(), note=None, baseline=None, targets=(), **found):
    files = {**OLD_FILES, "build/a.o": 30, **(files or {})}
    facts = {
        "journal": BUILDING,
        "note": replace(Note(50, busy_since=40), **(note or {})),
        "baseline": replace(BASELINE, **(baseline or {})),
        "files": {name: time for name, time in files.items() if name not in gone},
        "folders": {"source": 15, "build": 30},
        "targets": frozenset({"build/a.o", *targets}),
        "units_in_cache": 9,
    }
    if not found.pop("has_note", True):
        facts["note"] = None
    usual = {"identity": ME, "machine": "here", "uses_cache": True}
    return decide(Wanted(**usual | (wanted or {})), Found(**facts | found))


def going_on(*dropped, done=IN_BUILD):
    return Continue(done, frozenset(dropped))


CONTINUES = {
    "all whole": ({}, going_on()),
    "killed on this machine": ({"journal": replace(BUILDING, machine="here")}, going_on()),
    "newer than the note": ({"files": {"build/b.o": 50}}, going_on("build/b.o")),
    "in flight": ({"note": {"in_flight": ("build/a.o",)}}, going_on("build/a.o")),
    "compiled beside a running command": ({"files": {"build/a.o": 45}}, going_on()),
    "a target that a running command may have changed": (
        {"files": {"build/x": 45, "build/y": 35}, "targets": ["build/x", "build/y"]},
        going_on("build/x"),
    ),
    "a target, after a phony rule": (
        {"files": {"build/y": 35}, "targets": ["build/y"], "ran_phony_rule": True},
        going_on("build/y"),
    ),
    "a script's own object": (
        {"files": {"build/b.o": 30}, "baseline": {"is_script": True}},
        going_on("build/b.o"),
    ),
    "a phony target with an old folder's name": ({"note": {"in_flight": ("source",)}}, going_on()),
    "ninja's own log": ({"files": {"build/.ninja_log": 60}}, going_on()),
    "automake's placeholder": ({"files": {"source/a.Po": 60}}, going_on("source/a.Po")),
    "written in the second in which the step began": (
        {"files": {"source/Makefile": 20}, "untouched": frozenset({"source/Makefile"})},
        going_on(),
    ),
    "no cache, and a finished rule's side effect": (
        {"files": {"build/list": 35}, **UNCACHED},
        going_on(),
    ),
    "no cache, a finished command's side effect, and a running one's output under ninja": (
        {
            "files": {"build/list": 35, "build/new": 45},
            "declared": frozenset({"build/new"}),
            "wanted": NINJA,
            **UNCACHED,
        },
        going_on("build/new"),
    ),
    "a target, after a command that ninja always runs": (
        {"files": {"build/y": 35}, "targets": ["build/y"], "always_run_since": 25, "wanted": NINJA},
        going_on("build/y"),
    ),
    "a folder gained a file": (
        {"files": {"build/b.o": 55}, "folders": {"source": 15, "build": 55}},
        going_on("build/b.o"),
    ),
    "the build cleaned up as it was stopped": (
        {"note": {"ended": 56}, "folders": {"source": 15, "build": 55}},
        going_on(),
    ),
    "ninja removed a list of dependencies": (
        {"folders": {"source": 15, "build": 30, "build/CMakeFiles/x.dir": 55}},
        going_on(),
    ),
    "between two steps": (
        {"journal": INSTALLING, "files": {"build/list": 35}},
        going_on(done=(*IN_BUILD, "build")),
    ),
    "in install": (
        {"journal": INSTALLING, "baseline": {"step": "install", "began": 35}},
        going_on(done=(*IN_BUILD, "build")),
    ),
    "a text that can run again rewrote its own file": (
        {
            "wanted": {"is_rerunnable": True},
            "baseline": {"is_script": True},
            "files": {"source/Makefile": 30},
        },
        going_on(),
    ),
}

STARTS_CLEAN = {
    "nothing there": ({"journal": Journal()}, None),
    "in configure": ({"journal": Journal(ME, {"patch": "done", "configure": "started"})}, None),
    "stored, with other inputs": (
        {"journal": STORED, "wanted": {"identity": replace(ME, key="new")}},
        None,
    ),
    "other inputs": ({"wanted": {"identity": replace(ME, key="new")}}, "inputs have changed"),
    "moved": ({"wanted": {"identity": replace(ME, path="/moved")}}, "needs /slot"),
    "another user": ({"wanted": {"identity": replace(ME, user=7)}}, "another user"),
    "other tools": ({"wanted": {"identity": replace(ME, tools=("/x",))}}, "another installation"),
    "lent to a shell": ({"journal": replace(BUILDING, identity=None)}, "may hold changes"),
    "killed elsewhere": ({"journal": replace(BUILDING, machine="far")}, "another machine"),
    "no note": ({"has_note": False}, "notes are missing"),
    "installed early": ({"has_installed": True}, "before its install step"),
    "purged": (
        {"gone": ["source/a.c"], "folders": {"source": 55, "build": 30}},
        "source/a.c, or",
    ),
    "purged with its folder": (
        {"gone": ["build/.ninja_log", "build/a.o"], "folders": {"source": 15}},
        "build/.ninja_log, or",
    ),
    "a file of this step purged": ({"folders": {"source": 15, "build": 55}}, "build, or"),
    "the same, under ninja": (
        {"wanted": NINJA, "note": {"ended": 52}, "folders": {"source": 15, "build": 55}},
        "build, or",
    ),
    "an old file in flight": ({"note": {"in_flight": ("source/a.c",)}}, "changed in place"),
    "a side effect": ({"files": {"build/list": 35}}, "changed build/list"),
    "a side effect under ninja": ({"files": {"build/list": 35}, "wanted": NINJA}, "build/list"),
    "no cache, and a side effect after a command that ninja always runs": (
        {"files": {"build/list": 35}, "always_run_since": 25, "wanted": NINJA, **UNCACHED},
        "changed build/list",
    ),
    "no cache, and a running command's side effect under ninja": (
        {"files": {"build/list": 45}, "wanted": NINJA, **UNCACHED},
        "changed build/list",
    ),
    "a new folder": ({"files": {"build/gen/b.o": 35}}, "changed build/gen"),
    "a removed file": (
        {"gone": ["source/Makefile"], "folders": {"source": 35, "build": 30}},
        "changed source/Makefile",
    ),
    "no cache, and a running rule's side effect": (
        {"files": {"build/list": 45}, **UNCACHED},
        "changed build/list",
    ),
    "no cache, and a side effect of a rule that may run again": (
        {"files": {"build/list": 35, "build/x": 45}, "targets": ["build/x"], **UNCACHED},
        "changed build/list",
    ),
    "no cache, and a script's side effect": (
        {"files": {"build/list": 35}, "baseline": {"is_script": True}, "wanted": NINJA, **UNCACHED},
        "changed build/list",
    ),
    "a text that can run again edited the source": (
        {
            "wanted": {"is_rerunnable": True},
            "baseline": {"is_script": True},
            "files": {"source/a.c": 30},
        },
        "changed source/a.c",
    ),
}


@pytest.mark.parametrize("case", CONTINUES)
def test_the_tree_continues(case):
    facts, expected = CONTINUES[case]
    assert decision(**facts) == expected


@pytest.mark.parametrize("case", STARTS_CLEAN)
def test_the_stage_starts_clean(case):
    facts, reason = STARTS_CLEAN[case]
    found = decision(**facts)
    assert isinstance(found, Fresh)
    assert reason in found.reason if reason else found.reason is None
