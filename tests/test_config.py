"""Defaults from the user's, the site's and the system's folders."""

import pytest
from support import samples
from support.project import Project, need_namespaces, repository, run


@pytest.fixture
def site(project):
    """The site's folder, with a stack `tools`, its recipe, and a default profile."""
    site = Project(project.root / "site")
    samples.note(site, "tool", "site-$FLAVOUR")
    site.write("recipes/stacks/tools.toml", 'name = "tools"\nstages = ["tool"]')
    site.write("recipes/profiles/ours.toml", 'name = "ours"\nenv.FLAVOUR = "ours"')
    site.write("config.toml", 'profile = "ours"')
    project.env["FORGEBUILD_SITE"] = str(site.root)
    return site


def test_the_site_gives_stacks_recipes_and_a_profile_and_the_user_overrides_them(project, site):
    assert "tools" in project.forge("list", "all").stdout
    assert (project.build("tools") / "share/tool").read_text() == "site-ours\n"

    user = Project(project.root / "config/forgebuild")
    samples.note(user, "tool", "user-$FLAVOUR")
    user.write("mine.toml", 'name = "mine"\nextends = "ours"\nenv.FLAVOUR = "mine"')
    user.write("config.toml", 'profile = "mine.toml"')
    assert (project.build("tools") / "share/tool").read_text() == "user-mine\n"
    assert (project.build("tools", "--profile=ours") / "share/tool").read_text() == "user-ours\n"

    rows = [s for s in project.json("config")["settings"] if s["name"] == "profile"]
    assert [(s["value"], s["origin"], s["overridden"]) for s in rows] == [
        (f"{user.root}/mine.toml", f"{user.root}/config.toml", False),
        ("ours", f"{site.root}/config.toml", True),
        ("native", "built in", True),
    ]


def test_the_search_path_reaches_into_a_bundled_stack_but_not_past_ones_own(project, site):
    def zlib(stack):
        return project.stages("plan", stack)["zlib"]["recipe"]

    extra = Project(project.root / "extra")
    samples.note(extra, "zlib")
    site.write("config.toml", 'path = ["../extra"]')
    assert zlib("starter") == f"{extra.root}/recipes/zlib.toml"
    samples.note(first := Project(project.root / "first"), "zlib")
    project.env["FORGEBUILD_PATH"] = str(first.root)
    assert zlib("starter") == f"{first.root}/recipes/zlib.toml"
    own = samples.note(project, "zlib")
    assert zlib(project.stack(rest='extends = "starter"')) == str(own)


def test_a_profile_extends_the_one_that_it_hides(project, site):
    text = 'name = "fugaku"\nextends = "fugaku"\nbatch.account = "hp42"'
    site.write("recipes/profiles/fugaku.toml", text)
    script = project.forge("submit", "pytorch-a64fx", "--dry-run").stdout
    assert "#PJM -g hp42\n" in script
    assert "#PJM -L rscgrp=small\n" in script
    assert f"export FORGEBUILD_SITE={site.root}\n" in script


def test_a_sites_stack_is_locked_in_the_users_folder(project, site):
    origin = repository(project.root / "origin", {"file": ""})
    site.script("tool", "true", rest=f'[source]\ngit = "{origin}"\nref = "main"')
    project.forge("fetch", "tools")
    assert list(project.root.rglob("forge.lock")) == [project.root / "forge.lock"]


def test_a_default_remote_serves_builds_until_it_is_turned_off(project, site):
    site.write("config.toml", 'profile = "ours"\nremote = "shared"\nremotes.shared = "./stages"')
    project.build("tools", "--remote=none")
    project.forge("push", "tools", "--remote=shared")
    for number, option in enumerate([(), ("--remote=none",)]):
        env = {"FORGEBUILD_HOME": str(project.root / f"state-{number}")}
        said = project.forge("build", "tools", *option, env=env).stderr
        assert (f"taken from {site.root}/stages" in said) == (not option)
    script = project.forge("submit", "tools", "--scheduler=slurm", "--remote=none", "--dry-run")
    assert "--remote=none" in script.stdout


def test_the_systems_folder_comes_last(project, site):
    need_namespaces()
    project.write("etc/forgebuild/config.toml", 'profile = "cuda"\nremote = "everyones"')
    inside = ("unshare", "-rm", "sh", "-c", 'mount --bind etc /etc && exec "$@"', "sh")
    printed = run(*inside, *project.command, "config", cwd=project.root, env=project.env)
    rows = [line.split() for line in printed.splitlines()]
    assert ["profile", "cuda", "/etc/forgebuild/config.toml", "(overridden)"] in rows
    assert ["remote", "everyones", "/etc/forgebuild/config.toml"] in rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('profil = "ours"', "profile"),
        ('profile = "absent"', "there is no profile named 'absent'"),
        ('path = ["absent"]', "there is no folder"),
    ],
)
def test_a_mistake_names_the_file(project, site, text, message):
    file = site.write("config.toml", text)
    said = project.forge("plan", "tools", status=2).stderr
    assert str(file) in said
    assert message in said


def test_the_state_folder_stays_in_its_data_area_when_the_user_gets_another(project):
    del project.env["FORGEBUILD_HOME"]
    project.env["XDG_DATA_HOME"] = str(project.root / "data")
    samples.note(project, "pkg")
    args = ("pkg", f"--set=data_area={project.root}/groups/*")
    (project.root / "groups/older").mkdir(parents=True)
    project.build(*args)
    (project.root / "groups/newer").mkdir()
    assert project.states(*args) == {"pkg": "done"}
