"""Archives and folders as they really come give the tree that their author meant."""

import gzip
import io
import os
import tarfile
import time
import zipfile

import pytest
import zstandard
from support.project import need, repository, run, sha256

INSTALL_ALL = 'cp -a . "$PREFIX/src"'
APPLE_DOUBLE = b"\0\5\x16\7notes"


def tar(members, **fields):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name).replace(**fields)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


def zipped(members, date=(2020, 1, 1, 0, 0, 0), **fields):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            member = zipfile.ZipInfo(name, date)
            archive.writestr(member, content)
            for field, value in fields.items():
                setattr(member, field, value)
    return data.getvalue()


def table(project, name, data, more=""):
    (path := project.root / name).write_bytes(data)
    return f'url = "{path.as_uri()}"\nsha256 = "{sha256(path)}"\n{more}\n'


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_odd_archives_unpack_to_their_files(project):
    archives = {
        "undated.zip": zipped({"p/f": "x"}, (1980, 0, 0, 0, 0, 0)),
        "windows.zip": zipped({"p\\": "", "p\\f": "x"}, create_system=0),
        "finder.zip": zipped({"p/f": "x", "__MACOSX/p/._f": APPLE_DOUBLE, ".DS_Store": ""}),
        "mac.tar": tar({"._p": APPLE_DOUBLE, "p/f": b"x", "p/._f": APPLE_DOUBLE}),
        "far-future.tar": tar({"p/f": b"x"}, mtime=1e30),
        "before-1970.tar": tar({"p/f": b"x"}, mtime=-5),
        "download": zstandard.compress(tar({"p/f": b"x"})),
    }
    extra = "".join(
        f'[[extra_sources]]\ndir = "{name}"\n{table(project, name, data)}'
        for name, data in archives.items()
    )
    odd_times = 'test -z "$(find . -type f -newermt now -o ! -newermt 1980-01-01)"'
    project.script("pkg", f"{odd_times}\n{INSTALL_ALL}", files={}, rest=extra)
    assert files_in(project.build("pkg") / "src") == sorted(f"{name}/f" for name in archives)


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (zipped({"f": "x"}, flag_bits=1), "password"),
        (zipped({"f": "x"}, compress_type=9), "compression method"),
        (tar({"d/" * 1200 + "f": b""}), "folders deep"),
        (tar({"f": b"", "f/g": b""}), "cannot unpack"),
        (tar({"n" * 300: b""}), "too long"),
        (tar({"d/" * 50_000 + "f": b""}), "a name of more than"),
        (zipped({"link": "x" * 100_000}, external_attr=0o120777 << 16), "too long"),
    ],
    ids=range(7),
)
def test_an_archive_that_cannot_be_unpacked_says_why(project, data, said):
    project.script("pkg", INSTALL_ALL, rest=f"[source]\n{table(project, 'p', data)}")
    assert said in project.forge("build", "pkg", status=1).stderr


def test_a_file_stays_packed_by_its_name_or_on_request(project):
    data = zipped({"inner": "x"})
    for name, more, expected in (
        ("tool.jar", "", "tool.jar"),
        ("tool.jar", "unpack = true", "inner"),
        ("data.zip", "unpack = false", "data.zip"),
    ):
        project.script("pkg", INSTALL_ALL, rest=f"[source]\n{table(project, name, data, more)}")
        assert files_in(project.build("pkg") / "src") == [expected]


def test_times_in_the_future_are_brought_back_in_their_order(project):
    script = 'touch now; test first -ot second; test ! now -ot second; touch "$PREFIX/ok"'
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:
        for hours, name in enumerate(("first", "second"), 1):
            (member := tarfile.TarInfo(name)).mtime = time.time() + 3600 * hours
            archive.addfile(member)
    project.script("pkg", script, rest=f"[source]\n{table(project, 'p', data.getvalue())}")
    project.build("pkg")


@pytest.mark.parametrize("newer", ["table", "v.h", "tool"])
def test_a_stale_generated_file_is_made_again_whatever_the_times(project, newer):
    makefile = """
        all: v.h tool configure
        v.h: table; cp table v.h
        tool: tool.in; cp tool.in tool
        configure: configure.in; false
        install: ; cat v.h tool > $(PREFIX)/out
    """
    files = {"table": "new ", "v.h": "stale ", "tool.in": "new", "tool": "stale"}
    files |= {"Makefile": makefile, "configure": "", "configure.in": ""}
    project.recipe("pkg", '[build]\nsystem = "make"', files=files)
    os.utime(project.root / "src/pkg" / newer, (time.time() + 60,) * 2)
    assert (project.build("pkg") / "out").read_text() == "new new"


@pytest.mark.parametrize(
    ("rule", "made", "origin"),
    [
        ("table.py: table.csv", "table.py", "table.csv"),
        ("DIR = out\nMADE := $(DIR)/t.dat\n$(MADE): t.txt", "out/t.dat", "t.txt"),
        ("%.json: %.yaml", "a.json", "a.yaml"),
        (".SUFFIXES: .tex .txt\n.txt.tex:", "a.tex", "a.txt"),
        ("all.h: parts.h", "all.h", "parts.h"),
    ],
)
def test_a_stale_target_of_any_kind_is_made_again(project, rule, made, origin):
    makefile = f"all: {made}\n{rule}\n\tcp $< $@\ninstall: ; cp {made} $(PREFIX)/out\n"
    files = {"Makefile": makefile, origin: "new", made: "stale"}
    project.recipe("pkg", '[build]\nsystem = "make"', files=files)
    assert (project.build("pkg") / "out").read_text() == "new"


def test_no_link_leads_a_build_into_the_users_folder(project):
    install = 'test ! -e top; echo built >> alias; cp real "$PREFIX"'
    project.script("pkg", install, files={"real": "mine\n"})
    folder = project.root / "src/pkg"
    (folder / "alias").symlink_to(folder / "real")
    (folder / "top").symlink_to(project.root)
    prefix = project.build("pkg")
    assert (folder / "real").read_text() == "mine\n"
    assert (prefix / "real").read_text() == "mine\nbuilt\n"


def test_a_folder_that_is_too_deep_is_refused(project):
    project.script("pkg", "true", files={})
    run("mkdir", "-p", "d/" * 1100, cwd=project.root / "src/pkg")
    try:
        assert "more than 200 levels" in project.forge("build", "pkg", status=2).stderr
    finally:
        run("rm", "-r", project.root / "src/pkg/d")  # Python's own tools could not.


def test_a_huge_lock_is_refused_unread(project):
    project.script("pkg", "true", files={})
    os.truncate(project.write("forge.lock", ""), 2 << 30)
    assert "larger than 64 MiB" in project.forge("build", "pkg", status=2).stderr


def huge_header(kind):
    """A tar that starts with a gigabyte of name, or of pax fields, in a megabyte."""
    header = tarfile.TarInfo("header")
    header.type, header.size = kind, 1 << 30
    megabyte = gzip.compress(b"a" * (1 << 20))
    return gzip.compress(header.tobuf(tarfile.GNU_FORMAT)) + megabyte * 1024


def capped(project, *args):
    limits = 'ulimit -v 1000000 -t 6; exec "$@"'
    project.command = ["bash", "-c", limits, "-", *project.command]
    return project.forge(*args, status=None)


@pytest.mark.parametrize("kind", [b"L", b"K", b"x", b"g"])
def test_a_huge_header_is_refused_unread(project, kind):
    project.script("pkg", INSTALL_ALL, rest=f"[source]\n{table(project, 'p', huge_header(kind))}")
    assert "larger than any real archive's" in capped(project, "build", "pkg").stderr


@pytest.mark.parametrize(("text", "size"), [("", 2 << 30), ("\n" * 1_000_001, 0)], ids=range(2))
def test_a_huge_patch_is_refused_unread(project, text, size):
    patch = project.write("patches/pkg/big.patch", "")
    patch.write_text(text)
    os.truncate(patch, size or len(text))
    project.script("pkg", "true", top='patches = ["big.patch"]', files={"f": ""})
    assert "32 MiB or 1,000,000 lines" in capped(project, "plan", "pkg").stderr


BY_HAND = {
    "m.c": '#ifndef WHO\n#define WHO "hand"\n#endif\n'
    "#include <stdio.h>\nint main() { puts(WHO); }\n",
    "Makefile": "m: m.o\ninstall:\n\tinstall -D m $(PREFIX)/bin/m; cp -r . $(PREFIX)/src\n",
    "effects/mirror.json": "{}",
}


@pytest.mark.parametrize("has_git", [True, False])
def test_a_build_by_hand_reaches_no_result(project, has_git):
    body = '[build]\nsystem = "make"\ncflags = ["-DWHO=__FILE__"]'
    project.recipe("pkg", body, files=BY_HAND | {".gitignore": "/m\n*.o\n/data\n"})
    folder = project.root / "src/pkg"
    if has_git:
        repository(folder, {})
    run("make", cwd=folder)
    for name in ("out/CMakeCache.txt", "out/config.h", "data/table", "data/junk"):
        project.write(f"src/pkg/{name}", "x")
    done = project.forge("build", "pkg")
    prefix = project.root / "install/pkg"
    assert run(prefix / "bin/m") == "m.c"
    assert "m.o, out" in done.stderr
    assert (prefix / "src/effects/mirror.json").exists()
    assert not (prefix / "src/out").exists()
    assert (prefix / "src/data").exists() != has_git
    if has_git:
        project.edit("recipes/pkg.toml", "[build]", 'include = ["data/table"]\n[build]')
        assert files_in(project.build("pkg") / "src/data") == ["table"]


def test_an_outer_repositorys_rules_are_not_for_a_folder_that_it_does_not_track(project):
    repository(project.root, {".gitignore": "src\n*.txt\n"})
    project.script("pkg", INSTALL_ALL, files={"a.txt": "x"})
    assert files_in(project.build("pkg") / "src") == ["a.txt"]


def test_a_linked_folder_is_part_of_the_source_unless_it_is_huge(project):
    project.script("pkg", 'cp common/v "$PREFIX"; test ! -e data; test -L common/up', files={})
    os.truncate(project.write("data/large", ""), 2 << 30)
    project.write("common/v", "one")
    (project.root / "common/up").symlink_to("..")
    for name in ("common", "data"):
        (project.root / "src/pkg" / name).symlink_to(project.root / name)
    assert "left out data, a link" in project.forge("build", "pkg").stderr
    project.write("common/v", "two")
    assert (project.build("pkg") / "v").read_text() == "two"


@pytest.mark.slow
def test_an_edit_to_an_input_of_autotools_is_not_hidden_by_the_files_they_made(project):
    need("autoreconf")
    configure = "AC_INIT(hi, 1.0)\nAM_INIT_AUTOMAKE(foreign)\nAC_SUBST(WORD, old)\n"
    files = {
        "configure.ac": f"{configure}AC_CONFIG_FILES(Makefile said)\nAC_OUTPUT\n",
        "Makefile.am": "data_DATA = first\n",
        "first": "",
        "said.in": "@WORD@",
    }
    project.recipe("hi", '[build]\nsystem = "autotools"', files=files)
    run("autoreconf", "--install", cwd=project.root / "src/hi")
    project.edit("src/hi/Makefile.am", "first", "said")
    project.edit("src/hi/configure.ac", "old", "new")
    assert (project.build("hi") / "share/said").read_text().strip() == "new"


def with_a_configure(project, rest="", template=None):
    need("autoreconf")
    configure = "AC_INIT(hi, 1.0)\nAC_SUBST(WORD, old)\nAC_CONFIG_FILES(Makefile)\n"
    files = {"Makefile.in": "all:\ninstall:\n\techo @WORD@ | cat - $(wildcard *.h) > @prefix@/said"}
    if template:
        configure += "AC_CONFIG_HEADERS(config.h)\n"
        files["config.h.in"] = template
    files["configure.ac"] = f"{configure}AC_OUTPUT\n"
    project.recipe("hi", f'[build]\nsystem = "autotools"\n{rest}', files=files)
    run("autoconf", cwd=project.root / "src/hi")


def test_a_recipes_edit_to_configure_is_not_undone(project):
    with_a_configure(project, 'before_configure = "sed -i s/WORD=old/WORD=new/ configure"')
    assert (project.build("hi") / "said").read_text() == "new\n"


def test_a_template_that_autoheader_did_not_make_is_kept(project):
    with_a_configure(project, template="#define MINE 1\n")
    project.edit("src/hi/configure.ac", "old", "new")
    said = (project.build("hi") / "said").read_text()
    assert said.startswith("new") and "MINE" in said
