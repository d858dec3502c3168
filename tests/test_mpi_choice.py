"""Choosing MPI where a prefix runs. Every MPI here is a stand-in, set up by the real scripts."""

import shutil

import pytest
import tomlkit
from support import modules
from support.project import CHECKOUT, STAND_INS, Project, run

INSTALL = r"""
root=$PREFIX/opt/openmpi
mkdir -p "$root"/{bin,include,lib,share/openmpi}
cp mpi.h "$root/include"
$CC -shared -fPIC -DNAME='"own"' mpi.c -Wl,-soname,libmpi.so.40 -o "$root/lib/libmpi.so.40"
ln -s libmpi.so.40 "$root/lib/libmpi.so"
echo libdir= > "$root/share/openmpi/mpicc-wrapper-data.txt"
install /dev/null "$root/bin/mpiexec"
bash forgebuild/link-by-choice.sh
"""
PROBE = '"$FORGEBUILD_PREFIX/opt/openmpi/libexec/probe"'
REPORT = f"{PROBE}; {PROBE} sum; command -v mpiexec"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("mpi"))
    recipe = tomlkit.parse((CHECKOUT / "recipes/openmpi.toml").read_text()).unwrap()
    kept = ("name", "version", "extra_sources", "measure", "activate", "harmless_traces")
    recipe = {key: recipe[key] for key in kept}
    recipe["source"] = {"path": str(STAND_INS / "mpi")}
    recipe["build"] = {"system": "script", "install": INSTALL}
    project.write("recipes/openmpi.toml", tomlkit.dumps(recipe))
    shutil.copytree(CHECKOUT / "recipes/openmpi", project.root / "recipes/openmpi")
    project.script("user", 'touch "$PREFIX/user"', top='depends = ["mpi"]')
    return project.move_away(project.build("user", "--set=substitutes.mpi=openmpi"), "moved")


def site_mpi(project, library):
    root = project.write("site/bin/mpiexec", "#!/bin/sh", 0o755).parents[1]
    (root / library).parent.mkdir()
    flags = ("-shared", "-fPIC", '-DNAME="site"', f"-Wl,-soname,{library.rpartition('/')[2]}")
    run("cc", *flags, STAND_INS / "mpi/mpi.c", "-o", root / library)
    return root


def test_its_own_is_used_unless_another_is_named(project, prefix):
    loaded = {"LD_LIBRARY_PATH": f"{site_mpi(project, 'lib/libmpi.so.40')}/lib"}
    printed = run(prefix / "run", "bash", "-c", REPORT, env=loaded)
    assert "own stand-in" in printed
    assert printed.endswith(f"sum 42\n{prefix}/opt/openmpi/bin/mpiexec")
    assert "own stand-in" in run(prefix / "opt/openmpi/libexec/probe")
    assert "MPI: own stand-in, the prefix's own" in project.forge("verify", prefix).stdout


@pytest.mark.parametrize("library", ["lib/libmpi.so.40", "lib64/libmpi.so.0"])
def test_a_sites_takes_its_place_also_under_fujitsus_name(project, prefix, library):
    site = site_mpi(project, library)
    printed = run(prefix / "run", "bash", "-c", REPORT, env={"FORGEBUILD_MPI": site})
    assert "site stand-in" in printed
    assert printed.endswith(f"sum 42\n{site}/bin/mpiexec")
    verified = project.forge("verify", prefix, env={"FORGEBUILD_MPI": str(site)}).stdout
    assert f"MPI: site stand-in, from {site / library}" in verified


def test_a_folder_without_mpi_activates_nothing(project, prefix):
    script = 'source "$0/activate" 2>&1 || echo "refused $PATH ${FORGEBUILD_PREFIX-}."'
    printed = run("bash", "-c", script, prefix, env={"FORGEBUILD_MPI": "/none", "PATH": "/bin"})
    assert "FORGEBUILD_MPI is /none" in printed
    assert printed.endswith("refused /bin .")


@pytest.mark.parametrize("tool", [modules.with_lmod, modules.with_environment_modules])
def test_the_modulefiles_choose_as_activate_does(project, prefix, tool):
    tool(project)
    project.env["MODULEPATH"] = str(prefix / "modulefiles")
    own = modules.after_loading(project, "user")
    assert "own stand-in" in run("bash", "-c", REPORT, env=own)
    project.env["FORGEBUILD_MPI"] = str(site_mpi(project, "lib64/libmpi.so.0"))
    printed = run("bash", "-c", REPORT, env=modules.after_loading(project, "user"))
    assert "site stand-in" in printed
    assert printed.endswith("/site/bin/mpiexec")
