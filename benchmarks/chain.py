"""A chain of tiny C libraries, each linking the one before, as every tool's recipes describe it."""

import hashlib
import os
import subprocess
import tarfile
from dataclasses import dataclass
from pathlib import Path

MAKEFILE = """\
all: lib{name}.so {name}
lib{name}.so: lib.c
\t$(CC) $(CPPFLAGS) $(CFLAGS) -fPIC -shared lib.c $(LDFLAGS) {link} -o $@
{name}: main.c lib{name}.so
\t$(CC) $(CPPFLAGS) $(CFLAGS) main.c -L. $(LDFLAGS) -l{name} {link} -o $@
install:
\tinstall -D lib{name}.so $(PREFIX)/lib/lib{name}.so
\tinstall -D {name} $(PREFIX)/bin/{name}
"""


@dataclass(frozen=True)
class Link:
    name: str
    before: str | None
    tarball: Path

    @property
    def needs(self) -> list[str]:
        return [self.before] if self.before else []

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.tarball.read_bytes()).hexdigest()


def write_chain(folder: Path, length: int) -> list[Link]:
    links: list[Link] = []
    for number in range(length):
        name, before = f"link{number}", links[-1].name if links else None
        source = folder / f"{name}-1.0"
        source.mkdir(parents=True)
        value = f"{before}() + 1" if before else "0"
        (source / "lib.c").write_text(f"int {before}(void); int {name}(void) {{ return {value}; }}")
        (source / "main.c").write_text(f"int {name}(void); int main() {{ return {name}(); }}")
        link = f"-l{before}" if before else ""
        (source / "Makefile").write_text(MAKEFILE.format(name=name, link=link))
        with tarfile.open(tarball := folder / f"{name}-1.0.tar.gz", "w:gz") as tar:
            tar.add(source, source.name)
        links.append(Link(name, before, tarball))
    return links


def by_hand(links: list[Link], folder: Path) -> str:
    flags = f"-L{folder}/prefix/lib -Wl,-rpath,{folder}/prefix/lib"
    steps = (
        f"tar xf {link.tarball}; make -C {link.name}-1.0; make -C {link.name}-1.0 install"
        for link in links
    )
    return f"export PREFIX={folder}/prefix CFLAGS=-O2 LDFLAGS='{flags}'; {'; '.join(steps)}"


def for_forgebuild(links: list[Link], folder: Path) -> str:
    (folder / "recipes").mkdir()
    for link in links:
        (folder / f"recipes/{link.name}.toml").write_text(
            f'name = "{link.name}"\nversion = "1.0"\ndepends = {link.needs}\n'
            f'source = {{ url = "{link.tarball.as_uri()}", sha256 = "{link.sha256}" }}\n'
            'build.system = "make"\n'
        )
    return f"FORGEBUILD_HOME={folder}/state forgebuild build {links[-1].name}"


def for_rattler(links: list[Link], folder: Path) -> str:
    flags = 'CFLAGS=-O2 LDFLAGS=\\"-L$PREFIX/lib -Wl,-rpath,$PREFIX/lib\\"'
    for link in links:
        needs = f"[{link.before or ''}]"
        (folder / "recipes" / link.name).mkdir(parents=True)
        (folder / "recipes" / link.name / "recipe.yaml").write_text(
            f'package: {{name: {link.name}, version: "1.0"}}\n'
            f"source: {{path: {link.tarball}}}\n"
            f'build: {{script: ["make {flags}", "make install"]}}\n'
            f"requirements: {{host: {needs}, run: {needs}}}\n"
        )
    (folder / "out/noarch").mkdir(parents=True)
    (folder / "out/noarch/repodata.json").write_text("{}")
    # Its own output is its only channel, so that it asks no server.
    return (
        f"HOME={folder} rattler-build build --recipe-dir recipes --output-dir out "
        f"--channel file://{folder}/out --skip-existing"
    )


CONANFILE = """\
from conan import ConanFile
from conan.tools.files import unzip

class Link(ConanFile):
    name, version, requires = "{name}", "1.0", {requires}
    def build(self):
        unzip(self, "{tarball}", strip_root=True)
        folders = [f"{{each.package_folder}}/lib" for each in self.dependencies.values()]
        flags = " ".join(f"-L{{each}} -Wl,-rpath,{{each}}" for each in folders)
        self.run(f"make CFLAGS=-O2 LDFLAGS='{{flags}}'")
    def package(self):
        self.run(f"make install PREFIX={{self.package_folder}}")
"""


def for_conan(links: list[Link], folder: Path) -> str:
    """Its recipes are exported first, untimed, which is its quicker way."""
    (folder / "home/profiles").mkdir(parents=True)
    (folder / "home/remotes.json").write_text('{"remotes": []}')
    (folder / "home/profiles/default").write_text("[settings]\nos=Linux\n")
    for link in links:
        (folder / link.name).mkdir()
        requires = [f"{link.before}/1.0"] if link.before else []
        text = CONANFILE.format(name=link.name, requires=requires, tarball=link.tarball)
        (folder / link.name / "conanfile.py").write_text(text)
        env = os.environ | {"CONAN_HOME": str(folder / "home")}
        subprocess.run(
            ["conan", "export", folder / link.name], env=env, check=True, capture_output=True
        )
    return f"CONAN_HOME={folder}/home conan install --requires {links[-1].name}/1.0 --build missing"


EASYCONFIG = """\
easyblock = "ConfigureMake"
name, version, homepage, description = "{name}", "1.0", "none", "A link"
toolchain = SYSTEM
sources = ["{name}-1.0.tar.gz"]
dependencies = {dependencies}
skipsteps = ["configure"]
buildopts = "CFLAGS=-O2"
installopts = "PREFIX=%(installdir)s"
sanity_check_paths = {{"files": ["bin/{name}"], "dirs": ["lib"]}}
"""
# Or it downloads config.guess for each package.
HOOKS = """\
def pre_fetch_hook(block, *args, **keywords):
    type(block).obtain_config_guess = lambda *args, **keywords: None
"""


def for_easybuild(links: list[Link], folder: Path) -> str:
    (folder / "hooks.py").write_text(HOOKS)
    for link in links:
        dependencies = [(link.before, "1.0")] if link.before else []
        text = EASYCONFIG.format(name=link.name, dependencies=dependencies)
        (folder / f"{link.name}-1.0.eb").write_text(text)
    return (
        "source /usr/share/lmod/lmod/init/bash; "
        f"HOME={folder} eb {links[-1].name}-1.0.eb --robot . --hooks hooks.py "
        f"--prefix {folder}/prefix "
        f"--sourcepath {links[0].tarball.parent} --allow-use-as-root-and-accept-consequences"
    )
