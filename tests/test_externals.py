"""Externals: what a site provides in a recipe's place, for just the stages that need it."""

import sys

import pytest
from support import modules, samples
from support.modules import activated
from support.project import need, run

HOST = '[host]\nname = "greet"\nheader = "greet.h"\nlibrary = "greet"\nhint = "Install it."'


@pytest.fixture
def stack(project):
    """`user` needs greet, `above` needs `user`, and `apart` needs neither."""
    project.script("greet", "false", rest=HOST)
    modules.user_of_the_library(project, top='depends = ["greet"]')
    samples.note(project, "above", "$(user)", top='depends = ["user"]')
    samples.note(project, "apart", "${CPATH#$PREFIX} ${GREET_ROOT-}")
    return project.stack("above", "apart")


def external(version, **where):
    return [f"--set=externals.greet.{k}={v}" for k, v in {"version": version, **where}.items()]


def test_a_folder_serves_the_stages_that_need_it_and_only_those_rebuild(project, stack):
    first, second = (modules.site_library(project, number) for number in (1, 2))
    prefix = project.build(stack, *external(1, prefix=first))
    assert activated(prefix, 'user; cat "$FORGEBUILD_PREFIX/share/above"') == "1\n1"
    assert "greet" not in (prefix / "share/apart").read_text()

    other = external(2, prefix=second)
    states = project.states(stack, *other)
    assert states["apart"] == "done" != states["user"]
    assert "external greet changed from '1' to '2'" in project.forge("why", stack, *other).stdout
    assert activated(project.build(stack, *other), "user") == "2"


@pytest.mark.parametrize(("compiler", "folder"), [("clang", "lib"), ("gcc", "lib64")])
def test_its_library_is_linked_although_the_host_has_one_of_that_name(project, compiler, folder):
    need(compiler)
    root = modules.library(project, f"apps/resolv/{folder}", "resolv", "int mine;").parent
    project.script("resolv", "false")
    files = {"a.c": "extern int mine; int main(void) { return mine; }"}
    link = '$CC a.c $LDFLAGS -lresolv -o "$PREFIX/a"; $CC a.c -lresolv -o "$PREFIX/b"'
    project.script("a", link, files=files, top='depends = ["resolv"]')
    settings = ("externals.resolv.version=1", f"externals.resolv.prefix={root}")
    prefix = project.build("a", *(f"--set={s}" for s in (*settings, f"compiler.cc={compiler}")))
    assert activated(prefix, '"$FORGEBUILD_PREFIX/a" && echo ran') == "ran"
    run(prefix / "a")
    run(prefix / "b")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_it_beats_the_systems_copy_in_probes_and_without_activate(project, compiler):
    need(compiler)
    text = 'const char *BZ2_bzlibVersion(void) { return "site"; }'
    folder = modules.library(project, "apps/bz2/lib", "bz2", text, "-Wl,-soname,libbz2.so.1")
    (folder / "libbz2.so.1").symlink_to("libbz2.so")
    project.write("apps/bz2/include/bzlib.h", "const char *BZ2_bzlibVersion(void);")
    program = "#include <stdio.h>\n#include <bzlib.h>\nint main(void) { puts(BZ2_bzlibVersion()); }"
    link = '$CC a.c $LDFLAGS -lbz2 -o "$PREFIX/a"'
    project.script("a", link, files={"a.c": program}, top='depends = ["bzip2"]')
    settings = (
        f'externals.bzip2={{version="1", prefix="{folder.parent}"}}',
        f"compiler.cc={compiler}",
    )
    assert run(project.build("a", *(f"--set={each}" for each in settings)) / "a") == "site"


@pytest.mark.parametrize("folder", ["lib", "intel64"])
def test_cmake_finds_what_a_module_written_by_hand_shows_only_the_compiler(project, folder):
    modules.with_lmod(project)
    root = modules.site_library(project, 1, {"CPATH": "include", "LD_LIBRARY_PATH": folder})
    (root / "lib").rename(root / folder)
    cmake = """
        cmake_minimum_required(VERSION 3.16)
        project(user C)
        find_library(GREET greet REQUIRED)
        add_executable(user user.c)
        target_link_libraries(user ${GREET})
        install(TARGETS user)
    """
    files = {"CMakeLists.txt": cmake, "user.c": modules.USER}
    project.recipe("user", '[build]\nsystem = "cmake"', files=files, top='depends = ["greet"]')
    assert run(project.build("user", *external(1, module="greet/1")) / "bin/user") == "1"


def test_a_modules_python_settings_are_marked_as_the_sites(project):
    """The recipe of Python has the check that its interpreter puts what is so marked last."""
    modules.with_lmod(project)
    lines = 'prepend_path("PYTHONPATH", "/apps/python2/")\nsetenv("PYTHONHOME", "/apps")'
    project.write("modules/greet/1.lua", lines)
    command = f"{sys.executable} -c pass && echo $FORGEBUILD_SITE_PYTHONPATH"
    samples.note(project, "pkg", f"$({command})", top='depends = ["greet"]')
    prefix = project.build("pkg", *external(1, module="greet/1"))
    assert (prefix / "share/pkg").read_text() == "/apps/python2\n"
    assert activated(prefix, command) == "/apps/python2"


@pytest.mark.parametrize("command", ["doctor", "build"])
@pytest.mark.parametrize(
    "asking",
    [
        'depends = ["greet@<3"]',
        'depends = ["greet"]\n[[rule]]\nany = [{ greet = "<3" }]\nreason = "No."\nremedy = "Ask."',
    ],
)
def test_rules_see_the_version_of_a_library_from_the_host(project, command, asking):
    project.script("greet", "false", rest=f'{HOST}\nversion_macros = "NUMBER NUMBER"')
    samples.note(project, "pkg", top=asking)
    stack = project.stack("pkg", rest='from_host = ["greet"]')
    for number, status in ((2, 0), (3, 1)):
        root = modules.site_library(project, number)
        flags = (f"--set=env.CPATH={root}/include", f"--set=env.LIBRARY_PATH={root}/lib")
        done = project.forge(command, stack, *flags, status=status)
    assert "Here: greet 3.3" in done.stdout + done.stderr


def test_a_module_as_spack_writes_it_serves(project, stack):
    modules.with_lmod(project)
    root = modules.site_library(project, 1, {"CMAKE_PREFIX_PATH": "."})
    prefix = project.build(stack, *external(1, module="greet/1"))
    assert activated(prefix, 'user; echo "$GREET_ROOT"') == f"1\n{root}"
    assert "greet" not in (prefix / "share/apart").read_text()


def test_one_that_only_a_build_needs_is_not_asked_of_the_prefixs_users(project):
    tool = project.write("apps/tool/bin/tool", "#!/bin/sh\necho made", 0o755)
    samples.note(project, "pkg", "$(tool)", top='build_depends = ["tool@>=3"]')
    line = f'externals.tool = {{ version = "3.1", prefix = "{tool.parents[1]}" }}'
    profile = project.write("site.toml", f'name = "site"\n{line}')
    prefix = project.build("pkg", "--profile", profile)
    assert (prefix / "share/pkg").read_text() == "made\n"
    assert "apps/tool" not in (prefix / "activate").read_text()

    older = ("--profile", profile, "--set=externals.tool.version=2.9")
    said = project.forge("plan", "pkg", *older, status=2).stderr
    assert "needs tool@>=3, but the external is tool@2.9" in said
    without = ("--profile", profile, "--set=externals.tool=false")
    assert "no recipe named 'tool'" in project.forge("plan", "pkg", *without, status=2).stderr


def test_another_copy_on_the_host_does_not_pass_for_it(project, stack):
    elsewhere = modules.site_library(project, 1)
    (empty := project.root / "apps/empty/lib").mkdir(parents=True)
    flags = (f"--set=env.CPATH={elsewhere}/include", f"--set=env.LIBRARY_PATH={elsewhere}/lib")
    said = project.forge("doctor", stack, *external(1, prefix=empty.parent), *flags, status=1)
    assert "greet.h was found, which is not of the external greet" in said.stdout


@pytest.mark.parametrize("meeting", ["pkg", "the prefix"])
def test_externals_that_load_two_releases_of_one_module_are_refused(project, meeting):
    modules.with_lmod(project)
    settings = []
    for number, name in enumerate(("left", "right"), 1):
        modules.site_library(project, number)
        project.write(f"modules/{name}/1.lua", f'load("greet/{number}")')
        settings.append(f'--set=externals.{name}={{version = "1", module = "{name}/1"}}')
    own = ["left", "right"] if meeting == "pkg" else ["left"]
    samples.note(project, "pkg", top=f"depends = {own}")
    samples.note(project, "other", top='depends = ["right"]')
    said = project.forge("build", project.stack("pkg", "other"), *settings, status=1).stderr
    assert f"{meeting} would get both of the modules greet/1 and greet/2" in said


@pytest.mark.parametrize(
    ("setting", "status", "message"),
    [
        ('zlib={version = "1"}', 2, "give a prefix, a module or both"),
        ('zlib={version = "1", prefix = "here"}', 2, "must be an absolute path"),
        ("zlib=true", 2, "needs a version"),
        ('zlib={version = "1", prefix = "/absent"}', 1, "there is no such folder"),
        ('python={version = "3.11.2", prefix = "/usr"}', 2, "python cannot be an external"),
    ],
)
def test_a_wrong_external_is_named(project, setting, status, message):
    done = project.forge("build", "starter", f"--set=externals.{setting}", status=status)
    assert message in done.stderr


def test_a_kept_variable_of_its_module_reaches_the_build_and_not_the_prefix(project):
    modules.with_lmod(project)
    project.write("modules/tool/1.lua", 'setenv("SEAT", "7")')
    samples.note(project, "pkg", "$SEAT", top='depends = ["tool"]')
    settings = ('externals.tool={version = "1", module = "tool/1"}', 'keep_env=["SEAT"]')
    prefix = project.build("pkg", *(f"--set={setting}" for setting in settings))
    assert activated(prefix, 'cat "$FORGEBUILD_PREFIX/share/pkg"; echo "[$SEAT]"') == "7\n[]"


def test_an_external_whose_headers_change_in_place_is_built_on_again(project):
    project.script("greet", "false")
    install = 'echo V | $CC $CPPFLAGS -include greet.h -E -P - > "$PREFIX/v"'
    project.script("user", install, top='depends = ["greet"]')
    for value in "12":
        project.write("site/include/greet.h", f"#define V {value}")
        prefix = project.build("user", *external(1, prefix=project.root / "site"))
        assert (prefix / "v").read_text().strip() == value
