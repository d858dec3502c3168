"""Finished stages travel through a site's folder, or a real Conan server on loopback."""

import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from support import samples
from support.project import run, sha256, snapshot, wait_for

SERVE = """
import sys
from conans.server.launcher import ServerLauncher
ServerLauncher(server_dir=sys.argv[1]).server.run(host="127.0.0.1")
"""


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
    (project.root / "site").mkdir()
    assert project.forge("push", "hello", "--remote", "./site").stdout.count("pushed to") == 2
    assert project.forge("push", "hello", "--remote", "./site").stdout.count("already at") == 2
    (project.root / "greet.tar.gz").unlink()
    message = as_a_colleague(project, "./site")
    assert ": build" not in message
    assert "hello: check" in message
    assert snapshot(project.root / "install/hello") == built


@pytest.mark.parametrize("file", ["lib/libgreet.so", ".forgebuild/stage.json"])
def test_a_damaged_stage_is_built_here_and_the_rest_still_taken(project, built, file):
    (project.root / "site").mkdir()
    project.forge("push", "hello", "--remote", "./site")
    (path,) = project.root.glob(f"site/greet/*/{file}")
    path.write_text("damaged")
    message = as_a_colleague(project, "./site")
    assert "greet: warning: building it here" in message
    assert "hello: taken from" in message


def test_a_missing_remote_means_one_warning_and_a_local_build(project, built):
    assert as_a_colleague(project, "./gone").count("warning") == 1


@pytest.fixture
def conan(project):
    project.write("conan/remotes.json", '{"remotes": []}')
    project.env["CONAN_HOME"] = str(project.root / "conan")
    env = project.env | {"PATH": f"{Path(sys.executable).parent}:{project.env['PATH']}"}
    return lambda *args: run("conan", *args, env=env, cwd=project.root)


def test_an_unknown_conan_remote_is_bad_input(project, conan):
    samples.note(project, "pkg")
    message = project.forge("build", "pkg", "--remote", "site", status=2).stderr
    assert "no remote named 'site'" in message


@pytest.fixture
def conan_server(project, conan):
    # In an environment of its own, because its files collide with the client's.
    venv = project.root / "server-venv"
    run(sys.executable, "-m", "venv", venv)
    run(venv / "bin/pip", "install", "--quiet", "conan-server", env=project.env)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    settings = f"""
        [server]
        jwt_secret: {"a" * 32}
        jwt_expire_minutes: 120
        ssl_enabled: False
        port: {port}
        public_port:
        host_name: 127.0.0.1
        authorize_timeout: 1800
        disk_storage_path: ./data
        disk_authorize_timeout: 1800
        updown_secret: {"b" * 32}
        [write_permissions]
        */*@*/*: tester
        [read_permissions]
        */*@*/*: *
        [users]
        tester: secret
    """
    folder = project.write("server/server.conf", settings).parent

    def is_listening():
        assert server.poll() is None
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    server = subprocess.Popen([venv / "bin/python", "-c", SERVE, folder])
    try:
        wait_for(is_listening)
        conan("remote", "add", "site", f"http://127.0.0.1:{port}")
        yield server
    finally:
        server.kill()
        server.wait()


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

    conan_server.kill()
    assert "building without the remote" in as_a_colleague(project, "site")
