"""The shell scripts through which a build's programs ask the pool for jobs."""

import shlex
from functools import cache
from pathlib import Path

# CMake's compilers that $CC and $CXX do not cover.
LAUNCHER_VARIABLES = tuple(f"CMAKE_{name}_COMPILER_LAUNCHER" for name in ("Fortran", "CUDA", "HIP"))


def take_job_function() -> str:
    """Return the bash that defines `take_job`."""
    return _script("take_job.sh")


def pool_scripts(ninja: str, make: str | None) -> dict[str, str]:
    """Return the body of each script for the folder that leads a build's PATH, by its name."""
    scripts = {
        "ninja": f"REAL_NINJA={shlex.quote(ninja)}\n{_script('ninja.sh')}",
        "with-job": f'{take_job_function()}take_job compile\nexec "$@"\n',
    }
    if make:
        text = f"REAL_MAKE={shlex.quote(make)}\n{take_job_function()}{_script('make.sh')}"
        scripts |= {"make": text, "gmake": text}
    return scripts


@cache
def _script(name: str) -> str:
    return Path(__file__).with_name(name).read_text()
