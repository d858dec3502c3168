"""Defaults that the user, the site and the system each give in a folder of their own."""

import os
import sys
from functools import cache
from pathlib import Path

import msgspec

from forgebuild.spec.document import Document
from forgebuild.spec.fields import Name, Table
from forgebuild.spec.submitted import as_submitted
from forgebuild.system.errors import InputError
from forgebuild.system.files import real_path, user_path

# What a batch job needs in order to find the same defaults.
CONFIG_VARIABLES = ("FORGEBUILD_PATH", "FORGEBUILD_SITE", "XDG_CONFIG_HOME")
NO_REMOTE = "none"
SYSTEM_FOLDER = Path("/etc/forgebuild")


class ConfigFile(Table, frozen=True, kw_only=True):
    """A `config.toml`. Its paths are relative to itself."""

    format: int = 1
    """The version of this kind of file."""
    path: tuple[str, ...] = ()
    """More folders that hold `recipes/` and `patches/`. The lists of all levels are used."""
    profile: str | None = None
    """The profile, as a name or a file, for when neither `--profile` nor the stack gives one."""
    remote: str | None = None
    """The remote that `build` and `submit` use by default. `--remote none` turns it off."""
    remotes: dict[Name, str] = {}
    """Short names for `--remote`. Each stands for a folder, or for one of Conan's remotes."""


class ConfigValue(msgspec.Struct, frozen=True):
    name: str
    value: str
    origin: str


class Config(msgspec.Struct, frozen=True):
    files: dict[str, Path]  # Where each level's is looked for.
    settings: tuple[ConfigValue, ...]  # Of two with one name, the first wins.

    def get(self, name: str) -> ConfigValue | None:
        return next((setting for setting in self.settings if setting.name == name), None)

    def value(self, name: str) -> str | None:
        setting = self.get(name)
        return setting.value if setting else None

    def is_overridden(self, setting: ConfigValue) -> bool:
        return setting.name != "path" and self.get(setting.name) is not setting

    def chosen_remote(self, given: str | None) -> str | None:
        """Return what `--remote` gives, or else the default."""
        reference = given or self.value("remote")
        return None if reference in (None, NO_REMOTE) else reference

    def locate_remote(self, reference: str) -> str:
        """Return what a name in [remotes] stands for. Anything else stands for itself."""
        return self.value(f"remotes.{reference}") or reference

    @property
    def search_path(self) -> tuple[Path, ...]:
        return tuple(Path(setting.value) for setting in self.settings if setting.name == "path")


@cache
def config() -> Config:
    entries = filter(None, os.environ.get("FORGEBUILD_PATH", "").split(":"))
    settings = [_folder(real_path(entry), "$FORGEBUILD_PATH") for entry in entries]
    files = {level: folder / "config.toml" for level, folder in _folders().items()}
    for level, file in files.items():
        if os.path.isdir(file.parent / "recipes") or os.path.isdir(file.parent / "patches"):
            settings.append(ConfigValue("path", str(file.parent), f"the {level}'s folder"))
        if os.path.lexists(as_submitted(file)):
            settings += _settings_in(file)
    return Config(files, tuple(settings))


def _folders() -> dict[str, Path]:
    if named := os.environ.get("FORGEBUILD_SITE"):
        site = Path(_folder(real_path(named), "$FORGEBUILD_SITE").value)
    elif launcher := os.environ.get("FORGEBUILD_LAUNCHER"):
        site = Path(launcher).parents[1] / "etc/forgebuild"
    else:
        site = Path(sys.prefix, "etc/forgebuild")
    own = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return {"user": Path(own, "forgebuild").resolve(), "site": site, "system": SYSTEM_FOLDER}


def _settings_in(file: Path) -> list[ConfigValue]:
    def beside(text: str) -> Path:
        return real_path(file.parent / user_path(text))

    def name_or_path(text: str) -> str:
        return str(beside(text)) if "/" in text or text.endswith(".toml") else text

    given = Document.read(as_submitted(file)).decode(ConfigFile)
    values = {
        "profile": given.profile and name_or_path(given.profile),
        "remote": given.remote and name_or_path(given.remote),
        **{f"remotes.{name}": name_or_path(text) for name, text in given.remotes.items()},
    }
    return [
        *(_folder(beside(text), str(file)) for text in given.path),
        *(ConfigValue(name, value, str(file)) for name, value in values.items() if value),
    ]


def _folder(path: Path, origin: str) -> ConfigValue:
    """Refuse a missing folder, since to pass over it would build other recipes than meant."""
    if not os.path.isdir(path):
        raise InputError(f"{origin}: there is no folder {path}", "Correct it, or take it out.")
    return ConfigValue("path", str(path), origin)
