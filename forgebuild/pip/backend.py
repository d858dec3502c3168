"""A project's PEP 517 back end, run with its build requirements ahead of the prefix's own."""

import shutil
import subprocess
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

import msgspec
import pyproject_hooks
from msgspec.structs import replace
from packaging.requirements import Requirement

from forgebuild.host.tools import tool
from forgebuild.pip.target import PythonTarget
from forgebuild.pip.wheels import Interpreter, install_wheel
from forgebuild.spec.python_project import BuildSystem, Metadata, build_system
from forgebuild.system.errors import CommandFailed, ForgeError
from forgebuild.system.files import fresh_folder
from forgebuild.system.programs import run_program

# Python reads no .pth file on PYTHONPATH, and setuptools needs its own.
_SITE_CUSTOMIZE = "import os, site\nsite.addsitedir(os.path.dirname(__file__))\n"
# A back end asks for these only if PATH lacks them, and must give the same answer on every machine.
_PROGRAMS = ("cmake", "ninja", "patchelf")
_TOOL_FOLDERS = {"purelib": "packages", "platlib": "packages", "scripts": "bin", "data": "."}


class Backend(msgspec.Struct, frozen=True):
    project: Path
    python: Interpreter
    env: dict[str, str]
    is_quiet: bool = False

    def with_tools(self, wheels: Iterable[Path], folder: Path) -> "Backend":
        """Install build requirements in `folder`, and return the back end that sees them first."""
        packages, programs = fresh_folder(folder) / "packages", folder / "bin"
        packages.mkdir()
        programs.mkdir()
        for wheel in wheels:
            install_wheel(wheel, replace(self.python, folders=_TOOL_FOLDERS), folder)
        (packages / "sitecustomize.py").write_text(_SITE_CUSTOMIZE)
        path = f"{programs}:{self.env['PATH']}"
        for name in _PROGRAMS:
            if not shutil.which(name, path=path):
                (programs / name).symlink_to(tool(name))
        python_path = ":".join(filter(None, [str(packages), self.env.get("PYTHONPATH")]))
        return replace(self, env=self.env | {"PATH": path, "PYTHONPATH": python_path})

    def requirements(self, config: Mapping[str, Any] | None = None) -> list[str]:
        """Return what it needs beyond [build-system], and beyond the programs of every build.

        A back end asks for those too when it gives up waiting for one, as on a busy machine.
        """
        with self._hooks() as hooks:
            asked = map(Requirement, hooks.get_requires_for_build_wheel(config or None))
        return [
            str(wanted)
            for wanted in asked
            if not (wanted.name in _PROGRAMS and metadata.version(wanted.name) in wanted.specifier)
        ]

    def missing(self, requirements: Iterable[str]) -> list[str]:
        """Return those that are neither installed nor on PATH. Versions are the lock's affair."""
        python, target = self.python, PythonTarget.of_this_machine(self.python.version)
        folders = self.env["PYTHONPATH"].split(":")
        folders += [f"{python.prefix}/{python.folders[name]}" for name in ("purelib", "platlib")]
        return [
            str(wanted)
            for wanted in map(Requirement, requirements)
            if target.meets(str(wanted.marker or ""))
            and not list(metadata.distributions(name=wanted.name, path=folders))
            and not shutil.which(wanted.name, path=self.env["PATH"])
        ]

    def metadata(self, folder: Path, *, may_build: bool) -> Metadata | None:
        """Ask for the project's metadata. Some back ends can only tell by building the wheel."""
        with self._hooks() as hooks:
            try:
                name = hooks.prepare_metadata_for_build_wheel(str(folder), None, may_build)
            except pyproject_hooks.HookMissing:
                return None
        return Metadata.parse((folder / name / "METADATA").read_bytes())

    def build_wheel(self, folder: Path, config: Mapping[str, Any]) -> Path:
        with self._hooks() as hooks:
            return folder / hooks.build_wheel(str(folder), config or None)

    @contextmanager
    def _hooks(self) -> Iterator[pyproject_hooks.BuildBackendHookCaller]:
        system = build_system(self.project) or BuildSystem()
        try:
            with warnings.catch_warnings():
                if self.is_quiet:  # The build will show them, in its log.
                    warnings.simplefilter("ignore", pyproject_hooks.BuildBackendWarning)
                yield pyproject_hooks.BuildBackendHookCaller(
                    str(self.project),
                    system.build_backend,
                    system.backend_path,
                    self._run,
                    self.python.program,
                )
        except pyproject_hooks.BackendUnavailable as error:
            raise ForgeError(
                f"its back end {system.build_backend} cannot be imported:\n{error.traceback}",
                "Its [build-system], or a recipe's build_depends, must name that package.",
            ) from error
        except ValueError as error:  # A requirement that is none, or a back end outside the tree.
            raise ForgeError(f"its back end: {error}", "Correct its pyproject.toml.") from error

    def _run(
        self,
        cmd: Sequence[str],
        cwd: str | None = None,
        extra_environ: Mapping[str, str] | None = None,
    ) -> None:
        env = {**self.env, **(extra_environ or {})}
        if self.is_quiet:
            done = run_program(cmd, cwd=cwd, env=env)
            if done.status:
                raise CommandFailed(done.complaint, status=done.status)
        # Otherwise we are a build step, and its output goes to the stage's log as it comes.
        elif status := subprocess.call(cmd, cwd=cwd, env=env, close_fds=False):
            raise CommandFailed("its back end failed", status=status)
