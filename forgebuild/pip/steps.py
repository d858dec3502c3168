"""The steps of a stage that builds or installs wheels. They run in its source folder.

build [SETTING...]   builds the project's wheel in $FORGE_BUILD/wheel
install FOLDER       installs the folder's wheels in $PREFIX
take FOLDER          links them from the wheel cache into $FORGE_FINISHED, ready for the store
"""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from forgebuild.pip.wheels import install_wheel, interpreter_at
from forgebuild.system.errors import CommandFailed, ForgeError
from forgebuild.system.files import fresh_folder

_SETTING_OPTIONS = ("--config-settings=", "--config-settings", "-C")


def build(*settings: str) -> None:
    from forgebuild.pip.checkout import make_checkout

    if description := os.environ.get("FORGE_GIT_DESCRIBE"):
        make_checkout(Path(os.environ["FORGE_SOURCE"]), description)
    _build_wheel(Path.cwd(), Path(os.environ["FORGE_BUILD"]), _config(settings))


def install(folder: str, *arguments: str) -> None:
    python = interpreter_at("python3")
    for wheel, direct_url in _wheels_in(folder, arguments).items():
        install_wheel(wheel, python, Path(python.prefix), direct_url)


def take(folder: str, *arguments: str) -> None:
    from forgebuild.pip.wheel_cache import WheelCache, link_together

    env, python = os.environ, interpreter_at("python3")
    compiler = [python.program, "-S"]
    if env["EMULATOR"]:
        from forgebuild.host.emulation import bytecode_compiler

        compiler = bytecode_compiler(python.program, env)
    work, jobs = Path(env["FORGE_WORK"]), int(env["JOBS"])
    cache = WheelCache(Path(env["FORGE_WHEELS"]), python, compiler, work, jobs)
    trees = cache.trees(_wheels_in(folder, arguments), refresh=env["FORGE_CACHE"] == "refresh")
    link_together(trees, Path(env["FORGE_FINISHED"]))


def _build_wheel(project: Path, folder: Path, config: dict[str, str | list[str]]) -> Path:
    """Build the project's wheel in `folder`, after those of its tools that come as source."""
    from forgebuild.pip.backend import Backend
    from forgebuild.spec.python_project import TOOLS_FOLDER

    tools = sorted((project / TOOLS_FOLDER).glob("*"))
    wheels = [_build_wheel(t, folder / "sources" / t.name, {}) if t.is_dir() else t for t in tools]
    env = {"MAX_JOBS": os.environ["JOBS"], **os.environ}
    backend = Backend(project, interpreter_at("python3"), env)
    if wheels:  # A recipe has none: its tools are stages.
        backend = backend.with_tools(wheels, folder / "tools")
        if missing := backend.missing(backend.requirements(config)):
            raise ForgeError(
                f"its back end also needs {', '.join(missing)}, which the lock does not have",
                f"In the stack, add build_requires = {missing} to this stage's [recipe.pip-NAME].",
            )
    return backend.build_wheel(fresh_folder(folder / "wheel"), config)


def _config(arguments: Sequence[str]) -> dict[str, str | list[str]]:
    """Read config settings as pip does: a key that is given twice gets a list."""
    values: dict[str, list[str]] = {}
    for argument in arguments:
        option = next((each for each in _SETTING_OPTIONS if argument.startswith(each)), "")
        if not (setting := argument.removeprefix(option)):
            continue  # The setting is the next argument.
        key, equals, value = setting.partition("=")
        if not equals:
            raise ForgeError(
                f"{argument!r} in build.args is no config setting", "Write it as KEY=VALUE."
            )
        values.setdefault(key, []).append(value)
    return {key: each if len(each) > 1 else each[0] for key, each in values.items()}


def _wheels_in(folder: str, arguments: Sequence[str]) -> dict[Path, object]:
    """Return each wheel with its `direct_url.json`, which is None unless it has an address."""
    if arguments:
        raise ForgeError(
            "wheels are installed as they are, so build.args would have no effect",
            "Remove them, or give the recipe an `install` of its own that runs pip.",
        )
    urls = json.loads(os.environ.get("FORGE_DIRECT_URLS", "{}"))
    wheels = sorted(Path(folder).glob("*.whl"))
    return {wheel: urls.get(canonicalize_name(wheel.name.partition("-")[0])) for wheel in wheels}


def main(step: str, *arguments: str) -> None:
    try:
        if step == "build":
            build(*arguments)
        elif step == "install":
            install(*arguments)
        else:
            take(*arguments)
    except CommandFailed as error:
        # The back end has printed its own account. As a shell does, so that a kill is seen as one.
        sys.exit(128 - error.status if error.status < 0 else 1)
    except ForgeError as error:
        sys.exit(f"error: {error.message}\n{error.hint}")


if __name__ == "__main__":
    main(*sys.argv[1:])
