"""GCC's flags."""

from forgebuild.spec.fields import Level

PROGRAMS = ("gcc", "g++")

# The parts of -ffast-math that speed up arithmetic. The flag itself would also assume away NaN,
# and make every library that is linked with it flush denormals for the whole process.
_RELAXED_MATH = (
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fno-signed-zeros",
    "-fassociative-math",
    "-freciprocal-math",
    "-ffp-contract=fast",
)


def native_flag(arch: str) -> str:
    return "-march=native" if arch == "x86_64" else "-mcpu=native"


def optimisation(level: Level, arch: str) -> tuple[str, ...]:
    if level == "fast":
        return ("-O3", native_flag(arch), *_RELAXED_MATH)
    return ("-O2",) if level == "release" else ("-O0",)


def path_map_flag(version: tuple[int, ...]) -> str:
    return "-ffile-prefix-map" if version >= (8,) else "-fdebug-prefix-map"
