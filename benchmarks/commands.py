"""The CPU time of each command that only looks, as a multiple of importing click.

    python benchmarks/commands.py [--stages 100] [--files 20000] [--folder DIR]

The small project has one stage of one file. The large one has a chain of stages, of which the
first installs many files. The target for `--help` is 2.
"""

import argparse
import json
import os
import shlex
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import timed

FORGE = shlex.quote(str(Path(sys.executable).with_name("forgebuild")))
ALONE = ("--help", "--version", "list", "list all", "config", "schema recipe")
ON_A_PROJECT = (
    *("plan", "plan --json", "status", "why", "log s0", "doctor", "recipe show . s0"),
    *("report", "report --format cyclonedx", "report --diff .", "store", "gc --dry-run"),
)


def write_project(folder: Path, stages: int, files: int) -> None:
    (folder / "recipes").mkdir(parents=True)
    for number in range(stages):
        depends = [f"s{number - 1}"] if number > 1 else []
        count = 1 if number else files
        install = f'mkdir "$PREFIX/s{number}"; seq {count} | split -l 1 -a 5 - "$PREFIX/s{number}/"'
        (folder / f"recipes/s{number}.toml").write_text(
            f'name = "s{number}"\nversion = "1"\ndepends = {json.dumps(depends)}\n'
            f'[build]\nsystem = "script"\ninstall = {json.dumps(install)}\n'
        )
    wanted = json.dumps(sorted({"s0", f"s{stages - 1}"}))
    (folder / "forge.toml").write_text(f'name = "bench"\nstages = {wanted}\n')


def least_cpu(command: str, folder: Path, rounds: int) -> float:
    os.environ["FORGEBUILD_HOME"] = str(folder / "state")
    return min(timed(command, folder).cpu for _ in range(rounds))


def main(root: Path, stages: int, files: int, rounds: int) -> None:
    projects = {root / "small": (1, 1), root / "large": (stages, files)}
    for folder, sizes in projects.items():
        if not folder.exists():
            write_project(folder, *sizes)
        least_cpu(f"{FORGE} build", folder, 1)
    small = root / "small"
    unit = least_cpu(f"{shlex.quote(sys.executable)} -c 'import click'", small, max(rounds, 5))
    print(f"importing click takes {unit * 1000:.0f} ms\n{'':28}{'small':>8}{'large':>8}")
    for command in (*ALONE, *ON_A_PROJECT):
        folders = [small] if command in ALONE else projects
        ratios = [least_cpu(f"{FORGE} {command}", folder, rounds) / unit for folder in folders]
        print(f"{command:28}" + "".join(f"{ratio:8.1f}" for ratio in ratios), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--stages", type=int, default=100)
    parser.add_argument("--files", type=int, default=20000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="Keep the projects here, for another run.")
    given = parser.parse_args()
    with TemporaryDirectory() as scratch:
        main((given.folder or Path(scratch)).absolute(), given.stages, given.files, given.rounds)
