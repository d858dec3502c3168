"""The variables that every build system gets."""

from forgebuild.plan.toolchain.compiler import Compiler, Machine
from forgebuild.plan.toolchain.families import FAMILIES
from forgebuild.plan.toolchain.flags import code_flags, fortran_flags, translated
from forgebuild.spec.profile import Profile
from forgebuild.spec.stage import Stage
from forgebuild.system.variables import Assignments

# A library search path that never exists. It reserves room in each binary, so that relocation
# can overwrite the search path in place.
SEARCH_PATH_ROOM = "/dev/null/forgebuild-room-" + "x" * 128
FLUSH_FLAG = "-Wl,--wrap=__libc_start_main,"  # Then the archive of toolchain/flush.c.

_SETTINGS = {
    "LC_ALL": "C",
    "TZ": "UTC",
    "SOURCE_DATE_EPOCH": "315532800",  # 1980, the earliest time that a wheel can hold.
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "PYTHONUNBUFFERED": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONNOUSERSITE": "1",
    "PIP_CONFIG_FILE": "/dev/null",
    "PIP_NO_INDEX": "1",
    "PIP_NO_CACHE_DIR": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PIP_ROOT_USER_ACTION": "ignore",
    "CMAKE_BUILD_PARALLEL_LEVEL": "$JOBS",
    "CMAKE_EXPORT_COMPILE_COMMANDS": "ON",
    "GIT_CEILING_DIRECTORIES": "$FORGE_WORK",
    "CMAKE_PREFIX_PATH": "$PREFIX",
    "PKG_CONFIG_PATH": "$PREFIX/lib/pkgconfig:$PREFIX/share/pkgconfig",
    # These three reach the compiler even where a Makefile ignores CPPFLAGS and LDFLAGS.
    "CPATH": "$PREFIX/include",
    "LIBRARY_PATH": "$PREFIX/lib",
    "LD_RUN_PATH": f"$PREFIX/lib:{SEARCH_PATH_ROOM}",
}
BINUTILS = ("ar", "nm", "objcopy", "objdump", "ranlib", "strip")
# A profile's value for one of these comes after the prefix, and does not replace it.
_SEARCH_VARIABLES = ("CMAKE_PREFIX_PATH", "PKG_CONFIG_PATH", "CPATH", "LIBRARY_PATH")
_FOR_CHECKS = (
    *("CC", "CXX", "FC", "MPICC", "MPICXX", "EMULATOR", "LC_ALL", "PYTHONUTF8"),
    *("CPPFLAGS", "CFLAGS", "CXXFLAGS", "FFLAGS", "LDFLAGS"),
)


def build_environment(
    stage: Stage, profile: Profile, compiler: Compiler, machine: Machine
) -> Assignments:
    path_map = FAMILIES[compiler.family].path_map_flag(profile.compiler, compiler.version)
    mapping = [f"{path_map}=$FORGE_WORK=."] if path_map else []
    cflags = (*code_flags(stage, profile, compiler, machine), "-fPIC", *mapping)
    cxxflags = (translated(flag, profile, compiler) for flag in stage.build.cxxflags)
    fflags = " ".join((*fortran_flags(stage, profile, compiler, machine), "-fPIC"))
    values = {
        **_SETTINGS,
        **compiler.commands,
        "CPPFLAGS": "-I$PREFIX/include",
        "CFLAGS": " ".join(cflags),
        "CXXFLAGS": " ".join((*cflags, *cxxflags)),
        "FFLAGS": fflags,
        "FCFLAGS": fflags,  # Autoconf's name for it.
        "LDFLAGS": translated(" ".join(_link_flags(stage, profile, compiler)), profile, compiler),
        "FORGE_VERSION": stage.version,
        "FORGE_COMPILER_ROOT": compiler.root,
        **_cross_settings(profile, compiler),
    }
    for name, value in stage.options.items():
        text = str(int(value) if isinstance(value, bool) else value)
        values[f"FORGE_OPTION_{name.upper().replace('-', '_')}"] = text
    from_profile = (
        (name, f"${{{name}}}:{value}" if name in _SEARCH_VARIABLES else value)
        for name, value in profile.env.items()
    )
    return (*values.items(), *from_profile, *compiler.variables.items())


def check_settings(
    stage: Stage, profile: Profile, compiler: Compiler, machine: Machine
) -> Assignments:
    """Return the compilers' settings, but no search path, since a copy must work without."""
    settings = build_environment(stage, profile, compiler, machine)
    wanted = ((n, v) for n, v in settings if n in _FOR_CHECKS or n.startswith("FORGE_"))
    return (*wanted, *profile.env.items(), *compiler.variables.items())


def _link_flags(stage: Stage, profile: Profile, compiler: Compiler) -> tuple[str, ...]:
    libraries = FAMILIES[compiler.family].LIBRARY_FOLDER
    return (
        "-L$PREFIX/lib",
        "-Wl,-rpath,$PREFIX/lib",
        f"-Wl,-rpath,{SEARCH_PATH_ROOM}",
        *([f"-Wl,-rpath,{compiler.root}/{libraries}"] if libraries and compiler.root else []),
        # A linker with a sysroot looks for a library's own libraries in no other folder of ours.
        *(["-Wl,-rpath-link,$PREFIX/lib"] if profile.cross or profile.toolchain else []),
        "-Wl,--disable-new-dtags",
        "-Wl,--build-id=none",  # It would hash the search path, and so the work folder's name.
        *([f"{FLUSH_FLAG}$FORGE_TOOLS/flush.a"] if stage.flushes else []),
        *profile.compiler.ldflags,
        *stage.build.ldflags,
    )


def target_compilers(profile: Profile, compiler: Compiler) -> tuple[str, str]:
    """Return the target's own C and C++ compilers, which a cross build's result names."""
    assert profile.cross
    family = FAMILIES[compiler.family]
    flags = family.driver_flags(profile.compiler)
    cc, cxx = (" ".join((family.PROGRAMS[role], *flags)) for role in ("cc", "cxx"))
    return profile.cross.target_cc or cc, profile.cross.target_cxx or cxx


def _cross_settings(profile: Profile, compiler: Compiler) -> dict[str, str]:
    if profile.toolchain and not profile.cross:  # Not the building machine's libraries.
        return {
            "EMULATOR": "",
            "PKG_CONFIG_LIBDIR": "$PREFIX/lib/pkgconfig",
            "CMAKE_TOOLCHAIN_FILE": "$FORGE_TOOLS/sysroot.cmake",
        }
    if not (cross := profile.cross):
        return {"EMULATOR": ""}
    cc, cxx = target_compilers(profile, compiler)
    folders = (f"lib/{cross.triple}", "lib64", "lib", "share") if cross.sysroot else ()
    packages = (f"{cross.sysroot}/usr/{folder}/pkgconfig" for folder in folders)
    return {
        "EMULATOR": "$FORGE_TOOLS/emulate",
        # Autoconf's --host and --build. The target's programs run here, so it need guess nothing.
        "host_alias": cross.triple,
        "build_alias": cross.triple,
        "CHOST": cross.triple,
        **{tool.upper(): f"$FORGE_TOOLS/binutils/{tool}" for tool in BINUTILS},
        # Not the building machine's libraries.
        "PKG_CONFIG_LIBDIR": ":".join(("$PREFIX/lib/pkgconfig", *packages)),
        "CMAKE_TOOLCHAIN_FILE": "$FORGE_TOOLS/cross.cmake",
        "FORGE_SYSROOT": cross.sysroot or "",
        "FORGE_TARGET_CC": cc,
        "FORGE_TARGET_CXX": cxx,
    }
