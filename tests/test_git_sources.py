"""git gives the same tree for every user, with tags, submodules and LFS files as they come."""

import os
import shutil

import pytest
from support.project import Project, git, need, repository, run, snapshot

INSTALL_ALL = 'cp -a . "$PREFIX/src"'


def from_git(project, address, ref="main", more="", install=INSTALL_ALL):
    project.script("pkg", install, rest=f'[source]\ngit = "{address}"\nref = "{ref}"\n{more}')


def old_git():
    """The folder of a git as old as any that a cluster has. CI installs one."""
    need("git-2.18")
    return os.path.dirname(os.path.realpath(shutil.which("git-2.18")))


@pytest.mark.parametrize("age", ["current", "old"])
def test_the_users_settings_and_variables_change_nothing(project, age):
    files = {".gitattributes": "* text=auto\nv export-subst\n", "f": "one\n", "sub/g": "g\n"}
    origin = repository(project.root / "origin", files | {"v": "$Format:%(describe)%d %h$\n"})
    (origin / "link").symlink_to("f")
    git(origin, "add", "link")
    git(origin, "commit", "-qm", "link")
    git(origin, "tag", "v1.0")
    git(origin, "tag", "another")
    other = repository(project.root / "other", {"x": "x"})
    before = snapshot(other)
    project.write("home/attributes", "* eol=crlf filter=spoil\n")
    for hook in ("reference-transaction", "post-commit", "post-index-change"):
        project.write(f"home/hooks/{hook}", f"#!/bin/sh\ntouch {other}/hooked\n", 0o755)
    project.write(
        "home/.gitconfig",
        f"""
        [core]
        eol = crlf
        symlinks = false
        abbrev = 12
        attributesFile = ~/attributes
        hooksPath = ~/hooks
        [filter "spoil"]
        smudge = rev
        [commit]
        gpgsign = true
        [diff]
        noprefix = true
        [url "{origin}"]
        insteadOf = https://forge.invalid/pkg
        """,
    )
    project.env |= {
        "HOME": str(project.root / "home"),
        "GIT_DIR": str(other / ".git"),
        "GIT_INDEX_FILE": str(other / ".git/index"),
        "GIT_OBJECT_DIRECTORY": str(other / ".git/objects"),
        "GIT_WORK_TREE": str(other),
        "GIT_NAMESPACE": "theirs",
    }
    if age == "old":
        project.env["PATH"] = f"{old_git()}:{project.env['PATH']}"
    from_git(project, "https://forge.invalid/pkg", "v1.0")
    project.forge("patch", "edit", "pkg", "pkg")
    project.write("edit/pkg/sub/g", "patched\n")
    (project.root / "edit/pkg/binary").write_bytes(b"\0\1")
    git(project.root / "edit/pkg", "add", "-A")
    git(project.root / "edit/pkg", "commit", "-qm", "Change")
    project.forge("patch", "save", "pkg", "pkg")
    project.forge("fetch", "pkg", "--mirror", "mirror")
    shutil.rmtree(project.home)
    source = project.build("pkg", "--mirror", "mirror") / "src"
    assert (source / "f").read_bytes() == b"one\n"
    assert (source / "link").is_symlink()
    assert (source / "sub/g").read_text() == "patched\n"
    commit = git(origin, "rev-parse", "HEAD")
    assert (source / "v").read_text() == f"v1.0 (tag: v1.0) {commit[:7]}\n"
    assert snapshot(other) == before

    # The same commit under no name is another tree, and so another build.
    project.edit("recipes/pkg.toml", "v1.0", commit)
    assert project.states("pkg") != {"pkg": "done"}


@pytest.mark.parametrize("age", ["current", "old"])
def test_describe_gives_a_checkout_that_knows_its_tag(project, age):
    origin = repository(project.root / "origin", {"f": "old\n"})
    git(origin, "commit", "-qm", "two", "--allow-empty")
    project.write("patches/pkg/x", "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-old\n+new\n")
    from_git(
        project, origin, more='describe = "v2.5"', install='git describe --dirty > "$PREFIX/v"'
    )
    project.edit("recipes/pkg.toml", "[build]", 'patches = ["x"]\n[build]')
    env = {"PATH": f"{old_git()}:{project.env['PATH']}"} if age == "old" else {}
    assert (project.build("pkg", env=env) / "v").read_text() == "v2.5\n"
    project.edit("recipes/pkg.toml", "v2.5", "v2.6")
    assert (project.build("pkg", env=env) / "v").read_text() == "v2.6\n"


def test_submodules_that_are_optional_or_excluded_need_no_server(project):
    names = ("optional", "private", "needed")
    below = {f"deps/{n}": repository(project.root / n, {"f": n, "doc": n}).as_uri() for n in names}
    origin = repository(project.root / "origin", {"f": "x"}, below)
    git(origin, "config", "-f", ".gitmodules", "submodule.deps/optional.update", "none")
    git(origin, "commit", "-qam", "optional")
    for name in names[:2]:
        shutil.rmtree(project.root / name)
    from_git(project, origin)
    assert 'exclude = ["deps/private"]' in project.forge("build", "pkg", status=1).stderr
    from_git(project, origin, more='exclude = ["deps/private", "doc"]')
    deps = project.build("pkg") / "src/deps"
    assert [path for path in deps.rglob("*") if path.is_file()] == [deps / "needed/f"]


def test_lfs_files_are_fetched_and_mirrored_or_named(project):
    need("git-lfs")
    origin = repository(project.root / "origin", {".gitattributes": "*.bin filter=lfs -text\n"})
    git(origin, "lfs", "install", "--local")
    for name in ("weights", "lost"):
        project.write(f"origin/{name}.bin", name)
        git(origin, "add", f"{name}.bin")
        if name == "weights":
            shutil.copytree(origin / ".git/lfs", project.root / "kept")
    git(origin, "commit", "-qm", "data")
    shutil.rmtree(origin / ".git/lfs")
    (project.root / "kept").rename(origin / ".git/lfs")
    from_git(project, origin.as_uri())
    assert "lost.bin" in project.forge("build", "pkg", status=1).stderr
    from_git(project, origin.as_uri(), more='exclude = ["lost.*"]')
    shutil.rmtree(project.home)
    project.forge("fetch", "pkg", "--mirror", "mirror")

    far = Project(project.root / "far")
    shutil.copytree(project.root / "recipes", far.root / "recipes")
    shutil.rmtree(origin)
    if os.geteuid() == 0:  # As if a colleague had made it.
        run("chown", "-R", "12345", project.root / "mirror")
    source = far.build("pkg", "--offline", "--mirror", project.root / "mirror") / "src"
    assert {path.name: path.read_text() for path in source.glob("*.bin")} == {
        "weights.bin": "weights"
    }


def commits_fetched(project):
    clones = (project.home / "git").glob("*.git")
    return sum(int(git(clone, "rev-list", "--all", "--count")) for clone in clones)


@pytest.mark.parametrize("protocol", [2, 0])
def test_history_is_fetched_only_where_the_server_refuses_one_commit(project, protocol):
    """Under protocol 0, a server gives out only the commits that a branch or tag names."""
    below = {name: repository(project.root / name, {"f": name}) for name in ("a", "b")}
    for folder in below.values():
        git(folder, "commit", "-qm", "two", "--allow-empty")
    origin = repository(project.root / "origin", {"f": "x"}, below)
    for folder in (origin, *below.values()):
        git(folder, "commit", "-qm", "later", "--allow-empty")
    project.write("home/.gitconfig", f"[protocol]\nversion = {protocol}\n")
    from_git(project, origin)
    done = project.forge("fetch", "pkg", env={"HOME": str(project.root / "home")})
    assert all(f"fetch submodule {name}" in done.stderr for name in below)
    assert commits_fetched(project) == (3 if protocol else 7)
    assert (project.build("pkg", "--offline") / "src/b/f").read_text() == "b"


def test_submodules_are_fetched_side_by_side(project):
    """The server of each answers only once the other has been asked."""
    below = {name: repository(project.root / name, {"f": name}) for name in ("a", "b")}
    origin = repository(project.root / "origin", {"f": "x"}, below)
    hook = f"""
        #!/bin/sh
        case $PWD in */a/.git | */b/.git)
            touch asked
            timeout 20 sh -c 'until ls {project.root}/a/.git/asked {project.root}/b/.git/asked
                do sleep 0.1; done' > /dev/null 2>&1 || exit 1
        esac
        exec "$@"
    """
    path = project.write("home/hook", hook, 0o755)
    project.write("home/.gitconfig", f"[uploadpack]\npackObjectsHook = {path}\n")
    from_git(project, origin)
    done = project.forge("fetch", "pkg", env={"HOME": str(project.root / "home")})
    assert (below["a"] / ".git/asked").exists(), done.stderr
