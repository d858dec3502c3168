"""The build keys of sample stages are pinned, since a changed key voids every user's store.

Change a pin only when the stage's result really depends on something new.
"""

import hashlib
import json

import pytest
from support import samples
from support.project import Project

from forgebuild.stage import wrapper

PINNED = {
    "by-script": "75a16525bf46f4c1",
    "by-make": "b16871e8f4bbee31",
    "by-autotools": "704f4a34855203ef",
    "by-cmake": "2d0baa98a006725f",
    "by-meson": "96cd87d105a7aa0c",
    "with-everything": "25b1e4a9f7e91d2c",
}


def digest(data):
    text = json.dumps(data, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def on_any_machine(inputs):
    """The inputs with blanks for what this machine decides. The names of the blanks stay."""
    programs = ("CC", "CXX", "FC", "MPICC", "MPICXX")
    env = [(name, "" if name in programs else value) for name, value in inputs["env"]]
    return inputs | {"host": sorted(inputs["host"]), "env": env}


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    """Each sample's record in the prefix's manifest, by name."""
    project = Project(tmp_path_factory.mktemp("keys"))
    makefile = "all:\ninstall:\n\tinstall -D -m 644 Makefile $(PREFIX)/share/{}\n"
    sources = {
        "make": {"Makefile": makefile.format("make")},
        "autotools": {"configure": "#!/bin/sh\n", "Makefile": makefile.format("autotools")},
        "cmake": {
            "CMakeLists.txt": "cmake_minimum_required(VERSION 3.16)\nproject(p NONE)\n"
            "install(FILES CMakeLists.txt DESTINATION share)\n"
        },
        "meson": {"meson.build": "project('p')\ninstall_data('meson.build')\n"},
    }
    for system, files in sources.items():
        project.recipe(f"by-{system}", f'[build]\nsystem = "{system}"', files=files)
    samples.note(project, "by-script")
    project.write(
        "patches/with-everything/fix.patch", "--- a/data\n+++ b/data\n@@ -1 +1 @@\n-old\n+new\n"
    )
    project.script(
        "with-everything",
        'cp data "$PREFIX"',
        configure="true",
        build='echo "$@"',
        files={"data": "old\n"},
        top='depends = ["by-script"]\npatches = ["fix.patch"]\noptions = { threads = true }',
        rest='args = ["-x"]\nenv = { COLOUR = "blue" }',
    )
    prefix = project.build(project.stack(*PINNED), "--set", "compiler.cc=gcc")
    manifest = json.loads((prefix / ".forgebuild/manifest.json").read_text())
    return {stage["name"]: stage for stage in manifest["stages"]}


def test_the_keys_of_the_samples_are_as_pinned(stages):
    assert all(stage["key"] == digest(stage["inputs"]) for stage in stages.values())
    inputs = {name: on_any_machine(stage["inputs"]) for name, stage in stages.items()}
    found = {name: digest(each)[:16] for name, each in inputs.items()}
    assert found == PINNED, {name: inputs[name] for name in PINNED if found[name] != PINNED[name]}


def test_what_the_wrapper_runs_is_as_pinned_for_its_version(project):
    """If this changes, so may a stage's result. Then raise the version."""
    calls = project.root / "calls"
    text = f'#!/bin/sh\ncase " $* " in *" -E "*) ;; *unit*) echo "$*" >> {calls} ;; esac\ngcc "$@"'
    compiler = project.write("cc", text, 0o755)
    install = '$CC -I"$PWD" -c "$PWD/unit.c"; $CC unit.o -lm -o "$PREFIX/p"'
    project.script("pkg", install, files={"unit.c": "int main(void) { return 0; }"})
    project.build("pkg", f"--set=compiler.cc={compiler}")
    seen = calls.read_text().replace(str(project.slot("pkg") / "tree"), "TREE").splitlines()
    assert (wrapper.VERSION, seen[0]) == (
        2,
        "-ffile-prefix-map=TREE=. -ITREE/source -c TREE/source/unit.c",
    )
    assert seen[1].startswith("unit.o -lm -o TREE/prefix/p -LTREE/")
