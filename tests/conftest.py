import functools
import http.server
import os
import shutil
import threading

import pytest
from support import samples
from support.project import STAND_INS, Project

from forgebuild.stage.compile_cache import find_ccache
from forgebuild.system.home import Home

pytest_plugins = ["support.conan"]


def pytest_xdist_auto_num_workers():
    """Many tests wait for a clock or a disk, so there are more workers than cores."""
    return min(16, len(os.sched_getaffinity(0)) * 3 // 2)


@pytest.fixture(scope="session", autouse=True)
def one_ccache(tmp_path_factory):
    """Put a ccache on PATH where the host has none. One build installs it, for every worker."""
    base = tmp_path_factory.getbasetemp()
    home = Home((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "ccache")
    if not find_ccache(home):
        seed = Project(tmp_path_factory.mktemp("seed"))
        samples.note(seed, "note")
        # Its source is local, so conda-forge is all that it reaches.
        seed.build(
            "note", env={"FORGEBUILD_HOME": str(home.root), "FORGEBUILD_REGISTRIES_ONLY": ""}
        )
    if (program := find_ccache(home)) and program != shutil.which("ccache"):
        folder = tmp_path_factory.mktemp("bin")
        (folder / "ccache").symlink_to(program)
        os.environ["PATH"] = f"{folder}:{os.environ['PATH']}"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


class Watched:
    """The stand-in compiler's record. `args` select it."""

    def __init__(self, project):
        self.folder = project.root / "watch"
        self.folder.mkdir()
        cc = STAND_INS / "watched-cc"
        self.args = ("--set", f"compiler.cc={cc}", "--set", f"env.WATCH={self.folder}")

    def compiled(self):
        """The units compiled since this was last asked."""
        record = self.folder / "compiled"
        names = sorted(record.read_text().split()) if record.exists() else []
        record.unlink(missing_ok=True)
        return names

    def hang_at(self, unit):
        (self.folder / "hanging").unlink(missing_ok=True)
        (self.folder / "hang").write_text(unit)

    def hanging(self):
        path = self.folder / "hanging"
        return path.exists() and int(path.read_text())


@pytest.fixture
def watched(project):
    return Watched(project)


@pytest.fixture(scope="session")
def python_tools(tmp_path_factory):
    """A state folder with the stand-in Python and the real pip, setuptools and wheel built."""
    seed = Project(tmp_path_factory.mktemp("python-tools"))
    samples.stand_in_python(seed)
    seed.build(seed.stack("pip", "setuptools", "wheel"))
    return seed.home


@pytest.fixture
def python_project(project, python_tools):
    samples.stand_in_python(project)
    for folder in ("store", "downloads"):
        shutil.copytree(python_tools / folder, project.home / folder, symlinks=True)
    return project


@pytest.fixture
def server(project):
    """Serves the project's `served` folder on loopback. `routes` override single paths."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            httpd.requests.append(self.path)
            httpd.routes.get(self.path, http.server.SimpleHTTPRequestHandler.do_GET)(self)

        def log_message(self, *args):
            pass

    folder = project.root / "served"
    folder.mkdir()
    handler = functools.partial(Handler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        httpd.folder, httpd.requests, httpd.routes = folder, [], {}
        httpd.url = f"http://127.0.0.1:{httpd.server_port}"
        threading.Thread(target=httpd.serve_forever, args=(0.05,), daemon=True).start()
        yield httpd
        httpd.shutdown()
