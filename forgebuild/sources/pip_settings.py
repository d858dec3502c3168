"""The machine's pip configuration, read as pip's manual describes it.

Asking pip itself would take longer than locking forty packages.
"""

import configparser
import os
import sys
from functools import cache

from forgebuild.system.errors import InputError

_SECTIONS = ("global", "download", "install")  # The last one wins, and a variable over them all.


@cache
def pip_settings() -> dict[str, str]:
    """Return what pip's files and variables say, by the name of the option."""
    parser = configparser.RawConfigParser()
    try:
        parser.read(_files(), encoding="utf-8-sig")
    except (configparser.Error, UnicodeDecodeError) as error:
        problem = str(error).partition("\n")[0]  # Later lines quote the file, with its passwords.
        raise InputError(
            f"cannot read pip's settings: {problem}", "Correct its pip.conf."
        ) from error
    pairs = [pair for name in _SECTIONS if name in parser for pair in parser.items(name)]
    pairs += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {
        key.lower().replace("_", "-").removeprefix("--"): value for key, value in pairs if value
    }


def is_on(option: str) -> bool:
    return pip_settings().get(option, "").lower() in ("1", "y", "yes", "t", "true", "on")


def words_of(option: str) -> list[str]:
    return pip_settings().get(option, "").split()


def _files() -> list[str]:
    """Return the machine's, the user's, the environment's and the chosen file. Later ones win."""
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    if chosen == os.devnull:
        return []
    shared = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    files = [*(f"{folder}/pip/pip.conf" for folder in shared), "/etc/pip.conf"]
    if not os.path.exists(chosen):
        own = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
        files += map(os.path.expanduser, ("~/.pip/pip.conf", f"{own}/pip/pip.conf"))
    return [*files, f"{sys.prefix}/pip.conf", chosen]
