"""A pip list of forty wheels against uv: locking, the first install, and one more wheel.

    python benchmarks/wheels.py [PYTHON]

PYTHON, by default the one that runs this, stands in for the stack's own, so nothing is compiled.
uv must be on PATH. Both tools use the default index alone. Installs are timed with their files
downloaded, and uv's cache holds them unpacked.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import Cost, median, timed

# With all that they need, these are forty wheels.
WANTED = (
    *("pandas", "xarray", "h5py", "netCDF4", "contourpy", "jsonschema", "pytest", "requests"),
    *("rich", "jinja2", "click", "cloudpickle", "filelock", "fsspec", "platformdirs", "psutil"),
    *("pyyaml", "tabulate", "toolz", "tqdm", "ujson"),
)
ONE_MORE = "humanize"
PYTHON_RECIPE = """\
name = "python"
version = "{version}"
[build]
system = "script"
install = '''
mkdir -p "$PREFIX/bin"
ln -s {program} "$PREFIX/bin/python3"
echo "home = $(dirname {program})" >"$PREFIX/pyvenv.cfg"
'''
"""
FORGEBUILD = f"{sys.executable} -m forgebuild"
ROUNDS = 3


def compare(title: str, ours: Cost, theirs: Cost, target: float) -> None:
    print(f"{title}: {ours} against {theirs}: {ours.cpu / theirs.cpu:.2f} (target {target})")


def measure(folder: Path, python: str) -> None:
    ask = [python, "-c", "import platform; print(platform.python_version())"]
    version = subprocess.check_output(ask, text=True).strip()
    (folder / "recipes").mkdir()
    (folder / "recipes/python.toml").write_text(
        PYTHON_RECIPE.format(version=version, program=python)
    )
    (folder / "tools.toml").write_text('name = "tools"\nstages = ["pip", "setuptools", "wheel"]\n')
    (folder / "forge.toml").write_text('name = "forty"\npip = ["-r wanted.txt"]\n')
    (folder / "wanted.txt").write_text("\n".join(WANTED))

    lock = f"rm -f forge.lock; {FORGEBUILD} fetch forge.toml --lock-only"
    compile_ = f"uv pip compile --no-cache --python {python} wanted.txt >pins.txt"
    rounds = [(timed(lock, folder), timed(compile_, folder)) for _ in range(ROUNDS)]
    compare("locking", *(median(list(costs)) for costs in zip(*rounds, strict=True)), 4)

    timed(f"{FORGEBUILD} fetch forge.toml && {FORGEBUILD} build tools.toml", folder)
    for name in ("warm", "cold"):
        timed(f"uv venv --python {python} {name}", folder)
    timed("uv pip install --python warm -r pins.txt", folder)
    first = timed(f"{FORGEBUILD} build forge.toml --offline", folder)
    theirs = timed("uv pip install --offline --python cold --compile-bytecode -r pins.txt", folder)
    count = len(list(folder.glob("cold/lib/*/site-packages/*.dist-info")))
    compare(f"first install of {count} wheels", first, theirs, 1.0)

    (folder / "wanted.txt").write_text("\n".join((*WANTED, ONE_MORE)))
    timed(f"{FORGEBUILD} fetch forge.toml", folder)
    compare("one more wheel", timed(f"{FORGEBUILD} build forge.toml --offline", folder), first, 0.1)
    print(f"nothing to do: {timed(f'{FORGEBUILD} build forge.toml --offline', folder)}")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        for variable in [name for name in os.environ if name.startswith("PIP_")]:
            del os.environ[variable]
        os.environ["PIP_CONFIG_FILE"] = os.devnull
        os.environ["FORGEBUILD_HOME"] = f"{scratch}/state"
        os.environ["UV_CACHE_DIR"] = f"{scratch}/uv"
        measure(Path(scratch), os.path.realpath(sys.argv[1] if sys.argv[1:] else sys.executable))
