"""A user's folder with recipes in it, driven through the real command."""

import hashlib
import json
import os
import shutil
import signal
import stat
import subprocess
import tarfile
import textwrap
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from support import fork_server

CHECKOUT = Path(__file__).resolve().parents[2]
STAND_INS = CHECKOUT / "tests/stand_ins"


class Project:
    def __init__(self, root):
        self.root = root
        self.home = root / "state"
        self.command = list(fork_server.COMMAND)
        self.env = {
            **os.environ,
            "FORGEBUILD_HOME": str(self.home),
            "FORGEBUILD_REGISTRIES_ONLY": "1",
            "XDG_CONFIG_HOME": str(root / "config"),
        }

    def write(self, name, text, mode=None):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        if mode:
            path.chmod(mode)
        return path

    def edit(self, name, old, new):
        path = self.root / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def recipe(self, name, body, *, top="", files=None):
        """With `files`, the source is a local folder that holds them."""
        text = f'name = "{name}"\nversion = "1.0"\n{textwrap.dedent(top)}\n'
        if files is not None:
            (self.root / "src" / name).mkdir(parents=True, exist_ok=True)
            for file, content in files.items():
                self.write(f"src/{name}/{file}", content, 0o755 if "#!" in content[:9] else None)
            text += f'[source]\npath = "../src/{name}"\n'
        return self.write(f"recipes/{name}.toml", text + textwrap.dedent(body))

    def script(self, name, install, *, top="", files=None, rest="", **steps):
        texts = "".join(
            f"{step} = '''\n{textwrap.dedent(text)}\n'''\n"
            for step, text in {**steps, "install": install}.items()
        )
        body = f'[build]\nsystem = "script"\n{texts}{textwrap.dedent(rest)}'
        return self.recipe(name, body, top=top, files=files)

    def stack(self, *stages, rest=""):
        text = f'name = "demo"\nstages = {json.dumps(stages)}\n{textwrap.dedent(rest)}'
        return self.write("stack.toml", text).name

    def forge(self, *args, status=0, env=None):
        """Run a command to its end. `running` and `run(*project.command)` make real starts."""
        args, env = [str(arg) for arg in args], {**self.env, **(env or {})}
        if fork_server.can_fork(self.command, env):
            done = fork_server.run_forked(args, self.root, env)
        else:
            argv = [*self.command, *args]
            done = subprocess.run(argv, cwd=self.root, env=env, capture_output=True, text=True)
        assert "Traceback" not in done.stderr or status == 1, done.stderr
        assert 'forgebuild/cli/main.py", line' not in done.stderr, done.stderr
        assert status is None or done.returncode == status, done.stderr
        return done

    def build(self, *args, **keywords):
        return Path(self.forge("build", *args, **keywords).stdout.strip())

    @contextmanager
    def running(self, *args, env=None):
        """The command in the background, with its stderr in `running.log`."""
        with (self.root / "running.log").open("a") as log:
            child = subprocess.Popen(
                [*self.command, *map(str, args)],
                cwd=self.root,
                env={**self.env, **(env or {})},
                stdout=subprocess.DEVNULL,
                stderr=log,
                # Under nohup it would inherit, and rightly keep, a deafness to SIGHUP.
                preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
            )
        try:
            yield child
        finally:
            child.kill()
            child.wait()

    def json(self, *args, **keywords):
        output = json.loads(self.forge(*args, "--json", **keywords).stdout)
        assert output["format"] == 1
        return output

    def stages(self, command, *args):
        return {stage["name"]: stage for stage in self.json(command, *args)["stages"]}

    def states(self, *args):
        return {name: stage["state"] for name, stage in self.stages("status", *args).items()}

    def slot(self, stage):
        (slot,) = (self.home / "work").glob(f"{stage}-{'?' * 12}")
        return slot

    def tarball(self, name, files):
        for file, content in files.items():
            self.write(f"packing/{name}/{file}", content)
        path = self.root / f"{name}.tar.gz"
        with tarfile.open(path, "w:gz") as tar:
            tar.add(self.root / "packing" / name, name)
        return path

    def move_away(self, prefix, name="moved to/a 場所"):
        """Move the prefix, and take everything that it was built from out of reach."""
        destination = self.root / name
        destination.parent.mkdir(parents=True, exist_ok=True)
        prefix.rename(destination)
        shutil.rmtree(self.home, ignore_errors=True)
        return destination


def run(*argv, env=None, **keywords):
    done = subprocess.run(
        list(map(str, argv)),
        env={"PATH": os.environ["PATH"], **(env or {})},
        capture_output=True,
        text=True,
        **keywords,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def git(folder, *args):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    return run("git", *identity, "-c", "protocol.file.allow=always", *args, cwd=folder)


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def snapshot(root):
    """What makes two prefixes equal: paths, modes, links and contents, outside the history."""
    found = {}
    for path in root.rglob("*"):
        mode = path.lstat().st_mode
        content = os.readlink(path) if path.is_symlink() else stat.S_ISREG(mode) and sha256(path)
        found[str(path.relative_to(root))] = (mode, content)
    history = (".forgebuild/history.json", ".forgebuild/undo.json", ".forgebuild/before-")
    return {name: what for name, what in found.items() if not name.startswith(history)}


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def need(program):
    if not shutil.which(program):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")


def repository(folder, files, submodules=None, branch="main"):
    """A git repository with one commit. `submodules` gives the origin of each, by path."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git(folder, "init", "-qb", branch)
    for path, origin in (submodules or {}).items():
        git(folder, "submodule", "add", "-q", origin, path)
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "one")
    return folder


def need_namespaces():
    need("mount")
    if subprocess.run(["unshare", "-rmn", "true"], capture_output=True).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("namespaces are not allowed here")
