"""The two build systems that run make: a configure script, and a plain Makefile."""

from pathlib import Path

from forgebuild.plan.builders.builder import Builder, Script, Steps, run
from forgebuild.spec.stage import Folder, Stage

# make takes these as if from its command line. A Makefile may use either name, in either step.
_PREFIXES = (("GNUMAKEFLAGS", "prefix=$PREFIX PREFIX=$PREFIX"),)


def _autotools_steps(stage: Stage) -> Steps:
    configure = run("./configure", "--prefix=$PREFIX", "--libdir=$PREFIX/lib", *stage.build.args)
    if any(isinstance(placed.source, Folder) for placed in stage.sources[:1]):
        configure = (Script(Path(__file__).with_name("regenerate.sh").read_text()), *configure)
    return Steps(
        configure=configure,
        build=run("make", "-j$JOBS"),
        install=run("make", "install"),
    )


def _makefile_steps(stage: Stage) -> Steps:
    return Steps(
        build=run("make", "-j$JOBS", *stage.build.args),
        install=run("make", "install", "PREFIX=$PREFIX", *stage.build.args),
    )


AUTOTOOLS = Builder(_autotools_steps, runs_make=True, host_programs=("make",))
MAKEFILE = Builder(_makefile_steps, runs_make=True, variables=_PREFIXES, host_programs=("make",))
