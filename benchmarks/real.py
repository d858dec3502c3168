"""Real builds, each against a plainer way to do the same. Fetching is not timed."""

import json
import os
import shlex
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from timing import Cost, median, timed

RECIPE = Path(__file__).resolve().parents[1] / "recipes/python.toml"


def planned_stages(arguments: str) -> list[dict]:
    argv = ["forgebuild", "plan", *shlex.split(arguments), "--json"]
    return json.loads(subprocess.check_output(argv))["stages"]


def compare(scratch: Path, runs: int, arguments: str, commands: dict[str, str]) -> None:
    """Each command starts in an empty folder, with the sources in `../mirror`."""
    timed(f"forgebuild fetch {arguments} --mirror mirror", scratch)
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(runs):
        for name, command in commands.items():
            with TemporaryDirectory(dir=scratch) as folder:
                costs[name].append(timed(f"export FORGEBUILD_HOME=state; {command}", Path(folder)))
    base = median(next(iter(costs.values())))
    for name, own in ((name, median(each)) for name, each in costs.items()):
        print(f"  {name:<15}{own}: {own.wall / base.wall:.2f} and {own.cpu / base.cpu:.2f}")


def measure_cpython(scratch: Path, runs: int, level: str) -> None:
    """Its libraries are the host's, so that CPython is all that either side builds."""
    print(f"CPython at {level}")
    recipe = msgspec.toml.decode(RECIPE.read_text())
    build, jobs = recipe["build"], len(os.sched_getaffinity(0))
    libraries = shlex.quote(f"from_host={json.dumps(recipe['depends'])}")
    arguments = f"python --optimize {level} --set {libraries}"
    (stage,) = planned_stages(arguments)
    sha256 = recipe["versions"][recipe["version"]]["source"]["sha256"]
    by_hand = f"""
        tar xf ../mirror/files/{sha256}; cd Python-*
        export PREFIX=$PWD/../prefix FORGE_OPTION_HOST_MODULES=0 OPT='{build["env"]["OPT"]}'
        export CFLAGS='{" ".join(stage["flags"])} -fPIC'
        set -- {shlex.join(build["args"])}
        {build["configure"]}
        make -j{jobs}
        make install
        {build["after_install"]}
        bin/python3 -m compileall -q -j{jobs} lib
    """
    ours = f"forgebuild build {arguments} -j{jobs} --mirror ../mirror --offline"
    compare(scratch, runs, arguments, {"by hand": by_hand, "forgebuild": ours})


def measure_starter(scratch: Path, runs: int, level: str) -> None:
    print(f"starter at {level}")
    arguments = f"starter --optimize {level}"
    build = f"forgebuild build {arguments} --mirror ../mirror --offline"
    singly = "".join(f"{build} --until {stage['name']}; " for stage in planned_stages(arguments))
    compare(scratch, runs, arguments, {"one at a time": singly + build, "together": build})
