"""What would fail hours into a first build on Fugaku, tried through the stand-ins.

Clang plays Fujitsu's compiler, Open MPI starts the ranks, and two C functions play SSL2.
"""

import json
import shutil

import pytest
import tomli
from support import samples
from support.project import CHECKOUT, STAND_INS, need, run

SSL2 = """
    double ddot_(int *n, double *x, int *i, double *y, int *j) { return x[0] * y[0] + x[1] * y[1]; }
    void dgesv_(int *n, int *m, double *a, int *i, int *p, double *b, int *j, int *status) {
        b[0] /= a[0], b[1] /= a[3], *status = 0;
    }
"""
IN_A_JOB = {"PJM_JOBID": "9000", "PLE_JOBID": "9000"}


@pytest.fixture
def fugaku(project):
    """Returns the options that choose the profile, with the stand-ins for its compiler."""
    need("orterun")
    root = samples.stand_in_fujitsu(project)
    lay_ssl2(project, SSL2)
    return ("--profile=fugaku", "--set=target=native", f"--set=compiler.root={root}")


def lay_ssl2(project, text):
    (folder,) = project.root.glob("opt/*/lib64")
    source = project.write("ssl2.c", text)
    run("gcc", "-shared", "-fPIC", source, "-o", folder / "libfjlapackexsve.so")


@pytest.fixture
def pjm(project):
    """Returns what plays the scheduler, and gives each step's exit status."""
    (folder := project.root / "pjm").mkdir()
    for name in ("pjsub", "pjstat", "pjdel", "pjrun"):
        (folder / name).symlink_to(STAND_INS / "pjm")
    project.env["PATH"] = f"{folder}:{project.env['PATH']}"
    return lambda: run("pjrun", env=project.env).split()


def bundled(recipe):
    return tomli.loads((CHECKOUT / f"recipes/{recipe}.toml").read_text())


@pytest.mark.slow
def test_a_job_builds_an_extension_and_passes_mpi_checks_that_are_due_at_once(project, fugaku, pjm):
    shutil.copytree(CHECKOUT / "recipes/mpi", project.root / "recipes/mpi")
    check = """
        [[check]]
        run = '''bash two-ranks.sh sh -c 'sleep 2; "$PREFIX/bin/%s"' '''
        files = ["mpi/two-ranks.sh"]
        expect = "sum 42"
    """
    for name in ("left", "right"):
        install = f'mkdir -p "$PREFIX/bin"; $MPICC $CFLAGS sum.c $LDFLAGS -o "$PREFIX/bin/{name}"'
        files = {"sum.c": (CHECKOUT / "recipes/mpi/sum.c").read_text()}
        project.script(name, install, top='depends = ["mpi"]', files=files, rest=check % name)
    files = {"extension.sh": (CHECKOUT / "recipes/torchvision/extension.sh").read_text()}
    samples.note(project, "extension", build="bash extension.sh", files=files)
    stack = project.stack("left", "right", "extension")
    project.forge("submit", stack, *fugaku, "--account=hp1", "--max-jobs=1", "--jobs=3")
    assert pjm() == ["0"], [log.read_text() for log in project.home.glob("submissions/*/*.out")]
    assert project.states(stack, *fugaku) == dict.fromkeys(("left", "right", "extension"), "done")


def test_two_ranks_keep_their_output_and_their_status(project, fugaku):
    (programs,) = project.root.glob("opt/*/bin")
    script = f"bash {CHECKOUT}/recipes/mpi/two-ranks.sh sh -c 'echo said; sleep 1; exit 3'; echo $?"
    env = {**IN_A_JOB, "PATH": f"{programs}:/usr/bin:/bin"}
    assert run("bash", "-c", script, cwd=project.root, env=env).split() == ["said", "said", "3"]


@pytest.mark.slow
def test_each_late_failure_that_is_put_back_stops_the_build_before_it_starts(project, fugaku):
    stack = project.write("mine.toml", 'name = "mine"\nextends = "pytorch-a64fx"')
    found = project.json("doctor", stack, *fugaku, env=IN_A_JOB)
    assert [problem for problem in found["problems"] if problem["severity"] == "error"] == []

    project.write("recipes/mpi/two-ranks.sh", 'exec mpiexec -n 2 "$@"')
    lay_ssl2(project, SSL2.replace("b[1] /= a[3], ", ""))
    unset = "--set=env.TORCH_DONT_CHECK_COMPILER_ABI=0"
    message = project.forge("build", stack, *fugaku, unset, env=IN_A_JOB, status=1).stderr
    assert "MPI: two ranks did not add up" in message
    assert "SSL2: a call of its BLAS and LAPACK gave no right answer" in message
    assert "C++ extensions: PyTorch's check of the compiler would fail on `" in message
    assert not any(project.home.glob("work/*")) and not any(project.home.glob("downloads/*"))


def test_approximations_that_no_flag_takes_back_stop_the_build(project, fugaku):
    samples.note(project, "pkg")
    rough = f'--set=compiler.fast=["-O3", "-DINLINED", "-include{STAND_INS}/fcc-rough.h"]'
    message = project.forge("build", "pkg", *fugaku, rough, status=1).stderr
    assert "sqrt, exp or tanh is wrong at zero, infinity, NaN or a tiny value" in message


def torch_shaped(project, *options):
    """A CMake project with a SLEEF in PyTorch's place for it, and PyTorch's feature for that."""
    (feature,) = (
        feature
        for when in bundled("pytorch")["when"]
        for feature in when.get("feature", ())
        if "SLEEF" in feature["name"]
    )
    files = {
        "CMakeLists.txt": """
            cmake_minimum_required(VERSION 3.21)
            project(Shaped C)
            add_subdirectory(third_party/sleef)
            add_executable(lost main.c other.c)
            target_link_libraries(lost sleef)
            target_compile_definitions(lost PRIVATE ID="${CMAKE_C_COMPILER_ID}")
            if(USE_PRECOMPILED_HEADERS)
                target_precompile_headers(lost PRIVATE <stdio.h>)
            endif()
        """,
        "third_party/sleef/CMakeLists.txt": "project(SLEEF C)\nadd_library(sleef src/libm/sum.c)",
        "third_party/sleef/src/libm/sum.c": "float lost(float a, float b) {return b-(a+b-a);}",
        "other.c": "float one = 1;",
        "main.c": """
            #include <stdio.h>
            extern float one, lost(float, float);
            int main(void) { printf("%s %g", ID, lost(one, 1e-8f)); }
        """,
    }
    project.script(
        "torch",
        'install -D build/lost "$PREFIX/bin/lost"',
        configure=f"cmake -G Ninja -B build {' '.join(options)}",
        build="cmake --build build",
        files=files,
        rest="[[feature]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in feature.items()),
    )


EXACT_SLEEF = f"-DCMAKE_PROJECT_INCLUDE={CHECKOUT}/recipes/pytorch/cmake/project.cmake"


@pytest.mark.slow
def test_sleef_is_built_without_kfast_and_the_report_says_so(project, fugaku):
    torch_shaped(project, EXACT_SLEEF)
    prefix = project.build("torch", *fugaku)
    assert run(prefix / "bin/lost") == "FujitsuClang 1e-08"
    report = project.forge("report", prefix).stdout.replace("\\", "")
    assert "-Kfast reached 2 of 3 files; -O3 for third_party/sleef/src/libm/sum.c" in report


def test_sleef_at_kfast_fails_the_stage_before_it_compiles(project, fugaku):
    torch_shaped(project)
    message = project.forge("build", "torch", *fugaku, status=1).stderr
    assert "did not find SLEEF with exact arithmetic" in message
    assert "torch: build" not in message


@pytest.mark.slow
def test_precompiled_headers_need_an_unlisted_option_and_so_are_off(project, fugaku):
    torch_shaped(project, EXACT_SLEEF, "-DUSE_PRECOMPILED_HEADERS=1")
    assert (
        "-Xclang is not in the manual" in project.forge("build", "torch", *fugaku, status=1).stderr
    )
    env = project.stages("plan", "pytorch-a64fx")["pytorch"]["env"]
    assert "USE_PRECOMPILED_HEADERS" not in env


@pytest.mark.slow
def test_doctor_runs_as_a_short_job_and_writes_one_file(project, fugaku, pjm):
    samples.note(project, "pkg", top='depends = ["mpi"]', rest='max_optimize = "release"')
    done = project.forge("doctor", "pkg", *fugaku, "--submit", "--account=hp1", "-o", "my notes")
    assert done.stdout == "9000_0\n" and not (project.root / "my notes").exists()
    assert "elapse=00:10:00" in (project.root / "pjm/jobs.json").read_text()
    assert pjm() == ["0"]
    text = (project.root / "my notes").read_text()
    assert "pkg: it can be built here" in text and "found MPI: " in text
    assert "compiler says: fcc (FCC) 4.12.2" in text and "PJM_JOBID" in text
    assert not list(project.root.glob("*.sh"))
    project.forge("doctor", "pkg", "--account=hp1", status=2)
    project.forge("doctor", "pkg", "-o", "no/such/folder", status=2)


def test_a_job_asks_for_the_volume_that_holds_its_data_area(project):
    env = {"FORGEBUILD_HOME": "/vol0206/data/hp1/me/forgebuild"}
    script = project.forge("submit", "pytorch-a64fx", "--account=hp1", "--dry-run", env=env).stdout
    assert "PJM_LLIO_GFSCACHE=/vol0002:/vol0004\n" in script
    assert 'export TMPDIR="$PJM_LOCALTMP"' in script


def test_the_branch_gets_few_patches_its_true_version_and_the_hosts_openssl(project):
    stages = project.stages("plan", "pytorch-a64fx")
    torch = stages["pytorch"]
    assert "optional-avx-kernels.patch" not in torch["patches"]
    assert (torch["env"]["PYTORCH_BUILD_VERSION"], torch["env"]["WITH_BLAS"]) == ("1.13.1", "ssl2")
    assert "openssl" not in stages and "openssl" in stages["python"]["requires"]
