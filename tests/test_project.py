"""The project's own rules: the order of its packages, and a manual whose examples are true."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

from support import samples
from support.project import CHECKOUT, run

from forgebuild.spec.schema import KINDS


def examples(page):
    return re.findall(r"```toml\n(.*?)```", (CHECKOUT / page).read_text(), re.DOTALL)


def test_each_package_imports_only_from_those_before_it():
    table = (CHECKOUT / "docs/architecture.md").read_text()
    order = re.findall(r"(?m)^\| `(\w+)` \|", table)
    assert set(order) == {p.parent.name for p in CHECKOUT.glob("forgebuild/*/__init__.py")}
    for position, package in enumerate(order):
        for module in (CHECKOUT / "forgebuild" / package).rglob("*.py"):
            imported = re.findall(r"from forgebuild(?:\.| import )([a-z]\w+)", module.read_text())
            assert set(imported) <= set(order[: position + 1]), module


def test_the_manuals_recipe_builds(project):
    basic, layers, _, activate, rule = examples("docs/recipes.md")
    project.write("recipes/hello.toml", basic + layers + activate + rule)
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


def test_the_tutorials_commands_work(project):
    blocks = re.findall(r"```sh\n(.*?)```", (CHECKOUT / "docs/tutorial.md").read_text(), re.DOTALL)
    people = (
        f"GIT_{role}_{part}" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")
    )
    env = project.env | dict.fromkeys(people, "test")
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
    printed = run("bash", "-euo", "pipefail", "-c", "".join(blocks), cwd=project.root, env=env)
    assert "\nHello again, with zlib 1.3.1\n" in printed


def test_the_reference_is_current():
    """Writing it fails for a key or an option that has no meaning."""
    pages = runpy.run_path(str(CHECKOUT / "docs/write_reference.py"))["pages"]()
    stored = {page.name: page.read_text() for page in CHECKOUT.glob("docs/reference/*")}
    assert pages == stored, "Run `make reference`."


def test_the_schema_describes_each_key(project):
    for kind in KINDS:
        tables = json.loads(project.forge("schema", kind).stdout)["$defs"]
        keys = [key for table in tables.values() for key in table["properties"].values()]
        assert all(key["description"] for key in keys)


def test_each_link_between_pages_leads_somewhere():
    for page in [CHECKOUT / "README.md", *CHECKOUT.glob("docs/**/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            text = (page.parent / file if file else page).read_text()
            headings = re.findall(r"(?m)^#+ (.*)", text.lower())
            anchors = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
            assert anchor in ("", *anchors), (page, anchor)


def test_the_installer_leaves_a_users_folder_alone(project):
    kept = project.write("mine/wheels/precious", "")
    done = subprocess.run(
        [CHECKOUT / "install.sh", kept.parents[1]], capture_output=True, text=True
    )
    assert "is not empty" in done.stderr
    assert kept.exists()
