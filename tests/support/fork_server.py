"""Runs forgebuild's commands in forks of a process that has already imported it.

Starting an interpreter and importing forgebuild is much of a tiny build, and the tests run over a
thousand commands. Each fork is still a process of its own, with its own folder, environment,
streams and exit status. What only a start can show is left to real starts: see `can_fork`.
"""

import atexit
import gc
import importlib
import itertools
import json
import os
import pkgutil
import runpy
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

COMMAND = [sys.executable, "-m", "forgebuild"]

# The loader and the interpreter read these before any of our code runs.
_READ_AT_START = ("PYTHON", "LD_", "LC_", "LANG", "TZ")
# forgebuild imports these only when it needs them, and they read no setting on import.
_LIBRARIES = ("archspec.cpu", "ctypes", "importlib.metadata", "requests", "tqdm")
_LONGEST_REQUEST = 1 << 17


def can_fork(command, env):
    """Whether a fork behaves as a real start of `command` in `env` would."""
    return command == COMMAND and _start_settings(env) == _start_settings(os.environ)


def run_forked(args, cwd, env):
    """Run forgebuild to its end, like `subprocess.run` with its output captured as text."""
    with _idle_server() as server:
        return server.run(args, cwd, env)


def _start_settings(env):
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}


class _Server:
    """Our end of one server, which runs one command at a time."""

    def __init__(self):
        self._socket, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            # By its path, this file would put its neighbours on the server's module path.
            code = f"import runpy; runpy.run_path({__file__!r})['serve']({theirs.fileno()})"
            self._process = subprocess.Popen(
                [sys.executable, "-c", code],
                cwd="/",
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
        atexit.register(self._close)

    def run(self, args, cwd, env):
        settings = {name: os.fspath(value) for name, value in env.items()}
        request = json.dumps({"args": args, "cwd": str(cwd), "env": settings})
        readers, writers = zip(os.pipe(), os.pipe(), strict=True)
        socket.send_fds(self._socket, [request.encode()], writers)
        for writer in writers:
            os.close(writer)
        pid = self._receive_number()
        with ThreadPoolExecutor() as threads:
            try:
                stdout, stderr = threads.map(_read_to_end, readers)
            except BaseException:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
                raise
            finally:
                status = self._receive_number()
        return subprocess.CompletedProcess([*COMMAND, *args], status, stdout, stderr)

    def _receive_number(self):
        answer = self._socket.recv(64)
        assert answer, "the fork server has ended: `python -m forgebuild` may say why"
        return int(answer)

    def _close(self):
        self._socket.close()
        self._process.wait()


def _read_to_end(descriptor):
    with open(descriptor) as pipe:
        return pipe.read()


# Forks inherit their server's hash seed. With only one, a key or an output that depends on the
# order of a set would look stable, so commands go to two servers in turn.
_SERVERS_IN_TURN = 2
_idle = []
_started = itertools.count()
_choosing = threading.Lock()


@contextmanager
def _idle_server():
    with _choosing:
        wants_another = next(_started) < _SERVERS_IN_TURN or not _idle
        server = _Server() if wants_another else _idle.pop(0)
    try:
        yield server
    finally:
        _idle.append(server)


def serve(descriptor):
    """Fork for each request, and answer with the fork's process id and then its exit status."""
    connection = socket.socket(fileno=descriptor)
    _import_all()
    while True:
        request, streams, *_ = socket.recv_fds(connection, _LONGEST_REQUEST, 2)
        if not request:
            return
        pid = os.fork()
        if pid == 0:
            connection.close()
            _become_command(streams, **json.loads(request))
        for stream in streams:
            os.close(stream)
        connection.send(b"%d" % pid)
        connection.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _import_all():
    package = importlib.import_module("forgebuild")
    modules = [each.name for each in pkgutil.walk_packages(package.__path__, "forgebuild.")]
    modules.remove("forgebuild.__main__")
    for name in [*modules, *_LIBRARIES]:
        with suppress(Exception):  # A command that needs it will fail by itself, and say why.
            importlib.import_module(name)
    gc.freeze()  # Or each fork's collections would copy all of these pages.


def _become_command(streams, args, cwd, env):
    """Run the command in this fork. It never returns."""
    for number, stream in enumerate(streams, start=1):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["forgebuild", *args]
    status = 0
    try:
        runpy.run_module("forgebuild", run_name="__main__")
    except SystemExit as ending:
        status = ending.code or 0
    # End as the interpreter does, but without taking every module apart, which is most of the
    # cost of a fork. multiprocessing ends its forks with the same calls.
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
