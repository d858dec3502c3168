"""Features that configure must find, early trials, and patches that are tried ahead."""

import pytest
from support import samples
from support.project import CHECKOUT, need, run

LAPACK = """
    [[feature]]
    name = "LAPACK"
    found = 'Found .* LAPACK'
    hint = "Install it."
"""


def test_a_dropped_feature_fails_before_the_compile_with_the_line_that_says_so(project):
    said = project.write("said", "-- Found MPI\n-- Not using LAPACK.\n")
    steps = {"configure": f"cat {said}", "build": f"touch {project.root}/compiled"}
    samples.note(project, "pkg", rest=LAPACK, **steps)
    for _ in range(2):  # A configure step that ended well is no reason to go on the next time.
        message = project.forge("build", "pkg", status=1).stderr
        assert "configure did not find LAPACK" in message
        assert "> -- Not using LAPACK." in message and "Install it." in message
    assert not (project.root / "compiled").exists()
    said.write_text("-- Found a library with LAPACK")
    project.build("pkg")


@pytest.mark.parametrize("after", ["configure", "build"])
def test_a_feature_can_be_read_from_a_file_of_the_work_tree(project, after):
    feature = f"""
        [[feature]]
        name = "threads"
        file = "source/*.h"
        found = 'HAVE_PTHREAD 1'
        about = 'PTHREAD'
        after = "{after}"
    """
    samples.note(project, "pkg", rest=feature, **{after: "echo '#undef HAVE_PTHREAD' > config.h"})
    assert "> #undef HAVE_PTHREAD" in project.forge("build", "pkg", status=1).stderr
    project.edit("recipes/pkg.toml", "#undef HAVE_PTHREAD", "#define HAVE_PTHREAD 1")
    project.build("pkg")


def test_a_stage_that_was_built_does_not_satisfy_a_feature_added_later(project):
    samples.note(project, "pkg", configure="echo Not using LAPACK")
    project.build("pkg")
    samples.note(project, "pkg", configure="echo Not using LAPACK", rest=LAPACK)
    project.forge("build", "pkg", status=1)


def test_a_feature_with_a_bad_pattern_is_a_mistake_in_the_recipe(project):
    samples.note(project, "pkg", rest=LAPACK.replace("Found .*", "Found ("))
    assert "is no regular expression" in project.forge("plan", "pkg", status=2).stderr


def with_trial(project, trial):
    samples.note(project, "first")
    top = f"""
        depends = ["first"]
        requires = [{{ name = "Gears", program = "sh", hint = "Buy.", early_trial = {trial} }}]
    """
    samples.note(project, "pkg", top=top)


def test_a_later_stages_trial_stops_the_build_before_the_first_stage(project):
    with_trial(project, '{ run = "sh turn.sh", files = ["turn.sh"], hint = "Oil." }')
    assert "the file 'turn.sh' is missing" in project.forge("plan", "pkg", status=2).stderr
    project.write("recipes/pkg/turn.sh", """echo "it's $((6 * 7)) %s" >&2; false""")
    message = project.forge("build", "pkg", status=1).stderr
    assert "Gears: it's 42 %s" in message and "Oil." in message
    assert project.states("pkg")["first"] != "done"
    project.forge("doctor", "pkg", status=1)
    project.build("pkg", "--until=first")


def test_a_trial_that_only_warns_lets_the_build_go_on(project):
    with_trial(project, '{ run = "echo worn >&2; false", warns_only = true }')
    assert "warning: Gears: worn" in project.forge("build", "pkg").stderr
    assert "warning: Gears: worn" in project.forge("doctor", "pkg").stdout


def test_doctor_names_a_host_library_that_brings_a_second_openmp_runtime(project):
    need("clang")
    source = project.write("host/dnnl.c", "void work(void) {\n#pragma omp parallel\n;\n}")
    project.write("host/dnnl.hpp", "")
    run("gcc", "-fopenmp", "-fPIC", "-shared", source, "-o", source.with_name("libdnnl.so"))
    samples.note(project, "pkg", top='depends = ["onednn"]')
    host = source.parent
    args = (
        project.stack("pkg", rest='from_host = ["onednn"]'),
        f'--set=compiler.cflags=["-I{host}"]',
        f'--set=compiler.ldflags=["-L{host}", "-Wl,-rpath,{host}"]',
    )
    said = project.forge("doctor", *args, "--set=compiler.cc=clang").stdout
    assert "two OpenMP runtimes are loaded: libgomp.so.1 and libomp.so" in said
    assert "OpenMP" not in project.forge("doctor", *args, "--set=compiler.cc=gcc").stdout


def test_a_compiler_newer_than_any_that_was_tried_gets_a_warning(project):
    top = (CHECKOUT / "recipes/pytorch/1.13.toml").read_text().partition("[[requires]]")[2]
    samples.note(project, "pkg", rest="[[requires]]" + top.partition("\n[[")[0])
    assert "nothing newer" not in project.forge("doctor", "pkg").stdout
    boasts = '#!/bin/sh\n[ "$1" != -E ] || set -- -U__GNUC__ -D__GNUC__=99 "$@"\nexec g++ "$@"'
    future = project.write("future++", boasts, 0o755)
    assert "nothing newer" in project.forge("doctor", "pkg", f"--set=compiler.cxx={future}").stdout


def test_a_later_stages_patch_that_does_not_fit_stops_the_build_at_once(project):
    samples.note(project, "first")
    top = 'depends = ["first"]\npatches = ["two.patch"]'
    samples.note(project, "pkg", top=top, files={"count": "one\n"})
    project.write("patches/pkg/two.patch", "--- a/count\n+++ b/count\n@@ -1 +1 @@\n-zero\n+two\n")
    message = project.forge("build", "pkg", status=1).stderr
    assert "pkg: patch failed" in message and "two.patch" in message
    assert project.states("pkg")["first"] != "done"
    project.edit("patches/pkg/two.patch", "zero", "one")
    project.build("pkg")
