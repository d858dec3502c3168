"""Applying a stage's patches, in order and without fuzz."""

import os
import subprocess
from pathlib import Path

from forgebuild.spec.stage import Patch
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import file_digest


def apply_patch(patch: Patch, tree: Path) -> None:
    if file_digest(patch.path) != patch.sha256:
        raise ForgeError(f"{patch.path} changed during the build", "Run the same command again.")
    if not (tree / patch.dir).is_dir():
        raise ForgeError(
            f"{patch.path} is for the folder {patch.dir}, which the source does not have",
            "Correct the patch's dir.",
        )
    # Inside some outer repository, git would skip every file and report success.
    env = {"PATH": os.environ.get("PATH", os.defpath), "GIT_DIR": os.devnull, "LC_ALL": "C"}
    done = subprocess.run(
        ["git", "apply", "--whitespace=nowarn", f"-p{patch.strip}", str(patch.path)],
        cwd=tree / patch.dir,
        env=env,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        reasons = [f"  {line}" for line in done.stderr.splitlines()]
        raise ForgeError(
            "\n".join([f"{patch.path} does not apply:", *reasons]),
            "Correct the patch, or its dir and strip, then run the same command again.",
        )
