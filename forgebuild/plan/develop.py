"""`--develop STAGE=DIR`: a plan in which a stage is built from the user's working folder."""

from collections.abc import Sequence

from msgspec.structs import replace

from forgebuild.plan.plan import Plan
from forgebuild.spec.stage import Folder, PlacedSource
from forgebuild.system.errors import InputError
from forgebuild.system.files import real_path

_EDIT_TREE_MARK = ".git/forgebuild.json"


def developing(plan: Plan, choices: Sequence[str]) -> Plan:
    """An edit tree has its patches and extra sources. Any other folder gets the recipe's."""
    stages, folders = dict(plan.stages), {}
    for choice in choices:
        name, _, text = choice.partition("=")
        if not (name and text):
            raise InputError(f"--develop {choice}: not STAGE=DIR", "Write it as pytorch=~/pytorch.")
        folder = real_path(text)
        if not folder.is_dir():
            raise InputError(f"--develop {choice}: {folder} is no folder", "Correct the path.")
        if plan.pip:
            from forgebuild.pip.stages import from_checkout  # Few stacks have a pip list.

            stage, place = from_checkout(plan, name, folder)
        else:
            stage, place = plan.stage(name), "."
        extras = (s for s in stage.sources if s.dir != "." and not any((folder / s.dir).glob("*")))
        sources = (PlacedSource(Folder(folder), place), *extras)
        patches = () if (folder / _EDIT_TREE_MARK).exists() else stage.patches
        stages[name], folders[name] = replace(stage, sources=sources, patches=patches), str(folder)
    return replace(plan, stages=stages, develop=folders)
