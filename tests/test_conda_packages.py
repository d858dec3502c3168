"""Toolchains and ccache as locked downloads, from a stand-in for their channel."""

import os
import platform
import shutil

import pytest
from support import conda, samples

OWN = "--profile=own"


@pytest.fixture(autouse=True)
def channel(project, server):
    project.env["CONDA_CHANNEL_ALIAS"] = server.url


def with_toolchain(project, server, version="1.0"):
    """A profile whose toolchain has one program, and a stage that runs it."""
    files = {"bin/generate": f"#!/bin/sh\necho {version} $0\n"}
    file, checksum = conda.publish(server, "generate", files, version=version)
    packages = f'[toolchain.packages.{platform.machine()}]\n"{file}" = "{checksum}"'
    project.write("recipes/profiles/own.toml", f'name = "own"\ncache.install = false\n{packages}')
    needs = 'requires = [{ name = "generate", program = "generate", hint = "Get it." }]'
    project.script("pkg", 'generate > "$PREFIX/made"', top=needs)
    return server.folder / "conda-forge" / file


def test_a_toolchain_is_part_of_the_keys_and_a_prefix_does_not_name_it(project, server):
    for version in ("1.0", "2.0"):
        with_toolchain(project, server, version)
        made = project.build("pkg", OWN) / "made"
        assert made.read_text() == f"{version} /usr/bin/generate\n"
    assert "up to date" in project.forge("build", "pkg", OWN).stderr
    assert len(server.requests) == 2
    project.forge("gc", "--downloads", "--yes")
    assert [path for path in project.home.glob("toolchains/*") if path.is_dir()] == []


def test_looking_at_a_stack_installs_no_toolchain(project, server):
    with_toolchain(project, server)
    project.forge("plan", "pkg", OWN)
    assert "it can be built here" in project.forge("doctor", "pkg", OWN).stdout
    assert server.requests == []


def test_a_toolchain_goes_through_a_mirror_and_keys_hold_in_another_state_folder(project, server):
    with_toolchain(project, server)
    refusal = project.forge("build", "pkg", OWN, "--offline", status=1).stderr
    assert "--mirror DIR" in refusal
    project.forge("fetch", "pkg", OWN, "--mirror=mirror")
    keys = set()
    for name in ("one", "another"):
        project.env["FORGEBUILD_HOME"] = str(project.root / name)
        project.build("pkg", OWN, "--mirror=mirror", "--offline")
        keys.add(project.stages("plan", "pkg", OWN)["pkg"]["key"])
    assert len(keys) == len(server.requests) == 1


def test_a_package_with_another_checksum_is_never_installed(project, server):
    archive = with_toolchain(project, server)
    right = archive.read_bytes()
    archive.write_bytes(right + b"\0")
    assert "was expected" in project.forge("build", "pkg", OWN, status=1).stderr
    assert not list(project.home.glob("toolchains/*/bin"))
    archive.write_bytes(right)
    project.build("pkg", OWN)


def test_verify_refuses_a_search_path_into_a_toolchain(project, server):
    with_toolchain(project, server)
    prefix = project.build("pkg", OWN)
    (toolchain,) = project.home.glob("toolchains/*/bin")
    source = project.write("added.c", "int main(void) {}")
    assert not os.system(f"cc {source} -Wl,-rpath,{toolchain.parent}/lib -o {prefix}/added")
    printed = project.forge("verify", prefix, status=1).stdout
    assert f"added looks for libraries in {toolchain.parent}/lib" in printed


@pytest.fixture
def old_ccache(project):
    """As RHEL 8 has."""
    program = project.write("old/ccache", "#!/bin/sh\necho ccache version 3.7.7", 0o755)
    project.env["PATH"] = f"{program.parent}:{project.env['PATH']}"


def test_a_channel_without_ccache_fails_no_build_and_is_asked_once(project, server, old_ccache):
    samples.note(project, "pkg")
    assert "ccache: warning" in project.forge("build", "pkg").stderr
    asked = len(server.requests)
    samples.note(project, "pkg", "changed")
    assert "compiling without a cache" in project.forge("build", "pkg").stderr
    assert len(server.requests) == asked > 0


def test_confined_to_registries_it_does_not_ask_for_ccache(project, server, old_ccache):
    del project.env["CONDA_CHANNEL_ALIAS"]
    project.env |= {"https_proxy": server.url, "HTTPS_PROXY": server.url}  # It would refuse.
    samples.note(project, "pkg")
    for command in ("fetch", "build"):
        assert "ccache: " not in project.forge(command, "pkg").stderr
    assert not list(project.home.glob("downloads/*"))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the nodes must be of another kind")
def test_ccache_for_other_nodes_is_locked_once_and_mirrored(project, server):
    file, checksum = conda.publish(
        server, "ccache", {"bin/ccache": "#!/bin/sh"}, version="4.14", subdir="linux-aarch64"
    )
    samples.note(project, "pkg", rest="cpu_minutes = 60")
    project.forge("fetch", "pkg", "--profile=a64fx-gcc", "--mirror=mirror")
    assert file in (project.root / "mirror/ccache/aarch64.json").read_text()
    assert (project.root / "mirror/files" / checksum).exists()
    shutil.rmtree(project.home)
    server.requests.clear()
    project.forge("fetch", "pkg", "--profile=a64fx-gcc", "--mirror=mirror")
    assert server.requests == []
    assert (project.home / "downloads" / checksum).exists()


@pytest.mark.slow
def test_a_host_without_ccache_gets_the_real_one_through_a_mirror(project, watched, old_ccache):
    del project.env["CONDA_CHANNEL_ALIAS"]
    samples.units(project, "make", 2)
    project.forge("fetch", "units", "--mirror=mirror", env={"FORGEBUILD_REGISTRIES_ONLY": ""})
    shutil.rmtree(project.home)
    for version, compiled in (("1.0", ["unit1.c", "unit2.c"]), ("1.1", [])):
        project.edit("recipes/units.toml", '"1.0"', f'"{version}"')
        project.build("units", *watched.args, "--mirror=mirror", "--offline")
        assert watched.compiled() == compiled
