"""What a stack's `pip` list takes, and what it is resolved to."""

import base64
import json
import shutil

import pytest
from support import samples
from support.packages import NATIVE, Index
from support.project import sha256


@pytest.fixture
def index(project):
    """With empty recipes for pip's tools, since nothing here is built."""
    samples.stand_in_python(project)
    for name in ("pip", "setuptools", "wheel"):
        project.script(name, "true", top=f'provides = ["{name}==1.0"]')
    return Index(project)


def test_requirements_files_constraints_markers_extras_and_hashes(project, index):
    for name in ("a", "b", "c", "d", "e"):
        index.wheel(name, "2.0")
    index.wheel("a", "3.0rc1")
    index.wheel("b", "1.0")
    digest = index.wheel("c", "1.0", 'd; extra == "big-one"', 'gone; extra == "other"')
    text = f"# Ours.\r\na  # Any.\r\n-r more.txt\r\nC[big_one] \\\r\n  --hash=sha256:{digest}\r\n"
    project.write("needs/more.txt", '-c ../limits.txt\nb\ngone; python_version < "3"\n')
    (project.root / "needs/all.txt").write_text(text, "utf-16")
    project.write("limits.txt", "b<2\ne<3\n")
    index.fetch("-r needs/all.txt")
    assert index.locked() == {"a": "2.0", "b": "1.0", "c": "1.0", "d": "2.0"}

    project.write("limits.txt", "b>1\n")
    assert "moved b 1.0 -> 2.0" in index.fetch("-r needs/all.txt")


def test_a_pin_moves_only_when_it_must(project, index):
    index.wheel("a", "1.0")
    index.fetch("a")
    index.wheel("a", "2.0")
    index.wheel("b", "1.0", "a")
    index.wheel("b", "2.0", "a>=2")
    index.wheel("c", "1.0", "a>=2")
    assert "took b 1.0, since 2.0 does not fit" in index.fetch("a", "b")
    assert index.locked() == {"a": "1.0", "b": "1.0"}
    assert "moved a 1.0 -> 2.0" in index.fetch("a", "b", "c")
    assert index.locked() == {"a": "2.0", "b": "1.0", "c": "1.0"}
    assert "moved b 1.0 -> 2.0" in project.forge("fetch", "stack.toml", "--update").stderr


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        (["nosuch"], ["no index has a package named nosuch", "--extra-index-url"]),
        (["a==7"], ["there is no a==7", "1.0, 2.0"]),
        (["a<2", "b"], ["b 1.0 needs a>=2", "stack.toml needs a<2"]),
        (["foreign"], ["is for another Python or machine"]),
        (["future"], ["future 1.0 needs Python >=4"]),
        (["mixed"], ["mixed 1.0 needs a>=7", "there is no a>=7"]),
        ([f"a==1.0 --hash=sha256:{'0' * 64}"], ["has none of the hashes"]),
        (["--require-hashes", "a"], ["a==2.0 --hash=sha256:"]),
        (["--require-hashes", "index/a-1.0-py3-none-any.whl"], ["any.whl --hash=sha256:"]),
        (["--only-binary=:all:", "needy"], ["ruled out by --only-binary"]),
        (["needy"], ["build requirements of needy 1.0", "named absent", "build_requires"]),
    ],
)
def test_each_failure_has_its_own_cause_and_remedy(project, index, lines, said):
    index.wheel("a", "1.0"), index.wheel("a", "2.0"), index.wheel("b", "1.0", "a>=2")
    index.wheel("foreign", "1.0", tag="py3-none-win_amd64")
    index.wheel("future", "1.0", about="Requires-Python: >=4\n")
    index.wheel("mixed", "2.0", about="Requires-Python: >=4\n"), index.wheel("mixed", "1.0", "a>=7")
    index.sdist("needy", tools=["absent"])
    message = index.fetch(*lines, status=1)
    assert [text for text in said if text not in message] == [], message
    assert "glibc glibc" not in message
    assert not (project.root / "forge.lock").exists()


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("loop.txt", '"-r loop.txt"'),
        ("-r uv.lock", "uv export --format pylock.toml"),
        ("-r environment.yml", "Copy the Python ones"),
        ("-r loop.txt", "loop.txt:2: cannot take '-r loop.txt'"),
        ("-r gone.txt", "gone.txt is missing"),
        ("--upgrade", "unrecognized arguments"),
        ("a=1", "pandas==1.5.3"),
        ("a @ hg+https://me:secret@localhost/a", "only git"),
        (f"--hash=sha256:{'0' * 64}", "on the same line"),
        (f"recipes/ --hash=sha256:{'0' * 64}", "only a file has a hash"),
        ("http://localhost/a-1.tar.gz#md5=00", "only sha256"),
        (f"file://{__file__}#sha256={'0' * 64}", "has another hash"),
    ],
)
def test_a_line_that_cannot_be_taken(project, index, line, said):
    project.write("loop.txt", "a\n-r loop.txt\n")
    message = project.forge("plan", index.stack(line), status=2).stderr
    assert said in message
    assert "secret" not in message


def test_a_private_index_and_an_address(project, index, server):
    def guarded(body):
        def answer(request):
            is_ours = request.headers["Authorization"] == f"Basic {token}"
            request.send_response(200 if is_ours else 401)
            request.end_headers()
            request.wfile.write(body if is_ours else b"")

        return answer

    token, links = base64.b64encode(b"me:secret").decode(), ""
    for version, more in (("1", ""), ("2", "data-yanked"), ("3", 'data-requires-python="&lt;3"')):
        digest = index.wheel("own", version, folder=server.folder)
        file = f"own-{version}-py3-none-any.whl"
        links += f'<a href="{server.url}/{file}#sha256={digest}" {more}>{file}</a>'
        server.routes[f"/{file}"] = guarded((server.folder / file).read_bytes())
    server.routes["/simple/own/"] = guarded(links.encode())
    index.wheel("far", "5", folder=server.folder)
    del project.env["PIP_NO_INDEX"]
    project.env["TOKEN"] = "secret"
    private = server.url.replace("//", "//me:${TOKEN}@")
    index.fetch(f"--index-url {private}/simple", "own", f"{server.url}/far-5-py3-none-any.whl")
    assert index.locked() == {"own": "1", "far": "5"}
    assert "secret" not in (project.root / "forge.lock").read_text()
    assert (project.home / "downloads" / sha256(server.folder / "own-1-py3-none-any.whl")).exists()


def test_the_machines_pip_constraints_hold_for_build_requirements_too(project, index):
    unwanted = [index.wheel(name, "2.0") for name in ("a", "tool", "big")]
    index.wheel("a", "1.0"), index.wheel("tool", "1.0"), index.wheel("big", "1.0", tag=NATIVE)
    index.local("mine", tools=["tool", "big"], requires=["big"])
    project.edit("mine/pyproject.toml", "[project]", "[tool.mine]")
    project.env["PIP_CONSTRAINT"] = str(project.write("site.txt", "a<2\ntool<2"))
    index.fetch("a", "big<2", "./mine")
    assert index.locked() == {"a": "1.0", "big": "1.0", "mine": "1.0"}
    assert [digest for digest in unwanted if (project.home / "downloads" / digest).exists()] == []


def test_markers_are_judged_for_the_profiles_machine(project, index):
    index.wheel(
        "a", "1.0", 'arm; platform_machine == "aarch64"', 'gone; platform_machine != "aarch64"'
    )
    for version, glibc in (("1.0", 17), ("2.0", 99)):
        index.wheel("arm", version, tag=f"py3-none-manylinux_2_{glibc}_aarch64")
    project.forge("fetch", index.stack("a"), "--profile", "fugaku")
    assert index.locked() == {"a": "1.0", "arm": "1.0"}
    assert list(json.loads((project.root / "forge.lock").read_text())["pip"]["demo"]) == ["aarch64"]


def locked_files(project):
    (resolution,) = json.loads((project.root / "forge.lock").read_text())["pip"]["demo"].values()
    return [package["file"] for package in resolution["packages"]]


@pytest.mark.slow
def test_no_binary_changes_the_file_and_keeps_the_version(project, index):
    index.wheel("a", "1.0"), index.sdist("a")
    index.fetch("a")
    index.wheel("a", "2.0")
    shutil.copy(index.folder / "a-1.0.tar.gz", index.folder / "a-2.0.tar.gz")
    index.fetch("a", "--no-binary=a")
    assert locked_files(project) == ["a-1.0.tar.gz"]
    index.fetch("a")
    assert locked_files(project) == ["a-1.0-py3-none-any.whl"]


def test_no_binary_is_refused_for_a_wheel_of_the_stacks_own(project, index):
    wheel = f'"a-1.0-{NATIVE}.whl" = "{index.wheel("a", "1.0", tag=NATIVE)}"'
    project.recipe("a", f'[source.wheels]\n{wheel}\n[build]\nsystem = "python"')
    assert "has no effect" in index.fetch("--no-binary=a", stages=["a"], status=1)


def test_another_index_keeps_only_the_pins_that_it_has(project, index):
    for kind in ("cpu", "gpu"):
        (folder := project.root / kind).mkdir()
        index.wheel("a", f"1.0+{kind}", folder=folder), index.wheel("b", "1.0", folder=folder)
    index.wheel("b", "2.0", folder=folder)
    index.fetch("-f cpu", "a", "b")
    index.fetch("-f gpu", "a", "b")
    assert index.locked() == {"a": "1.0+gpu", "b": "1.0"}


@pytest.mark.parametrize("place", ["1/a-1-py3-none-any.whl?v={}", "a-${{V}}-py3-none-any.whl"])
def test_an_address_that_names_another_file_is_locked_again(project, index, server, place):
    digests = {v: index.wheel("a", v, folder=server.folder) for v in "12"}
    for version, digest in digests.items():
        body = (server.folder / f"a-{version}-py3-none-any.whl").read_bytes()

        def answer(request, body=body):
            request.send_response(200), request.end_headers(), request.wfile.write(body)

        server.routes[f"/1/a-1-py3-none-any.whl?v={version}"] = answer
        project.env["V"] = version
        index.fetch(f"{server.url}/{place.format(version)}")
        assert digest in (project.root / "forge.lock").read_text()


def test_a_misspelt_extra_is_pointed_out(project, index):
    index.wheel("a", "1.0", "b; extra == 'Big_One'"), index.wheel("b", "1.0")
    said = index.fetch("a[big-one,bog]")
    assert "a 1.0 has no extra 'bog'" in said
    assert "big-one" not in said


@pytest.mark.parametrize(
    ("change", "said"),
    [("build.cflags = ['-O1']", "--no-binary=arrays"), ("version = '2.0'", '"arrays==2.0"')],
)
def test_a_change_that_a_wheel_would_ignore_is_refused(project, index, change, said):
    index.wheel("arrays", "1.0", tag=NATIVE)
    index.sdist("ext", tools=["arrays"], requires=["arrays"])
    assert said in index.fetch("ext", rest=f"[recipe.pip-arrays]\n{change}", status=2)
