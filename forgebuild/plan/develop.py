"""`--develop STAGE=DIR`: a plan in which a stage is built from the user's working folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from forgebuild.plan.plan import Plan
from forgebuild.spec.stage import Folder, PlacedSource
from forgebuild.system.errors import InputError
from forgebuild.system.files import real_path

_EDIT_TREE_MARK = ".git/forgebuild.json"


def developing(plan: Plan, choices: Sequence[str], places: Mapping[str, str] | None = None) -> Plan:
    """Put each chosen folder in the place of its stage's source.

    An edit tree has its patches and extra sources, and any other folder gets the recipe's.
    `places` says where a stage's folder goes, if it holds only a part of the source.
    """
    stages, folders = dict(plan.stages), {}
    for name, folder in map(parse_choice, choices):
        stage = plan.stage(name)
        own = PlacedSource(Folder(folder), (places or {}).get(name, "."))
        extras = (s for s in stage.sources if s.dir != "." and not any((folder / s.dir).glob("*")))
        patches = () if (folder / _EDIT_TREE_MARK).exists() else stage.patches
        build = replace(stage.build, env=stage.build.env | {"FORGE_DEVELOP": "1"})
        stages[name] = replace(stage, sources=(own, *extras), patches=patches, build=build)
        folders[name] = str(folder)
    return replace(plan, stages=stages, develop=folders)


def parse_choice(choice: str) -> tuple[str, Path]:
    """Return the stage and the folder of a `STAGE=DIR`."""
    name, _, text = choice.partition("=")
    if not (name and text):
        raise InputError(f"--develop {choice}: not STAGE=DIR", "Write it as pytorch=~/pytorch.")
    folder = real_path(text)
    if not folder.is_dir():
        raise InputError(f"--develop {choice}: {folder} is no folder", "Correct the path.")
    return name, folder
