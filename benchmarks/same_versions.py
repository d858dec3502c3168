"""Locks requirements files or pyproject.tomls with forgebuild and with uv, and compares the pins.

    python benchmarks/same_versions.py FILE...

Both use the default index alone, for the Python of the stack `starter`. uv must be on PATH.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

STACKS_OWN = ("pip", "setuptools", "wheel")


def compare(file: Path, folder: Path) -> None:
    env = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
    env |= {"PIP_CONFIG_FILE": os.devnull, "FORGEBUILD_HOME": str(folder / "state")}

    def run(*argv: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True)

    pip = json.dumps([f"-r {file}"])
    (folder / "forge.toml").write_text(f'name = "list"\nextends = "starter"\npip = {pip}\n')
    ours = run(sys.executable, "-m", "forgebuild", "fetch", "forge.toml", "--lock-only")
    plan = json.loads(
        run(sys.executable, "-m", "forgebuild", "plan", "forge.toml", "--json").stdout or "{}"
    )
    python = next((s["version"] for s in plan.get("stages", ()) if s["name"] == "python"), "3")
    theirs = run("uv", "pip", "compile", "--quiet", "--python-version", python, str(file))
    if ours.returncode or theirs.returncode:
        print(f"{file}: forgebuild exits {ours.returncode}, and uv {theirs.returncode}")
        print(ours.stderr[-1000:], theirs.stderr[-1000:])
        return
    (resolution,) = json.loads((folder / "forge.lock").read_text())["pip"]["list"].values()
    locked = {package["name"]: package["version"] for package in resolution["packages"]}
    compiled = dict(re.findall(r"(?m)^([\w.-]+)==(\S+)", theirs.stdout))
    names = sorted((locked.keys() | compiled.keys()) - set(STACKS_OWN))
    others = [name for name in names if locked.get(name) != compiled.get(name)]
    print(f"{file}: {len(names) - len(others)} of {len(names)} are the same")
    for name in others:
        print(f"  {name}: {locked.get(name)} here, {compiled.get(name)} with uv")
    for line in ours.stderr.splitlines():
        if "since" in line or "from source" in line:
            print(f"  {line}")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        with TemporaryDirectory() as scratch:
            compare(Path(argument).absolute(), Path(scratch))
