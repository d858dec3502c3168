"""Source tarballs from the Debian mirrors that this machine's apt is configured to use."""

import shutil
import subprocess
from pathlib import Path

from forgebuild.sources.access import Unavailable

# apt's own downloader honours its proxies and credentials, and needs no root.
_HELPER = "/usr/lib/apt/apt-helper"


def download(file: str, to: Path) -> None:
    problems = []
    for mirror in _mirrors():
        to.unlink(missing_ok=True)  # apt would take it for the whole file.
        url = f"{mirror.rstrip('/')}/{pool_path(file)}"
        # As root, apt would otherwise switch to a user who cannot write to the state folder.
        argv = [_HELPER, "-qq", "-o", "APT::Sandbox::User=root", "-o", "Acquire::Retries=3"]
        argv += ["download-file", url, str(to)]
        done = subprocess.run(argv, capture_output=True, text=True, errors="replace")
        if done.returncode == 0:
            return
        problems.append(done.stderr.strip().partition("\n")[0])
    raise Unavailable("; ".join(problems) or "apt has no mirror configured")


def pool_path(file: str) -> str:
    """`file` is a name in the main pool, or a whole path from `pool/`."""
    if file.startswith("pool/"):
        return file
    name = file.rpartition("/")[2]
    package = name.partition("_")[0]
    return f"pool/main/{package[: 4 if package.startswith('lib') else 1]}/{package}/{name}"


def _mirrors() -> list[str]:
    if not (shutil.which("apt-get") and Path(_HELPER).exists()):
        raise Unavailable("this machine has no apt")
    argv = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    return list(dict.fromkeys(subprocess.run(argv, capture_output=True, text=True).stdout.split()))
