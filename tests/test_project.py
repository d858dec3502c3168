"""The project's own rules: the order of its packages, and a manual whose examples are true."""

import json
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import click
import msgspec
import tomli
from support import samples
from support.packages import Index
from support.project import CHECKOUT, run

from forgebuild.cli.main import main
from forgebuild.spec.schema import KINDS

GUIDES = sorted(CHECKOUT.glob("docs/*.md"))


def examples(page, language="toml"):
    return re.findall(rf"```{language}\n(.*?)```", (CHECKOUT / page).read_text(), re.DOTALL)


def test_each_package_imports_only_from_those_before_it():
    table = (CHECKOUT / "docs/architecture.md").read_text()
    order = re.findall(r"(?m)^\| `(\w+)` \|", table)
    assert set(order) == {p.parent.name for p in CHECKOUT.glob("forgebuild/*/__init__.py")}
    for position, package in enumerate(order):
        for module in (CHECKOUT / "forgebuild" / package).rglob("*.py"):
            imported = re.findall(r"from forgebuild(?:\.| import )([a-z]\w+)", module.read_text())
            assert set(imported) <= set(order[: position + 1]), module


def test_the_manuals_recipe_builds(project):
    *parts, suite = examples("docs/recipes.md")
    project.write("recipes/hello.toml", "".join(parts))
    project.write("recipes/hello/suite.toml", suite)
    for folder, word in (("hello", "Hello"), ("hello-2", "Hello again")):
        project.write(f"{folder}/CMakeLists.txt", samples.HELLO_CMAKE.replace("greet", "m"))
        project.write(f"{folder}/hello.c", f'#include <stdio.h>\nint main() {{ puts("{word}"); }}')
    samples.note(project, "zlib")
    prefix = project.build("hello@2.0", "--set", "recipe.hello.options.threads=true")
    assert run(prefix / "bin/hello") == "Hello again"
    assert run(prefix / "run", "printenv", "HELLO_DATA") == f"{prefix}/share/hello"


def test_the_manuals_stacks_and_profile_plan(project):
    demo, mine, site = examples("docs/stacks.md")
    samples.note(project, "hello")
    project.write("patches/pytorch/faster-add.patch", "")
    project.write("mypkg/setup.py", "")
    project.write("recipes/profiles/site.toml", site)
    for text, stage, level in ((demo, "hello", "release"), (mine, "pip-packages", "fast")):
        stages = project.stages("plan", project.write("stack.toml", text), "--profile", "site")
        assert (stages[stage]["state"], stages["zlib"]["optimize"]) == ("unknown", level)


def test_the_manuals_pip_lists_plan(project):
    project.write("requirements.txt", "ujson")
    project.write("mypkg/setup.py", "")
    for page, stage in (("docs/pip.md", "python"), ("docs/fugaku.md", "pytorch")):
        project.write("forge.toml", *examples(page))
        assert {stage, "pip-packages"} <= set(project.stages("plan"))


def test_the_manuals_other_files_have_only_known_keys():
    *profiles, config = examples("docs/sites.md")
    texts = [("profile", text) for text in (*profiles, *examples("docs/cross.md"))]
    texts += [("config", config), ("suite", examples("docs/recipes.md")[-1])]
    for kind, text in texts:
        msgspec.convert(tomli.loads(text), KINDS[kind])


def test_the_manuals_commands_and_options_exist():
    for page in (*GUIDES, CHECKOUT / "README.md"):
        scripts = "".join(examples(page, "sh")).replace("\\\n", "")
        lines = re.findall(r"(?m)^forgebuild ([^#\n]*)", scripts)
        for line in lines + re.findall(r"`forgebuild (\w[^`]*)`", page.read_text()):
            command, words = main, shlex.split(line.partition(" -- ")[0])
            while isinstance(command, click.Group):
                command = command.get_command(click.Context(command), words.pop(0))
            assert command, (page, line)
            known = {name for parameter in command.params for name in parameter.opts}
            assert {word for word in words if word.startswith("-")} <= known, (page, line)


def test_the_tutorials_commands_work(python_project):
    """A stand-in takes the place of CPython, and tiny wheels that of the packages."""
    project = python_project
    project.write("recipes/stacks/starter.toml", 'name = "starter"\nstages = ["python"]')
    index = Index(project)
    for name in ("numpy", "tqdm"):
        index.wheel(name, "2.0", text="__version__ = V")
    launcher = {"ipykernel_launcher.py": "import numpy; print(numpy.__file__)"}
    index.wheel("ipykernel", "1.0", files=launcher)
    env = project.env | {"HOME": str(project.root), "FORGEBUILD_PATH": str(project.root)}
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"

    script = "".join(examples("docs/tutorial.md", "sh"))
    printed = run("bash", "-euo", "pipefail", "-c", script, cwd=project.root, env=env)

    assert {"NumPy 2.0", "tqdm 2.0"} <= set(printed.splitlines())
    (shown,) = examples("docs/tutorial.md")
    assert tomli.loads((project.root / "lab/forge.toml").read_text()) == tomli.loads(shown)
    assert not list(project.root.glob("lab-env/lib/*/site-packages/tqdm*"))
    kernel = json.loads((project.root / ".local/share/jupyter/kernels/lab/kernel.json").read_text())
    assert run(*kernel["argv"]).startswith(f"{project.root}/lab-env/")


def test_the_guides_stay_short():
    assert sum(len(page.read_text().split()) for page in GUIDES) <= 20_000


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
    for page in [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/**/*.md")]:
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
