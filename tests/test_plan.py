"""How recipes, stacks and profiles combine."""

import json
import platform

import pytest
from support import samples
from support.project import CHECKOUT, need, run

from forgebuild.spec.document import Document

CONDITIONAL = f"""
    [options]
    loud = false
    word = "plain"

    [versions."2.0"]
    build.env.SEEN = "two"

    [[when]]
    if = {{ options = {{ loud = true }} }}
    depends = ["extra"]

    [[when]]
    if = {{ optimize = ["none", "fast"], compiler = "gcc", arch = "{platform.machine()}" }}
    build.env.SEEN = "$SEEN, unusual"

    [[when]]
    if = {{ profile = "site" }}
    build.env.SEEN = "$SEEN at the site"
"""


@pytest.mark.parametrize(
    ("args", "seen"),
    [
        (["lib"], "$SEEN plain"),
        (["lib@2.0"], "two plain"),
        (["lib", "--set", "recipe.lib.version=2.0"], "two plain"),
        (["lib@2.0", "--optimize", "none"], "two, unusual plain"),
        (["lib@2.0", "--profile", "site.toml"], "two, unusual at the site plain"),
        (["lib@2.0", "--profile", "site.toml", "--optimize", "release"], "two at the site plain"),
        (["lib@2.0", "--set", "recipe.lib.options.word=a; b"], "two a; b"),
    ],
)
def test_versions_options_and_conditions_reach_the_build(project, args, seen):
    samples.note(project, "lib", r"${SEEN-\$SEEN} $FORGE_OPTION_WORD", rest=CONDITIONAL)
    project.write("site.toml", 'name = "site"\nextends = "native"\noptimize = "fast"')
    assert (project.build(*args) / "share/lib").read_text().strip() == seen


def test_a_stack_extends_another_and_adds_to_it(project):
    samples.note(project, "lib", rest=CONDITIONAL)
    samples.note(project, "extra")
    project.write("base/base.toml", 'name = "base"\nstages = ["lib@1.0"]')
    rest = 'extends = "base/base.toml"\n[recipe.lib]\noptions = { loud = true }'
    stages = project.stages("plan", project.stack("lib@2.0", rest=rest))
    assert list(stages) == ["extra", "lib"]
    assert stages["lib"]["version"] == "2.0"
    assert stages["lib"]["detail"] == "waits for extra"
    assert not project.home.exists()


def test_a_few_lines_change_a_bundled_stack(project):
    project.write("patches/pytorch/mine.patch", "")
    rest = """
        extends = "pytorch-debian"
        pip = ["pandas==1.5.3"]
        [recipe.pytorch]
        extra_patches = ["mine.patch"]
        options = { distributed = true }
    """
    stages = project.stages("plan", project.stack(rest=rest))
    *bundled, last = stages["pytorch"]["patches"]
    assert last == "mine.patch" and "installed-fmt-and-flatbuffers.patch" in bundled
    assert "MPI" in stages["pytorch"]["requires"]
    assert {"numpy", "pytorch"} <= set(stages["pip-packages"]["depends"])


@pytest.mark.parametrize("profile", ["a64fx-llvm", "a64fx-gcc", "fugaku"])
def test_on_the_a64fx_only_clang_gets_pytorchs_patches_for_it(project, profile):
    args = (f"--profile={profile}", "--set=recipe.pytorch.options.unity=false")
    patches = project.stages("plan", "pytorch", *args)["pytorch"]["patches"]
    for patch in ("llvm-openmp.patch", "precompile-more-headers.patch"):
        assert (patch in patches) == (profile == "a64fx-llvm")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="AVX512 is x86-64's")
@pytest.mark.parametrize(
    ("stack", "args", "seen"),
    [
        ("pytorch", [], "0"),
        ("pytorch", ["--set", "recipe.pytorch.options.avx512_kernels=true"], "1"),
        ("pytorch2", [], None),  # The patch's default is on.
    ],
)
def test_avx512_kernels_are_compiled_only_where_they_would_run(project, stack, args, seen):
    assert project.stages("plan", stack, *args)["pytorch"]["env"].get("USE_ATEN_AVX512") == seen


def test_the_bundled_stacks_hold_what_they_promise(project):
    def versions(stack):
        stages = project.stages("plan", stack).values()
        return {stage["name"]: stage["version"] for stage in stages if not stage["build_only"]}

    starter = versions("starter")
    libraries = {"zlib", "bzip2", "xz", "libffi", "openssl", "sqlite"}
    libraries |= {"ncurses", "readline", "libuuid"}
    assert set(starter) == libraries | {"python", "pip", "setuptools"}
    assert starter["python"] == "3.13.5"
    assert versions("onednn") == {"onednn": "2.7"}
    assert versions("onednn@3.7.2") == {"onednn": "3.7.2"}
    upstream, debian = versions("pytorch"), versions("pytorch-debian")
    wanted = {"python": "3.9.18", "numpy": "1.22.4", "pytorch": "1.13.1", "horovod": "0.26.1"}
    assert upstream.items() >= (wanted | {"onednn": "2.7"}).items()
    assert set(debian) == set(upstream) - {"onednn"}
    assert debian["python"] == "3.9.2"
    wanted = {"python": "3.13.5", "numpy": "2.2.4", "onednn": "3.7.2", "pytorch": "2.6.0+dfsg"}
    assert versions("pytorch2-debian").items() >= wanted.items()


def test_a_copy_of_a_bundled_recipe_finds_the_files_that_it_shares(project):
    project.write("recipes/mpi4py.toml", (CHECKOUT / "recipes/mpi4py.toml").read_text())
    assert project.stages("plan", "mpi4py")["mpi4py"]["recipe"].startswith(str(project.root))


def test_no_bundled_recipe_excuses_a_whole_file():
    def excuses(data):
        if isinstance(data, dict):
            yield from data.get("harmless_traces", ())
        if isinstance(data, dict | list):
            for item in data.values() if isinstance(data, dict) else data:
                yield from excuses(item)

    documents = (Document.read(path).fields for path in (CHECKOUT / "recipes").rglob("*.toml"))
    keys = [key for fields in documents for key in excuses(fields)]
    assert keys
    assert [key for key in keys if key.partition(": ")[2] in ("", "*")] == []


def test_every_bundled_recipe_plans_at_every_version(project):
    listing = json.loads(project.forge("list", "--json").stdout)
    assert all(stack["summary"] and stack["build_time"] for stack in listing["stacks"])
    for recipe in listing["recipes"]:
        for version in set(recipe["versions"]) - {"host"}:
            request = f"{recipe['name']}@{version}"
            # Without a compiler there are no probes, which keeps this quick.
            stages = project.stages("plan", request, "--set", "compiler.cc=no-such-cc")
            assert stages[recipe["name"]]["version"] == version
            assert "compiler not probed" in stages[recipe["name"]]["detail"]


def test_a_dependency_can_choose_a_version_that_nobody_else_did(project):
    samples.note(project, "lib", top='versions."2.0" = {}')
    samples.note(project, "app", top='depends = ["lib@2.0"]')
    assert project.stages("plan", project.stack("lib", "app"))["lib"]["version"] == "2.0"


@pytest.mark.parametrize("family", ["gcc", "clang"])
@pytest.mark.parametrize(
    ("level", "cap", "macros"),
    [("none", "fast", 0), ("release", "fast", 1), ("fast", "fast", 2), ("fast", "release", 1)],
)
def test_the_level_reaches_the_compiler(project, family, level, cap, macros):
    need(family)
    program = """
        #include <stdio.h>
        int main(void) {
            int macros = 0;
        #ifdef __OPTIMIZE__
            macros++;
        #endif
        #ifdef __NO_MATH_ERRNO__
            macros++;
        #endif
            volatile double smallest_normal = 0x1p-1022;
            printf("%d %d %s", macros, smallest_normal / 2 > 0, __VERSION__);
        }
    """
    install = 'mkdir "$PREFIX/bin"; $CC $CFLAGS level.c $LDFLAGS -o "$PREFIX/bin/level"'
    project.script("level", install, files={"level.c": program}, rest=f'max_optimize = "{cap}"')
    prefix = project.build("level", "--optimize", level, "--set", f"compiler.family={family}")
    printed = run(prefix / "bin/level")
    assert printed.startswith(f"{macros} {int(macros < 2)} ")  # Only `fast` flushes denormals.
    assert ("Clang" in printed) == (family == "clang")


def test_all_that_the_host_lacks_is_reported_before_any_build(project):
    samples.note(project, "first")
    requires = """
        depends = ["first"]
        requires = [
            { name = "A", program = "no-such-program", hint = "Get A." },
            { name = "B", header = "no/such.h", hint = "Get B." },
            { name = "C", library = "nosuch", hint = "Get C." },
            { name = "D", probe = "echo too old >&2; false", hint = "Get D." },
            { name = "libm", header = "math.h", library = "m", program = "sh", hint = "Get M." },
        ]
    """
    samples.note(project, "app", top=requires)
    message = project.forge("build", "app", status=1).stderr
    assert all(f"Get {name}." in message for name in "ABCD")
    assert "too old" in message
    assert "Get M." not in message
    # Only records: which stages are still to do, and so what is required, is read from there.
    assert {path.name for path in project.home.iterdir()} == {
        "home.json",
        "hosts",
        "options",
        "roots",
        "users",
    }


def test_a_library_comes_from_the_host_and_its_version_counts(project):
    version = project.write("version", "1")
    host = f'[host]\nname = "lib"\nprobe = "cat {version}"\nhint = "Get it."'
    samples.note(project, "lib", rest=host)
    samples.note(project, "app", top='depends = ["lib"]')
    prefix = project.build("app", "--set", 'from_host=["lib"]')
    assert [path.name for path in (prefix / "share").iterdir()] == ["app"]
    stack = project.stack("app", rest='from_host = ["lib"]')
    assert project.states(stack) == {"app": "done"}
    version.write_text("2")
    assert project.states(stack) == {"app": "ready"}
