"""PyTorch's recipe, and the keys that let it be split into one file for each generation."""

import pytest
from support import samples

TOP = 'include = ["2.toml"]\noptions.quick = true'
GENERATION = """
    describes = ">=2,<3"
    build.env.GENERATION = "second"
    [versions."2.0"]
    source.path = "../src/pkg"
    options.quick = false
    [versions."3.0"]
    source.path = "../src/pkg"
    [[when]]
    if = { version = ">=1", optimize = "release" }
    build.env.LEVEL = "release"
"""


def test_an_included_file_applies_only_to_the_versions_that_it_describes(project):
    samples.note(project, "pkg", top=TOP, files={})
    project.write("recipes/pkg/2.toml", GENERATION)

    def settings(*args):
        env = project.stages("plan", *args)["pkg"]["env"]
        return [env.get(name) for name in ("GENERATION", "LEVEL", "FORGE_OPTION_QUICK")]

    assert settings("pkg") == settings("pkg@3.0") == [None, None, "1"]
    assert settings("pkg@2.0") == ["second", "release", "0"]
    assert settings("pkg@2.0", "--set=recipe.pkg.options.quick=true")[2] == "1"


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("build.env.GENERATION", "biuld.env.GENERATION", "recipes/pkg/2.toml:"),
        ('">=2,<3"', '"two"', "describes"),
        ("options.quick", "options.quik", "has no option 'quik'"),
    ],
)
def test_a_mistake_in_an_included_file_is_named(project, old, new, said):
    samples.note(project, "pkg", top=TOP, files={})
    project.write("recipes/pkg/2.toml", GENERATION.replace(old, new))
    assert said in project.forge("plan", "pkg", status=2).stderr


def test_pytorch_2_asks_the_host_for_no_library(project):
    torch = project.stages("plan", "pytorch2-debian")["pytorch"]
    assert not {"SLEEF", "Protobuf", "protoc"} & set(torch["requires"])
    assert torch["env"]["FORGE_OPTION_UNITY"] == "1"


def test_fujitsus_branch_is_batched_only_on_request(project):
    stages = project.stages("plan", "pytorch-a64fx")
    assert "divide-libraries.patch" not in stages["pytorch"]["patches"]
    assert "onednn-tensors.patch" in stages["horovod"]["patches"]
    asked = project.stages("plan", "pytorch-a64fx", "--set=recipe.pytorch.options.unity=true")
    assert "divide-libraries.patch" in asked["pytorch"]["patches"]


@pytest.mark.parametrize(("stack", "is_refused"), [("pytorch", True), ("pytorch-a64fx", False)])
def test_only_fujitsus_branch_takes_ssl2(project, stack, is_refused):
    said = project.forge("doctor", stack, "--profile=fugaku", "--json", status=None).stdout
    assert ("branch of PyTorch knows SSL2" in said) == is_refused
