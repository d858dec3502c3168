import pytest

from forgebuild.system.secrets import lock_address, without_secrets


@pytest.mark.parametrize(
    ("text", "public"),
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
def test_an_address_loses_its_secret(text, public):
    assert without_secrets(text) == public


@pytest.mark.parametrize(
    "address",
    [
        "https://host:8080/r.git@v1#subdirectory=a&egg=b",
        "http://[::1]:80/r.git@v1",
        "git@host.example:group/r.git",
    ],
)
def test_an_address_without_a_secret_stays(address):
    assert without_secrets(address) == lock_address(address) == address


def test_a_locked_address_tells_queries_apart_and_keeps_the_ssh_user():
    first, second = (lock_address(f"http://SECRET@host/x?v={n}&key=SECRET") for n in "12")
    assert first != second
    assert "SECRET" not in first
    assert lock_address(first) == first
    assert lock_address("git+ssh://git@host/r.git@v1") == "git+ssh://git@host/r.git@v1"
