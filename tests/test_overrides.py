"""Versions of a recipe, and what a stack may change in one without copying it."""

import pytest
from support import samples
from support.project import run, sha256


def versioned(project, rest=""):
    """A recipe that installs its source's file `v`. Folders `src/1` to `src/3` hold one each."""
    for number in "123":
        project.write(f"src/{number}/v", number)
    install = 'cp v "$PREFIX"; echo "$* ${WORD-} $CFLAGS" > "$PREFIX/told"'
    project.script("p", install, top='source.path = "../src/1"', rest=rest)


def test_a_stack_gives_a_version_its_source_arguments_flags_and_settings(project):
    versioned(project, 'args = ["first"]\nenv.WORD = "old"')
    project.edit("recipes/p.toml", "[build]", '[[check]]\nrun = "cat $PREFIX/v"\n[build]')
    project.edit("recipes/p.toml", "[build]", 'expect = "$FORGE_VERSION"\n[build]')
    rest = """
        activate.MODE = "stack"
        [recipe.p]
        version = "2"
        source.path = "src/2"
        build = { args = ["second"], cflags = ["-DMINE"], env.WORD = "$WORD new" }
        activate.DATA = "$PREFIX/v"
    """
    prefix = project.build(project.stack("p", rest=rest))
    told = (prefix / "told").read_text()
    assert told.startswith("first second old new ")
    assert "-DMINE" in told
    assert run("bash", "-c", f'. {prefix}/activate; echo $MODE $(cat "$DATA")') == "stack 2"

    shown = project.forge("recipe", "show", "stack.toml", "p").stdout
    assert shown.startswith(f"# {project.root}/recipes/p.toml\n# changed by {project.root}/stack")
    project.write("elsewhere/recipes/p.toml", shown)
    text = 'name = "other"\nstages = ["p"]\nactivate.MODE = "stack"'
    alone = project.write("elsewhere/stack.toml", text)
    assert project.states(alone) == {"p": "done"}


def test_a_source_stays_with_the_version_that_it_was_given_for(project):
    versioned(project)
    project.stack("p", rest='[recipe.p]\nversion = "2"\nsource.path = "src/2"')
    project.write("child.toml", 'name = "child"\nextends = "stack.toml"\nstages = ["p@1.0"]')
    assert (project.build("child.toml") / "v").read_text() == "1"


@pytest.mark.parametrize(
    ("rest", "said"),
    [
        ('[versions."2"]', "has no source of its own"),
        (
            '[versions."2"]\nsource.path = "../src/2"\n'
            '[[when]]\nif.profile = "native"\nsource.path = "../src/3"',
            "another version's source",
        ),
        ("", "add-version"),
    ],
)
def test_a_version_never_gets_the_source_of_another(project, rest, said):
    versioned(project, rest)
    assert said in project.forge("plan", "p@2", status=2).stderr


def test_a_stacks_source_outranks_a_conditional_one(project):
    versioned(project, '[[when]]\nif.profile = "native"\nsource.path = "../src/3"\ndepends = ["x"]')
    stack = project.stack("p", rest='[recipe.p]\nversion = "2"\nsource.path = "src/2"')
    assert (project.build(stack) / "v").read_text() == "2"


@pytest.mark.parametrize("where", [(), ("--stack", "stack.toml")])
def test_adding_a_version_fetches_it_and_keeps_comments(project, where):
    old, new = (project.tarball(f"p-{number}", {"v": number}) for number in ("1.0", "2.0"))
    top = f'# Mine.\nsource = {{ url = "{old.as_uri()}", sha256 = "{sha256(old)}" }}'
    rest = '[[when]]\nif = { profile = "native" }\nsource.path = "../packing/p-1.0"'
    project.script("p", 'cp v "$PREFIX"', top=top, rest=rest)
    project.stack("p", rest="# Mine.")
    changed = project.forge("recipe", "add-version", "p", "2.0", *where).stdout.strip()
    for text in (sha256(new), "# Mine."):
        assert text in (project.root / changed).read_text()
    assert (project.build("stack.toml" if where else "p@2.0") / "v").read_text() == "2.0"


def test_a_bundled_recipe_is_not_edited(project):
    assert "--stack" in project.forge("recipe", "add-version", "zlib", "9", status=2).stderr


def chosen(project, *stages):
    stages = project.stages("plan", project.stack(*stages))
    return {name: stage["version"] for name, stage in stages.items()}


def test_a_version_that_was_given_up_asks_for_nothing(project):
    samples.note(project, "dnn", rest='[versions."2"]\n[versions."4"]')
    rest = '[versions."1.0"]\ndepends = ["dnn@2"]\n[versions."2"]\ndepends = ["dnn@4"]'
    samples.note(project, "core", rest=rest)
    samples.note(project, "vision", top='depends = ["core@2"]')
    assert chosen(project, "core", "vision") == {"dnn": "4", "core": "2", "vision": "1.0"}


def test_ranges_choose_versions_and_layers(project):
    samples.note(project, "extra")
    rest = '[versions."2.9"]\n[versions."2.10"]\n[versions."3.1"]\n'
    samples.note(project, "dnn", rest=rest + '[[when]]\nif.version = ">=3"\ndepends = ["extra"]')
    samples.note(project, "a", top='depends = ["dnn@>=2"]')
    samples.note(project, "b", top='depends = ["dnn@<3"]')
    assert chosen(project, "b") == {"dnn": "1.0", "b": "1.0"}
    assert chosen(project, "a") == {"extra": "1.0", "dnn": "3.1", "a": "1.0"}
    assert chosen(project, "a", "b") == {"dnn": "2.10", "a": "1.0", "b": "1.0"}
    said = project.forge("plan", project.stack("dnn@3.1", "b"), status=2).stderr
    assert "needs dnn@<3" in said


@pytest.mark.parametrize(
    ("wanted", "version"),
    [
        (">=2", "2.0.0"),
        (">=2.1", "2.1.0rc1"),
        ("1.13", "1.13.10"),
        ("1.1", "1.1.1b"),
        ("1", "1.13.10"),
        ("1.0", "1.0"),
        ("r1.13_for_a64fx", "r1.13_for_a64fx"),
        (">=1.13.11,<2", None),
        ("<1", None),
        ("1.2", None),
    ],
)
def test_a_request_takes_the_newest_release_and_a_branch_only_by_name(project, wanted, version):
    known = "2.0.0rc1 2.0.0 2.1.0rc1 1.13.10+dfsg 1.13.10 1.13.9 1.0.5 1.1.1b 1.1.1 1.1.1a"
    versions = [*known.split(), "r1.13_for_a64fx", "main"]
    samples.note(project, "pkg", rest="".join(f'[versions."{each}"]\n' for each in versions))
    if version:
        assert chosen(project, f"pkg@{wanted}") == {"pkg": version}
    else:
        said = project.forge("plan", project.stack(f"pkg@{wanted}"), status=2).stderr
        assert "pkg has no version" in said


def test_a_rule_steers_a_version_that_nobody_chose(project):
    rule = 'if = { base = "<2" }\nany = [{ tool = "<1" }]\nreason = "Too new."\nremedy = "Go back."'
    samples.note(project, "base", rest='[versions."2.0"]')
    samples.note(project, "tool", rest=f'[versions."0.8"]\n[versions."0.9"]\n[[rule]]\n{rule}')
    assert chosen(project, "tool", "base@2.0")["tool"] == "1.0"
    assert chosen(project, "tool", "base")["tool"] == "0.9"
    stack = project.stack("tool@1.0", "base")
    assert "Too new." in project.forge("doctor", stack, status=1).stdout
    assert "Too new." in project.forge("plan", stack).stderr
    queued = project.forge("submit", stack, "--scheduler=slurm", "--dry-run", status=1)
    assert "Too new." in queued.stderr


def test_a_chain_longer_than_pythons_stack(project):
    for number in range(1100):
        samples.note(project, f"s{number}", top=f'depends = ["s{number + 1}"]')
    assert "no recipe named 's1100'" in project.forge("plan", "s0", status=2).stderr


def test_variables_that_multiply_are_refused(project):
    lines = "".join(f"env.A{i + 1} = '{f'$A{i}' * 4}'\n" for i in range(16))
    samples.note(project, "p", rest=f"env.A0 = 'xxxxxxxxxx'\n{lines}")
    done = project.forge("build", "p", status=None)
    assert done.returncode
    assert "more than 128 KiB" in done.stderr


def test_a_rule_with_a_misspelt_name_is_an_error(project):
    either = 'any = [{ pyhton = "<3" }, { CUDA_VERSION = "<12" }]'
    samples.note(project, "p", rest=f'[[rule]]\n{either}\nreason = "Why."\nremedy = "How."')
    said = project.forge("build", "p", status=1).stderr
    assert "nothing here is named pyhton" in said
    assert "CUDA_VERSION" not in said  # Another profile probes it.
    project.edit("recipes/p.toml", "[[rule]]", '[[rule]]\nif = { pyhton = ">=0" }')
    project.build("p")
