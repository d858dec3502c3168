"""The portable profiles, with their real toolchains, and a root that has only glibc 2.28."""

import json
import platform
import re
import shutil

import pytest
from support.project import CHECKOUT, need, run
from support.roots import (
    bare_root,
    files_naming_a_toolchain,
    in_root,
    need_roots,
    without_build_tools,
)

from forgebuild.spec.selection import select

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it needs an x86-64 host")


@pytest.fixture
def bare_host(project):
    """A project whose PATH has no compiler, build tool or conda client."""
    need_roots()
    without_build_tools(project)
    shutil.copytree(CHECKOUT / "tests/three_languages", project.root / "three")
    top = 'source.path = "../three"\ndepends = ["cxx", "fortran", "openmp"]\npatches = ["x.patch"]'
    project.write("patches/three/x.patch", "--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+new\n")
    check = '[[check]]\nrun = "program"\nexpect = "42 in 2 threads"'
    project.recipe("three", f'[build]\nsystem = "cmake"\n{check}', top=top)
    return project


def test_on_an_a64fx_the_profile_is_a_native_one():
    profile = select("zlib", "a64fx-portable", None, ()).profile
    assert profile.on_machine("aarch64").cross is None
    assert any("/gfortran_impl_linux-aarch64" in f for f in profile.toolchain.packages["aarch64"])


def test_mpi_is_a_stage_unless_the_profile_names_the_sites(project):
    args = ("plan", "mpi4py", "--profile=portable")
    assert {"openmpi", "gcc-runtime"} <= project.stages(*args).keys()
    assert "openmpi" not in project.stages(*args, '--set=from_host=["mpi"]')


@pytest.mark.slow
@on_x86
def test_three_languages_are_cross_built_for_the_a64fx_and_run_on_glibc_2_28(bare_host):
    need("qemu-aarch64-static")
    prefix = bare_host.build("three", "--profile=a64fx-portable")
    assert files_naming_a_toolchain(prefix) == []
    assert "ok          check of three" in bare_host.forge("verify", prefix).stdout
    (toolchain,) = bare_host.home.glob("toolchains/*/bin")
    tool = f"{toolchain}/aarch64-conda-linux-gnu-"
    fortran = run(f"{tool}objdump", "--disassemble=scale", prefix / "lib/libthree.so")
    assert re.search(r"fmul\s+z\d", fortran)  # SVE.

    root = bare_root(bare_host, "aarch64")
    run(f"{tool}strip", root / "lib64/ld-2.28.so")
    copy = bare_host.move_away(prefix, "moved")
    assert in_root(root, copy, "program") == "42 in 2 threads, glibc 2.28, pages of 4096"

    # With -p, QEMU maps no further than a file's end, and does not clear the loader's last page.
    # Hence the stripped loader, and this padding.
    files = (*root.glob("lib64/*"), *copy.glob("lib/*.so*"), copy / "bin/program")
    run("truncate", "--size=%65536", *files)
    emulator = ("qemu-aarch64-static", "-cpu", "a64fx", "-p", "65536", "-L", root)
    assert run(*emulator, copy / "bin/program") == "42 in 2 threads, glibc 2.28, pages of 65536"


@pytest.mark.hours
def test_two_ranks_add_up_in_the_root_and_on_the_hosts_open_mpi(bare_host):
    need("mpiexec")
    prefix = bare_host.build("openmpi", "--profile=portable")
    root, copy = bare_root(bare_host, platform.machine()), bare_host.move_away(prefix, "moved")
    shutil.copy(CHECKOUT / "recipes/mpi/two-ranks.sh", copy)
    ranks = ("bash", "two-ranks.sh", "opt/openmpi/libexec/probe", "sum")
    assert in_root(root, copy, *ranks) == "sum 42\nsum 42"
    on_host = {"FORGEBUILD_MPI": "/usr"}
    assert run("./run", *ranks, cwd=copy, env=on_host) == "sum 42\nsum 42"
    said = json.loads(run("./run", ranks[2], cwd=copy, env=on_host))
    assert said["mpi_library"].startswith("/usr/lib")
