"""What a stack's `pip` list takes, and what it is resolved to."""

import base64
import json
import os
import shutil
import sys
from functools import partial

import pytest
from support import samples
from support.packages import NATIVE, Index
from support.project import git, repository, run, sha256

from forgebuild.sources.pip_settings import pip_settings
from forgebuild.spec import submitted
from forgebuild.spec.pip_list import read_pip_list
from forgebuild.spec.project_folder import describe_checkout, may_ask_git, with_surroundings
from forgebuild.spec.requirement import Line
from forgebuild.spec.stage import Folder
from forgebuild.system.errors import InputError
from forgebuild.system.files import write_record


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


@pytest.mark.parametrize(
    "place",
    ["1/a-1-py3-none-any.whl?v={}", "a-${{V}}-py3-none-any.whl", "${{V}}/a-1-py3-none-any.whl"],
)
def test_an_address_that_names_another_file_is_locked_again(project, index, server, place):
    digests = {v: index.wheel("a", v, folder=server.folder) for v in "12"}
    for version, digest in digests.items():
        body = (server.folder / f"a-{version}-py3-none-any.whl").read_bytes()

        def answer(request, body=body):
            request.send_response(200), request.end_headers(), request.wfile.write(body)

        server.routes[f"/1/a-1-py3-none-any.whl?v={version}"] = answer
        server.routes[f"/{version}/a-1-py3-none-any.whl"] = answer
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


def test_the_newest_release_wins_as_an_sdist_unless_wheels_are_preferred(project, index):
    index.wheel("a", "0.9"), index.sdist("a")
    assert "--only-binary=a would take 0.9" in index.fetch("a")
    assert index.locked() == {"a": "1.0"}
    index.stack("a", "--prefer-binary")
    project.forge("fetch", "stack.toml", "--update")
    assert index.locked() == {"a": "0.9"}


def test_pre_releases_follow_pips_options(index):
    for name in "abc":
        index.wheel(name, "1.0"), index.wheel(name, "2.0rc1")
    index.fetch("--all-releases :all:", "--only-final=b,c", "--no-require-hashes", "a", "b>=1.0rc1")
    assert index.locked() == {"a": "2.0rc1", "b": "1.0"}


def test_the_requirement_that_lets_a_pre_release_in_is_named(index):
    index.wheel("deep", "1.0"), index.wheel("deep", "2.0.dev1")
    index.wheel("top", "1.0", "deep>=1.0rc1")
    said = index.fetch("top")
    assert "pre-release deep 2.0.dev1, as pip does, since top 1.0 needs deep>=1.0rc1" in said


def test_a_stage_that_holds_a_package_back_is_named_and_a_tool_holds_none(project, index):
    project.script("arrays", "true", top='provides = ["arrays==1.0"]')
    (
        index.wheel("setuptools", "80"),
        index.wheel("tooled", "1"),
        index.wheel("tooled", "2", "setuptools>=77"),
    )
    (
        index.wheel("top", "1"),
        index.wheel("top", "2", "below"),
        index.wheel("below", "1", "arrays>=2"),
    )
    said = index.fetch("top", "tooled", stages=["arrays"])
    assert index.locked() == {"top": "1", "tooled": "2", "setuptools": "80"}
    assert "took top 1, since for 2, below 1 needs arrays>=2, and the stack has arrays==1.0" in said
    assert "[recipe.arrays]" in index.fetch("top>1", stages=["arrays"], status=1)


def serve_index(project, server, *, has_metadata=False):
    """Makes the served wheels the only index. It speaks JSON, and sends the ends of files."""

    def send(request, body, status=200, **headers):
        request.send_response(status)
        for name, value in headers.items():
            request.send_header(name.replace("_", "-"), value)
        request.end_headers()
        request.wfile.write(body)

    def send_wheel(request, data):
        if not (wanted := request.headers["Range"]):
            server.downloaded.append(request.path)
            return send(request, data)
        first, last = wanted.removeprefix("bytes=").split("-")
        start, end = (
            (int(first), int(last) + 1) if first else (max(0, len(data) - int(last)), len(data))
        )
        return send(
            request, data[start:end], 206, Content_Range=f"bytes {start}-{end - 1}/{len(data)}"
        )

    pages, server.downloaded = {}, []
    for path in server.folder.glob("*.whl"):
        file = {"filename": path.name, "url": f"/{path.name}", "hashes": {"sha256": sha256(path)}}
        pages.setdefault(path.name.partition("-")[0], []).append(
            file | {"core-metadata": has_metadata}
        )
        server.routes[f"/{path.name}"] = partial(send_wheel, data=path.read_bytes())
    for name, files in pages.items():
        body, kind = json.dumps({"files": files}).encode(), "application/vnd.pypi.simple.v1+json"
        server.routes[f"/simple/{name}/"] = partial(send, body=body, Content_Type=kind)
    del project.env["PIP_NO_INDEX"]
    project.env["PIP_INDEX_URL"] = f"{server.url}/simple"


def test_locking_alone_downloads_no_wheel(project, index, server):
    many = {f"data/{number:0100}": "" for number in range(2000)}
    (
        index.wheel("a", "1", "b", folder=server.folder, files=many),
        index.wheel("b", "1", folder=server.folder),
    )
    serve_index(project, server)
    project.forge("fetch", index.stack("a"), "--lock-only")
    assert (index.locked(), server.downloaded) == ({"a": "1", "b": "1"}, [])


def test_metadata_beside_a_wheel_is_taken_in_its_place(project, index, server):
    index.wheel("a", "1", folder=server.folder), index.wheel("b", "1")
    serve_index(project, server, has_metadata=True)
    project.write("served/a-1-py3-none-any.whl.metadata", "Name: a\nVersion: 1\nRequires-Dist: b\n")
    project.forge("fetch", index.stack("a"), "--lock-only")
    assert index.locked() == {"a": "1", "b": "1"}
    assert "/a-1-py3-none-any.whl" not in server.requests


def test_a_conflict_is_found_without_a_bystanders_history(project, index, server):
    for number in range(1, 13):
        index.wheel("side", f"{number}", "dep", folder=server.folder)
    index.wheel("top", "1", "middle"), index.wheel("middle", "1", "dep>=2")
    index.wheel("dep", "1"), index.wheel("dep", "2")
    serve_index(project, server)
    said = index.fetch("side", "top", "dep<2", status=1)
    assert "middle 1 needs dep>=2" in said
    assert "side 1" not in said
    assert {path for path in server.requests if ".whl" in path} == {"/side-12-py3-none-any.whl"}


def test_a_package_that_would_sink_far_makes_the_other_give_way(index):
    index.wheel("dep", "1"), index.wheel("dep", "2")
    (
        index.wheel("first", "1", "dep"),
        index.wheel("first", "2", "dep>=2"),
        index.wheel("second", "1"),
    )
    for number in range(2, 9):
        index.wheel("second", f"{number}", "dep<2")
    assert "took first 1, since 2 does not fit the other packages" in index.fetch("first", "second")
    assert index.locked() == {"first": "1", "second": "8", "dep": "1"}


@pytest.mark.parametrize(("failures", "status"), [([503], 0), ([401], 1)])
def test_an_index_is_asked_again_and_never_passed_over(project, index, server, failures, status):
    index.wheel("a", "1"), index.wheel("a", "2", folder=server.folder)
    serve_index(project, server)
    page, left = server.routes["/simple/a/"], list(failures)
    server.routes["/simple/a/"] = lambda request: (
        request.send_error(left.pop()) if left else page(request)
    )
    said = index.fetch("a", status=status)
    assert "cannot look for a" in said if status else index.locked() == {"a": "2"}


def test_a_lock_fetches_one_file_from_a_page_with_a_base_and_no_checksums(project, index, server):
    names = [f"a-{version}-py3-none-any.whl" for version in "123"]
    for version in "123":
        index.wheel("a", version, folder=server.folder)
    links = "".join(f'<a href="{name}">x</a>' for name in names)
    project.write("served/page/index.html", f'<base href="/">{links}')
    index.fetch(f"-f {server.url}/page/", "a")
    shutil.rmtree(project.home), server.requests.clear()
    project.forge("fetch", "stack.toml")
    assert [path for path in server.requests if ".whl" in path] == [f"/{names[-1]}"]


def test_pips_settings_are_those_that_pip_shows(tmp_path, monkeypatch):
    files = {
        "shared/pip/pip.conf": "[global]\nproxy = machine\ncert = machine\n[install]\npre = yes\n",
        "home/.pip/pip.conf": "[global]\nproxy = old\nfind-links =\n  a\n  b\n",
        "home/.config/pip/pip.conf": "[global]\nproxy = user\nindex_url = user\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    for name in [name for name in os.environ if name.startswith(("PIP_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "shared"))
    monkeypatch.setenv("PIP_CERT", "variable")
    ask = (
        "from pip._internal.commands import create_command as c; o = c('install').parse_args([])[0]"
    )
    show = "print([o.proxy, o.cert, o.index_url, o.find_links, bool(o.pre)])"
    ours = pip_settings.__wrapped__()
    shown = [
        ours["proxy"],
        ours["cert"],
        ours["index-url"],
        ours["find-links"].split(),
        "pre" in ours,
    ]
    assert run(sys.executable, "-c", f"{ask}; {show}", env=os.environ) == str(shown)


def test_a_pyproject_gives_its_dependencies_extras_and_groups(project, index):
    for name in "abcdef":
        index.wheel(name, "1.0")
    text = """
        [project]
        name = "Mine"
        dependencies = ["a"]
        [project.optional-dependencies]
        big_one = ["b", "mine[all]"]
        all = ["mine[big-one]", "mine[old]; python_version < '3'"]
        old = ["e"]
        [dependency-groups]
        dev = ["c", { include-group = "lint" }]
        lint = ["d"]
        [tool.uv.sources]
        a = { git = "elsewhere" }
    """
    project.write("pyproject.toml", text)
    said = index.fetch("-r pyproject.toml[all]", "--group dev")
    assert index.locked().keys() == set("abcd")
    assert "[tool.uv.sources] has no effect on a" in said
    assert "Did you mean 'lint'" in index.fetch("--group pyproject.toml:lnt", status=2)
    project.edit("pyproject.toml", 'dependencies = ["a"]', 'dynamic = ["dependencies"]')
    assert "List its folder" in index.fetch("-r pyproject.toml", status=2)


def test_an_editable_is_a_folder_even_where_an_index_has_that_name(index):
    index.wheel("mine", "2.0"), index.local("mine")
    index.fetch("-e mine")
    assert index.locked() == {"mine": "1.0"}


def test_a_pylock_gives_just_its_own_files(project, index, server):
    text = (
        'lock-version = "1.0"\ncreated-by = "test"\nrequires-python = ">=3.8"\nextras = ["more"]\n'
    )
    for name, marker in (
        ("a", "os_name != 'nt'"),
        ("b", "'more' in extras"),
        ("c", "os_name == 'nt'"),
    ):
        digest = index.wheel(name, "1.0", "left-out", "b>5", folder=server.folder)
        index.wheel(name, "2.0")
        wheel = (
            f'{{ url = "{server.url}/{name}-1.0-py3-none-any.whl", hashes.sha256 = "{digest}" }}'
        )
        text += f'[[packages]]\nname = "{name}"\nversion = "1.0"\nmarker = "{marker}"\n'
        text += f"wheels = [{wheel}]\n"
    index.local("mine")
    project.write("pylock.toml", text + '[[packages]]\nname = "mine"\ndirectory.path = "mine"')
    index.fetch("-r pylock.toml")
    assert index.locked() == {"a": "1.0", "mine": "1.0"}
    index.fetch("-r pylock.toml[more]")
    assert index.locked() == {"a": "1.0", "b": "1.0", "mine": "1.0"}
    (project.root / "forge.lock").unlink()
    project.edit("pylock.toml", ">=3.8", "<3")
    assert "pylock.toml is for python_full_version" in index.fetch("-r pylock.toml", status=1)


@pytest.mark.parametrize(
    ("texts", "said"),
    [
        ([f"-r {number + 1}.txt\n" * 2 for number in range(30)] + ["a=1"], "pandas==1.5.3"),
        ([f"-r {number + 1}.txt" for number in range(40)], "32 deep"),
        (["a\n" * 10_001], "10,000 requirements"),
        (["a" * 5000], "4,096 characters"),
        ([" " * (17 << 20) + "a"], "16 MiB"),
    ],
    ids=["doubling", "depth", "lines", "width", "size"],
)
def test_a_list_has_limits(tmp_path, texts, said):
    for number, text in enumerate(texts):
        (tmp_path / f"{number}.txt").write_text(text)
    with pytest.raises(InputError) as refusal:
        read_pip_list([Line("-r 0.txt", "stack", tmp_path)])
    assert said in refusal.value.message + refusal.value.hint


def test_no_spelling_of_a_secret_reaches_the_lock_or_a_package(project, index, server):
    for name in "abcdef":
        index.wheel(name, "1", folder=server.folder)
    (project.root / "served/s3cret").symlink_to(".")
    host = server.url.removeprefix("http://")
    project.env["TOKEN"] = "s3cret"
    index.local("mine", requires=[f"e @ http://me:s3cret@{host}/e-1-py3-none-any.whl"])
    index.wheel("nosy", "1", f"f @ http://{host}/f-1-py3-none-any.whl?${{TOKEN}}")
    said = index.fetch(
        f"http://s3cret@{host}/a-1-py3-none-any.whl",
        f"b @ http://{host}/b-1-py3-none-any.whl?key=s3cret#token=s3cret",
        f"http://{host}/${{TOKEN}}/c-1-py3-none-any.whl",
        f"--find-links http://{host}/s3cret/",
        *("d", "./mine", "nosy"),
    )
    assert index.locked().keys() == {*"abcdef", "mine", "nosy"}
    assert "s3cret" not in said + (project.root / "forge.lock").read_text()
    assert not [path for path in server.requests if path.startswith("/f-") and "s3cret" in path]


def test_a_queued_job_describes_a_folder_as_it_was_submitted(tmp_path, monkeypatch):
    git(folder := repository(tmp_path / "mine", {"setup.py": ""}), "tag", "v1")
    then = describe_checkout(folder)
    copy = submitted.SourceCopy(str(folder), (), (), "sources/0", then)
    write_record(tmp_path / submitted.RECORD, submitted.Copies(frozenset(), (copy,), ""))
    git(folder, "commit", "--allow-empty", "-qm", "two")
    assert describe_checkout(folder).startswith("v1-1-g")
    monkeypatch.setenv(submitted.VARIABLE, str(tmp_path))
    assert describe_checkout(folder) == then


def test_the_machines_pip_configuration_is_named_where_it_holds_a_package_back(project, index):
    for name in "abc":
        index.wheel(name, "1"), index.wheel(name, "2")
    site = project.write("site.txt", "a<2\nb<3\nc<2")
    project.env["PIP_CONSTRAINT"] = str(site)
    said = index.fetch("a", "b", "c<2")
    assert f"took a 1, since this machine's pip configuration rules out 2: a<2 at {site}:1" in said
    assert said.count("took") == 1


@pytest.mark.parametrize("option", ["-f {url}/${{KIND}}/wheels/", "-f {kind}/wheels", "-f ${{AT}}"])
def test_an_index_in_another_folder_is_another_index(project, index, server, option):
    for kind in ("cpu", "gpu"):
        (folder := server.folder / kind / "wheels").mkdir(parents=True)
        (project.root / kind).symlink_to(folder.parent)
        index.wheel("a", f"1.0+{kind}", folder=folder)
        project.env |= {"KIND": kind, "AT": str(folder)}
        index.fetch(option.format(url=server.url, kind=kind), "a")
        assert index.locked() == {"a": f"1.0+{kind}"}


def test_a_new_token_needs_no_new_lock(project, monkeypatch):
    def names(token):
        monkeypatch.setenv("MY_TOKEN", token)
        monkeypatch.setenv("WHERE", f"https://me:{token}@host/a-1-py3-none-any.whl")
        texts = ["a @ ${WHERE}", "b @ https://host/${MY_TOKEN}/b.zip", "-f ${WHERE}"]
        texts += ["-i https://host/${MY_TOKEN}/simple"]
        found = read_pip_list([Line(text, "list", project.root) for text in texts])
        return [*map(str, found.requirements), *found.index_names]

    assert names("first-token") == names("second-token")


def test_a_variable_that_holds_a_whole_address_is_no_name_in_an_index(project, index, server):
    index.wheel("a", "9"), index.wheel("a", "1", folder=server.folder)
    project.env["LINE"] = f"a @ {server.url}/a-1-py3-none-any.whl"
    index.fetch("${LINE}")
    assert index.locked() == {"a": "1"}


@pytest.mark.parametrize(
    "files",
    [
        {
            "setup.py": "from tools import a",
            "tools/__init__.py": "from .b import *",
            "tools/b.py": 0,
        },
        {"setup.py": "sys.path.insert(0, 'ci/lib')\nimport about", "ci/lib/about.py": 0},
        {"setup.py": "from tools import (\n a,\n b,\n)", "tools/b.py": 0},
        {"setup.py": "run(['sh', 'ci/about.sh'])", "ci/about.sh": 0},
        {"setup.cfg": "version = attr: mine.about.V", "src/mine/about.py": 0},
        {"CMakeLists.txt": "add_subdirectory(c)", "c/CMakeLists.txt": "include(V)", "m/V.cmake": 0},
    ],
)
def test_build_code_is_followed_to_where_it_reads_a_parent_or_asks_git(tmp_path, files):
    folder = tmp_path / "repo/bindings/python"

    def write(helper):
        for name, text in (files | {"train.py": "'../data/'; 'git'"}).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text or helper)

    write("")
    for name in ("VERSION", "data", "bindings/data"):
        (tmp_path / "repo" / name).touch()
    assert (with_surroundings(folder), may_ask_git(folder)) == (Folder(folder), False)
    write("read('../../VERSION') or run('git describe')")
    assert with_surroundings(folder) == Folder(tmp_path / "repo", ("/bindings/data", "/data"))
    assert may_ask_git(folder)


def test_a_new_file_that_the_build_names_is_source_before_it_is_committed(tmp_path):
    top = repository(tmp_path / "repo", {"py/setup.py": "glob('../core/*.c')", "core/a.c": ""})
    (top / "core/new.c").touch(), (top / "notes.txt").touch()
    assert with_surroundings(top / "py") == Folder(top, ("/notes.txt",))


def test_a_folders_uv_sources_are_said_to_have_no_effect(project, index):
    index.wheel("a", "1")
    index.local("mine", requires=["a"])
    project.edit("mine/pyproject.toml", "[project]", '[tool.uv.sources]\na.git = "x"\n[project]')
    assert "[tool.uv.sources] has no effect on a" in index.fetch("-e mine")
