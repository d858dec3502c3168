"""Cross builds: running the target's programs, keeping this machine's files out, and Python."""

import platform
import re
import shutil
import sys

import pytest
from support import samples
from support.project import CHECKOUT, need, run

CROSS = ("--profile=a64fx-cross", "--optimize=none")
QEMU = ("qemu-aarch64-static", "-cpu", "a64fx", "-L", "/usr/aarch64-linux-gnu")
# It starts itself again in each of the C library's ways, and then says what it runs on.
RELAY = """
    #define _GNU_SOURCE
    #include <spawn.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <sys/utsname.h>
    #include <sys/wait.h>
    #include <unistd.h>
    int main(int count, char **argv) {
        char *next[] = {"relay", "3", 0}, *nothing[] = {0};
        struct utsname system;
        int status = 1;
        pid_t child;
        switch (count > 1 ? *argv[1] : '0') {
        case '0': return execlp("relay", "relay", "1", NULL);
        case '1': return execl("/bin/sh", "sh", "-c", "relay 2", NULL);
        case '2':
            if (!posix_spawnp(&child, "relay", 0, 0, next, environ)) wait(&status);
            return status != 0;
        case '3': return execle(argv[0], "relay", "4", NULL, nothing);
        case '4': return execl(argv[0], "relay", "5", NULL);
        }
        uname(&system);
        printf("%s on %s\\n", argv[1], system.machine);
    }
"""


@pytest.fixture(autouse=True)
def cross_tools():
    need("aarch64-linux-gnu-gcc")
    need("qemu-aarch64-static")


@pytest.fixture(scope="module")
def mpi_sysroot(tmp_path_factory):
    folder = tmp_path_factory.mktemp("debian") / "arm64"
    packages = ("libopenmpi-dev", "libomp-dev", "libstdc++-12-dev")
    run(sys.executable, "-m", "forgebuild", "sysroot", folder, *packages)
    return folder


def verdicts(project, prefix, stage, **keywords):
    findings = project.json("verify", prefix, **keywords)["findings"]
    return [each["verdict"] for each in findings if each["topic"] == f"check of {stage}"]


def test_the_targets_programs_start_each_other_in_a_build_and_in_verify(project):
    install = """
        mkdir -p "$PREFIX/bin" "$PREFIX/share"
        $CC $CFLAGS relay.c $LDFLAGS -o "$PREFIX/bin/relay"
        printf '#! %s  an option \\n' "$PREFIX/bin/relay" > script; chmod +x script
        { relay; ./script; echo "$CC; $CXX; $AR"; } > "$PREFIX/share/said"
    """
    check = '[[check]]\nrun = "relay"\nexpect = "5 on aarch64"'
    project.script("relay", install, files={"relay.c": RELAY}, rest=check)
    moved = project.move_away(project.build("relay", *CROSS))
    said = (moved / "share/said").read_text().splitlines()
    assert said == ["5 on aarch64", "an option on aarch64", "gcc; g++; ar"]
    assert verdicts(project, moved, "relay") == ["ok"]


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "-I/usr/include",
        "-isystem /usr/include/",
        "-idirafter/usr/include",
        "@$(echo -I /usr/include > flags; echo flags)",
    ],
)
def test_this_machines_headers_are_out_of_reach(project, flags):
    assert "zlib.h" in run("gcc", "-M", "-include", "zlib.h", "-xc", "/dev/null")
    samples.program(project, "leaky", "#include <zlib.h>\nint main(void) {}", flags=flags)
    assert "zlib.h: No such file" in project.forge("build", "leaky", *CROSS, status=1).stderr


def test_cpath_does_not_lead_to_this_machines_headers(project):
    install = 'CPATH=/usr/include:$PWD/own $CC -c leaky.c -o "$PREFIX/leaky.o"'
    files = {"leaky.c": "#include <own.h>\n#include <zlib.h>", "own/own.h": ""}
    project.script("leaky", install, files=files)
    assert "zlib.h: No such file" in project.forge("build", "leaky", *CROSS, status=1).stderr


def test_a_vector_that_is_filled_from_scalars_is_right(project):
    text = """
        typedef int vector __attribute__((vector_size(64)));
        __attribute__((noipa)) void fill(vector *to, int n) {
            *to = (vector){4, 512, n, 4, 8, n, 4, 16, n, 4, 32, n, 4, 64, n, 4};
        }
        int main(void) { vector v; fill(&v, 7); return v[8] != 7 || v[11] != 7; }
    """
    samples.program(project, "lanes", text)
    run(*QEMU, project.build("lanes", "--profile=a64fx-cross", "--optimize=fast") / "bin/lanes")


def test_gfortran_means_the_targets(project):
    need("aarch64-linux-gnu-gfortran")
    install = """
        gfortran -Werror -I/usr/include sum.f90 -o sum
        exec > "$PREFIX/said"
        ./sum; readelf -h sum | grep -o AArch64; command -v gfortran; echo "$FC"
    """
    project.script("sum", install, files={"sum.f90": "print '(i0)', 6 * 7\nend\n"})
    said = (project.build("sum", *CROSS) / "said").read_text()
    assert said.split() == ["42", "AArch64", "gfortran", "gfortran"]


def test_fortran_cannot_reach_this_machines_headers(project):
    need("aarch64-linux-gnu-gfortran")
    install = '$FC -I/usr/include -c leaky.F90 -o "$PREFIX/leaky.o"'
    project.script("leaky", install, files={"leaky.F90": '#include "zconf.h"\nend\n'})
    assert "zconf.h: No such file" in project.forge("build", "leaky", *CROSS, status=1).stderr


def test_a_program_for_this_machine_fails_its_stage(project):
    project.script("wrong", 'mkdir -p "$PREFIX/bin"; cp /bin/true "$PREFIX/bin/wrong"')
    message = project.forge("build", "wrong", *CROSS, status=1).stderr
    assert "installed bin/wrong, which is for this machine" in message


def test_a_static_library_for_this_machine_fails_its_stage(project):
    install = '$CC -c it.c -o right.o; cc -c it.c; $AR rcs "$PREFIX/libit.a" right.o it.o'
    project.script("wrong", install, files={"it.c": "int value;"})
    message = project.forge("build", "wrong", *CROSS, status=1).stderr
    assert "installed libit.a, which is for this machine" in message


def test_a_sysroot_that_the_compiler_would_pass_over_is_refused(project):
    args = ("build", "zlib", *CROSS, f"--set=cross.sysroot={project.root}/old")
    assert "is no sysroot" in project.forge(*args, status=1).stderr
    project.write("old/usr/include/features.h", "#define __GLIBC__ 2\n#define __GLIBC_MINOR__ 17")
    assert "has glibc 2.17, but" in project.forge(*args, status=1).stderr


def test_on_its_target_verify_needs_neither_emulator_nor_cross_compiler(project):
    """A simulation: the target is this machine, and the tools are scripts that are then deleted."""
    emulator = project.write("tools/emulator", '#!/bin/sh\nexec "$@"\n', 0o755)
    cc = project.write("tools/cross-gcc", '#!/bin/sh\nexec gcc "$@"\n', 0o755)
    check = "[[check]]\nrun = 'echo \"int main() {}\" | $CC -xc - -o it; $EMULATOR ./it; pkg'"
    samples.program(project, "pkg", "int main(void) {}", rest=check)
    cross = f'cross={{triple="{platform.machine()}-linux-gnu", emulator=["{emulator}"]}}'
    prefix = project.build("pkg", f"--set={cross}", f"--set=compiler.cc={cc}")
    shutil.rmtree(project.root / "tools")
    assert verdicts(project, prefix, "pkg") == ["ok"]


def test_fujitsus_cross_drivers_build_a_result_that_names_the_native_ones(project):
    root = samples.stand_in_fujitsu(project)
    install = """
        mkdir -p "$PREFIX/bin"
        $CC $CFLAGS relay.c $LDFLAGS -o "$PREFIX/bin/relay"
        { relay 5; echo "$CC; $CXX"; } > "$PREFIX/said"
    """
    project.script("relay", install, files={"relay.c": RELAY})
    profile = f"""
        name = "px"
        extends = "fx1000"
        compiler = {{ cc = "fccpx", root = "{root}", ldflags = [] }}
        cross = {{ triple = "aarch64-linux-gnu", emulator = {list(QEMU)} }}
    """
    project.write("recipes/profiles/px.toml", profile)
    said = (project.build("relay", "--profile=px", "--optimize=none") / "said").read_text()
    assert said == "5 on aarch64\nfcc -Nclang -Knolargepage; FCC -Nclang -Knolargepage\n"


@pytest.mark.slow
def test_a_sysroot_is_made_from_debians_packages_and_cmake_looks_only_there(project):
    sysroot = project.forge("sysroot", "sysroot", "libbz2-dev", "libffi-dev").stdout.strip()
    lists = """
        cmake_minimum_required(VERSION 3.16)
        project(packs C)
        find_package(BZip2 REQUIRED)
        find_path(ZLIB_HEADER zlib.h)
        list(APPEND CMAKE_LIBRARY_PATH /usr/lib/x86_64-linux-gnu/)
        find_library(ZLIB_LIBRARY z)
        execute_process(COMMAND pkg-config --list-all OUTPUT_VARIABLE KNOWN)
        file(WRITE found "${BZIP2_INCLUDE_DIR} ${ZLIB_HEADER} ${ZLIB_LIBRARY} ${KNOWN}")
        add_executable(packs packs.c)
        target_link_libraries(packs BZip2::BZip2)
        install(TARGETS packs)
        install(FILES found DESTINATION share)
    """
    code = "#include <bzlib.h>\n#include <stdio.h>\nint main(void) { puts(BZ2_bzlibVersion()); }"
    body = '[build]\nsystem = "cmake"\n[[check]]\nrun = "packs"\nexpect = "1.0.8"'
    files = {"CMakeLists.txt": lists, "packs.c": code}
    project.recipe("packs", body, top='depends = ["bzip2"]', files=files)
    args = (project.stack("packs", rest='from_host = ["bzip2"]'), *CROSS)
    assert "bzlib.h was not found" in project.forge("build", *args, status=1).stderr
    prefix = project.build(*args, f"--set=cross.sysroot={sysroot}")
    found = (prefix / "share/found").read_text()
    assert found.startswith("/usr/include ZLIB_HEADER-NOTFOUND ZLIB_LIBRARY-NOTFOUND")
    assert "libffi" in found and "zlib" not in found
    assert verdicts(project, prefix, "packs") == ["ok"]


@pytest.mark.slow
@pytest.mark.parametrize("profile", ["a64fx-cross", "a64fx-cross-llvm"])
def test_two_ranks_with_threads_use_the_sysroots_mpi_and_openmp(project, mpi_sysroot, profile):
    need("mpiexec")
    need("clang")
    code = """
        #include <mpi.h>
        #include <stdio.h>
        int main(void) {
            int threads = 0, sum;
            MPI_Init(0, 0);
            #pragma omp parallel num_threads(3) reduction(+ : threads)
            threads++;
            MPI_Allreduce(&threads, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
            printf("%d threads in all\\n", sum);
            return MPI_Finalize();
        }
    """
    install = """
        mkdir "$PREFIX/bin"
        $MPICC $CFLAGS -fopenmp ranks.c $LDFLAGS -Wl,-rpath,$FORGE_SYSROOT/lib/extra -o ranks
        cp ranks "$PREFIX/bin"
    """
    check = """
        [[check]]
        run = "bash two-ranks.sh ranks"
        files = ["mpi/two-ranks.sh"]
        expect = "6 threads in all"
    """
    project.script("ranks", install, top='depends = ["mpi"]', files={"ranks.c": code}, rest=check)
    args = ("ranks", f"--profile={profile}")
    assert "go in cross.sysroot" in project.forge("build", *args, *CROSS[1:], status=1).stderr
    moved = project.move_away(project.build(*args, f"--set=cross.sysroot={mpi_sysroot}"))
    assert verdicts(project, moved, "ranks") == ["ok"]
    assert str(mpi_sysroot).encode() not in (moved / "bin/ranks").read_bytes()
    assert re.search(r":/lib/extra[]:]", run("readelf", "-d", moved / "bin/ranks"))


@pytest.mark.slow
def test_with_clang_and_a_sysroot_a_second_ninja_has_nothing_to_do(project, mpi_sysroot):
    need("clang")
    lists = "cmake_minimum_required(VERSION 3.16)\nproject(it CXX)\nadd_executable(it it.cpp)\n"
    body = """
        [build]
        system = "cmake"
        install = 'ninja -C "$FORGE_BUILD" | tail -n 1 > "$PREFIX/said"'
    """
    files = {"CMakeLists.txt": lists, "it.cpp": "#include <string>\nint main() {}\n"}
    project.recipe("it", body, files=files)
    prefix = project.build("it", "--profile=a64fx-cross-llvm", f"--set=cross.sysroot={mpi_sysroot}")
    assert "no work to do" in (prefix / "said").read_text()


@pytest.mark.parametrize(("newest", "said"), [("3.99", "ours made 42"), ("3.6", "the stack's")])
def test_a_generator_runs_on_this_machines_python_unless_that_is_too_new(project, newest, said):
    packages = """
        install -D python3 "$PREFIX/bin/python3"
        install -D maker.py "$PREFIX/lib/python3.9/site-packages/maker.py"
    """
    files = {"python3": '#!/bin/sh\necho "the stack\'s"\n', "maker.py": "print('ours made', 6 * 7)"}
    project.script("maker", packages, files=files)
    install = f'native-python {newest} -m maker > "$PREFIX/said"'
    project.script("user", install, top='build_depends = ["maker"]')
    assert (project.build("user", *CROSS) / "said").read_text() == f"{said}\n"


EXTENSION = """
    #include <Python.h>
    #include <arm_sve.h>
    static PyObject *bits(PyObject *self, PyObject *none) { return PyLong_FromLong(svcntb() * 8); }
    static PyMethodDef methods[] = {{"bits", bits, METH_NOARGS}, {0}};
    static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "vectors", 0, 0, methods};
    PyMODINIT_FUNC PyInit_vectors(void) { return PyModule_Create(&module); }
"""
SETUP = (
    "from {} import setup, Extension\n"
    "setup(name='vectors', ext_modules=[Extension('vectors', ['vectors.c'])])"
)
UNUSED_MODULES = """
    _asyncio _csv _json _lsprof _pickle _queue _xxsubinterpreters _zoneinfo audioop cmath _datetime
    _decimal _md5 _sha1 _sha256 _sha3 _blake2 pyexpat _elementtree _multibytecodec unicodedata
    _codecs_cn _codecs_hk _codecs_iso2022 _codecs_jp _codecs_kr _codecs_tw mmap ossaudiodev _socket
    spwd syslog termios _posixshmem _multiprocessing _statistics _ctypes _curses _curses_panel
    _xxtestfuzz _testbuffer _testinternalcapi _testcapi _testclinic _testimportmultiple
    _testmultiphase _ctypes_test xxlimited xxlimited_35
"""


def assert_is_an_ordinary_python(copy, version):
    """It runs and imports `vectors`, and nothing outside the manifest tells how it was built."""
    ask = """if True:
        import os, sys, sysconfig, vectors
        print(os.uname().machine, vectors.bits(), sys.prefix)
        print(*sysconfig.get_config_vars("CC", "CXX", "AR", "EXT_SUFFIX"))
    """
    assert run(*QEMU, copy / "bin/python3", "-c", ask).splitlines() == [
        f"aarch64 512 {copy}",
        f"gcc g++ ar .cpython-{version}-aarch64-linux-gnu.so",
    ]
    settings = [*copy.glob("lib/python3*/_sysconfigdata*"), *copy.glob("lib/python3*/config-*/M*")]
    assert len(settings) == 2
    for file in (*settings, *copy.glob("lib/pkgconfig/*"), copy / "bin/python3-config"):
        traces = r"qemu|/emulate|/preload|PRELOAD|aarch64-linux-gnu-\w+|x86_64-|nonexistent|/tools/"
        assert re.findall(traces, file.read_text()) == [], file


@pytest.mark.slow
def test_cpython_runs_from_a_moved_copy_and_imports_a_cross_built_extension(project):
    """The real recipe, without the libraries and modules that would take most of the time."""
    text = (CHECKOUT / "recipes/python.toml").read_text()
    text = re.sub(r'(?m)^depends = \["zlib".*\n|^\[\[(feature|check)\]\]\n(.+\n)+', "", text)
    project.write(
        "recipes/python.toml", text.replace("_gdbm", " ".join(["_gdbm", *UNUSED_MODULES.split()]))
    )
    files = {"vectors.c": EXTENSION, "setup.py": SETUP.format("distutils.core")}
    install = 'python3 setup.py build_ext --build-lib "$PREFIX/lib/python3.11/site-packages"'
    project.script("vectors", install, top='depends = ["python@3.11.2"]', files=files)
    prefix = project.build("vectors", *CROSS, "--no-cache")
    assert_is_an_ordinary_python(project.move_away(prefix), "311")


@pytest.mark.hours
def test_the_whole_starter_with_an_extension_and_a_wheel_passes_verify_in_a_moved_copy(project):
    files = {"vectors.c": EXTENSION, "setup.py": SETUP.format("setuptools")}
    project.recipe("vectors", '[build]\nsystem = "python"', files=files)
    stack = project.stack("vectors", rest='extends = "starter"\npip = ["idna==3.4"]')
    copy = project.move_away(project.build(stack, *CROSS))
    assert_is_an_ordinary_python(copy, "313")
    run(*QEMU, copy / "bin/python3", "-c", "import idna")
    findings = project.json("verify", copy)["findings"]
    assert {each["verdict"] for each in findings if "check of" in each["topic"]} == {"ok"}
