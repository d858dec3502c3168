"""Every kind of source, from files and servers that the tests set up."""

import gzip
import io
import json
import random
import shutil
import socket
import ssl
import tarfile
import time
import zipfile

import pytest
from support.project import Project, git, need, repository, run, sha256

INSTALL_ALL = 'cp -a . "$PREFIX/src"'


def archive_recipe(project, urls, digest, extra=""):
    source = f'[source]\nurl = {urls!r}\nsha256 = "{digest}"\n{extra}'
    project.script("pkg", INSTALL_ALL, rest=source)


def reply(status, body=b"", **headers):
    def answer(handler):
        handler.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            handler.send_header(name.replace("_", "-"), str(value))
        handler.end_headers()
        handler.wfile.write(body)

    return answer


def test_urls_are_tried_in_order_until_one_is_right(project, server):
    tarball = project.tarball("pkg-1.0", {"file": "content"})
    data = tarball.read_bytes()
    server.routes["/page"] = reply(200, b"<html>Log in first</html>")
    server.routes["/cut"] = reply(200, data[:20], Content_Length=len(data))
    server.routes["/labelled"] = reply(200, data, Content_Encoding="gzip")
    paths = ["/missing", "/page", "/cut", "/labelled", "/never"]
    archive_recipe(project, [server.url + path for path in paths], sha256(tarball).upper())
    assert (project.build("pkg") / "src/file").read_text() == "content"
    project.build("pkg", "--rebuild", "pkg")
    assert list(dict.fromkeys(server.requests)) == paths[:-1]
    assert server.requests.count("/labelled") == 1


def test_a_wrong_checksum_stops_everything_before_any_build(project):
    tarball = project.tarball("pkg-1.0", {"file": "content"})
    archive_recipe(project, tarball.as_uri(), "0" * 64, extra="")
    project.script("other", f"touch {project.root}/built")
    message = project.forge("build", project.stack("other", "pkg"), status=1).stderr
    assert "pkg: fetch failed" in message
    assert sha256(tarball) in message
    assert "0" * 64 in message
    assert not (project.root / "built").exists()
    assert list((project.home / "downloads").iterdir()) == []


def test_a_damaged_download_is_fetched_again(project):
    tarball = project.tarball("pkg-1.0", {"file": "content"})
    archive_recipe(project, tarball.as_uri(), sha256(tarball))
    project.write(f"state/downloads/{sha256(tarball)}", "damaged")
    assert (project.build("pkg") / "src/file").read_text() == "content"


def test_confined_fetching_refuses_other_hosts(project, server):
    # Requests for other hosts would come to our own server, as their proxy, and go no further.
    env = {"http_proxy": server.url, "no_proxy": "127.0.0.1", "FORGEBUILD_REGISTRIES_ONLY": ""}
    server.routes["/moved"] = reply(302, Location="http://elsewhere.invalid/b.tar")
    archive_recipe(project, ["http://elsewhere.invalid/a.tar", f"{server.url}/moved"], "0" * 64)
    for how in ({"env": env | {"FORGEBUILD_REGISTRIES_ONLY": "1"}}, {"env": env}):
        args = [] if how["env"]["FORGEBUILD_REGISTRIES_ONLY"] else ["--set", "registries_only=true"]
        message = project.forge("build", "pkg", *args, status=1, **how).stderr
        assert message.count("confined to this machine's registries") == 2
    assert server.requests == ["/moved", "/moved"]


def test_offline_reaches_no_server(project, server):
    archive_recipe(project, f"{server.url}/a.tar", "0" * 64, extra='pypi = "pkg"')
    assert project.forge("build", "pkg", "--offline", status=1).stderr.count("--offline") == 2
    assert server.requests == []


def test_the_index_in_pips_configuration_is_tried_before_the_url(project, server):
    tarball = project.tarball("My.Pkg-1.0", {"file": "content"})
    shutil.copy(tarball, server.folder)
    link = f'<a href="../../{tarball.name}#sha256={sha256(tarball)}">file</a>'
    project.write("served/simple/my-pkg/index.html", link)
    config = project.write("pip.conf", f"[global]\nindex-url = {server.url}/simple")
    env = {name: "" for name in project.env if name.startswith("PIP_")}
    archive_recipe(project, f"{server.url}/upstream.tar.gz", sha256(tarball), 'pypi = "My.Pkg"')
    prefix = project.build("pkg", env=env | {"PIP_CONFIG_FILE": str(config)})
    assert (prefix / "src/file").read_text() == "content"
    assert server.requests == ["/simple/my-pkg/", f"/{tarball.name}"]


def test_the_mirror_in_apts_configuration_is_tried_before_the_url(project, server):
    need("apt-get")
    tarball = project.tarball("libpkg-1.0", {"file": "content"})
    pool = "pool/main/libp/libpkg/libpkg_1.0.orig.tar.gz"
    (server.folder / pool).parent.mkdir(parents=True)
    shutil.copy(tarball, server.folder / pool)
    project.write("apt/sources.list", f"deb {server.url}/ stable main\n")
    config = project.write("apt/apt.conf", f'Dir::Etc "{project.root}/apt";\n')
    debian = 'debian = "libpkg_1.0.orig.tar.gz"'
    archive_recipe(project, f"{server.url}/upstream.tar.gz", sha256(tarball), debian)
    prefix = project.build("pkg", env={"APT_CONFIG": str(config), "no_proxy": "127.0.0.1"})
    assert (prefix / "src/file").read_text() == "content"
    assert server.requests == [f"/{pool}"]


def test_a_file_that_has_left_the_pool_comes_from_a_snapshot(project, server):
    need("apt-get")
    tarball = project.tarball("pkg-1.0", {"file": "content"})
    kept = project.write("served/old/20250401T000000Z/pool/main/p/pkg/pkg_1.0.orig.tar.gz", "")
    shutil.copy(tarball, kept)
    archive_recipe(project, [], sha256(tarball), 'debian = "pkg_1.0.orig.tar.gz"')

    def fetch(archive, status):
        setting = f'Acquire::Snapshots::URI::Origin::Debian "{archive}/@SNAPSHOTID@/";'
        config = project.write("apt.conf", setting)
        env = {"APT_CONFIG": str(config), "FORGEBUILD_DEBIAN_MIRROR": server.url}
        return project.forge("fetch", "pkg", env=env, status=status).stderr

    said = fetch("https://snapshots.invalid", 1)
    assert "confined to this machine's registries" in said
    assert "FORGEBUILD_DEBIAN_MIRROR" in said and "options.upstream" in said
    fetch(f"{server.url}/old", 0)


def test_a_host_without_apt_takes_debians_files_from_a_mirror_that_is_named(project, server):
    tarball = project.tarball("pkg-1.0", {"file": "content"})
    shutil.copy(tarball, project.write("served/pool/main/p/pkg/pkg_1.0.orig.tar.gz", ""))
    archive_recipe(project, [], sha256(tarball), 'debian = "pkg_1.0.orig.tar.gz"')
    env = {"PATH": str(project.root / "no-programs")}
    assert "debian_mirror" in project.forge("fetch", "pkg", status=1, env=env).stderr
    project.forge("fetch", "pkg", "--set", f"debian_mirror={server.url}", env=env)
    shutil.rmtree(project.home)
    project.forge("fetch", "pkg", env=env | {"FORGEBUILD_DEBIAN_MIRROR": str(server.folder)})


def test_a_server_gets_the_pause_that_it_asks_for_and_is_not_asked_for_a_page(project, server):
    tarball, times = project.tarball("pkg-1.0", {"file": "content"}), []

    def answer(handler):
        times.append(time.monotonic())
        body = b"<html>" if "html" in handler.headers["Accept"] else tarball.read_bytes()
        (reply(200, body) if times[1:] else reply(429, Retry_After=2))(handler)

    server.routes |= {"/tomorrow": reply(503, Retry_After=86400), "/soon": answer}
    archive_recipe(project, [f"{server.url}/tomorrow", f"{server.url}/soon"], sha256(tarball))
    project.forge("fetch", "pkg")
    assert server.requests == ["/tomorrow", "/soon", "/soon"]
    assert times[1] - times[0] >= 2


def test_only_the_hosts_certificates_are_trusted_and_a_cut_handshake_is_repeated(project, server):
    need("openssl")
    key, certificate = project.root / "key.pem", project.write("authorities/site.pem", "")
    names = ("-subj", "/CN=site", "-addext", "subjectAltName=IP:127.0.0.1")
    kind = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes")
    run("openssl", "req", "-x509", *kind, *names, "-keyout", key, "-out", certificate)
    run("openssl", "rehash", certificate.parent)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    tarball = project.tarball("pkg-1.0", {"file": "content"}).rename(server.folder / "p.tar.gz")
    archive_recipe(project, f"{server.url.replace('http', 'https')}/p.tar.gz", sha256(tarball))
    assert "CERTIFICATE_VERIFY_FAILED" in project.forge("fetch", "pkg", status=1).stderr
    accept = server.get_request

    def cut_one_handshake():
        server.get_request = accept
        connection, _ = socket.socket.accept(server.socket)
        with connection:
            connection.recv(65536)
        raise OSError

    server.get_request = cut_one_handshake
    done = project.forge("fetch", "pkg", env={"SSL_CERT_DIR": str(certificate.parent)})
    assert "fetch again in" in done.stderr


def test_extra_sources_land_inside_the_tree_before_patches(project):
    with zipfile.ZipFile(project.root / "sub.zip", "w") as archive:
        script = zipfile.ZipInfo("sub-2/run", (2020, 1, 1, 0, 0, 0))
        script.external_attr = 0o100755 << 16
        archive.writestr(script, "old\n")
    project.write("patches/pkg/sub.patch", "--- a/run\n+++ b/run\n@@ -1 +1 @@\n-old\n+new\n")
    extra = f"""
        [[extra_sources]]
        dir = "third_party/sub"
        url = "file://{project.root}/sub.zip"
        sha256 = "{sha256(project.root / "sub.zip")}"
    """
    top = 'patches = [{ file = "sub.patch", dir = "third_party/sub" }]'
    files = {"top": "top", "third_party/sub/placeholder": "replaced"}
    project.script("pkg", INSTALL_ALL, top=top, files=files, rest=extra)
    (script,) = (project.build("pkg") / "src/third_party/sub").iterdir()
    assert script.read_text() == "new\n"
    assert script.stat().st_mode & 0o100


@pytest.mark.parametrize("route", ["dots", "link"])
def test_an_archive_cannot_write_outside_its_folder(project, route):
    with tarfile.open(project.root / "bad.tar", "w") as tar:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, str(project.root)
        tar.addfile(link)
        name = "link/escaped" if route == "link" else "../../../../../escaped"
        tar.addfile(tarfile.TarInfo(name), io.BytesIO())
    archive_recipe(project, f"file://{project.root}/bad.tar", sha256(project.root / "bad.tar"))
    assert "leads outside" in project.forge("build", "pkg", status=1).stderr
    assert list(project.root.rglob("escaped")) == []


def origin(project, name, submodule=None):
    files = {f"{name}.txt": "one", ".gitattributes": "*.txt export-ignore"}
    below = {f"third party/{submodule}": f"../{submodule}"} if submodule else {}
    return repository(project.root / "origins" / name, files, below)


def advance(folder):
    (folder / f"{folder.name}.txt").write_text("two")
    git(folder, "commit", "-qam", "two")


def test_git_brings_nested_submodules_at_their_recorded_commits(project):
    leaf = origin(project, "leaf")
    origin(project, "middle", "leaf")
    top = origin(project, "top", "middle")
    commit = git(top, "rev-parse", "HEAD")
    advance(leaf)
    advance(top)
    project.script("pkg", INSTALL_ALL, rest=f'[source]\ngit = "{top.as_uri()}"\nref = "{commit}"')
    project.forge("fetch", "pkg")
    shutil.rmtree(project.root / "origins")
    source = project.build("pkg") / "src"
    assert (source / "top.txt").read_text() == "one"
    assert (source / "third party/middle/third party/leaf/leaf.txt").read_text() == "one"
    assert list(source.rglob(".git")) == []


def test_a_branch_stays_where_it_was_until_it_is_updated(project):
    top = origin(project, "top")
    project.script("pkg", INSTALL_ALL, rest='[source]\ngit = "../origins/top"\nref = "main"')
    project.build("pkg")
    advance(top)
    project.forge("gc", "--yes", "--downloads")
    assert (project.build("pkg", "--rebuild", "pkg") / "src/top.txt").read_text() == "one"
    project.forge("fetch", "pkg", "--update")
    assert (project.build("pkg") / "src/top.txt").read_text() == "two"


def test_an_unknown_git_ref_is_named(project):
    origin(project, "top")
    project.script("pkg", INSTALL_ALL, rest='[source]\ngit = "../origins/top"\nref = "v9"')
    assert "cannot fetch v9" in project.forge("build", "pkg", status=1).stderr


def test_a_project_can_be_its_own_source_with_the_prefix_and_state_below_it(project):
    project.script("pkg", 'touch litter; ls > "$PREFIX/seen"', rest='[source]\npath = ".."')
    assert (project.build("pkg") / "seen").read_text().split() == ["litter", "recipes"]
    assert not (project.root / "litter").exists()
    assert project.states("pkg") == {"pkg": "done"}
    with project.running("build", "pkg", "--rebuild", "pkg") as child:  # Logs into the source.
        assert child.wait() == 0
    project.forge("patch", "edit", "pkg", "pkg")


def test_a_link_out_of_a_source_folder_counts_as_its_file(project):
    project.script("pkg", INSTALL_ALL, files={})
    (project.root / "src/pkg/link").symlink_to("../../outside")
    for text in ("one", "two"):
        project.write("outside", text)
        assert (project.build("pkg") / "src/link").read_text() == text


def test_a_download_continues_where_it_was_cut_and_outlasts_a_busy_server(project, server):
    tarball = project.tarball("pkg-1.0", {"file": random.Random(0).randbytes(200_000).hex()})
    data, ranges = tarball.read_bytes(), []
    replies = [reply(200, data[:140_000], Content_Length=len(data)), reply(503)]

    def answer(handler):
        ranges.append(start := int((handler.headers["Range"] or "bytes=0-")[6:-1]))
        (replies.pop(0) if replies else reply(206, data[start:]))(handler)

    server.routes["/pkg.tar.gz"] = answer
    archive_recipe(project, f"{server.url}/pkg.tar.gz", sha256(tarball))
    project.forge("fetch", "pkg")
    assert ranges[0] == 0 < ranges[1] == ranges[2]
    assert [sha256(path) for path in (project.home / "downloads").iterdir()] == [sha256(tarball)]


def test_a_server_that_dribbles_a_wrong_file_is_given_up(project, server):
    def dribble(handler):
        start = int((handler.headers["Range"] or "bytes=0-")[6:-1])
        body = bytes(150_000 - start if start else 100_000)
        reply(206 if start else 200, body, Content_Length=150_000 - start)(handler)

    server.routes["/wrong"] = dribble
    tarball = project.tarball("pkg-1.0", {"file": "content"})
    archive_recipe(project, [f"{server.url}/wrong", tarball.as_uri()], sha256(tarball))
    project.write(f"state/downloads/{sha256(tarball)}", "damaged")
    project.forge("fetch", "pkg", "--mirror", "mirror")
    assert sha256(project.root / "mirror/files" / sha256(tarball)) == sha256(tarball)
    assert len(server.requests) == 2


def test_a_tree_checksum_accepts_repacking_but_no_other_content(project):
    served = project.root / "archive/pkg-1.0.tar.gz"
    served.parent.mkdir()
    project.tarball("pkg-1.0", {"file": "content"}).rename(served)
    project.forge("new", served)
    served.write_bytes(gzip.compress(gzip.decompress(served.read_bytes()), 1))
    project.forge("fetch", "pkg")
    shutil.rmtree(project.home)
    project.tarball("pkg-1.0", {"file": "Content"}).rename(served)
    assert sha256(served) in project.forge("fetch", "pkg", status=1).stderr


def test_an_archive_that_claims_a_terabyte_is_refused_unread(project):
    member = tarfile.TarInfo("huge")
    member.size = 1 << 40
    (bomb := project.root / "bomb.tar").write_bytes(member.tobuf(tarfile.GNU_FORMAT) + bytes(4096))
    archive_recipe(project, bomb.as_uri(), sha256(bomb))
    assert "more than 16 GiB" in project.forge("build", "pkg", status=1).stderr


def test_a_mirror_is_all_that_another_machine_needs(project, server):
    origin(project, "leaf")
    origin(project, "middle", "leaf")
    origin(project, "top", "middle")
    tarball = project.tarball("extra", {"file": "content"}).rename(server.folder / "extra.tar.gz")
    sources = f"""
        [source]
        git = "../origins/top"
        ref = "main"
        [[extra_sources]]
        dir = "extra"
        url = "{server.url.replace("//", "//user:a@secret@")}/extra.tar.gz?token=secret"
        sha256 = "{sha256(tarball)}"
    """
    project.script("pkg", INSTALL_ALL, rest=sources)
    project.forge("fetch", "pkg", "--profile", "fugaku", "--mirror", "mirror")
    assert list(json.loads((project.root / "forge.lock").read_text())["git"]) == ["../origins/top"]

    far = Project(project.root / "far")
    shutil.copytree(project.root / "recipes", far.root / "recipes")
    shutil.rmtree(project.root / "origins")
    missing = far.forge("build", "pkg", "--offline", status=1).stderr
    assert "2 sources are missing" in missing
    assert "secret" not in missing
    (project.root / "mirror").rename(far.root / "carried")
    source = far.build("pkg", "--offline", "--mirror", "carried") / "src"
    assert (source / "third party/middle/third party/leaf/leaf.txt").read_text() == "one"
    assert (source / "extra/file").read_text() == "content"
    assert server.requests == ["/extra.tar.gz?token=secret"]
    assert (far.root / "forge.lock").read_text() == (project.root / "forge.lock").read_text()
    assert "secret" not in (source.parent / ".forgebuild/manifest.json").read_text()


def test_a_moved_tag_gives_the_locked_commit_or_names_both(project):
    top = origin(project, "top")
    git(top, "tag", "-am", "v1", "v1")
    locked = git(top, "rev-parse", "HEAD")
    project.script("pkg", INSTALL_ALL, rest='[source]\ngit = "../origins/top"\nref = "v1"')
    project.forge("fetch", "pkg")
    advance(top)
    git(top, "tag", "-fam", "v1", "v1")
    shutil.rmtree(project.home)
    assert (project.build("pkg") / "src/top.txt").read_text() == "one"

    shutil.rmtree(top)
    repository(top, {"other": "history"})
    git(top, "tag", "v1")
    shutil.rmtree(project.home)
    message = project.forge("build", "pkg", status=1).stderr
    assert locked in message
    assert git(top, "rev-parse", "HEAD") in message


def test_a_download_during_a_build_is_refused_and_named(project, server):
    get = f"""echo 'file(DOWNLOAD {server.url}/model.bin x EXPECTED_MD5 {"0" * 32})' > get.cmake"""
    project.script("pkg", f"{get}; cmake -P get.cmake")
    message = project.forge("build", "pkg", status=1).stderr
    assert f"tried to download {server.url}/model.bin" in message
    assert server.requests == []


def test_wheels_are_chosen_for_the_profiles_machine_and_python(project):
    stack = project.stack("python@3.9.18", "numpy", rest='pip = ["h5py==3.8.0", "markdown==3.4.1"]')
    for name, version in (("python", "3.9.18"), ("numpy", "1.22.4")):
        system = "python" if name == "numpy" else "script"
        project.recipe(name, f'[build]\nsystem = "{system}"')
        project.edit(f"recipes/{name}.toml", '"1.0"', f'"{version}"')
    project.forge("fetch", stack, "--profile", "fugaku", "--mirror", "mirror")
    lock = (project.root / "mirror/forge.lock").read_text()
    locked = {p["name"].lower(): p for p in json.loads(lock)["pip"]["demo"]["aarch64"]["packages"]}
    # NumPy is the stack's own, and Markdown needs these two only before Python 3.10.
    assert {name.replace("_", "-") for name in locked} == {
        *("h5py", "markdown", "importlib-metadata", "zipp")
    }
    assert "cp39-manylinux_2_17_aarch64" in locked["h5py"]["file"]
    assert (project.root / "mirror/files" / locked["h5py"]["sha256"]).exists()
    assert "://" not in lock
