import pytest
from support.project import CHECKOUT

from forgebuild.spec.document import Document
from forgebuild.system.secrets import (
    fingerprinted,
    lock_address,
    masking,
    public,
    remember_secrets,
    without_secrets,
)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://bob:SECRET@host/x", "https://host/x"),
        ("http://SECRET@host/x.whl", "http://host/x.whl"),
        ("git+https://bob:SE@CRET@host/r.git@v1", "git+https://host/r.git@v1"),
        ("https://bob:SE/CRET@host/x", "https://host/x"),
        ("proxy=bob:SECRET@proxy.example:3128", "proxy=proxy.example:3128"),
        ("cannot fetch https://host/x?token=SECRET: 404", "cannot fetch https://host/x: 404"),
        ('curl "https://host/x?SECRET" -o x', 'curl "https://host/x" -o x'),
        ("with url: /x.tgz?sig=SECRET (Caused by", "with url: /x.tgz (Caused by"),
        ("https://host/x#sha256=ab&token=SECRET", "https://host/x#sha256=ab"),
    ],
)
def test_an_address_loses_its_secret(text, shown):
    assert without_secrets(text) == shown


@pytest.mark.parametrize(
    "address",
    [
        "https://host:8080/r.git@v1#subdirectory=a&egg=b",
        "http://[::1]:80/r.git@v1",
        "git@host.example:group/r.git",
        "https://host/packages/ab/cd/0b54f79df85912504de0b14aec7971e3f964491af1812d83447005807513/a",
        "https://host/IntelLabs/Mask2Former3DPanopticSeg/Meta-Llama-3.1-8B-Instruct/a.zip",
    ],
)
def test_an_address_without_a_secret_stays(address):
    assert without_secrets(address) == lock_address(address) == address


@pytest.mark.parametrize("path", ["Zq7XWb2KpLmAe0Tu", "t/ab-0b54f79d-f859-4250-8de0-b14aec7971e3"])
def test_a_token_in_a_path_becomes_a_digest(path):
    locked = lock_address(address := f"https://host/{path}/lab/a.whl")
    assert path[-12:] not in locked
    assert locked == without_secrets(address) == lock_address(locked)
    assert locked != lock_address(address.replace("7", "8"))


def test_a_locked_address_tells_queries_apart_and_keeps_the_ssh_user():
    first, second = (lock_address(f"http://SECRET@host/x?v={n}&key=SECRET") for n in "12")
    assert first != second
    assert "SECRET" not in first
    assert lock_address(first) == first
    assert lock_address("git+ssh://git@host/r.git@v1") == "git+ssh://git@host/r.git@v1"


def test_nothing_that_is_bundled_counts_as_a_secret():
    for path in (CHECKOUT / "recipes").rglob("*"):
        if path.suffix == ".toml":
            fields = Document.read(path).fields
            assert public(fields) == fields, path
        elif path.suffix in (".py", ".sh", ".c", ".cpp"):
            assert public(path.read_text()) == path.read_text(), path


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TOKENIZERS_PARALLELISM", "false"),
        ("HF_TOKEN", "$HF_TOKEN"),
        ("LICENSE_KEY", "/apps/vendor/2024/licence.key"),
        ("CFLAGS", "-march=armv8.2-a+sve -mavx512vpopcntdq"),
        ("ORIGIN", "git+ssh://git@host.example/r.git"),
        ("INDEX", "https://${USER}:${TOKEN}@host.example/simple"),
    ],
)
def test_a_plain_value_travels(name, value):
    assert public({"env": {name: value}}) == {"env": {name: value}}


def test_a_key_follows_a_secret_without_holding_it():
    first, second = (fingerprinted({"env": [["API_TOKEN", f"hunter{n}"]]}) for n in "12")
    assert first != second
    assert "hunter" not in str(first)


def test_a_secret_that_comes_in_two_blocks_is_masked(tmp_path):
    remember_secrets({"TOKEN": "k9Xw2Lq7Zr"})
    with masking(tmp_path / "log") as write:
        for block in (b"a k9Xw", b"2Lq7Zr \xff k9"):
            write(block)
    assert (tmp_path / "log").read_bytes() == b"a <withheld> \xff k9"


def test_activate_is_refused_a_secret(project):
    project.script("p", 'touch "$PREFIX/a"', top='activate.HF_TOKEN = "k9Xw2Lq7Zr"')
    assert "would put a secret, HF_TOKEN" in project.forge("build", "p", status=None).stderr
    assert not (project.root / "install/p/activate").exists()


@pytest.mark.parametrize("where", ["env", "keep_env", "args"])
def test_an_installed_file_that_holds_a_secret_is_closed(project, where):
    install = 'echo "built with ${API_TOKEN-} $*" > "$PREFIX/record"; echo a > "$PREFIX/other"'
    rest = 'args = ["--db-password=s3cr3tw0rd"]' if where == "args" else ""
    project.script("pkg", install, rest=rest)
    settings = {"env": "env.API_TOKEN=s3cr3tw0rd", "keep_env": 'keep_env=["API_TOKEN"]'}
    args = [f"--set={settings[where]}"] if where in settings else []
    done = project.forge("build", "pkg", *args, env={"API_TOKEN": "s3cr3tw0rd"})
    prefix = project.root / "install/pkg"
    assert not (prefix / "record").stat().st_mode & 0o077
    assert (prefix / "other").stat().st_mode & 0o004
    assert "record holds a secret" in done.stderr


def test_a_patch_with_a_secret_is_not_carried(project):
    patch = "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-old\n+API_TOKEN=s3cr3tw0rd\n"
    project.write("patches/pkg/login.patch", patch)
    top = 'patches = ["login.patch"]'
    project.script("pkg", 'wc -l f > "$PREFIX/n"', top=top, files={"f": "old\n"})
    files = (path for path in project.build("pkg").rglob("*") if path.is_file())
    assert not [path for path in files if b"s3cr3t" in path.read_bytes()]
