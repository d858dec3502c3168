"""The project's own rules: the order of its packages, and a manual whose examples are true."""

import re

from support import samples
from support.project import CHECKOUT, run


def examples(page):
    return re.findall(r"```toml\n(.*?)```", (CHECKOUT / page).read_text(), re.DOTALL)


def test_each_package_imports_only_from_those_before_it():
    table = (CHECKOUT / "docs/architecture.md").read_text()
    order = re.findall(r"(?m)^\| `(\w+)` \|", table)
    assert set(order) == {p.parent.name for p in CHECKOUT.glob("forgebuild/*/__init__.py")}
    for position, package in enumerate(order):
        for module in (CHECKOUT / "forgebuild" / package).glob("*.py"):
            imported = re.findall(r"from forgebuild(?:\.| import )(\w+)", module.read_text())
            assert set(imported) <= set(order[: position + 1]), module


def test_the_manuals_recipe_builds(project):
    basic, layers, _ = examples("docs/recipes.md")
    project.write("recipes/hello.toml", basic + layers)
    for folder, word in (("hello", "Hello"), ("hello-2", "Hello again")):
        project.write(f"{folder}/CMakeLists.txt", samples.HELLO_CMAKE.replace("greet", "m"))
        project.write(f"{folder}/hello.c", f'#include <stdio.h>\nint main() {{ puts("{word}"); }}')
    samples.note(project, "zlib")
    prefix = project.build("hello@2.0", "--set", "recipe.hello.options.threads=true")
    assert run(prefix / "bin/hello") == "Hello again"


def test_the_manuals_stacks_and_profile_plan(project):
    demo, mine, site = examples("docs/stacks.md")
    samples.note(project, "hello")
    project.write("patches/pytorch/faster-add.patch", "")
    project.write("mypkg/setup.py", "")
    project.write("recipes/profiles/site.toml", site)
    for text, stage in ((demo, "hello"), (mine, "pip-packages")):
        stages = project.stages("plan", project.write("stack.toml", text), "--profile", "site")
        assert (stages[stage]["state"], stages["zlib"]["optimize"]) == ("unknown", "fast")
