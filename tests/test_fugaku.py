"""The stack for Fugaku: its flags, its git route, and real builds through the stand-in fcc."""

import re
import shutil
import sys
import tarfile
from pathlib import Path

import pytest
import tomlkit
from support import samples
from support.project import CHECKOUT, Project, git, repository, run

AT_KFAST = {"onednn", "pytorch", "torchvision", "horovod", "pillow", "libjpeg", "mpi4py"}
CAPPED = {"python", "numpy", "scipy", "sqlite", "tcmalloc"}


def test_each_stage_gets_its_flags_with_no_compiler_present(project):
    stages = project.stages("plan", "pytorch-a64fx")
    for name, stage in stages.items():
        env = stage["env"]
        assert re.match(r"(mpi)?fcc -Nclang -Knolargepage$", env["CC"]), name
        assert env["CFLAGS"].split()[0] == ("-O2" if name in CAPPED else stage["flags"][0])
        threads = ["-Kopenmp"] if name == "torchvision" else []
        assert stage["flags"] in (["-O2"], ["-Kfast", *threads]), name
        assert "-Kopenmp" in env["LDFLAGS"]
    assert {name for name in stages if stages[name]["flags"][0] == "-Kfast"} >= AT_KFAST
    assert [name for name in sorted(CAPPED) if stages[name]["flushes_denormals"]] == ["python"]
    assert "-SSL2BLAMP" in stages["python"]["env"]["LINKCC"]
    assert stages["pytorch"]["env"]["BLAS"] == "SSL2"
    assert stages["horovod"]["env"]["CXX"].startswith("mpiFCC")
    assert "openblas" not in stages
    versions = {name: stages[name]["version"] for name in ("python", "numpy", "onednn", "pytorch")}
    assert list(versions.values()) == ["3.9.18", "1.22.4", "2.7", "r1.13_for_a64fx"]


@pytest.mark.parametrize("profile", ["a64fx-gcc", "a64fx-llvm"])
def test_without_fujitsus_compiler_it_takes_openblas_and_tunes_for_the_cpu(project, profile):
    stages = project.stages("plan", "pytorch-a64fx", "--profile", profile)
    assert {"-O3", "-mcpu=a64fx"} <= set(stages["pytorch"]["flags"])
    assert stages["numpy"]["flags"][:2] == ["-O2", "-mcpu=a64fx"]
    assert "openblas" in stages["numpy"]["depends"]


def test_the_cross_drivers_are_named_after_cc(project):
    env = project.stages("plan", "zlib", "--profile=fugaku", "--set=compiler.cc=fccpx")["zlib"][
        "env"
    ]
    names = [env[name].split()[0] for name in ("CXX", "FC", "MPICC", "MPICXX")]
    assert names == ["FCCpx", "frtpx", "mpifccpx", "mpiFCCpx"]


def test_state_goes_to_the_data_area(project):
    samples.note(project, "pkg")
    (project.root / "vol/group/me").mkdir(parents=True)
    env = {"FORGEBUILD_HOME": "", "USER": "me"}
    project.build("pkg", f"--set=data_area={project.root}/vol/*/$USER", env=env)
    assert (project.root / "vol/group/me/forgebuild/store").is_dir()


@pytest.fixture(scope="module")
def real_files(tmp_path_factory):
    """The text of each file that the stack's patches change, in Debian's PyTorch 1.13.1.

    Fujitsu's branch is out of reach, and is a fork of that release.
    """
    project = Project(tmp_path_factory.mktemp("pytorch"))
    debians = tomlkit.parse(project.forge("recipe", "show", "pytorch-debian", "pytorch").stdout)
    samples.note(project, "upstream", rest=tomlkit.dumps({"source": debians["source"]}))
    project.forge("fetch", "upstream")
    ours = tomlkit.parse(project.forge("recipe", "show", "pytorch-a64fx", "pytorch").stdout)
    patches = "".join(Path(patch["file"]).read_text() for patch in ours["patches"])
    names = set(re.findall(r"(?m)^--- a/(\S+)", patches))
    files = {}
    with tarfile.open(project.home / "downloads" / debians["source"]["sha256"], "r|xz") as tar:
        for member in tar:
            if (name := member.name.partition("/")[2]) in names:
                files[name] = tar.extractfile(member).read().decode()
    assert files.keys() == names
    return files


@pytest.mark.slow
def test_atens_cmake_file_finds_the_headers_wherever_it_is(project, real_files):
    patch = "relative-aten-config.patch"
    for name, text in real_files.items():
        project.write(name, "").write_text(text)
    run("git", "apply", CHECKOUT / "patches/pytorch" / patch, cwd=project.root)
    aten = project.root / "aten/src/ATen"
    (line,) = re.findall("configure_file.*ATenConfig.*", (aten / "CMakeLists.txt").read_text())
    cmake = (sys.executable, "-m", "cmake", "-P")
    run(*cmake, project.write("configure.cmake", line), cwd=aten)
    moved = shutil.move(aten / "cmake-exports", project.root / "copy/share/cmake/ATen")
    use = f'include({moved}/ATenConfig.cmake)\nmessage(STATUS "${{ATEN_INCLUDE_DIR}}")'
    assert run(*cmake, project.write("use.cmake", use)) == f"-- {project.root}/copy/include"


@pytest.mark.slow
@pytest.mark.parametrize("is_bundled", [False, True])
def test_the_git_route_patches_real_files_in_repositories_of_the_same_shape(
    project, real_files, is_bundled
):
    origins, inner = project.root / "origins", "third_party/ideep/mkl-dnn/third_party/oneDNN"
    onednn = repository(origins / "oneDNN", {"version": "2.6"})
    graph = repository(origins / "graph", {"a": ""}, {"third_party/oneDNN": "../oneDNN"})
    ideep = repository(origins / "ideep", {"a": ""}, {"mkl-dnn": str(graph)})
    (onednn / "version").write_text("2.7")
    git(onednn, "commit", "-qam", "2.7")
    below = {"third_party/ideep": str(ideep)}
    fork = repository(origins / "pytorch", real_files, below, branch="r1.13_for_a64fx")

    for folder in ("recipes/pytorch", "recipes/cxx"):
        shutil.copytree(CHECKOUT / folder, project.root / folder)
    shutil.copy(CHECKOUT / "recipes/pytorch.toml", project.root / "recipes")
    text = (CHECKOUT / "recipes/pytorch/1.13.toml").read_text()
    text = re.sub(r"https://\S+/fujitsu/pytorch.git", str(fork), text)
    text = re.sub(r"https://\S+/oneDNN.git", str(onednn), text)
    text = re.sub(r"650085b\w+", git(onednn, "rev-parse", "HEAD"), text)
    project.write("recipes/pytorch/1.13.toml", text)
    stack = project.write("mine.toml", 'name = "mine"\nextends = "pytorch-a64fx"')
    args = (stack, f"--set=recipe.pytorch.options.bundled_onednn={str(is_bundled).lower()}")
    assert ("onednn" in project.stages("plan", *args)) != is_bundled
    tree = project.root / project.forge("patch", "edit", *args, "pytorch").stdout.strip()
    wanted = ["2.7"] if is_bundled else []
    assert [file.read_text() for file in tree.glob(f"{inner}/version")] == wanted
    assert ("USE_INSTALLED" in (tree / "cmake/Modules/FindMKLDNN.cmake").read_text()) != is_bundled
    assert "volatile float" in (tree / "c10/util/Half.h").read_text()
    assert git(fork, "rev-parse", "HEAD") in (project.root / "forge.lock").read_text()


@pytest.mark.hours
def test_the_stand_in_builds_real_cpython_and_numpy(project):
    """The host's OpenBLAS plays SSL2, and the host supplies CPython's libraries."""
    root = samples.stand_in_fujitsu(project)
    (root / "lib64/libfjlapackexsve.so").symlink_to(run("gcc", "-print-file-name=libopenblas.so"))
    hosted = 'from_host = ["zlib", "bzip2", "xz", "libffi", "sqlite"]'
    stack = project.stack("python@3.9.2", "numpy", "numerics-probe", rest=hosted)
    settings = ("target=native", f"compiler.root={root}", f"env.CALLS={project.root}/calls")
    prefix = project.build(stack, "--profile=fugaku", *(f"--set={each}" for each in settings))
    calls = (project.root / "calls").read_text()
    assert re.search(r"(?m)^FCC .*-Kopenmp -Nlibomp -SSL2BLAMP .* -o python ", calls)
    assert re.search(r"-shared .*-lfjlapackexsve .*_multiarray_umath", calls)
    assert not re.search(r"-Kfast.*(floatobject|multiarraymodule)\.c", calls)
    measured = project.json("verify", project.move_away(prefix), status=None)["measured"]
    assert measured["flushes_in_main_thread"] is measured["flushes_in_openmp_threads"] is True
    assert measured["detects_nan"] is True


@pytest.mark.hours
def test_real_onednn_reports_an_sve_kernel_under_qemu(project):
    prefix = project.build("onednn@3.7.2", "--profile", "a64fx-cross", "--optimize", "none")
    moved = project.move_away(prefix)
    findings = project.json("verify", moved)["findings"]
    assert [f["verdict"] for f in findings if f["topic"] == "check of onednn"] == ["ok", "ok"]

    # For 64 KiB pages, QEMU needs the system's libraries padded to whole pages. Not ours.
    system = project.root / "system"
    shutil.copytree("/usr/aarch64-linux-gnu/lib", system / "lib")
    run("truncate", "--size=%65536", *system.glob("lib/*.so.*"))
    source, program = CHECKOUT / "recipes/onednn/convolution.cpp", project.root / "convolution"
    flags = (f"-I{moved}/include", f"-L{moved}/lib", f"-Wl,-rpath,{moved}/lib", "-ldnnl")
    run("aarch64-linux-gnu-g++", source, *flags, "-o", program)
    printed = run("qemu-aarch64-static", "-cpu", "a64fx", "-p", "65536", "-L", system, program)
    assert ":sve_512\nthe convolution is right" in printed
