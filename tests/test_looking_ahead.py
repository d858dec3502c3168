"""Commands that only look: `plan`, `copy --dry-run`, `status`, `log` and `why`."""

import re
import shutil

from support import samples
from support.project import snapshot


def table(project, *arguments):
    """The cells of each stage's row after its version, by the stage's name."""
    lines = project.forge("plan", *arguments).stdout.split("\n\n")[1].splitlines()
    assert lines[0].split() == ["STAGE", "VERSION", "STATE", "TIME", "REASON"]
    return {cells[0]: cells[2:] for cells in (re.split("  +", line) for line in lines[1:])}


def chain(project):
    samples.note(project, "base")
    samples.note(project, "lib", top='depends = ["base"]\noptions = { threads = false }')
    samples.note(project, "app", top='depends = ["lib"]')


def test_the_plan_is_a_table_of_state_time_and_reason(project):
    chain(project)
    project.build("lib")
    samples.note(project, "app", top='depends = ["lib"]', rest="cpu_minutes = 60")
    rows = table(project, "app", "--set", "recipe.lib.options.threads=true")
    assert rows["base"] == ["done"]
    assert rows["lib"] == ["build", "option threads changed from False to True"]
    assert rows["app"][::2] == ["build", "it has not been built before"]
    assert rows["app"][1].startswith("~")


def test_details_come_on_request_and_claim_no_flags_for_a_wheel(project):
    assert "flags  " not in project.forge("plan", "pip").stdout
    assert "\n  flags      -O2" in project.forge("plan", "pip", "python").stdout
    details = project.forge("plan", "pip", "pip").stdout
    assert "(wheels)" in details
    assert "flags" not in details


def test_the_plan_says_what_a_remote_would_give_and_why_not(project):
    chain(project)
    project.build("app")
    project.forge("push", "app", "--remote", "./site")
    shutil.rmtree(project.home)
    assert [row[0] for row in table(project, "app", "--remote", "./site").values()] == ["take"] * 3

    arguments = ("app", "--remote", "./site", "--set", "recipe.lib.options.threads=true")
    assert table(project, *arguments) == {
        "base": ["take", "the remote has it"],
        "lib": ["build", "unlike the remote's: option threads changed from False to True"],
        "app": ["build", "it is taken only if lib gives the same files as there"],
    }
    assert project.stages("plan", *arguments)["base"]["remote"]["is_taken"]
    assert not project.home.exists()
    assert project.forge("build", *arguments).stderr.count("taken from") == 2
    assert "is not a folder" in project.forge("plan", "zlib", "--remote=./gone", status=1).stderr


def test_a_dry_run_of_copy_lists_what_the_copy_then_does(project):
    def build(text, *names):
        files = "; ".join(f"echo {text} > {name}" for name in names)
        project.script("pkg", f'cd "$PREFIX"; mkdir d; touch same; {files}')
        return project.build("pkg")

    prefix, copy = build("old", "changes", "goes", "edited"), project.root / "copy"
    assert "add       d\n" in project.forge("copy", "-n", prefix, copy).stdout
    assert not copy.exists()
    project.forge("copy", prefix, copy)
    project.write("copy/edited", "mine")
    project.forge("pack", build("new", "changes", "comes", "edited"), "-o", "new.tar")
    before = snapshot(copy)
    for source in (prefix, "new.tar"):
        assert project.forge("copy", "--dry-run", source, copy).stdout.splitlines() == [
            "replace   changes",
            "add       comes",
            "set aside edited",
            "add       edited",
            "remove    goes",
        ]
    assert snapshot(copy) == before
    project.forge("copy", prefix, copy)
    assert snapshot(copy).keys() ^ before.keys() == {"comes", "goes", "edited.saved-1"}
    assert project.forge("copy", "--dry-run", prefix, copy).stdout == ""


def test_status_log_and_why_default_to_the_options_of_the_last_build(project):
    samples.note(project, "pkg", build='echo "with $CFLAGS ${COLOUR-}"')
    (project.root / "area").mkdir()
    project.write("site.toml", f'name = "site"\ndata_area = "{project.root}/area"')
    project.env |= {"FORGEBUILD_HOME": "", "XDG_DATA_HOME": str(project.root / "data")}
    project.build("pkg", "--profile=site.toml", "--optimize=none", "--set=env.COLOUR=a=b")
    project.forge("build", "pkg", "--until", "unknown", status=2)
    assert project.states("pkg") == {"pkg": "done"}
    assert project.forge("why", "pkg").stdout == "pkg: up to date\n"
    log = project.forge("log", "pkg", "pkg")
    assert re.search("with -O0 .* a=b", log.stdout)
    assert "options of its last build: --profile=" in log.stderr
    assert project.states("pkg", "--profile", "native") == {"pkg": "ready"}
    assert "options that this command lacks: --profile=" in project.forge("build", "pkg").stderr
    assert project.forge("status", "pkg").stderr == ""
