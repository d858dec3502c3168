"""Finished stages travel through a site's folder, or a real Conan server on loopback."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import samples
from support.project import CHECKOUT, run, sha256, snapshot


@pytest.fixture
def built(project):
    """What the first user built. Its sources can no longer be had."""
    tarball = project.tarball("greet", samples.GREET_FILES)
    source = f'[source]\nurl = "{tarball.as_uri()}"\nsha256 = "{sha256(tarball)}"'
    project.recipe("greet", f'[build]\nsystem = "make"\n{source}')
    samples.hello(project)
    return snapshot(project.build("hello", "--prefix", "first"))


def as_a_colleague(project, remote):
    shutil.rmtree(project.home)
    done = project.forge("build", "hello", "--remote", remote)
    assert run(project.root / "install/hello/bin/hello") == "Hello"
    return done.stderr


def test_a_folder_supplies_stages_with_no_source_and_no_compile(project, built):
    assert project.forge("push", "hello", "--remote", "./site").stdout.count("pushed to") == 2
    assert project.forge("push", "hello", "--remote", "./site").stdout.count("already at") == 2
    (project.root / "greet.tar.gz").unlink()
    message = as_a_colleague(project, "./site")
    assert ": build" not in message
    assert "hello: check" in message
    assert snapshot(project.root / "install/hello") == built


@pytest.mark.parametrize("file", ["lib/libgreet.so", ".forgebuild/stage.json"])
def test_a_damaged_stage_is_built_here_and_the_rest_still_taken(project, built, file):
    project.forge("push", "hello", "--remote", "./site")
    (path,) = project.root.glob(f"site/greet/*/{file}")
    path.write_text("damaged")
    message = as_a_colleague(project, "./site")
    assert "greet: warning: building it here" in message
    assert "hello: taken from" in message
    assert "replaced a damaged copy" in project.forge("push", "hello", "--remote", "./site").stdout
    assert as_a_colleague(project, "./site").count("taken from") == 2


def test_pushes_at_once_do_the_work_once(project):
    project.script("many", 'cd "$PREFIX"; seq 300 | xargs touch')
    project.build("many")
    argv = [*project.command, "push", "many", "--remote", "./site"]
    settings = {"cwd": project.root, "env": project.env, "stdout": subprocess.PIPE, "text": True}
    children = [subprocess.Popen(argv, **settings) for _ in range(3)]
    said = sorted(child.communicate()[0].split()[1] for child in children)
    assert [child.returncode for child in children] == [0, 0, 0]
    assert said == ["already", "already", "pushed"]
    assert len(list(project.root.glob("site/many/*"))) == 1


def test_a_missing_remote_means_one_warning_and_a_local_build(project, built):
    assert as_a_colleague(project, "./gone").count("warning") == 1


def test_an_unknown_conan_remote_is_bad_input(project, conan):
    samples.note(project, "pkg")
    message = project.forge("build", "pkg", "--remote", "site", status=2).stderr
    assert "no remote named 'site'" in message


@pytest.mark.slow
def test_a_conan_server_supplies_forgebuild_and_conan_projects(project, built, conan, conan_server):
    assert "remote login" in project.forge("push", "hello", "--remote", "site", status=1).stderr
    conan("remote", "login", "site", "tester", "-p", "secret")
    greet = project.forge("push", "hello", "--remote", "site").stdout.splitlines()[0].split()[-1]
    assert ": build" not in as_a_colleague(project, "site")
    assert snapshot(project.root / "install/hello") == built
    assert "forgebuild" not in conan("list", "*")

    project.write("app/conanfile.txt", f"[requires]\n{greet}\n[generators]\nCMakeDeps\n")
    project.write("app/hello.c", samples.HELLO_C)
    lists = samples.HELLO_CMAKE.replace("hello greet)", "hello greet::greet)")
    project.write("app/CMakeLists.txt", lists.replace("file(", "find_package(greet)\nfile("))
    conan("profile", "detect")
    conan("install", "app", "--output-folder", "out")
    cmake, out = Path(sys.executable).with_name("cmake"), project.root / "out"
    run(cmake, "-S", out / "../app", "-B", out, f"-Dgreet_DIR={out}", "-DCMAKE_BUILD_TYPE=Release")
    run(cmake, "--build", out)
    assert run(out / "hello") == "Hello"

    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", project.root / "key")
    trust = f"--set=trusted_keys=['{(project.root / 'key.pub').read_text().strip()}']"
    project.build("greet", "--rebuild", "greet")
    project.forge("push", "greet", "--remote", "site", "--sign", "key")
    shutil.rmtree(project.home)
    stages = project.stages("plan", "hello", "--remote", "site", trust)
    assert stages["greet"]["remote"]["is_taken"]
    assert "it is not signed" in stages["hello"]["remote"]["reasons"][0]
    assert "gained -O0" in project.forge("plan", "greet", "--remote=site", "--optimize=none").stdout
    assert "signed by" in project.forge("build", "greet", "--remote", "site", trust).stderr

    conan_server.kill()
    assert "building without the remote" in as_a_colleague(project, "site")


@pytest.mark.hours
def test_a_conan_project_links_our_onednn(project, conan, conan_server):
    args = ("onednn@3.7.2", "--profile=a64fx-cross", "--optimize=none")
    project.build(*args)
    conan("remote", "login", "site", "tester", "-p", "secret")
    onednn = project.forge("push", *args, "--remote", "site").stdout.split()[-1]
    shutil.rmtree(project.home)
    project.write("app/conanfile.txt", f"[requires]\n{onednn}\n[generators]\nCMakeDeps\n")
    lists = f"""
        cmake_minimum_required(VERSION 3.16)
        project(app CXX)
        find_package(onednn REQUIRED)
        add_executable(app {CHECKOUT}/recipes/onednn/convolution.cpp)
        target_link_libraries(app onednn::onednn)
    """
    project.write("app/CMakeLists.txt", lists)
    conan("profile", "detect")
    conan("install", "app", "--output-folder", "out")
    cmake, out = Path(sys.executable).with_name("cmake"), project.root / "out"
    settings = (f"-Donednn_DIR={out}", "-DCMAKE_BUILD_TYPE=Release")
    run(cmake, "-S", out / "../app", "-B", out, *settings, env={"CXX": "aarch64-linux-gnu-g++"})
    run(cmake, "--build", out)
    assert "is right" in run("qemu-aarch64-static", "-L", "/usr/aarch64-linux-gnu", out / "app")


def test_push_takes_the_options_of_the_last_build(project):
    samples.note(project, "pkg")
    project.build("pkg", "--optimize=none")
    project.forge("push", "pkg", "--remote", remote := project.root / "remote")
    key = project.stages("status", "pkg")["pkg"]["key"]
    assert (remote / "pkg" / key).is_dir()
