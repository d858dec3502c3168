"""The unity batches that PyTorch and oneDNN are compiled in, tried on a small CMake project."""

import pytest
from support.project import CHECKOUT, run

PROJECT = """
    cmake_minimum_required(VERSION 3.21)
    project(parts CXX)
    include(forgebuild-unity/unity.cmake)
    unity_batch(src one two flagged)
    unity_batch(src three four)
    file(GLOB sources src/*.cpp)
    add_executable(parts main.cpp ${sources})
    set_source_files_properties(src/flagged.cpp PROPERTIES COMPILE_DEFINITIONS OWN_FLAG)
    lower_level(parts "three|four" -O0)
    compile_in_batches(parts)
    install(TARGETS parts)
"""
# Each file says, as the program starts, which unit it was compiled in and how.
REPORTER = """
    #include <cstdio>
    #include <cstring>
    static int NAME = std::printf("NAME %s%s%s\\n", std::strrchr(__BASE_FILE__, '/') + 1,
    #ifdef OWN_FLAG
        " with its flag",
    #else
        "",
    #endif
    #ifdef __OPTIMIZE__
        "");
    #else
        " unoptimised");
    #endif
"""
NAMES = ("one", "two", "flagged", "three", "four")


@pytest.fixture
def parts(project):
    files = {f"src/{name}.cpp": REPORTER.replace("NAME", name) for name in NAMES}
    files |= {"CMakeLists.txt": PROJECT, "main.cpp": "int main() {}"}
    unity = f'{{ dir = "forgebuild-unity", path = "{CHECKOUT}/recipes/cxx/unity" }}'
    top = f"options.unity = true\nextra_sources = [{unity}]"
    project.recipe("parts", '[build]\nsystem = "cmake"', top=top, files=files)


def units(prefix):
    return dict(line.split(" ", 1) for line in run(prefix / "bin/parts").splitlines())


def test_a_new_file_joins_no_batch_and_a_file_keeps_its_flags(project, parts):
    project.write("src/parts/src/added.cpp", REPORTER.replace("NAME", "added"))
    assert units(project.build("parts")) == {
        "added": "added.cpp",
        "one": "src_one.cpp",
        "two": "src_one.cpp",
        "flagged": "flagged.cpp with its flag",
        "three": "src_three.cpp unoptimised",
        "four": "src_three.cpp unoptimised",
    }


@pytest.mark.parametrize(
    "option", ["--develop=parts=src/parts", "--set=recipe.parts.options.unity=false"]
)
def test_files_are_compiled_alone_on_request(project, parts, option):
    found = units(project.build("parts", option))
    assert {name: unit.split()[0] for name, unit in found.items()} == {n: f"{n}.cpp" for n in NAMES}
