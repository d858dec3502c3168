"""What is said before a build, and after one that failed."""

import re
import sys

import pytest
from support import samples
from support.project import STAND_INS, need_namespaces, run


def test_a_healthy_stack_passes_and_nothing_is_changed(project):
    samples.hello(project)
    samples.greet(project)
    assert project.json("doctor", "hello", "--optimize", "fast")["ok"]
    assert not project.home.exists()


def test_every_problem_comes_at_once_with_its_remedy(project):
    top = """
        depends = ["old"]
        requires = [
            { name = "Widgets", header = "no_such.h", hint = "Install widgets." },
            { name = "Gadgets", program = "sh", trial = "echo jammed >&2; false", hint = "Oil." },
        ]
        rule = [{ any = [{ old = ">=2" }], reason = "It needs 2.", remedy = "Upgrade." }]
    """
    rest = 'cflags = ["-fno-such-flag"]\ndisk_gb = 1e8\njob_memory_gb = 1e6'
    samples.note(project, "pkg", top=top, rest=rest)
    samples.note(project, "old")
    project.command = ["bash", "-c", 'ulimit -S -s 2048; exec "$@"', "-", *project.command]
    found = project.json("doctor", "pkg", status=1, env={"FORGEBUILD_HOME": f"{project.root}/a b"})
    problems = {problem["topic"].partition(",")[0]: problem for problem in found["problems"]}
    assert problems.keys() - {"inodes"} == {
        *("compiler", "Widgets", "Gadgets", "versions"),
        *("state folder", "disk", "memory", "stack limit"),
    }
    assert all(problem["remedy"] for problem in problems.values())
    assert "-fno-such-flag" in problems["compiler"]["problem"]
    message = project.forge("build", "pkg", status=1).stderr
    assert all(text in message for text in ("Install widgets.", "Here: old 1.0", "disk: "))
    assert "old: install" not in message


def test_a_state_folder_that_cannot_run_programs_or_has_few_inodes(project):
    need_namespaces()
    samples.note(project, "pkg")
    project.home.mkdir()
    script = 'mount -t tmpfs -o noexec,nr_inodes=30 none state; ! "$@" doctor pkg'
    argv = ("unshare", "-rm", "bash", "-ec", script, "-", *project.command)
    printed = run(*argv, cwd=project.root, env=project.env)
    assert "mounted noexec" in printed
    assert "error: inodes" in printed


def test_a_clock_that_differs_from_the_file_servers(project):
    samples.note(project, "pkg")
    late = (
        "import time; now = time.time; time.time = lambda: now() - 600; import forgebuild.__main__"
    )
    project.command = [sys.executable, "-c", late]
    assert "clock is 10m00s ahead" in project.forge("doctor", "pkg").stdout


def test_tensorflow_2_2_does_not_go_with_python_3_9(project):
    stack = project.stack("python@3.9.2", rest='pip = ["tensorflow-gpu==2.2.0"]')
    assert (
        "Here: tensorflow-gpu 2.2.0, python 3.9.2"
        in project.forge("doctor", stack, status=1).stdout
    )


DATA_CENTRE, DESKTOP = "8.0;NVIDIA A100-SXM4-40GB", "8.6;NVIDIA GeForce RTX 3090"
EXCEPTIONS = ("450.51.05", "470.57.02", "510.47.03", "515.65.01")


@pytest.mark.parametrize(
    ("gpu", "fault"),
    [
        *(
            (f"{driver};{kind}", None)
            for driver in ("525.85.12", "535.54")
            for kind in (DATA_CENTRE, DESKTOP)
        ),
        *((f"{driver};{DATA_CENTRE}", None) for driver in EXCEPTIONS),
        *((f"{driver};{DESKTOP}", "needs driver 525") for driver in EXCEPTIONS),
        *(
            (f"{driver};{DATA_CENTRE}", "needs driver 525")
            for driver in ("450.36", "470.42", "510.39", "515.48")
        ),
        *((f"{branch}.99;{DATA_CENTRE}", "needs driver 525") for branch in (418, 440, 460, 520)),
        ("535.54;5.2;Tesla M60", "compute capability 6.0"),
        ("535.54;7.0;Tesla V100", "at least what it was built for"),
        ("", "not checked"),
    ],
)
def test_cuda_12_0_against_each_driver_and_gpu(project, gpu, fault):
    """With stand-ins for nvidia-smi and nvcc."""
    nvcc = project.write("cuda/bin/nvcc", "#!/bin/sh\necho 'release 12.0, V12.0.140'", 0o755)
    nvcc.with_name("nvidia-smi").symlink_to(STAND_INS / "nvidia-smi")
    samples.note(project, "pkg")
    env = {
        "GPU": gpu,
        "CUDA_HOME": str(nvcc.parents[1]),
        "PATH": f"{nvcc.parent}:{project.env['PATH']}",
    }
    status = int(fault not in (None, "not checked"))
    printed = project.forge("doctor", "pkg", "--profile=cuda", status=status, env=env).stdout
    assert fault in printed if fault else printed == "pkg: it can be built here\n"


def test_a_failure_shows_the_first_real_error_of_a_long_log_and_its_known_issue(project):
    build = """
        echo start
        echo "_configtest.c:1:10: fatal error: xlocale.h: No such file or directory"
        seq 100000
        echo '#include <absent/thing.h>' > unit.c
        $CC -fdiagnostics-color=always -c unit.c || true
        head -c 3000000 /dev/zero | tr '\\0' x; seq 100000; false
    """
    project.script("pkg", "true", build=build)
    message = project.forge("build", "pkg", status=1).stderr
    assert "| unit.c:1:10: fatal error: absent/thing.h" in message
    assert "known issue missing-header" in message
    assert "xlocale" not in message
    assert len(message.splitlines()) < 40


LARGE_TLS = "__thread char a[1 << 20]; char *f() { return a; }"
PROVOKED = {
    "compiler-killed": "printf '#!/bin/sh\\nkill -9 $$' > cc1; chmod +x cc1; gcc -B. -c a.c",
    "quota": "gcc -S a.c -o /dev/full",
    "missing-header": "echo '#include <absent.h>' | gcc -x c -c -",
    "static-tls": f"""echo '{LARGE_TLS}' > tls.c
        gcc -shared -fPIC -ftls-model=initial-exec tls.c -o tls.so
        {sys.executable} -c 'import ctypes; ctypes.CDLL("./tls.so")'""",
    "small-stack": "echo 'int f(int n) { return f(n + 1) + 1; } int main() { f(0); }' > r.c\n"
    "gcc -fsanitize=address r.c; ulimit -s 64; ./a.out",
}


@pytest.mark.parametrize("name", PROVOKED)
def test_a_known_issue_is_recognised_in_a_real_failure(project, name):
    project.script("pkg", PROVOKED[name], files={"a.c": "int a;"})
    assert f"known issue {name}:" in project.forge("build", "pkg", "-j1", status=1).stderr


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("cmake-4", "  Compatibility with CMake < 3.5 has been removed from CMake."),
        ("old-source", "util.c:96:5: error: conflicting types for 'getline'; have 'int(char *)'"),
        ("missing-include", "a.cpp:7:20: error: 'numeric_limits' was not declared in this scope"),
        ("make-race", "make[1]: *** No rule to make target '../x/libx.la', needed by 'x'.  Stop."),
        ("cython-3", "AttributeError: 'build_ext' object has no attribute 'cython_sources'"),
        ("numpy-2", "A module that was compiled using NumPy 1.x cannot be run in"),
        ("autotools-rerun", "./missing: line 81: aclocal-1.9: command not found"),
        ("download", "curl: (6) Could not resolve host: example.invalid"),
        ("abort-at-exit", "terminate called without an active exception"),
        ("ssl2-complex-dot", "#0  0x0000400001a2b3c4 in cdotc_ () from libfjlapackexsve.so.1"),
        (
            "keras-optimizers",
            "TypeError: Horovod 0.26 cannot average the gradients of a new Keras optimizer.",
        ),
        ("h100-nvlink", "NCCL WARN Cuda failure 'an illegal instruction was encountered'"),
        ("cudnn-memory", "Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR"),
    ],
)
def test_a_known_issue_is_recognised_in_a_jobs_log(project, name, line):
    project.write("job.log", "step 1\n" * 200_000 + f"{line}\nstep 2")
    (found,) = project.json("diagnose", "job.log")["issues"]
    assert (found["issue"]["name"], found["line"]) == (name, line.strip())


@pytest.mark.slow
def test_a_clean_builds_log_raises_none_and_a_users_issue_is_found(project):
    project.build("zlib")
    log = project.forge("log", "zlib", "zlib", "--path").stdout.strip()
    assert project.json("diagnose", log)["issues"] == []
    issue = 'issue = [{ name = "ours", pattern = "adler32", cause = "c", remedy = "r" }]'
    project.write("recipes/known-issues/site.toml", issue)
    assert "known issue ours" in project.forge("diagnose", log).stdout


@pytest.mark.parametrize("module", ["Time/Piece", "IPC/Cmd"])
def test_a_perl_module_that_openssl_needs_is_named(project, module):
    project.write(f"absent/{module}.pm", "die;")
    project.write(
        "tools/perl", f'#!/bin/sh\nexec /usr/bin/perl -I{project.root}/absent "$@"', 0o755
    )
    env = {"PATH": f"{project.root}/tools:{project.env['PATH']}"}
    (problem,) = project.json("doctor", "openssl", status=1, env=env)["problems"]
    assert f"{module.replace('/', '::')} is missing" in problem["problem"]


def test_this_hosts_cxx_library_passes_the_trial_of_pytorch_2(project):
    said = project.forge("doctor", "pytorch2", "--json", status=None).stdout
    assert '"problems"' in said
    assert "C++ library" not in said


def test_one_command_installs_all_that_is_missing_and_portable_is_offered(project):
    top = """
        depends = ["fortran"]
        requires = [
            { name = "Gadgets", program = "no-gadget", hint = "Get it." },
            { name = "Widgets", header = "no.h", hint = "Get it.", packages = { debian = "w w-dev", rhel = "w w-dev" } },
        ]
    """  # noqa: E501
    samples.note(project, "pkg", top=top)
    args = ("pkg", "--set=compiler.fc=no-fortran")
    doctor, build = (project.forge(command, *args, status=1) for command in ("doctor", "build"))
    for printed in (doctor.stdout, build.stderr):
        assert re.search(r"(?m) no-gadget w w-dev (gcc-)?gfortran$", printed)
        assert "Without root, --profile portable" in printed
    bare = project.json("doctor", "pkg", status=1, env={"PATH": str(project.root)})
    assert re.search(r" gcc no-gadget w w-dev (gcc-)?gfortran$", bare["advice"][0])
