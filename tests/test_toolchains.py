"""What `fast` means to each compiler, whether flags arrive, and cross-compiling."""

import re

import pytest
import tomli
from support import samples
from support.project import CHECKOUT, need, run

TELLS = """
    #include <float.h>
    #include <math.h>
    int flushes(void) { volatile double x = DBL_MIN; x = x / 2; return x == 0; }
    int detects(double x) { return isnan(x) && isinf(1 / (x == x ? 1.0 : 0.0)); }
"""
ASKS = """
    #include <stdio.h>
    #include <stdlib.h>
    int flushes(void), detects(double);
    int main(void) {
        int threads = 0;
        #pragma omp parallel num_threads(3) reduction(+ : threads)
        threads += flushes();
        printf("%d %d %d", flushes(), threads, detects(atof("nan")));
    }
"""


def library_and_program(project, rest=""):
    install = """
        mkdir -p "$PREFIX/bin" "$PREFIX/lib"
        $CC $CFLAGS -shared tells.c $LDFLAGS -o "$PREFIX/lib/libtells.so"
        $CC $CFLAGS -fopenmp asks.c $LDFLAGS -ltells -o "$PREFIX/bin/asks"
    """
    project.script("pkg", install, files={"tells.c": TELLS, "asks.c": ASKS}, rest=rest)


@pytest.mark.parametrize("family", ["gcc", "clang"])
@pytest.mark.parametrize("how", ["level", "literal", "capped"])
def test_fast_flushes_in_programs_and_their_threads_but_no_library_does(project, family, how):
    need(family)
    rest = {
        "literal": 'cflags = ["-Kfast"]',
        "capped": 'max_optimize = "release"\nflush_when_fast = true',
    }
    library_and_program(project, rest.get(how, ""))
    level = "release" if how == "literal" else "fast"
    prefix = project.build("pkg", "--optimize", level, "--set", f"compiler.family={family}")
    assert run(prefix / "bin/asks") == "1 3 1"
    guest = project.root / "guest"
    run("gcc", project.root / "src/pkg/asks.c", prefix / "lib/libtells.so", "-o", guest)
    assert run(guest) == "0 0 1"


@pytest.fixture
def fujitsu(project):
    root = samples.stand_in_fujitsu(project)
    settings = ("target=native", f"compiler.root={root.parent}/tcsds-*")
    return ("--profile", "fugaku", *(f"--set={setting}" for setting in settings))


@pytest.mark.parametrize(
    ("mode", "added"),
    [
        ("clang", "-ffj-no-fast-matmul -fno-finite-math-only -ffj-no-fp-relaxed -ffj-no-ilfunc"),
        ("trad", "-Knoeval -Knofp_relaxed -Knoilfunc"),
    ],
)
@pytest.mark.slow
def test_kfast_gains_the_overrides_that_the_probe_finds_it_needs(project, fujitsu, mode, added):
    library_and_program(project)
    done = project.forge("build", "pkg", *fujitsu, f"--set=compiler.mode={mode}")
    assert f"adding {added} to -Kfast" in done.stderr
    assert run(project.root / "install/pkg/bin/asks") == "1 3 1"


@pytest.mark.slow
def test_where_no_override_helps_it_stops_first_and_offers_o3(project, fujitsu):
    library_and_program(project)
    args = ("pkg", *fujitsu, "--set=env.STUBBORN=1")
    message = project.forge("build", *args, status=1).stderr
    assert "NaN or infinity is no longer detected" in message
    assert """--set 'compiler.fast=["-O3"]'""" in message
    assert not (project.home / "work").exists()
    assert run(project.build(*args, '--set=compiler.fast=["-O3"]') / "bin/asks") == "1 3 1"


def test_activate_sets_up_a_run_and_says_when_the_release_is_gone(project, fujitsu):
    newest = samples.stand_in_fujitsu(project, "tcsds-1.2.100")
    samples.note(project, "pkg", top='activate.LD_PRELOAD.prepend = "libm.so.6"')
    prefix = project.build("pkg", *fujitsu)
    show = 'echo "$OMP_NUM_THREADS $(ulimit -s) $LD_LIBRARY_PATH ${LD_PRELOAD-}"'
    script = f"set -eu; ulimit -S -s 4096; source {prefix}/activate 2>&1; {show}"
    assert run("bash", "-c", script) == f"48 8192 {newest}/lib64 libm.so.6"
    assert run("bash", "-c", script, env={"OMP_NUM_THREADS": "12"}).startswith("12 ")
    assert run("bash", "-c", f"{script}; deactivate; ulimit -s").endswith("\n4096")
    newest.rename(newest.with_name("retired"))
    assert f"is gone: {newest}" in run("bash", "-c", script)


def test_a_module_chooses_the_release_and_a_queued_build_keeps_it(project):
    need("/usr/share/lmod/lmod/libexec/lmod")
    for number in (42, 43):
        root = samples.stand_in_fujitsu(project, f"tcsds-1.2.{number}")
        project.write(f"modules/lang/{root.name}", f"#%Module\nprepend-path PATH {root}/bin\n")
    project.env |= {"MODULEPATH": str(project.root / "modules"), "HOME": str(project.root)}
    project.env |= {"MODULESHOME": "/usr/share/lmod/lmod"}
    samples.note(project, "pkg", "$FORGE_COMPILER_ROOT")
    args = ("pkg", "--profile=fugaku", "--set=target=native")
    prefix = project.build(*args, "--set=compiler.module=lang/tcsds-1.2.42")
    assert (prefix / "share/pkg").read_text().endswith("tcsds-1.2.42\n")
    assert (
        "--set=compiler.module=lang/tcsds-1.2.43"
        in project.forge("submit", *args, "--dry-run").stdout
    )
    gone = project.forge("build", *args, "--set=compiler.module=lang/tcsds-1.2.9", status=1)
    assert "cannot load the module lang/tcsds-1.2.9" in gone.stderr


def test_a_level_that_cmake_files_cancel_fails_before_the_compile(project):
    samples.units(project, "cmake")
    project.edit(
        "src/units/CMakeLists.txt",
        "install(",
        "set_source_files_properties(unit1.c PROPERTIES COMPILE_FLAGS -O1)\ninstall(",
    )
    message = project.forge("build", "units", "--optimize", "fast").stderr
    assert "warning: -O3 does not reach 1 of 7 files: unit1.c is compiled with -O1" in message
    project.edit("src/units/CMakeLists.txt", "add_exec", "add_compile_options(-O2)\nadd_exec")
    message = project.forge("build", "units", "--optimize", "fast", status=1).stderr
    assert "-O3 does not reach 7 of 7 files" in message
    assert "units: build" not in message


def test_files_that_a_recipe_holds_back_on_purpose_do_not_fail_it(project):
    samples.units(project, "cmake")
    most = " ".join(f"unit{number}.c" for number in range(1, 6))
    cold = f"set_source_files_properties({most} PROPERTIES COMPILE_FLAGS -Og)"
    project.edit("src/units/CMakeLists.txt", "install(", f"{cold}\ninstall(")
    build = ("build", "units", "--optimize=fast")
    assert "does not reach 5 of 7 files" in project.forge(*build, status=1).stderr
    said = project.forge(*build, '--set=recipe.units.build.lower_levels=["-Og"]').stderr
    assert "does not reach" not in said


@pytest.mark.parametrize("name", ["pytorch", "onednn"])
def test_a_bundled_recipe_names_each_level_that_its_cmake_files_lower_to(name):
    """Together these are most of its files, so at `fast` the stage would be refused."""
    texts = (path.read_text() for path in CHECKOUT.glob(f"recipes/{name}/cmake/*.cmake"))
    lowered = set(re.findall(r"(?:lower_level\(.*|LEVEL) (-O\w)", "".join(texts)))
    recipe = tomli.loads((CHECKOUT / f"recipes/{name}.toml").read_text())
    assert lowered == set(recipe["build"]["lower_levels"])


MESON = "project('vl', 'c')\nexecutable('vl', 'vl.c', install: true)\n"
CMAKE = samples.HELLO_CMAKE.replace("hello", "vl")
VECTOR_LENGTH = """
    #include <arm_sve.h>
    #include <float.h>
    #include <stdio.h>
    #include <greet.h>
    int main(void) {
        volatile float x = FLT_MIN;
        printf("%d bits, %g", (int)svcntb() * 8, x / 2);
    }
"""


@pytest.mark.parametrize("system", ["cmake", "meson"])
def test_a_cross_build_is_checked_under_qemu(project, system):
    need("aarch64-linux-gnu-gcc")
    need("qemu-aarch64-static")
    samples.greet(project)
    files = {"vl.c": VECTOR_LENGTH, "meson.build": MESON, "CMakeLists.txt": CMAKE}
    check = '[[check]]\nrun = "vl"\nexpect = "512 bits, 0"'
    body = f'[build]\nsystem = "{system}"\n{check}'
    project.recipe("vl", body, top='depends = ["greet"]', files=files)
    prefix = project.build("vl", "--profile", "a64fx-cross")
    assert "built for a64fx" in run("bash", "-c", f"source {prefix}/activate 2>&1")
    assert project.json("audit", prefix)["cpu"] == "a64fx"
    assert "ok          check of vl" in project.forge("verify", prefix).stdout


def test_a_library_that_large_pages_would_refuse_fails_its_stage(project):
    need("aarch64-linux-gnu-gcc")
    samples.program(project, "small", "int main(void) {}", flags="-Wl,-z,max-page-size=4096")
    message = project.forge("build", "small", "--profile", "a64fx-cross", status=1).stderr
    assert "bin/small (alignment)" in message


def test_what_cannot_be_built_here_is_refused_before_it_starts(project):
    samples.note(project, "pkg", rest="cross = false")
    message = project.forge("build", "pkg", "--profile", "a64fx-cross", status=2).stderr
    assert "cannot be cross-compiled: pkg" in message
    assert (
        "builds on aarch64" in project.forge("build", "zlib", "--profile=fugaku", status=1).stderr
    )
    assert (
        "Did you mean 'a64fx'"
        in project.forge("plan", "zlib", "--set=target=a64f", status=2).stderr
    )
    assert not project.home.exists()
