from forgebuild.plan.builders.builder import Builder, Steps, run
from forgebuild.spec.stage import Stage


def _steps(stage: Stage) -> Steps:
    return Steps(
        configure=run("./configure", "--prefix=$PREFIX", "--libdir=$PREFIX/lib", *stage.build.args),
        build=run("make", "-j$JOBS"),
        install=run("make", "install"),
    )


BUILDER = Builder(_steps, runs_make=True, host_programs=("make",))
