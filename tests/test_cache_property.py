"""Whatever the files and flags, a compile leaves the same with the cache as with --no-cache.

A seeded walk changes one thing at a time, and compiles after each change. The whole walk runs in
one tree to fill the cache, and then in another tree with it and without it. Objects, other
outputs, messages and exit statuses must agree. $TEST_CACHE_ROUNDS asks for a longer walk.
"""

import os
import random
import shlex

import pytest
from support.project import need, snapshot

SEED = 20270102
ROUNDS = int(os.environ.get("TEST_CACHE_ROUNDS", "1"))

UNIT = """\
#include "config.h"
#include <table.d>
#include "{absolute}"
#if __has_include("optional.h")
int has_optional = 1;
#endif
#pragma pack(push, ALIGN)
struct packed {{ char a; int b; }};
#pragma pack(pop)
int size = sizeof(struct packed), table = TABLE, from_header = FROM_HEADER;
const char *file = __FILE__;
int f(int a) {{ switch (a) {{ case 1: a++;
{comment}
case 2: a++; }} return {spacing}a * a; }}
{extra}
"""
# The walk starts at each choice's first value.
CHOICES = {
    "language": ("c", "cpp"),
    "align": ("#define ALIGN 1", "#define ALIGN 4", "#define ALIGN WIDTH"),
    "macro": ("-DWIDTH=1", "-DWIDTH=2"),
    "hiding": ("", "#define TABLE 2"),
    "optional": ("", "\n"),
    "comment": ("/* fall through */", "/* and on */"),
    "spacing": ("", "   "),
    "included": ("int included = 1;", "int included = 2;", "static int unused;"),
    "header": ("#define FROM_HEADER 1", "#define FROM_HEADER 2"),
    "precompile": (False, True),
    "data": (".byte 1\n", ".byte 2\n"),
    "extra": (
        "",
        '__asm__(".INCBIN \\"data\\"");',
        '__asm__(".inc" "lude "\n"\\"data\\"");',
        "const char *made = __TIMESTAMP__;",
        "#warning look",
        "#ifdef __cplusplus\ntemplate <class T> const char *name(T) { return __PRETTY_FUNCTION__; }"
        "\nconst char *lambda() { return name([] {}); }\n#endif",
    ),
    "time": ("2020-01-01", "2021-01-01"),
    "warnings": ("-Wall", "-Wall -Wextra -Werror -Wno-unknown-pragmas -Wno-pragmas", "-w"),
    "code": ("-O1", "-O0 -g", "-O0 -g3", "-O0 -fsanitize=undefined", "-O2 -march=native"),
    "outputs": (
        "-MD",
        "-MMD -MP -MF out/rules -MT target",
        "-Wp,-MD,out/rules",
        "-fstack-usage",
        "-save-temps=obj",
        "-Wa,-aln=out/listing",
    ),
}


# These change how a unit is cached, but not whether it is. So they stay as the walk leaves them.
LASTING = ("language", "precompile", "align", "header", "included", "spacing")
# Under the first, a change in one of the others shows.
SHOWS = {"extra": ("data", "time"), "warnings": ("comment",), "align": ("macro",)}


def walk(dice, rounds):
    """Yield states that differ in one choice from one before, so that near twins meet."""
    state = {name: values[0] for name, values in CHOICES.items()}
    yield state
    changes = [(name, value) for name, values in CHOICES.items() for value in values[1:]]
    for _ in range(rounds):
        for name, value in dice.sample(changes, len(changes)):
            changed = state | {name: CHOICES[name][0] if state[name] == value else value}
            yield changed
            if name in SHOWS:
                yield changed | {other: CHOICES[other][1] for other in SHOWS[name]}
            if name in LASTING:
                state = changed


def step_script(number, state):
    source = f"unit.{state['language']}"
    files = {
        source: UNIT.format(absolute="@HERE@/included.h", **state),
        "config.h": state["align"],
        "included.h": state["included"],
        "all.h": state["header"],
        "stock/table.d": "#define TABLE 1",
        "own/table.d": state["hiding"],
        "optional.h": state["optional"],
        "data": state["data"],
    }
    lines = ["rm -rf case; mkdir -p case/{own,stock,out}; cd case"]
    for name, text in files.items():
        if text:
            lines.append(f'text={shlex.quote(text)}; echo "${{text/@HERE@/$PWD}}" > {name}')
    compiler = "$CC" if state["language"] == "c" else "$CXX"
    flags = f'{state["code"]} {state["macro"]} -Iown -I"$PWD/stock"'
    if state["precompile"]:
        kind = "c-header" if state["language"] == "c" else "c++-header"
        lines.append(f"{compiler} {flags} -x {kind} all.h -o all.h.gch")
    unit = f'{state["warnings"]} {state["outputs"]} -include all.h -c "$PWD/{source}" -o out/unit.o'
    lines += [
        f"touch -d {state['time']} {source}",
        f"{compiler} {flags} {unit} 2> out/messages || echo $? > out/status",
        f"mv out $RESULTS/{number}; cd ..",
    ]
    return "\n".join(lines)


@pytest.mark.parametrize("compiler", ["gcc", pytest.param("clang", marks=pytest.mark.slow)])
def test_the_cache_agrees_with_the_compiler(project, compiler):
    need("ccache")
    need(compiler)
    states = list(walk(random.Random(f"{SEED} {compiler}"), ROUNDS))
    script = "\n".join(step_script(number, state) for number, state in enumerate(states))
    project.script("pkg", 'bash -e walk.sh; touch "$PREFIX/done"', files={"walk.sh": script})
    results = project.root / "results"

    def outcome(run, disk, *more):
        results.mkdir()
        project.write("src/pkg/run", run)
        args = (f"--set=compiler.cc={compiler}", f"--set=env.RESULTS={results}")
        said = project.forge("build", "pkg", *args, "--local-disk", disk, *more).stderr
        return snapshot(results.rename(project.root / run)), said

    outcome("filling", "aaa")
    with_cache, said = outcome("cached", "bbb")
    without, _ = outcome("plain", "bbb", "--no-cache")
    differing = {name for name in with_cache | without if with_cache.get(name) != without.get(name)}
    assert not {name: states[int(name.split("/")[0])] for name in differing}
    hits = int(said.partition(" from the cache")[0].rpartition(" ")[2])
    assert hits > len(states) / 3
