"""`init`, on the files that Python projects really have."""

import pytest
import tomlkit
from support.packages import Index
from support.project import run

PROJECT = '[project]\nname = "My Café"\nversion = "1"\ndependencies = ["one"]\n'
BACKEND = '[build-system]\nrequires = ["hatchling"]\n'
POETRY = '[tool.poetry]\nname = "x"\n[tool.poetry.dependencies]\npython = "^3.9,<3.12"\n'
LOCK = 'lock-version = "1.0"\nrequires-python = "==3.11.*"\n'


def init(project, files):
    """Return the stack that was written, and what was said."""
    for name, text in files.items():
        project.write(name, text)
    said = project.forge("init").stderr
    return tomlkit.parse((project.root / "forge.toml").read_text()), said


@pytest.mark.parametrize(
    ("files", "lines"),
    [
        ({"requirements.txt": "one", "requirements-dev.txt": ""}, ["-r requirements.txt"]),
        ({"requirements/base.txt": "", "requirements/dev.txt": ""}, ["-r requirements/base.txt"]),
        ({"my requirements.txt": "one"}, ["-r 'my requirements.txt'"]),
        ({"pyproject.toml": PROJECT}, ["-r pyproject.toml"]),
        ({"pyproject.toml": PROJECT + BACKEND, "requirements-dev.txt": ""}, ["-e ."]),
        (
            {"pyproject.toml": f"{PROJECT}{BACKEND}[tool.uv]\npackage = false"},
            ["-r pyproject.toml"],
        ),
        ({"pyproject.toml": "[tool.ruff]", "requirements.txt": ""}, ["-r requirements.txt"]),
        ({"pyproject.toml": POETRY}, ["-e ."]),
        ({"setup.py": "", "requirements.txt": "one"}, ["-r requirements.txt", "-e ."]),
        ({"setup.py": "", "requirements.txt": "one\r-e .[gpu]\r"}, ["-r requirements.txt"]),
        ({"pyproject.toml": PROJECT, "pylock.toml": LOCK}, ["-r pylock.toml"]),
        ({}, []),
    ],
)
def test_the_list_is_what_the_folder_holds(project, files, lines):
    assert init(project, files)[0]["pip"] == lines


@pytest.mark.parametrize(
    ("files", "stages", "warns"),
    [
        ({"pyproject.toml": f'{PROJECT}requires-python = ">=3.9"'}, None, False),
        ({"pyproject.toml": f'{PROJECT}requires-python = "<3.10"'}, ["python@3.9"], False),
        ({"pyproject.toml": POETRY}, ["python@3.11"], False),
        ({"pylock.toml": LOCK}, ["python@3.11"], False),
        ({".python-version": "# for pyenv\n3.11.7\n3.9\n"}, ["python@3.11"], False),
        ({".python-version": "my-virtualenv\n"}, None, False),
        ({".python-version": "3.7"}, ["python@3.9"], True),
        ({"pyproject.toml": f'{PROJECT}requires-python = ">=3.7,<3.8"'}, ["python@3.9"], True),
        ({".python-version": "3.9", "pylock.toml": LOCK}, ["python@3.11"], True),
    ],
)
def test_python_is_the_one_that_the_project_asks_for(project, files, stages, warns):
    stack, said = init(project, files)
    assert (stack.get("stages"), "recipe add-version python" in said) == (stages, warns)


def test_it_says_how_to_convert_other_tools_files_and_what_else_there_is(project):
    optional = "[project.optional-dependencies]\ngpu = []\n[dependency-groups]\ndev = []"
    files = {"pyproject.toml": PROJECT + optional, "uv.lock": "", "environment.yml": ""}
    stack, said = init(project, files | {"config.yml": ""})
    assert stack["name"] == "My-Cafe"
    assert "uv export" in said
    assert "environment.yml is not read" in said
    assert "config.yml" not in said
    assert '"-r pyproject.toml[gpu]", "--group dev"' in stack.as_string()


def test_it_never_overwrites_and_writes_nothing_from_a_broken_file(project):
    project.write("pyproject.toml", "[project")
    assert "pyproject.toml" in project.forge("init", status=2).stderr
    assert not (project.root / "forge.toml").exists()
    mine = project.write("forge.toml", "mine")
    assert "exists" in project.forge("init", status=2).stderr
    assert mine.read_text() == "mine"


def test_init_build_and_copy_need_no_argument_and_no_edit(python_project):
    project = python_project
    Index(project).wheel("one", "2.0")
    project.write("recipes/stacks/starter.toml", 'name = "starter"\nstages = ["python"]')
    init(project, {"requirements.txt": "one\n"})
    project.build()
    project.forge("copy", "out")
    python = (project.root / "out/run", "python3", "-c", "import one; print(one.V)")
    assert run(*python) == "2.0"


def test_a_project_goes_by_the_name_in_its_file(project):
    project.script("pkg", 'touch "$PREFIX/made"')
    project.write("forge.toml", 'name = "lab"\nstages = ["pkg"]')
    assert project.build("lab") == project.build()
    assert project.states("lab") == {"pkg": "done"}
