"""Small projects for each build system, whose files follow from a few settings.

Each has a dependency with a generator, a header behind a link, a header that may hide another,
a sub-project, and arguments and an install text of its own. Its profile names a site's
compiler, which is a script before GCC or Clang, a header of the site's and a kept variable.
"""

import shutil

SYSTEMS = ("make", "autotools", "cmake", "meson", "python", "script")
BUILD = ("build", "app", "-j", "2", "--profile", "site.toml")
SETTINGS = {
    "generator": (1, 2),  # In the generator's shared library, so that its program stays the same.
    "archive": (1, 2),
    "dependency header": (1, 2),
    "unit": (1, 2, 3),
    "link": ("a.h", "b.h"),
    "hiding header": (False, True),
    "sub-project": (1, 2),
    "argument": (1, 2),
    "install text": ("", "echo extra > $PREFIX/extra"),
    "extra file": (False, True),
    "version": ("1.0", "1.1"),
    "packing": (1, 4),  # A macro in a pragma, which Clang expands and its preprocessor does not.
    "compiler": ("gcc", "clang"),
    "compiler's own flag": (1, 2),
    "site's header": (1, 2),
    "kept variable": ("plain", "tuned"),
}
# The settings that the dependency cannot see.
OF_THE_APP = {
    *("unit", "link", "hiding header", "sub-project", "argument", "install text"),
    *("extra file", "version", "packing"),
}

_TOOL = """
    mkdir $PREFIX/bin $PREFIX/lib $PREFIX/include; cp dep.h $PREFIX/include
    echo $FLAVOUR > $PREFIX/flavour
    $CC $CFLAGS -c shared.c archive.c generate.c
    $CC -shared shared.o -o $PREFIX/lib/libshared.so $LDFLAGS
    ar rcD $PREFIX/lib/libarchived.a archive.o
    $CC generate.o -o $PREFIX/bin/generate $LDFLAGS -lshared
"""
_GENERATE = r"""
    #include <stdio.h>
    int shared(void);
    int main(void) { printf("#define MADE %d\n", shared()); }
"""
_MAIN = """
    #include <stdio.h>
    #include <dep.h>
    #include <hidden.h>
    #include "linked.h"
    #include "made.h"
    #include "packing.h"
    #ifdef __clang__
    #pragma pack(PACKING)
    #endif
    struct packed { char a; int b; };
    int unit(void), sub(void), archived(void);
    int main(void) {
        printf("%d %d %d %d", unit(), sub(), archived(), ARGUMENT);
        printf(" %d %d %d %d", DEP, HIDDEN, LINKED, MADE);
        printf(" %zu %d %d", sizeof(struct packed), OF_COMPILER, OF_SITE);
    }
"""
_MAKEFILE = """\
-include config.mk
app: main.o unit.o sub/sub.o
\t$(CC) $^ $(LDFLAGS) -larchived -o $@
main.o: main.c made.h
\t$(CC) $(CFLAGS) -Ifirst -Isecond -DARGUMENT=$(ARGUMENT) -c main.c
made.h:
\tprintf '/* slow */' > $@; sleep 0.2; generate >> $@
sub/sub.o:
\t$(MAKE) -C sub sub.o
install:
\tinstall -D app $(PREFIX)/bin/app; cp -r data $(PREFIX)
"""
_CONFIGURE = '#!/bin/sh\nprintf "PREFIX=%s\\n%s\\n" "${1#*=}" "$3" > config.mk\n'
_CMAKE = """
    cmake_minimum_required(VERSION 3.16)
    project(app C)
    include(ExternalProject)
    ExternalProject_Add(sub SOURCE_DIR ${CMAKE_SOURCE_DIR}/sub BINARY_DIR sub CONFIGURE_COMMAND ""
        BUILD_COMMAND ${CMAKE_C_COMPILER} -c ${CMAKE_SOURCE_DIR}/sub/sub.c INSTALL_COMMAND ""
        BUILD_BYPRODUCTS sub/sub.o)
    add_custom_command(OUTPUT made.h COMMAND generate > made.h)
    add_executable(app main.c unit.c made.h)
    add_dependencies(app sub)
    set_source_files_properties(main.c PROPERTIES COMPILE_DEFINITIONS ARGUMENT=${ARGUMENT})
    target_include_directories(app PRIVATE first second ${CMAKE_BINARY_DIR})
    target_link_libraries(app ${CMAKE_BINARY_DIR}/sub/sub.o archived)
    install(TARGETS app)
    install(DIRECTORY data DESTINATION .)
"""
_MESON = """
    project('app', 'c')
    made = custom_target(output: 'made.h', command: 'generate', capture: true)
    executable('app', 'main.c', 'unit.c', made, include_directories: ['first', 'second'],
        c_args: '-DARGUMENT=' + get_option('ARGUMENT'), link_args: '-larchived', install: true,
        link_with: subproject('sub').get_variable('lib'))
    install_subdir('data', install_dir: '.')
"""
_SETUP = """
    import glob, os, subprocess
    from setuptools import Extension, setup
    open("made.h", "wb").write(subprocess.check_output("generate"))
    app = Extension("app", ["main.c", "unit.c", "sub/sub.c"], ["first", "second"],
                    [("ARGUMENT", os.environ["ARGUMENT"])], libraries=["archived"])
    setup(name="app", version="1", packages=[], ext_modules=[app],
          data_files=[("data", sorted(glob.glob("data/*")))])
"""
# It appends, and skips a folder that exists, so that running it twice in one tree would show.
_SCRIPT = """
configure = 'echo configured >> data/steps'
build = '''
echo built >> data/steps
if [ ! -d made ]; then mkdir made; sleep 0.2; generate > made/made.h; fi
for unit in main.c unit.c sub/sub.c; do $CC $CFLAGS -Ifirst -Isecond -Imade -D"$1" -c $unit; done
$CC main.o unit.o sub.o $LDFLAGS -larchived -o app
'''
install = 'install -D app $PREFIX/bin/app; cp -r data $PREFIX'
"""


def write_site(project, settings):
    flag = settings["compiler's own flag"]
    compiler = f'#!/bin/sh\nexec {shutil.which(settings["compiler"])} -DOF_COMPILER={flag} "$@"\n'
    project.write("site/cc", compiler, 0o755)
    value = settings["site's header"]
    header = project.write("site/site.h", f"#define OF_SITE {value}\n")
    profile = f"""
        name = "site"
        keep_env = ["FLAVOUR"]
        compiler.cc = "{project.root}/site/cc"
        compiler.cflags = ["-include", "{header}"]
    """
    project.write("site.toml", profile)
    project.env["FLAVOUR"] = settings["kept variable"]


def write_project(project, system, settings):
    """Write the recipes `tool` and `app`, and the profile."""
    write_site(project, settings)
    shutil.rmtree(project.root / "src", ignore_errors=True)
    tool = {
        "generate.c": _GENERATE,
        "shared.c": f"int shared(void) {{ return {settings['generator']}; }}\n",
        "archive.c": f"int archived(void) {{ return {settings['archive']}; }}\n",
        "dep.h": f"#define DEP {settings['dependency header']}\n",
    }
    project.script("tool", _TOOL, files=tool)
    sub = f"int sub(void) {{ return {settings['sub-project']}; }}\n"
    files = {
        "main.c": _MAIN,
        "unit.c": f"int unit(void) {{ return {settings['unit']}; }}\n",
        "packing.h": f"#define PACKING {settings['packing']}\n",
        "a.h": "#define LINKED 1\n",
        "b.h": "#define LINKED 2\n",
        "first/hidden.h" if settings["hiding header"] else "first/other.h": "#define HIDDEN 2\n",
        "second/hidden.h": "#define HIDDEN 1\n",
        "sub/sub.c": sub,
        "data/extra" if settings["extra file"] else "data/usual": "data\n",
        "Makefile": _MAKEFILE,
        "configure": _CONFIGURE,
        "CMakeLists.txt": _CMAKE,
        "meson.build": _MESON,
        "meson_options.txt": "option('ARGUMENT', type: 'string')\n",
        "subprojects/sub/sub.c": sub,
        "subprojects/sub/meson.build": "project('sub', 'c')\nlib = static_library('s', 'sub.c')",
        "setup.py": _SETUP,
    }
    argument = f"ARGUMENT={settings['argument']}"
    given = {
        "cmake": f'args = ["-D{argument}"]',
        "meson": f'args = ["-D{argument}"]',
        "python": f'env.ARGUMENT = "{settings["argument"]}"',
    }.get(system, f'args = ["{argument}"]')
    after = f'after_install = "{settings["install text"]}"' if settings["install text"] else ""
    body = f'[build]\nsystem = "{system}"\n{given}\n{after}\n'
    if system == "script":
        body += _SCRIPT
    project.recipe("app", body, top='depends = ["tool"]', files=files)
    project.edit("recipes/app.toml", '"1.0"', f'"{settings["version"]}"')
    (project.root / "src/app/linked.h").symlink_to(settings["link"])
