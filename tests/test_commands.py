"""What all commands share: their help, and how they find a stack and its prefix."""

import re
import sys
from importlib import metadata

import pytest
from support import samples
from support.project import run

from forgebuild.cli.main import main


@pytest.fixture
def built(project):
    """A project whose forge.toml was built with options, into a prefix of its own choosing."""
    samples.note(project, "pkg", configure="echo configuring")
    project.write("forge.toml", 'name = "mine"\nstages = ["pkg"]')
    return project.build("--optimize", "none", "--prefix", "elsewhere")


def test_help_has_sections_and_whole_summaries(project):
    shown = project.forge("--help").stdout
    assert re.search(r"\nBuild:\n  fetch .*\n  build ", shown)
    for name, command in main.commands.items():
        assert f"{name} {command.help.splitlines()[0]}" in " ".join(shown.split())


def test_help_imports_only_the_commands(project):
    argv = [sys.executable, "-X", "importtime", "-m", "forgebuild", "--help"]
    loaded = set(re.findall(r"forgebuild\.(\w+)", run("sh", "-c", '"$@" 2>&1', "-", *argv)))
    assert loaded == {"cli", "spec", "system"}


@pytest.mark.parametrize(("typed", "meant"), [(["biuld"], "build"), (["patch", "sve"], "save")])
def test_a_mistyped_command_gets_a_suggestion(project, typed, meant):
    assert f"Did you mean {meant!r}?" in project.forge(*typed, status=2).stderr


def test_the_version_is_the_packages(project):
    assert project.forge("--version").stdout.split()[-1] == metadata.version("forgebuild")


def test_list_shows_the_stacks_and_the_rest_on_request(project):
    stacks = project.forge("list").stdout
    assert "starter" in stacks
    assert "zlib" not in stacks
    assert "zlib" in project.forge("list", "recipes").stdout
    assert "native" in project.forge("list", "profiles").stdout
    assert project.json("list").keys() == {"format", "stacks", "profiles", "recipes"}


@pytest.mark.parametrize("command", [["build"], ["verify"], ["log", "pkg"], ["copy", "out"]])
def test_without_a_stack_or_a_project_it_says_how_to_get_one(project, command):
    assert "forgebuild init" in project.forge(*command, status=2).stderr


def test_commands_that_take_a_stack_take_the_projects(project, built):
    assert project.states() == project.states(".") == {"pkg": "done"}
    assert "configuring" in project.forge("log", "pkg").stdout
    assert project.forge("log", "--path", "pkg").stdout == f"{project.slot('pkg')}/log\n"
    assert project.forge("shell", "pkg", "-c", "echo inside").stdout == "inside\n"
    assert project.json("plan")["stack"] == "mine"
    # A name that could be either is a stack, unless that would have to be built and is not.
    assert project.json("plan", "pkg")["stack"] == "pkg"
    assert "no test suite in mine" in project.forge("test", "pkg", status=2).stderr


def test_commands_that_take_a_prefix_find_the_stacks(project, built):
    for named in ([], ["forge.toml"], ["."]):
        assert project.json("verify", *named)["ok"]
    assert "mine" in project.forge("report").stdout
    project.forge("copy", "copied")
    project.forge("pack", "-o", "mine.tar")
    project.forge("copy", "mine.tar", "unpacked")
    for folder in ("copied", "unpacked"):
        assert (project.root / folder / "share/pkg").exists()
    assert "forgebuild build pkg" in project.forge("verify", "pkg", status=2).stderr


def test_commands_that_take_a_stack_find_the_prefixs(project, built):
    project.build("--optimize", "debug", "--prefix", "later")
    assert project.stages("plan", built)["pkg"]["optimize"] == "none"
    samples.note(project, "pkg", "changed")
    assert project.build(built) == built
    assert (built / "share/pkg").read_text() == "changed\n"
    project.forge("copy", built, "copied")
    assert "forgebuild export" in project.forge("status", "copied", status=2).stderr


def test_a_build_as_far_as_one_stage_leaves_the_prefix_known(project, built):
    project.build("--optimize", "none", "--until", "pkg")
    assert project.json("audit")["ok"]


def test_a_stacks_level_lies_between_the_profiles_and_the_options(project):
    samples.note(project, "pkg")
    project.write("base.toml", 'name = "base"\nstages = ["pkg"]\noptimize = "debug"')
    project.write("forge.toml", 'name = "mine"\nextends = "base.toml"')
    assert project.stages("plan")["pkg"]["optimize"] == "debug"
    project.forge("export", project.build("--optimize", "none"), "exported")
    assert project.stages("plan", "exported")["pkg"]["optimize"] == "none"


def test_list_and_plan_give_the_same_time(project):
    (starter,) = (each for each in project.json("list")["stacks"] if each["name"] == "starter")
    assert f" in {starter['build_time']} with -j " in project.forge("plan", "starter").stdout
