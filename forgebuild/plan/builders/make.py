from forgebuild.plan.builders.builder import Builder, Steps, run
from forgebuild.spec.stage import Stage


def _steps(stage: Stage) -> Steps:
    return Steps(
        build=run("make", "-j$JOBS", *stage.build.args),
        install=run("make", "install", "PREFIX=$PREFIX", *stage.build.args),
    )


# make takes these as if from its command line. A Makefile may use either name, in either step.
_PREFIXES = (("GNUMAKEFLAGS", "prefix=$PREFIX PREFIX=$PREFIX"),)

BUILDER = Builder(_steps, runs_make=True, variables=_PREFIXES, host_programs=("make",))
