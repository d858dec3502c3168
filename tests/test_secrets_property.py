"""A secret that is planted wherever users can write is found only in their own files afterwards."""

import json
import os
import random
import string

import pytest
from support import samples
from support.packages import Index
from support.project import git, repository, sha256


class Secrets:
    """Makes a new secret for each place, so that a leak tells where it came from."""

    def __init__(self, seed, server):
        self.choices, self.server, self.places = random.Random(seed), server, {}

    def __call__(self, place):
        pairs = zip(self.choices.choices(string.ascii_letters, k=7), "1234567", strict=True)
        self.places[secret := "".join(map("".join, pairs))] = place
        return secret

    def address(self, place, path, *, can_have_query=True):
        """An address on the test's own server, in one of the spellings that hold a secret."""
        logins = ["bob:{}@", "{}@", "{}:x-oauth-basic@", "bob%40site:{}%2F@"]
        queries = ["?token={}", "?{}", "?v=1&X-Amz-Signature={}"] if can_have_query else [""]
        login = self.choices.choice(logins).format(self(f"the login of {place}"))
        query = self.choices.choice(queries).format(self(f"the query of {place}"))
        return f"{self.server.url.replace('//', f'//{login}')}/{path}{query}"

    def found_in(self, data):
        return {place for secret, place in self.places.items() if secret.encode() in data}


def plant(project, server, secret):
    """Write the user's files, and return the options to build them with."""
    samples.stand_in_python(project)
    for name in ("pip", "setuptools", "wheel"):
        project.script(name, "true")
    index = Index(project)
    wheels = [index.wheel(name, "1.0", folder=server.folder) for name in ("a", "b", "c")]
    assert len(set(wheels)) == 3
    archive = project.tarball("p", {"v": "1"}).rename(server.folder / "p.tar.gz")
    origin = repository(server.folder / "r", {"w": "1"})
    git(origin, "update-server-info")
    top = f"""
        # An old token: {secret("a comment in a recipe")}
        source.url = ["{secret.address("a first try", "gone.tar.gz")}",
            "{secret.address("a source", archive.name)}"]
        source.sha256 = "{sha256(archive)}"
        options.api_key = "{secret("an option")}"
        measure = ["echo '{{}}' # {secret.address("a measurement", "m")}"]
    """
    rest = f"""
        args = ["--token={secret("an argument")}", "--password", "{secret("a second word")}",
            "-DLICENSE_KEY={secret("a definition")}", "{secret.address("an argument", "x")}"]
        cflags = ["-DAPI_TOKEN={secret("a flag")}"]
        env = {{ HF_TOKEN = "{secret("a recipe's env")}", SERIAL = "{secret("a neutral name")}" }}
        [[check]]
        run = "sh try; env; : curl -H 'Authorization: Bearer {secret("a check")}'"
        files = ["try"]
        [[check]]
        run = "test -s licence"
        files = ["licence"]
        [versions."0.9"]
        source = {{ url = "{secret.address("another version", "o.tgz")}", sha256 = "{"0" * 64}" }}
    """
    install = f'set -x; env; echo "$@"; MY_PASSWORD={secret("a script")} cp v "$PREFIX"; $FAIL'
    project.script("p", install.replace("$FAIL", "${FAIL-}"), top=top, rest=rest)
    project.write("recipes/p/try", f": {secret.address('a file of a check', 'x')}")
    project.write("recipes/p/licence", secret("a closed file of a check"), 0o600)
    project.write("recipes/p/.env", secret("a file beside a recipe"))
    address = secret.address("a repository", "r/.git", can_have_query=False)
    project.script("q", 'cp w "$PREFIX"', top=f'source = {{ git = "{address}", ref = "main" }}')
    measure = f'measure = [": {secret("a closed recipe")}; echo {{}}"]'
    project.script("closed", "true", top=measure).chmod(0o600)
    project.write(
        "requirements.txt",
        f"""
        # {secret("a comment among requirements")}
        --find-links {secret.address("an index", "", can_have_query=False)}
        a @ {secret.address("a requirement", "a-1.0-py3-none-any.whl")}
        c
        """,
    )
    project.write(
        "site.toml",
        f"""
        name = "site"
        debian_mirror = "{secret.address("a mirror", "debian", can_have_query=False)}"
        keep_env = ["KEPT", "KEPT_TOKEN"]
        probed.SITE_TOKEN = "cat {project.write("site.token", secret("a probe"), 0o600)}"
        cmake.SITE_PASSWORD = "{secret("a profile's cmake")}"
        [env]
        MODEL_SERVER = "{secret.address("a profile's env", "models")}"
        https_proxy = "bob:{secret("a proxy")}@localhost:{server.server_port}"
        SITE_ID = "{secret("a profile's neutral name")}"
        """,
    )
    project.env |= {name: secret(f"the shell's {name}") for name in ("KEPT", "KEPT_TOKEN", "OTHER")}
    changes = f'recipe.p.build.env.WANDB_API_KEY = "{secret("a change to a recipe")}"'
    lines = ("-r requirements.txt", secret.address("a pip list", "b-1.0-py3-none-any.whl"))
    index.stack(*lines, stages=("p", "q", "closed"), rest=changes)
    return [
        *("stack.toml", "--profile=site.toml", f"--set=env.GIVEN={secret('--set env')}"),
        f"--set=recipe.p.build.args={json.dumps([secret.address('--set recipe', 'x')])}",
    ]


def commands(stack, secret):
    """Yield each command that stores or prints, with the status that it must end with."""
    batch = ("--scheduler=slurm", "--max-jobs=1", "--nodes=1")
    yield 0, "fetch", *stack, "--mirror=made/mirror"
    yield 1, "build", *stack, "--set=env.FAIL=false", "--prefix=made/failed"
    yield 0, "build", *stack, "--prefix=made/old", f"--set=env.GIVEN={secret('an earlier build')}"
    yield 0, "plan", *stack
    yield 0, "why", *stack
    yield 0, "build", *stack, "--prefix=made/prefix"
    for command in ("plan", "status", "doctor"):
        yield None, command, *stack, "--json"
    yield 0, "status", stack[0]
    yield 0, "log", stack[0], "p"
    yield 0, "recipe", "show", stack[0], "p", *stack[1:]
    yield None, "doctor", *stack, "--output=made/doctor.txt"
    yield 0, "submit", *stack, *batch, "--dry-run"
    yield 0, "submit", *stack, *batch
    yield 2, "push", *stack, "--remote=./made/remote"
    yield 0, "push", *stack, "--remote=./made/remote"
    for command in ("verify", "audit"):
        yield 0, command, "made/prefix"
    for form in ("markdown", "html", "cyclonedx"):
        yield 0, "report", "made/prefix", f"--format={form}", f"--output=made/{form}"
    yield 0, "report", "made/prefix", "--diff=made/old"
    yield 0, "export", "made/prefix", "made/export"
    yield 0, "copy", "made/prefix", "made/copy"
    yield 0, "pack", "made/prefix", "--output=made/pack.tar"
    yield 0, "publish", "made/prefix", "made/site"
    yield 0, "job-script", *batch[:1], "made/pack.tar", "--", "true"
    for command in ("list", "store", "config"):
        yield 0, command
    yield None, "outdated", *stack
    yield None, "new", secret.address("a new recipe", "gone-1.0.tar.gz")
    yield 2, "plan", stack[0], f"--set=activate.HF_TOKEN={secret('a mistaken --set')}", "--set=x=1"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("FORGEBUILD_TEST_SCALE", "1"))))
def test_no_secret_leaves_the_users_own_files(project, server, seed):
    secret = Secrets(seed, server)
    stack = plant(project, server, secret)
    for name, text in {"sbatch": "echo 77", "squeue": "", "scancel": ""}.items():
        project.write(f"stand-ins/{name}", f"#!/bin/sh\n{text}\n", 0o755)
    project.env["PATH"] = f"{project.root}/stand-ins:{project.env['PATH']}"
    (project.root / "made").mkdir()
    own, leaks = set(project.root.rglob("*")), {}
    for status, *command in commands(stack, secret):
        done = project.forge(*command, status=status)
        if "closed to others, and a pushed" in done.stderr:
            (project.root / "recipes/closed.toml").chmod(0o644)
        if found := secret.found_in((done.stdout + done.stderr).encode()):
            leaks[" ".join(command[:2])] = found
    for path in set(project.root.rglob("*")) - own:
        # A build's programs need the values, and so does a command that is to be run again.
        is_in_tree = path.is_relative_to(project.home / "work") and path.name != "log"
        in_home = (each for each in (path, *path.parents) if project.home in each.parents)
        is_private = any(not each.lstat().st_mode & 0o077 for each in in_home)
        if path.is_file() and not (is_in_tree or is_private) and not path.is_symlink():
            leaks[str(path.relative_to(project.root))] = secret.found_in(path.read_bytes())
    lines = [f"{where}: {sorted(found)}" for where, found in leaks.items() if found]
    assert not lines, "\n".join(lines)
    assert "HF_TOKEN=<withheld>" in project.forge("log", stack[0], "p").stdout
    assert "Put your own" in project.forge("plan", "made/export/forge.toml", status=2).stderr
