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
BASELINE = Baseline("build", frozenset(OLD_FILES), 20, sources=frozenset({"source/a.c"}))
IN_BUILD = ("patch", "configure")


def decision(*, wanted=None, files=None, gone=(), in_flight=(), baseline=None, **found):
    changed = {**OLD_FILES, "build/a.o": 30, **(files or {})}
    facts = {
        "journal": BUILDING,
        "note": Note(50, in_flight),
        "baseline": replace(BASELINE, **(baseline or {})),
        "changed": {name: time for name, time in changed.items() if name not in gone},
        "folders": {"source": 15, "build": 30},
    }
    return decide(
        Wanted(**{"identity": ME, "machine": "here", **(wanted or {})}), Found(**facts | found)
    )


def going_on(*dropped, done=IN_BUILD):
    return Continue(done, frozenset(dropped))


CONTINUES = {
    "all whole": ({}, going_on()),
    "killed on this machine": ({"journal": replace(BUILDING, machine="here")}, going_on()),
    "newer than the note": ({"files": {"build/b.o": 50}}, going_on("build/b.o")),
    "in flight": ({"in_flight": ("build/a.o",)}, going_on("build/a.o")),
    "a folder being filled": (
        {"files": {"build/out/x": 30}, "in_flight": ("build/out",)},
        going_on("build/out/x"),
    ),
    "a phony target with an old folder's name": ({"in_flight": ("source",)}, going_on()),
    "ninja's own log": ({"files": {"build/.ninja_log": 60}}, going_on()),
    "automake's placeholder": ({"files": {"source/a.Po": 60}}, going_on("source/a.Po")),
    "an archive takes its stamps along": (
        {"files": {"build/x.a": 60, "build/stamp": 30}},
        going_on("build/x.a", "build/stamp"),
    ),
    "the step removed a file": ({"gone": ["source/Makefile"]}, going_on()),
    "a folder gained a file": (
        {"files": {"build/b.o": 55}, "folders": {"source": 15, "build": 55}},
        going_on("build/b.o"),
    ),
    "ninja removed a file in its last second": (
        {"wanted": {"is_incremental": True}, "folders": {"source": 15, "build": 55}},
        going_on(),
    ),
    "in install": ({"journal": INSTALLING}, going_on(done=(*IN_BUILD, "build"))),
    "make install remade a file": (
        {
            "journal": INSTALLING,
            "wanted": {"is_plain_make": True},
            "baseline": {"step": "install"},
            "files": {"source/Makefile": 60},
        },
        going_on("source/Makefile"),
    ),
    "an incremental text rewrote its own file": (
        {
            "wanted": {"is_incremental": True},
            "baseline": {"is_own_text": True},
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
    "no note": ({"note": None}, "notes are missing"),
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
    "the same, days later, under ninja": (
        {"wanted": {"is_incremental": True}, "folders": {"source": 15, "build": 10**15}},
        "build, or",
    ),
    "an old file in flight": ({"in_flight": ("source/a.c",)}, "changed in place"),
    "a text edited the source": (
        {
            "wanted": {"is_incremental": True},
            "baseline": {"is_own_text": True},
            "files": {"source/a.c": 30},
        },
        "changed source/a.c",
    ),
    "a text edited what configure made": (
        {"baseline": {"is_own_text": True}, "files": {"source/Makefile": 30}},
        "changed source/Makefile",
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
