"""A prefix carries its project, and `export` turns that into one that builds the same."""

import json
import shutil

import pytest
from support import samples
from support.packages import Index
from support.project import git, repository, sha256


def keys(prefix):
    manifest = json.loads((prefix / ".forgebuild/manifest.json").read_text())
    return {stage["name"]: stage["key"] for stage in manifest["stages"]}


@pytest.mark.slow
def test_a_colleague_builds_the_same_from_a_copy(project, server, tmp_path_factory):
    samples.stand_in_python(project)
    for name in ("pip", "setuptools", "wheel"):
        project.script(name, "true")
    index = Index(project)
    index.wheel("a", "1.0"), index.local("mine")
    project.write("needs/all.txt", "-r more.txt"), project.write("needs/more.txt", "a\n-f ../index")
    index.wheel("far", "1.0", folder=server.folder)
    far = f"{server.url}/far-1.0-py3-none-any.whl?token=secret"

    tarball = project.tarball("p", {"v": "old\n"}).rename(server.folder / "p.tar.gz")
    url = f"{server.url.replace('//', '//me:secret@')}/p.tar.gz?token=secret"
    top = f'source = {{ url = "{url}", sha256 = "{sha256(tarball)}" }}\noptions.loud = false'
    check = '[[check]]\nrun = "sh try"\nfiles = ["try"]'
    project.script("p", 'cp v "$PREFIX"', top=top, rest=check)
    project.write("recipes/p/try", "true")
    project.write("site/patches/p/new.patch", "--- a/v\n+++ b/v\n@@ -1 +1 @@\n-old\n+new\n")
    origin = repository(tmp_path_factory.mktemp("origin"), {"w": "1"})
    project.script("q", 'cp w "$PREFIX"', top=f'source = {{ git = "{origin}", ref = "main" }}')
    base = 'name = "base"\nstages = ["p", "q"]\nrecipe.p.extra_patches = ["new.patch"]'
    project.write("site/base.toml", base)
    stack = index.stack("-r needs/all.txt", "./mine", far, rest='extends = "site/base.toml"')
    options = ("--optimize=none", "--set=recipe.p.options.loud=true", "--set=env.WORD=hello")
    prefix = project.move_away(project.build(stack, *options))
    assert "secret" not in (prefix / ".forgebuild/manifest.json").read_text()

    index.wheel("a", "2.0")
    (origin / "w").write_text("2")
    git(origin, "commit", "-qam", "two")
    for name in ("recipes", "site", "needs"):
        shutil.rmtree(project.root / name)
    said = project.forge("export", prefix, "theirs").stderr
    lacking = [line.split()[2] for line in said.splitlines() if line.startswith("not carried")]
    assert lacking == [f"{origin},", "index,", "mine,"]
    index.folder.rename(project.root / "theirs/index")
    lock = (project.root / "theirs/forge.lock").read_text()
    (project.root / "mine").rename(project.root / "theirs/mine")
    assert keys(project.build("theirs/forge.toml")) == keys(prefix)
    assert (project.root / "theirs/forge.lock").read_text() == lock
    assert "not empty" in project.forge("export", prefix, "theirs", status=2).stderr


def test_an_export_is_submitted_as_this_sites_profile_of_that_name_says(project):
    samples.note(project, "pkg")
    profile = 'name = "site"\nextends = "native"\nbatch = { scheduler = "slurm", queue = "long" }'
    project.write("recipes/profiles/site.toml", profile)
    project.forge("export", project.build("pkg", "--profile=site"), "theirs")
    script = project.forge("submit", "theirs/forge.toml", "--dry-run").stdout
    assert "#SBATCH --partition=long" in script
