"""Clang's flags, which mostly follow GCC's."""

from forgebuild.toolchain import gcc

PROGRAMS = ("clang", "clang++")

native_flag = gcc.native_flag
optimisation = gcc.optimisation


def path_map_flag(version: tuple[int, ...]) -> str:
    return "-ffile-prefix-map" if version >= (10,) else "-fdebug-prefix-map"
