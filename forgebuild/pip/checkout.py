"""Makes a copied source answer git's questions as its own repository would.

Many projects take their version from `git describe`, and their list of data files from
`git ls-files`. A build gets the files alone, with the description in its key. So it is given a
small repository with that tag, that many commits since, and the real commit's id at its head.
"""

import re
from pathlib import Path

from forgebuild.sources import git
from forgebuild.spec.project_folder import DIRTY
from forgebuild.spec.python_project import TOOLS_FOLDER
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import remove
from forgebuild.system.programs import run_program

_WHO = "forgebuild <>"
_TIME = 315_532_800  # The year 1980.


def make_checkout(tree: Path, description: str) -> None:
    """Give `tree` a repository. `description` is from `describe_checkout`, or is a bare tag."""
    distances, commit = {}, ""
    for word in description.removesuffix(DIRTY).split():
        found = re.fullmatch(r"(?:(.*)-(\d+)-g)?([0-9a-f]{40})", word)
        tag, distance, commit = found.groups() if found else (word, 0, "")
        if tag:
            distances[tag] = int(distance)
    remove(folder := tree / ".git")
    _git(tree, "init", "--quiet", "--template=")
    (folder / "info").mkdir()
    (folder / "info/exclude").write_text(f"{TOOLS_FOLDER}\n")
    _git(
        tree,
        "-c",
        "core.compression=0",
        "add",
        "--force",
        ".",
        f":(exclude,glob)**/{TOOLS_FOLDER}/**",
    )
    one_commit = (
        f"commit refs/heads/main\ncommitter {_WHO} {_TIME} +0000\ndata 0\n"
        f'M 040000 {_git(tree, "write-tree")} ""\n'
    )
    if description.endswith(
        DIRTY
    ):  # The tree then differs from its commit, by a file that it lacks.
        one_commit += "M 644 inline .edited\ndata 0\n"
    length = max(distances.values(), default=0) + 1
    _git(tree, "fast-import", "--quiet", stdin=one_commit * length)
    history = _git(tree, "rev-list", "main").split()
    if commit:  # git reads our last commit wherever it would read the real one.
        _write_ref(folder / "refs/replace" / commit, history[0])
        history[0] = commit
    _write_ref(folder / "HEAD", history[0])
    # Of two tags on one commit, git names the later. That must be the description's first.
    for time, (tag, distance) in enumerate(reversed(distances.items()), _TIME):
        text = f"object {history[distance]}\ntype commit\ntag {tag}\ntagger {_WHO} {time} +0000\n\n"
        tag_object = _git(tree, "hash-object", "-w", "-t", "tag", "--stdin", stdin=text)
        _git(tree, "update-ref", f"refs/tags/{tag}", tag_object)


def _write_ref(path: Path, commit: str) -> None:
    """Write the file directly, since git refuses to name a commit that it does not hold."""
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"{commit}\n")


def _git(tree: Path, *arguments: str, stdin: str = "") -> str:
    done = run_program(["git", *arguments], cwd=tree, env=git.environment(), stdin=stdin)
    if done.status:
        raise ForgeError(
            f"cannot make a git checkout of the source: {done.complaint}", "Check that git works."
        )
    return done.stdout.strip()
