"""Seeing and retiring what the store and a site hold."""

import shutil

import pytest
from support import modules, samples
from support.project import Project, need, run


def publish(project, text, *options):
    samples.note(project, "pkg", text)
    return project.forge("publish", project.build("pkg"), "site", *options)


def published(project):
    return {
        each["version"]: each["state"] for each in project.json("published", "site")["versions"]
    }


def stored(project):
    return {path.read_text().strip() for path in project.home.glob("store/outputs/*/files/share/*")}


def test_the_store_is_listed_with_sizes_and_users(project):
    assert project.json("store")["builds"] == []
    for text in ("old", "newer"):
        samples.note(project, "pkg", text)
        prefix = project.build("pkg")
    listing = project.json("store")
    rows = [(build["size"], build["used_by"]) for build in listing["builds"]]
    assert (listing["size"], rows) == (10, [(4, []), (6, [str(prefix)])])
    table = project.forge("store").stdout.splitlines()
    assert table[1].split()[-2:] == [project.home.owner(), "nothing"]


def test_a_withdrawn_version_loses_its_module_first_and_its_files_on_request(project):
    site = project.root / "site"
    publish(project, "one", "--version", "1")
    publish(project, "two", "--version", "2")
    assert published(project) == {"1": "default", "2": "available"}
    assert "--default: 2" in project.forge("withdraw", "site", "pkg/1", status=2).stderr
    for module in ("pkg/3", "pkg/..", "pkg", "modulefiles/pkg", "pkg/default"):
        project.forge("withdraw", "site", module, "--delete", status=2)

    project.forge("withdraw", "site", "pkg/1", "--default", "2")
    assert published(project) == {"1": "withdrawn", "2": "default"}
    assert sorted(path.name for path in site.glob("modulefiles/pkg/*")) == ["2", "default"]
    assert (site / "pkg/1/share/pkg").read_text() == "one\n"
    assert (site / "pkg/default/share/pkg").read_text() == "two\n"

    project.forge("publish", site / "pkg/1", "site", "--version", "1")
    assert published(project) == {"1": "available", "2": "default"}
    for module in ("pkg/1", "pkg/2"):
        project.forge("withdraw", "site", module, "--delete")
    assert [path.name for path in site.rglob("*") if not path.is_dir()] == []
    assert "pkg/" not in project.forge("published", "site").stdout


def test_publishing_again_finds_damage(project):
    publish(project, "one", "--version", "1")
    (file := project.root / "site/pkg/1/share/pkg").chmod(0o644)
    file.write_text("two\n")
    again = project.forge("publish", "install/pkg", "site", "--version", "1", status=1)
    assert "share/pkg is missing or damaged" in again.stderr


def test_gc_keeps_what_a_published_version_was_built_from_until_it_is_deleted(project):
    for number in (1, 2):
        samples.note(project, "tool", f"tool {number}")
        samples.note(project, "pkg", f"pkg {number}", top='build_depends = ["tool"]')
        project.build("pkg")
        if number == 1:
            project.forge("publish", "install/pkg", "site", "--version", "1")
    project.forge("gc", "--yes")
    assert stored(project) == {"tool 1", "pkg 1", "tool 2", "pkg 2"}
    project.forge("withdraw", "site", "pkg/1", "--delete")
    project.forge("gc", "--yes")
    assert stored(project) == {"tool 2", "pkg 2"}


def test_two_projects_of_one_name_are_told_apart(project):
    other = Project(project.root / "other")
    other.env = project.env
    for each, text in ((project, "mine"), (other, "theirs")):
        samples.note(each, "pkg", text)
        shutil.rmtree(each.build(each.stack("pkg")))
    project.forge("gc", "--yes")
    assert stored(project) == {"mine", "theirs"}
    samples.note(project, "pkg", "edited")
    why = project.forge("why", "stack.toml").stdout
    assert ("mine" in why, "theirs" in why) == (True, False)


@pytest.mark.parametrize("option", ["--cache", "--profile=small.toml"])
def test_gc_shows_and_trims_the_compile_cache(project, option):
    need("ccache")
    samples.units(project, "make", 3)
    project.build("units")
    project.write("small.toml", 'name = "small"\ncache.max_size_gb = 0.000001')

    def entries():
        return run("find", project.home / "cache", "-type", "f", "-name", "?" * 24 + "*").split()

    before = entries()
    assert "the compile cache holds" in project.forge("gc", "--yes").stderr
    assert "compile cache" in project.forge("gc", option, "--dry-run").stdout
    assert entries() == before != []
    project.forge("gc", option, "--yes")
    assert entries() == []


def test_variants_live_side_by_side(project):
    samples.note(project, "pkg", "$CFLAGS")
    project.forge("publish", project.build("pkg"), "site", "--version", "1")
    replacing = project.forge("build", "pkg", "--optimize", "none").stderr
    assert "held the variant native-release" in replacing
    clash = project.forge("publish", "install/pkg", "site", "--version", "1", status=2)
    assert "Add --variant" in clash.stderr

    plain = project.build("pkg", "--variant", "--optimize", "none")
    named = project.build("pkg", "--variant", "--set", "compiler.cc=gcc")
    assert (plain.name, named.name) == ("pkg-native-none", "pkg-native-gcc-release")
    assert "-O0" in (plain / "share/pkg").read_text()
    for prefix in (plain, named):
        project.forge("publish", prefix, "site", "--version", "1", "--variant")
    assert list(published(project)) == ["1", "1-native-gcc-release", "1-native-none"]


def test_a_stage_from_develop_is_named_wherever_its_prefix_is_judged(project):
    samples.note(project, "pkg", files={"file": ""})
    prefix = project.build("pkg", "--develop", "pkg=src/pkg")
    assert "from --develop" in project.forge("verify", prefix).stdout
    assert "from --develop" in project.forge("report", prefix).stdout.replace("\\", "")
    assert "from --develop" in project.forge("publish", prefix, "site").stderr


@pytest.mark.slow
def test_gc_keeps_the_stages_of_a_variant_that_is_half_built(project):
    samples.note(project, "tool", "tool $FFLAGS")
    samples.note(project, "pkg", "pkg", top='depends = ["tool"]')
    project.forge("build", "pkg", "--variant", "--optimize=none", "--until=tool")
    project.build("pkg", "--variant")
    project.forge("gc", "--yes")
    assert "tool -O0 -fPIC" in stored(project)
    project.forge("gc", "--yes", "--unfinished")
    assert stored(project) == {"tool -O2 -fPIC", "pkg"}


@pytest.mark.slow
def test_publish_names_a_setting_that_leads_into_the_publishers_home(project):
    modules.with_lmod(project)
    project.env["HOME"] = str(project.root / "home")
    project.write("modules/m/1.lua", 'setenv("M_CACHE", pathJoin(os.getenv("HOME"), ".m"))')
    samples.note(project, "pkg")
    prefix = project.build("pkg", '--set=modules=["m/1"]')
    said = project.forge("publish", prefix, "site").stderr
    assert "warning: every user will get M_CACHE with a path in your home" in said
    (project.root / "home").mkdir(exist_ok=True)
    (project.root / "home").chmod(0o700)
    assert "cannot enter" in project.forge("publish", prefix, "site", status=2).stderr
