"""Whatever a build reads from the host is in its key, and a remembered probe is never stale."""

import json
import os
import shutil
import time

import pytest
from support import samples
from support.project import need, run, sha256

MAIN = '#include <stdio.h>\n#include <v/v.h>\nint main(void) { printf("%d\\n", V); }'
GCC = shutil.which("gcc")


def program(project, requires="", flags=""):
    install = f'mkdir "$PREFIX/bin"; $CC $CFLAGS main.c $LDFLAGS {flags} -o "$PREFIX/bin/p"'
    rest = requires and f'[[requires]]\nname = "v"\nhint = "Install it."\n{requires}'
    project.script("p", install, files={"main.c": MAIN}, rest=rest)
    project.write("host/v/v.h", "")
    folders = [project.root / "first", project.root / "host"]
    (folders[0] / "v").mkdir(parents=True)
    return (
        f"--set=compiler.cflags={[f'-I{folder}' for folder in folders]}",
        f"--set=compiler.ldflags={[f'-L{folder}' for folder in folders]}",
    )


def printed(project, *args):
    return run(project.build("p", *args) / "bin/p")


def let_probes_be_remembered(project, *args):
    time.sleep(2.1)  # A newer file's times are not trusted.
    project.forge("status", "p", *args)


@pytest.mark.parametrize("edited", ["wrapper", "a file that the wrapper reads", "specs"])
def test_what_stands_before_the_compiler_is_an_input(project, edited):
    args = program(project)
    file, text, cc = {
        "wrapper": ("w/gcc", f'#!/bin/sh\nexec {GCC} -DV=1 "$@"', project.root / "w/gcc"),
        "specs": ("specs", "*cpp:\n+ -DV=1\n\n", f"{GCC} -specs={project.root}/specs"),
    }.get(edited, ("flags", "-DV=1", project.root / "w/gcc"))
    project.write("w/gcc", f'#!/bin/sh\nexec {GCC} $(cat {project.root}/flags) "$@"', 0o755)
    project.write(file, text)
    args += (f"--set=compiler.cc={cc}",)
    assert printed(project, *args) == "1"
    project.edit(file, "V=1", "V=2")
    assert "compiler programs changed" in project.forge("why", "p", *args).stdout
    assert printed(project, *args) == "2"


def test_a_compiler_that_was_rebuilt_in_place_gives_no_old_object(project):
    """Its driver and its version line stay the same."""
    need("ccache")
    text = "#include <stdio.h>\nstruct s { char a; int b; };\n"
    text += 'int main(void) { printf("%zu", sizeof(struct s)); }'
    install = 'mkdir "$PREFIX/bin"; $CC -c main.c; $CC main.o $LDFLAGS -o "$PREFIX/bin/p"'
    project.script("p", install, files={"main.c": text})
    cc1 = run(GCC, "-print-prog-name=cc1")
    for flag, size in (("", "8"), ("-fpack-struct", "5")):
        own = project.write("libexec/cc1", f'#!/bin/sh\nexec {cc1} {flag} "$@"', 0o755)
        args = ("--set=compiler.cc=gcc", f"--set=env.COMPILER_PATH={own.parent}")
        assert printed(project, *args) == size


def test_the_fortran_compiler_is_an_input_only_where_it_may_be_used(project):
    makefile = "all:\ninstall:\n\t$(FC) > $(PREFIX)/said\n"
    files = {"Makefile": makefile, "unit.f90": ""}
    project.recipe("mixed", '[build]\nsystem = "make"', files=files)
    samples.note(project, "plain", files={"unit.c": ""})
    args = (project.stack("mixed", "plain"), f"--set=compiler.fc={project.root}/fc")
    project.write("fc", "#!/bin/sh\necho old", 0o755)
    project.build(*args)
    project.edit("fc", "old", "new")
    assert project.states(*args)["plain"] == "done"
    assert (project.build(*args) / "said").read_text() == "new\n"


def test_a_required_program_is_an_input(project):
    rest = '[[requires]]\nname = "generate"\nprogram = "generate"\nhint = "Install it."'
    samples.note(project, "pkg", "$(generate)", rest=rest)
    project.env["PATH"] += f":{project.root}/bin"
    for word in ("old", "new"):
        project.write("bin/generate", f"#!/bin/sh\necho {word}", 0o755)
        assert (project.build("pkg") / "share/pkg").read_text() == f"{word}\n"


@pytest.mark.parametrize(
    ("flag", "edited"),
    [
        ("-specs={}/specs", "specs"),
        ("@{}/flags", "number.h"),
        ("-include {}/outer.h", "number.h"),
        ("-I{} -include number.h", "number.h"),
    ],
)
def test_a_file_that_a_flag_names_is_an_input(project, flag, edited):
    args = program(project)[0][:-1] + f", {flag.format(project.root / 'site')!r}]"
    project.write("site/specs", "*cpp:\n+ -DV=1\n")
    project.write("site/flags", f"-include {project.root}/site/number.h")
    project.write("site/outer.h", '#include "number.h"')
    project.write("site/number.h", "#define V 1")
    assert printed(project, args) == "1"
    project.edit(f"site/{edited}", "1", "2")
    assert printed(project, args) == "2"


def test_a_kept_variable_is_an_input_but_only_as_a_digest(project):
    samples.note(project, "pkg", "${#TOKEN}")
    names = '["TOKEN", "SCRATCH", "SLURM_JOB_ID"]'
    args = ("pkg", f"--set=keep_env={names}", '--set=unkeyed_env=["SCRATCH"]')
    project.build(*args, env={"TOKEN": "short"})
    project.env["TOKEN"] = "s3cr3tw0rd"
    assert "s3cr3t" not in project.forge("why", *args).stdout
    assert (project.build(*args) / "share/pkg").read_text() == "10\n"
    files = (path for path in project.root.rglob("*") if path.is_file())
    assert not [path for path in files if b"s3cr3t" in path.read_bytes()]
    project.env |= {"SCRATCH": "/tmp/job7", "SLURM_JOB_ID": "7"}
    assert project.states(*args) == {"pkg": "done"}


def test_the_name_of_a_plain_download_is_an_input(project):
    for name in ("old.txt", "new.txt"):
        file = project.write(name, "the same text")
        source = f'[source]\nurl = "{file.as_uri()}"\nsha256 = "{sha256(file)}"'
        project.script("pkg", 'cp ./* "$PREFIX"', rest=source)
        assert (project.build("pkg") / name).exists()


@pytest.mark.slow
def test_a_required_header_is_an_input_with_those_that_it_includes(project):
    args = program(project, 'header = "v/v.h"')
    project.write("host/v/v.h", '#include "number.h"')
    project.write("host/v/number.h", "#define V 1")
    assert printed(project, *args) == "1"
    let_probes_be_remembered(project, *args)
    project.write("host/v/number.h", "#define V 2")
    assert printed(project, *args) == "2"
    let_probes_be_remembered(project, *args)
    project.write("first/v/v.h", "#define V 3")
    assert printed(project, *args) == "3"


def test_a_required_archive_is_an_input(project):
    def archive(number):
        source = project.write("host/v.c", f"int v(void) {{ return {number}; }}")
        run("bash", "-c", "gcc -c v.c && ar rcD libv.a v.o", cwd=source.parent)

    args = program(project, 'library = "v"', "-lv")
    project.write("host/v/v.h", "int v(void);\n#define V v()")
    archive(1)
    assert printed(project, *args) == "1"
    let_probes_be_remembered(project, *args)
    archive(2)
    assert printed(project, *args) == "2"


def test_probes_are_remembered_until_the_compiler_changes(project):
    calls = project.root / "calls"
    cc = project.write("w/gcc", f'#!/bin/sh\necho "$*" >> {calls}\nexec {GCC} "$@"', 0o755)
    args = (*program(project, 'header = "v/v.h"\nlibrary = "m"', "-DV=1"), "--optimize=fast")
    args += (f"--set=compiler.cc={cc}",)
    project.build("p", *args)
    let_probes_be_remembered(project, *args)

    def probes():
        calls.unlink()
        project.forge("status", "p", *args)
        return {word for word in ("-lm", "-E -x c -\n", "library.c") if word in calls.read_text()}

    assert probes() == set()
    cc.touch()
    assert len(probes()) == 3


def test_the_linker_and_the_build_tools_that_a_stage_uses_are_inputs(project):
    samples.units(project, "cmake")
    samples.note(project, "note")
    prefix = project.build(stack := project.stack("units", "note"))
    manifest = (prefix / ".forgebuild/manifest.json").read_text()
    facts = {each["name"]: each["inputs"]["host"] for each in json.loads(manifest)["stages"]}
    assert {"cmake", "ninja", "meson"} & facts["units"].keys() == {"cmake", "ninja"}
    assert "cmake" not in facts["note"]

    other = '#!/bin/sh\ncase " $* " in *" --version "*) echo "GNU ld 9.9" ;; *) exit 1 ;; esac'
    folder = project.write("binutils/ld", other, 0o755).parent
    why = project.forge("why", stack, env={"PATH": f"{folder}:{project.env['PATH']}"}).stdout
    assert "to 'GNU ld 9.9 " in why


@pytest.mark.skipif(not os.path.samefile("/bin", "/usr/bin"), reason="/bin is a folder of its own")
def test_the_order_of_bin_and_usr_bin_in_the_path_is_no_input(project):
    samples.note(project, "pkg")
    project.build("pkg", env={"PATH": "/sbin:/bin:/usr/sbin:/usr/bin"})  # As RHEL's sudo sets it.
    project.env["PATH"] = "/usr/bin:/bin"
    assert project.states("pkg") == {"pkg": "done"}


@pytest.mark.parametrize(
    ("flags", "settings", "header"),
    [
        ("-I{}", [], "v/v.h"),
        ("-I$SITE", ["env.SITE={}"], "v/v.h"),
        ("", ["env.CPATH={}"], "v/v.h"),
        ("", ['compiler.cflags=["-I{}"]'], "v/v.txx"),
        ("", ['compiler.cflags=["-I{}"]'], "linked/v.h"),
    ],
)
def test_a_folder_of_headers_is_an_input_however_it_is_named(project, flags, settings, header):
    site = project.root / "site"
    program(project, flags=f"{flags.format(site)} -include {header}")
    project.write("site/v/v.h", "")
    (project.root / "elsewhere").mkdir()
    (site / "linked").symlink_to("../elsewhere")
    (site / "loop").symlink_to(".")
    args = [f"--set={setting.format(site)}" for setting in settings]
    project.write("src/p/main.c", MAIN.replace("#include <v/v.h>", ""))
    for value in "12":
        project.write(f"site/{header}", f"#define V {value}")
        assert printed(project, *args) == value
