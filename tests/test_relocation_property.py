"""Generated scripts, `.pc` files and CMake files give the same answers after relocation and a move.

The real shells, pkg-config and CMake give the answers, first in the work folder and then in the
copy. A file may instead be left with a trace, but few are. FORGEBUILD_TEST_SCALE multiplies
the number of files.
"""

import os
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.project import need

from forgebuild.prefix.relocate.traces import find_traces, membership
from forgebuild.prefix.relocate.tree import relocate_tree
from forgebuild.system.trees import scan

# `@P@` is the prefix, `WORD` a word from this list, and `BODY` more statements.
SHELL_WORDS = [
    *("@P@", "@P@/lib", '"@P@/lib"', "'@P@/lib'", "-I@P@/a:@P@/b", "x'y'@P@\"/z\"", "plain"),
    *('"it\'s @P@"', "'say \"@P@\"'", '"a \\" @P@"', "\\'@P@", "'\\'@P@", "a#b@P@", '"# @P@"'),
    *("${unset:-@P@/d}", '"${unset:-@P@/d}"', '"${unset:-"@P@"}"', "${unset-'@P@'}", "$#@P@"),
    *('"${here#@P@/}"', "${here#'@P@'}", '"${unset:-it is @P@}"', '"${#PATH}" >/dev/null'),
    *('"$(show WORD)"', '"$(show WORD) @P@"', "\"`echo '@P@'`\"", "$((1 << 2))@P@"),
    *('"$(case a in a) show WORD;; esac)"', "'two\nlines @P@'", "\\\n@P@", '"$here"@P@'),
]
SHELL_STATEMENTS = [
    *("show WORD WORD", "show WORD # it's a \"comment", "# don't <<END @P@", "show '<<END' WORD"),
    *("if true; then\nBODY\nelse exit 3; fi", "for i in 1 2; do\nBODY\ndone", "(\nBODY\n)"),
    *("f() {\nBODY\n}\n(cd / && f)", "case $here in\n(done) ;;\n@P@/*)\nBODY\n;;\nesac"),
    *("cat <<END\n'@P@' \"@P@\" \\$x # @P@\n$(show WORD)\nEND", "cat <<'END'\nit's $x \"\nEND"),
    *(
        "cat <<-A - <<B\n\t@P@\n\tA\n A\n'@P@\nB",
        "false && exit 4\nshow WORD",
        "cat @P@/share/data",
    ),
    *('echo "${0##*/}"', "exec 3>&1\nshow WORD >&3", "sed -n 2p @P@/share/data", "set -u"),
]
# Sound shell that a rewriter may have to leave alone.
HARD_ENDINGS = ["cat <<'END'\n@P@\nEND", "sed -n '/^DATA/p' \"$self\"; exit\nDATA ' @P@"]
CMAKE_WORDS = [
    *("@P@", '"@P@/lib"', '"a;@P@/b"', '"\\"@P@\\" # @P@"', '"two\nlines @P@"', "[[it's]]", "x"),
    *("-I@P@/include", '"${none}@P@"', "#[[ a ) comment ]] @P@", '"(@P@"', "(@P@)"),
]
CMAKE_STATEMENTS = [
    *("show(WORD WORD)", '# @P@ "', "if(EXISTS @P@/share/data)\nBODY\nendif()"),
    *("foreach(i 1 2)\nBODY\nendforeach()", 'file(STRINGS "@P@/share/data" d)\nshow(${d})'),
]
FOLDERS = ["bin", "lib/x", "share/x/deep/er"]


def expand(text, rng, words, statements, depth=0):
    def fill(found):
        options = words if found[0] == "WORD" else statements
        options = [each for each in options if depth < 3 or not re.search("WORD|BODY", each)]
        chosen = rng.choices(options, k=1 if found[0] == "WORD" else rng.randint(1, 3))
        ending = "\n:" if found[0] == "BODY" and statements is SHELL_STATEMENTS else ""
        return expand("\n".join(chosen), rng, words, statements, depth + 1) + ending

    return re.sub("WORD|BODY", fill, text)


def shell_case(rng, name):
    """Returns the file's text, and the commands that ask for its answers by the path `@F@`."""
    shebang = rng.choice(["#!/bin/sh", "#!/usr/bin/env bash", "#!@P@/bin/dash"])
    head = f'{shebang}\n# A header.\nshow() {{ printf "[%s]" "$@"; echo; }}\n'
    head += f"here=@P@/h self=@P@/{name}"
    ending = rng.choice(HARD_ENDINGS) if rng.random() < 0.1 else "BODY"
    text = expand(f"{head}\nBODY\n{ending}\n", rng, SHELL_WORDS, SHELL_STATEMENTS)
    sourced = [[shell, "-c", ". @F@", "job"] for shell in ("bash", "dash", "zsh")]
    return text, [["@F@"], rng.choice(sourced)]


def pkg_config_case(rng, name):
    def path():
        return rng.choice(["@P@", "${prefix}", "/opt/other"]) + rng.choice(["", "/lib", "/share"])

    text = f"prefix=@P@\n# {path()}\nlibdir={path()}\nName: x\nDescription: x\nVersion: 1\n"
    text += f"Cflags: -I{path()} -DAT={path()}\nLibs: -L${{libdir}} -Wl,-rpath,{path()} -lx\n"
    return text, [
        ["pkg-config", what, "@F@"] for what in ("--cflags", "--libs", "--variable=libdir")
    ]


def cmake_case(rng, name):
    kind = rng.choice(["function", "macro"])
    text = f"BODY\n{kind}(later)\nBODY\nshow(@P@)\nend{kind}()\n"
    cmake = Path(sys.executable).with_name("cmake")
    commands = [[str(cmake), "-Dfile=@F@", "-P", "user.cmake"]]
    return expand(text, rng, CMAKE_WORDS, CMAKE_STATEMENTS), commands


CMAKE_USER = """
function(show)
  message(STATUS "${ARGV}")
endfunction()
function(load)
  include(${file})
endfunction()
load()
later()
"""


def answers(prefix, commands, folder):
    """What each prints, with the prefix and any detour by `..` taken out."""
    printed = []
    for argv, name in commands:
        argv = [word.replace("@F@", f"{prefix}/{name}") for word in argv]
        env = {"PATH": os.environ["PATH"]}
        done = subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True)
        text = re.sub(rf"{prefix}[\w/.]*", _direct, done.stdout)
        printed.append((done.returncode, text.replace(str(prefix), "PREFIX")))
    return printed


def _direct(found):
    return os.path.normpath(found[0]) if ".." in found[0] else found[0]


@pytest.mark.parametrize(
    ("case", "suffix", "count"),
    [(shell_case, "", 80), (pkg_config_case, ".pc", 20), (cmake_case, ".cmake", 20)],
)
def test_the_same_answers_before_and_after(tmp_path, case, suffix, count):
    for program in ("dash", "zsh", "pkg-config"):
        need(program)
    work = tmp_path / "work/x-0123456789ab/tree"
    prefix, moved = work / "prefix", tmp_path / "moved/copy"
    for folder in FOLDERS:
        (prefix / folder).mkdir(parents=True)
    shutil.copy(shutil.which("dash"), prefix / "bin")
    (prefix / "share/data").write_text("one\ntwo\n")
    (tmp_path / "user.cmake").write_text(CMAKE_USER)
    cases = {}
    for seed in range(count * int(os.environ.get("FORGEBUILD_TEST_SCALE", "1"))):
        rng = random.Random(seed)
        name, link = (f"{rng.choice(FOLDERS)}/{stem}{seed}{suffix}" for stem in ("file", "link"))
        text, commands = case(rng, name)
        (prefix / name).write_text(text.replace("@P@", str(prefix)))
        (prefix / name).chmod(0o755)
        (prefix / link).symlink_to(prefix / name)
        cases[name] = [(argv, rng.choice([name, link])) for argv in commands]
    before = {name: answers(prefix, commands, tmp_path) for name, commands in cases.items()}

    relocate_tree(work, prefix, list(scan(prefix)), {}, None)
    shutil.move(prefix, moved)

    exists = membership(scan(moved))
    whole = [n for n in cases if not any(t.breaks_a_copy for t in find_traces(moved, n, exists))]
    for name in whole:
        assert answers(moved, cases[name], tmp_path) == before[name], (moved / name).read_text()
    assert len(whole) > 0.8 * len(cases)
    assert sum(before[name][0][0] == 0 for name in whole) > 0.9 * len(whole)
