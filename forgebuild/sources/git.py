"""Running git so that nothing of the user's changes a result, or leads it to another repository.

It keeps to what git 2.18 has.
"""

import os
from collections.abc import Mapping
from pathlib import Path

import msgspec

from forgebuild.system.errors import ForgeError
from forgebuild.system.programs import Finished

# Variables by which the user reaches a server, or configures how. They are matched as prefixes.
_FOR_SERVERS = (
    *("GIT_ASKPASS", "GIT_SSH", "GIT_SSL_", "GIT_PROXY_", "GIT_HTTP_", "GIT_CURL_"),
    "GIT_CONFIG_",
)
# GIT_CONFIG_GLOBAL came with git 2.32. Before that, only another home hides the user's settings.
_NO_SETTINGS = {
    "HOME": os.devnull,
    "XDG_CONFIG_HOME": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
}
IDENTITY = {
    **{f"GIT_{who}_NAME": "forgebuild" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "forgebuild@localhost" for who in ("AUTHOR", "COMMITTER")},
}
_ALWAYS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=",
    "core.quotePath=false",
    "gc.auto=0",
    "maintenance.auto=false",
)


def environment(*, for_server: bool = False) -> dict[str, str]:
    """Return our environment without git's own variables.

    `for_server` keeps credentials, proxies and `insteadOf`.
    """
    kept = ("GIT_EXEC_PATH", *(_FOR_SERVERS if for_server else ()))
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(kept)
    }
    return env | {"LC_ALL": "C"} | ({} if for_server else _NO_SETTINGS)


class Git(msgspec.Struct, frozen=True):
    """git, in one repository."""

    git_dir: Path
    work_tree: Path | None = None
    env: Mapping[str, str] = {}
    for_server: bool = False

    def run(self, *args: str | Path) -> str:
        """Return the output of a command that has to succeed, without its last line end."""
        return self.output(*args).removesuffix("\n")

    def output(self, *args: str | Path) -> str:
        return self.require(self.attempt(*args))

    def require(self, done: Finished) -> str:
        if done.status:
            raise ForgeError(
                f"git failed in {self.work_tree or self.git_dir}: {done.complaint}",
                "Correct that, and run the command again.",
            )
        return done.stdout

    def names(self, *args: str | Path) -> list[str]:
        """Return what a command that was given -z lists."""
        return self.output(*args).split("\0")[:-1]

    def attempt(self, *args: str | Path) -> Finished:
        try:
            import git  # It takes a tenth of a second, so only commands that need git pay that.
        except ImportError as error:  # GitPython's way of saying that it found no git.
            raise ForgeError(
                "this needs git, which is not on PATH", "Install git, or load its module."
            ) from error
        env = environment(for_server=self.for_server) | {"GIT_DIR": str(self.git_dir), **self.env}
        if self.work_tree:
            env["GIT_WORK_TREE"] = str(self.work_tree)
        # GitPython can add to our environment, but not take from it.
        unset = [f"--unset={name}" for name in os.environ if name not in env]
        settings = [word for setting in _ALWAYS for word in ("-c", setting)]
        status, output, errors = git.Git(self.work_tree or "/").execute(
            ["env", *unset, "git", *settings, *map(str, args)],
            env=env,
            with_extended_output=True,
            with_exceptions=False,
            stdout_as_string=False,
            strip_newline_in_stdout=False,
        )
        return Finished(status, os.fsdecode(output), errors)
