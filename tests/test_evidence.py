"""verify, report, the graph, the schema, completion and new."""

import html.parser
import json
import os
import sys

import jsonschema
import pytest
import tomli
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from support import samples
from support.project import CHECKOUT, git, repository, run

HOSTILE = "<script>alert(1)</script> | *a* [b](c)"


@pytest.fixture
def prefix(project):
    samples.greet(project, top=f'summary = "{HOSTILE}"\nlicense = "MIT OR Zlib"')
    samples.hello(project)
    return project.build("hello")


def test_verify_tells_damage_from_additions_whatever_the_size_and_time(project, prefix):
    moved = project.move_away(prefix)
    (moved / "notes").write_text("mine")
    found = project.json("verify", moved)
    assert (found["ok"], found["added"]) == (True, ["notes"])
    assert {"topic": "check of hello", "verdict": "ok", "text": "passed"} in found["findings"]

    header, status = moved / "include/greet.h", (moved / "include/greet.h").stat()
    header.write_text(header.read_text().upper())
    os.utime(header, ns=(status.st_atime_ns, status.st_mtime_ns))
    (moved / "lib/libgreet.so").unlink()
    found = project.json("verify", moved, status=1)
    assert (found["changed"], found["missing"]) == (["include/greet.h"], ["lib/libgreet.so"])
    assert "libgreet.so: cannot open" in project.forge("verify", moved, status=1).stdout


def test_verify_refuses_a_cpu_that_lacks_what_the_tree_was_built_for(project, prefix):
    project.edit(
        "install/hello/.forgebuild/manifest.json", '"cpu_features": []', '"cpu_features": ["warp"]'
    )
    printed = project.forge("verify", prefix, status=1).stdout
    assert "this CPU lacks warp" in printed
    assert "check of hello" not in printed


@pytest.mark.slow
def test_verify_measures_and_names_what_contradicts_the_profile(python_project):
    project = python_project
    stack = project.stack("numerics-probe")
    found = project.json("verify", prefix := project.build(stack))
    assert found["measured"]["flushes_in_main_thread"] is False
    assert found["measured"]["detects_nan"] is True

    # The stand-in Python is not of our linking, and so cannot flush.
    project.build(stack, "--optimize=fast", "--prefix=fast")
    assert (
        "fault       denormals: kept in the main"
        in project.forge("verify", "fast", status=1).stdout
    )

    (site,) = prefix.glob("lib/*/site-packages")
    startup = run("gcc", "-print-file-name=crtfastmath.o")
    run("gcc", "-shared", startup, "-o", site / "libsly.so")
    (site / "numpy.py").write_text(f"import ctypes; ctypes.CDLL({str(site / 'libsly.so')!r})")
    assert f"switched on by {site}/libsly.so" in project.forge("verify", prefix, status=1).stdout


def test_a_recipes_text_stays_text_in_each_report(project, prefix):
    markdown = project.forge("report", prefix).stdout
    assert r"&lt;script&gt;alert(1)&lt;/script&gt; \| \*a\* \[b\](c)" in markdown
    assert ": greet, hello." in markdown  # The critical path.

    class Page(html.parser.HTMLParser):
        tags, texts = set(), []
        handle_starttag = lambda self, tag, attributes: self.tags.add(tag)  # noqa: E731
        handle_data = lambda self, text: self.texts.append(text)  # noqa: E731

    project.forge("report", prefix, "-o", "notes.html")
    Page().feed((project.root / "notes.html").read_text())
    assert HOSTILE in Page.texts
    assert Page.tags.isdisjoint({"script", "link", "img"})
    assert project.json("report", prefix)["stages"][0]["summary"] == HOSTILE


@pytest.mark.slow
def test_the_bill_of_materials_validates(python_project):
    project = python_project
    origin = repository(project.root / "origin", {"file": "old\n"})
    project.write("patches/pkg/a b.patch", "--- a/file\n+++ b/file\n@@ -1 +1 @@\n-old\n+new\n")
    source = f'[source]\ngit = "{origin}"\nref = "main"'
    samples.note(project, "pkg", top=f'patches = ["a b.patch"]\nlicense = "{HOSTILE}"', rest=source)
    prefix = project.build(project.stack("pkg", "zlib", "pip"))
    text = project.forge("report", prefix, "--format=cyclonedx").stdout
    assert JsonStrictValidator(SchemaVersion.V1_5).validate_str(text) is None
    version = project.stages("plan", "pip")["pip"]["version"]
    assert f"pkg:pypi/pip@{version}" in [each["purl"] for each in json.loads(text)["components"]]


def test_the_notes_name_python_packages_and_claim_no_flags_for_wheels(python_project):
    prefix = python_project.build(python_project.stack("pip"))
    notes = python_project.forge("report", prefix).stdout
    version = python_project.stages("plan", "pip")["pip"]["version"]
    assert f"| pip | {version} | pip |" in notes
    assert "| pip | none: it came as wheels |" in notes
    assert "| python | -O2 |" in notes.replace("\\", "")


def test_a_difference_names_what_changed(project, prefix):
    prefix.rename(project.root / "old")
    assert project.json("report", "--diff", "old", "old")["changes"] == []
    project.edit("recipes/greet.toml", '"1.0"', '"1.1"')
    samples.note(project, "extra")
    new = project.build(project.stack("hello", "extra"), "--optimize=none")
    printed = project.forge("report", "--diff", "old", new).stdout
    for text in ("version changed from 1.0 to 1.1", "added, at 1.0", "lost -O2 and gained -O0"):
        assert text in printed


def test_the_graph(project):
    samples.note(project, "base")
    samples.note(project, "tool", top='depends = ["base"]')
    samples.note(project, "app", top='depends = ["base"]\nbuild_depends = ["tool"]')
    drawn = ["app 1.0", "|-- base 1.0", "`-- tool 1.0 (to build)", "    `-- base 1.0"]
    assert project.forge("plan", "app", "--graph").stdout.splitlines() == drawn
    assert '"tool" -> "app" [style=dashed];' in project.forge("plan", "app", "--dot").stdout


@pytest.mark.parametrize(
    ("kind", "folder"),
    [
        ("recipe", "."),
        ("stack", "stacks"),
        ("profile", "profiles"),
        ("known-issues", "known-issues"),
    ],
)
def test_the_schema_accepts_our_files_and_no_misspelt_key(project, kind, folder):
    validator = jsonschema.Draft202012Validator(json.loads(project.forge("schema", kind).stdout))
    for path in (CHECKOUT / "recipes" / folder).glob("*.toml"):
        validator.validate(fields := tomli.loads(path.read_text()))
    assert not validator.is_valid(fields | {"nmae": "x"})


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("withd", "withdraw"),
        ("build pytorch-a", "pytorch-a64fx"),
        ("build starter --profile fx1", "fx1000"),
        ("log starter opens", "openssl"),
        ("build starter --until sql", "sqlite"),
    ],
)
def test_the_shell_completes(project, words, offered):
    env = {"COMP_WORDS": f"forgebuild {words}", "COMP_CWORD": str(len(words.split()))}
    program = os.path.join(os.path.dirname(sys.executable), "forgebuild")
    assert run(program, env=env | {"_FORGEBUILD_COMPLETE": "bash_complete"}) == f"plain,{offered}"


def test_new_drafts_a_recipe_that_builds_from_a_url_or_from_git(project, server):
    project.tarball("greet-2.5", samples.GREET_FILES).rename(server.folder / "greet-2.5.tar.gz")
    assert project.forge("new", f"{server.url}/greet-2.5.tar.gz").stdout == "recipes/greet.toml\n"
    assert "exists" in project.forge("new", f"{server.url}/greet-2.5.tar.gz", status=2).stderr
    files = {"CMakeLists.txt": samples.HELLO_CMAKE.replace("greet", "m"), "a.c": "int main() {}"}
    git(origin := repository(project.root / "Hello.git", files), "tag", "v3.1")
    project.forge("new", origin, "--ref", "v3.1")
    stages = project.stages("plan", project.stack("greet", "hello"))
    assert [(s["version"], s["system"]) for s in stages.values()] == [
        ("2.5", "make"),
        ("3.1", "cmake"),
    ]
    assert (project.build("stack.toml") / "bin/hello").exists()


@pytest.mark.slow
def test_new_drafts_a_recipe_that_builds_from_a_name_on_the_index(python_project):
    python_project.forge("new", "MarkupSafe==2.1.2")
    python = python_project.move_away(python_project.build("markupsafe")) / "bin/python3"
    assert (
        run(python, "-c", "from markupsafe._speedups import escape; print(escape('<'))") == "&lt;"
    )


@pytest.mark.parametrize(("tag", "is_needed"), [("any", False), ("linux_x86_64", True)])
def test_a_compiled_file_in_a_wheel_for_any_platform_asks_for_no_glibc(project, tag, is_needed):
    install = f"""
        mkdir -p "$PREFIX/lib/site/a-1.dist-info"
        echo 'int puts(); int f() {{ return puts(""); }}' > attach.c
        $CC -std=gnu17 -shared -fPIC attach.c -o "$PREFIX/lib/site/attach.so"
        echo 'Tag: py3-none-{tag}' > "$PREFIX/lib/site/a-1.dist-info/WHEEL"
        echo 'attach.so,,' > "$PREFIX/lib/site/a-1.dist-info/RECORD"
    """
    project.script("pkg", install)
    assert ("GLIBC" in project.json("audit", project.build("pkg"))["versions"]) == is_needed
