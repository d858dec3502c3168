"""Conan with no remote, and a real Conan server on loopback."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest

from support.project import run, wait_for

SERVE = """
import sys
from conans.server.launcher import ServerLauncher
ServerLauncher(server_dir=sys.argv[1]).server.run(host="127.0.0.1")
"""


@pytest.fixture
def conan(project):
    project.write("conan/remotes.json", '{"remotes": []}')
    project.env["CONAN_HOME"] = str(project.root / "conan")
    env = project.env | {"PATH": f"{Path(sys.executable).parent}:{project.env['PATH']}"}
    return lambda *args: run("conan", *args, env=env, cwd=project.root)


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
