"""Environment modules: they reach the build, enter its key, and come back with the prefix."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from support import modules, samples
from support.modules import LMOD, activated
from support.project import Project, need, run

from forgebuild.prefix.activation.scripts import lua_module, tcl_module
from forgebuild.prefix.runtime import Runtime, Setting


@pytest.fixture
def site(project):
    modules.with_lmod(project)
    return project


def test_a_modules_paths_reach_the_build_and_another_module_rebuilds(site):
    roots = [modules.site_library(site, number) for number in (1, 2)]
    modules.user_of_the_library(site)
    prefix = site.build("user", '--set=modules=["greet/1"]')
    assert activated(prefix, 'user; echo "$GREET_ROOT"') == f"1\n{roots[0]}"
    assert "SHLVL" not in (prefix / "activate").read_text()

    # What the user's shell holds changes nothing, even where it repeats the module.
    shell = {"GREET_ROOT": str(roots[0]), "CPATH": f"/elsewhere:{roots[0]}/include", "SHLVL": "7"}
    status = site.json("status", "user", '--set=modules=["greet/1"]', env=shell)
    assert status["stages"][0]["state"] == "done"

    why = site.forge("why", "user", '--set=modules=["greet"]').stdout
    assert "'greet/1' to 'greet/2'" in why
    assert activated(site.build("user", '--set=modules=["greet"]'), "user") == "2"

    shutil.rmtree(roots[1])
    assert f"gone: {roots[1]}/lib (it was built with the modules greet/2)" in activated(prefix, ":")
    assert f"it needs {roots[1]}/lib" in site.forge("verify", prefix, status=1).stdout


def test_a_variable_that_a_module_sets_is_an_input_unless_it_is_kept(site):
    samples.note(site, "pkg", "$FLAVOUR")
    site.write("modules/m/1.lua", 'setenv("FLAVOUR", "mild")\nsetenv("CC", "false")')
    args = ("pkg", '--set=modules=["m/1"]')
    site.build(*args)
    site.edit("modules/m/1.lua", "mild", "hot")
    assert (site.build(*args) / "share/pkg").read_text() == "hot\n"

    args += ('--set=keep_env=["FLAVOUR"]',)
    site.build(*args)
    site.edit("modules/m/1.lua", "hot", "sour")
    assert site.states(*args) == {"pkg": "done"}


def test_environment_modules_serves_as_lmod_does(project):
    modules.with_environment_modules(project)
    root = modules.site_library(project, 1)
    paths = {"CPATH": "include", "LIBRARY_PATH": "lib", "LD_LIBRARY_PATH": "lib"}
    lines = (f"prepend-path {name} {root}/{folder}" for name, folder in paths.items())
    project.write("modules/greet/1.4", "\n".join(["#%Module", *lines]))
    modules.user_of_the_library(project)
    assert activated(project.build("user", '--set=modules=["greet/1"]'), "user") == "1"
    failed = project.forge("build", "user", '--set=modules=["absent"]', status=1)
    assert "cannot load the module absent" in failed.stderr


def test_a_module_that_gave_way_to_another_is_refused(site):
    for number in (1, 2):
        modules.site_library(site, number)
    samples.note(site, "pkg")
    failed = site.forge("build", "pkg", '--set=modules=["greet/1", "greet/2"]', status=1)
    assert "cannot load the module greet/1" in failed.stderr


def test_a_compiler_that_was_loaded_by_hand_leaves_its_libraries_to_the_prefix(project):
    root = modules.site_compiler(project)
    deeper = modules.library(project, "apps/deeper", "deeper", "int deeper(void) { return 0; }")
    text = "int deeper(void); int newer(void) { return deeper(); }"
    modules.library(project, "apps/gcc/lib64", "newer", text, f"-L{deeper}", "-ldeeper")
    unrelated = modules.library(project, "apps/editor", "editor", "int edit;")
    project.env["PATH"] = f"{root}/bin:{project.env['PATH']}"
    project.env["LD_LIBRARY_PATH"] = f"{unrelated}:{root}/lib64:{deeper}"
    install = 'mkdir "$PREFIX/bin"; echo "int main() {}" | $CC -xc - -o "$PREFIX/bin/p"'
    project.script("p", install, rest='[[check]]\nrun = "p"')
    printed = activated(project.build("p"), 'p && echo "$LD_LIBRARY_PATH"')
    assert printed == f"{root}/lib64:{deeper}"


def test_checks_do_not_get_the_builders_libraries_but_their_compilers_do(project):
    folder = modules.library(project, "apps/private", "private", "int private;")
    wrapper = '#!/bin/sh\n[ -n "$LD_LIBRARY_PATH" ] && exec gcc "$@"'
    cc = f"--set=compiler.cc={project.write('cc/bin/gcc', wrapper, 0o755)}"
    project.env["LD_LIBRARY_PATH"] = str(folder)
    check = """[[check]]\nrun = '$CC --version; echo "[${LD_LIBRARY_PATH-}]"'\nexpect = "[]" """
    project.script("pkg", 'touch "$PREFIX/pkg"', rest=check)
    project.forge("verify", project.build("pkg", cc))


def test_another_user_loads_a_published_stack_in_a_new_shell():
    need("setpriv")
    if os.getuid():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("becoming another user needs root")
    # pytest's own folders are closed to other users.
    with tempfile.TemporaryDirectory() as folder:
        (site := Project(Path(folder))).root.chmod(0o755)
        modules.with_lmod(site)
        modules.site_compiler(site)
        modules.site_library(site, 1)
        modules.user_of_the_library(site)
        prefix = site.build("user", "--set=compiler.module=gcc/13", '--set=modules=["greet/1"]')
        assert "libnewer.so" in run("readelf", "-d", prefix / "bin/user")
        site.forge("publish", prefix, site.root / "published", "--version=1")
        shutil.rmtree(site.home)
        shutil.rmtree(prefix)
        script = f"""
            source {LMOD}/init/bash; module use "$0/published/modulefiles"
            module load user/1; user; module unload user; echo "[${{LD_LIBRARY_PATH-}}]"
        """
        other = ("setpriv", "--reuid=12345", "--regid=12345", "--clear-groups")
        env = {"PATH": "/usr/bin:/bin", "HOME": "/nonexistent"}
        assert run(*other, "bash", "-ec", script, site.root, env=env, cwd="/") == "1\n[]"


@pytest.mark.parametrize("language", ["tcl", "lua", "tcl for Environment Modules"])
def test_a_modulefile_says_what_the_cpu_and_the_site_lack(site, language):
    flags = run("grep", "-m1", "-E", "^(flags|Features)", "/proc/cpuinfo").partition(":")[2].split()
    start = f"source {LMOD}/init/bash"
    if "Environment" in language:
        need("modulecmd.tcl")
        start = f'module() {{ eval "$({shutil.which("modulecmd.tcl")} bash "$@")"; }}'

    def loaded(features, folder):
        preload = Setting("LD_PRELOAD", "prepend", "libm.so.6")
        runtime = Runtime((preload,), os.uname().machine, "new", features, site_folders=(folder,))
        if language == "lua":
            site.write("modules/pkg.lua", lua_module("pkg", runtime))
        else:
            site.write("modules/pkg", tcl_module("pkg", runtime, ".."))
        script = f'{start}; module load pkg 2>&1; echo "[${{LD_PRELOAD-}}]"'
        return " ".join(run("bash", "-c", f"exec 2>&1; {script}", env=site.env).split())

    assert loaded((flags[0], flags[-1]), "/usr") == "[libm.so.6]"
    assert loaded((flags[0], "absent"), "/gone") == (
        "warning: this is built for new, and this CPU lacks: absent "
        "warning: a folder that this needs is gone: /gone []"
    )


@pytest.mark.slow
@pytest.mark.parametrize("system", [modules.with_lmod, modules.with_environment_modules])
def test_what_the_shell_has_of_a_modules_variables_changes_nothing(project, system):
    system(project)
    text = """
        #%Module
        prepend-path PATH /apps/m/bin
        append-path LD_LIBRARY_PATH /apps/m/lib
        prepend-path CPATH /apps/m/include
        prepend-path NLSPATH /apps/m/nls
        append-path -d " " LDFLAGS -L/apps/m/lib
        setenv M_ROOT /apps/m
        setenv M_PATH $env(PATH)
    """
    project.write("modules/m/1", text)
    samples.note(project, "pkg", "${LDFLAGS#*build-id=none }")
    args = ("pkg", '--set=modules=["m/1"]')
    prefix = project.build(*args, env={"LDFLAGS": "-L/mine", "NLSPATH": "/mine"})
    assert (prefix / "share/pkg").read_text() == "-L/apps/m/lib\n"

    names = ("LD_LIBRARY_PATH", "CPATH", "NLSPATH", "M_ROOT")
    values = activated(prefix, f"printenv {' '.join(names)}").split()
    active = dict(zip(names, values, strict=True)) | {"PATH": f"{project.env['PATH']}:/apps/m/bin"}
    assert project.json("status", *args, env=active)["stages"][0]["state"] == "done"
    script = 'NLSPATH=/theirs; source "$0/activate"; echo "$NLSPATH"'
    assert run("bash", "-c", script, prefix) == "/apps/m/nls:/theirs"


@pytest.mark.slow
def test_a_sticky_module_that_is_loaded_already_still_counts(site):
    site.write("modules/m/1.lua", 'add_property("lmod", "sticky")\nsetenv("FLAVOUR", "mild")')
    samples.note(site, "pkg", "$FLAVOUR")
    site.env = modules.after_loading(site, "m/1")
    assert activated(site.build("pkg", '--set=modules=["m/1"]'), 'echo "$FLAVOUR"') == "mild"


@pytest.mark.slow
def test_a_modulefile_may_build_on_the_old_value_of_a_variable(site):
    site.write("modules/m/1.lua", 'setenv("AREA", os.getenv("AREA") .. "/m")')
    samples.note(site, "pkg", "$AREA")
    prefix = site.build("pkg", '--set=modules=["m/1"]', env={"AREA": "/work"})
    assert (prefix / "share/pkg").read_text() == "/work/m\n"
