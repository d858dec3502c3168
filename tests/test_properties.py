"""Seeded properties of the parsers and rewriters that we wrote."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import tomli
import tomlkit
from hypothesis import given, settings
from hypothesis import strategies as st
from support.project import CHECKOUT, need

from forgebuild.plan.rules import holds
from forgebuild.prefix.activation.scripts import activate_script
from forgebuild.prefix.relocate.place import Place
from forgebuild.prefix.relocate.tree import relocate_entry
from forgebuild.prefix.runtime import Runtime, Setting
from forgebuild.spec.document import Document
from forgebuild.spec.fields import Rule
from forgebuild.spec.recipe import Recipe
from forgebuild.system.errors import InputError
from forgebuild.system.linkage import read_linkage

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)
awkward = st.text("ab \t'\"`$\\*?#;&|<>(){}[]~!%é場", min_size=1, max_size=8)
values = st.recursive(
    st.booleans() | st.integers(-2, 2) | st.floats(0, 9) | awkward,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(awkward, inner, max_size=2),
    max_leaves=4,
)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@settings(seeded, max_examples=100)
@given(st.integers(0, 10**6), values)
def test_a_spoilt_recipe_is_accepted_or_its_mistake_named(choice, value):
    fields = tomli.loads((CHECKOUT / "recipes/onednn.toml").read_text())
    found = list(places(fields))
    holder, key = found[choice % len(found)]
    holder[key] = value
    try:
        Document("file", tomlkit.dumps(fields), fields).decode(Recipe)
    except InputError as error:
        assert error.message.partition(":")[2].partition(":")[0].isdigit()


def printed(*argv):
    return subprocess.run(argv, capture_output=True, check=True, text=True).stdout


@seeded
@given(awkward, awkward, st.sampled_from(["set", "default", "prepend"]))
def test_activate_sets_any_text_from_any_folder(folder, value, how):
    runtime = Runtime((Setting("VALUE", how, f"$PREFIX/{value}"),), os.uname().machine)
    with TemporaryDirectory() as scratch:
        (prefix := Path(scratch, folder)).mkdir()
        (prefix / "activate").write_text(activate_script(runtime))
        script = 'source "$0/activate"; printf %s "$VALUE"'
        assert printed("bash", "-euc", script, prefix) == f"{prefix}/{value}"


@seeded
@given(
    awkward,
    st.lists(st.sampled_from(["@P@/x", '"a @P@"', "'b @P@'", "c", '"\'"', "\\'"]), min_size=1),
)
def test_a_shell_script_says_of_its_copy_what_it_said_of_its_prefix(folder, words):
    with TemporaryDirectory() as scratch:
        prefix, moved = Path(scratch, "prefix"), Path(scratch, folder)
        (prefix / "bin").mkdir(parents=True)
        text = f"#!/bin/sh\nprintf '[%s]' {' '.join(words)}\n"
        (prefix / "bin/tell").write_text(text.replace("@P@", str(prefix)))
        before = printed("sh", prefix / "bin/tell")
        relocate_entry(Place(Path(scratch), prefix, "bin/tell"), {})
        prefix.rename(moved)
        assert printed("sh", moved / "bin/tell") == before.replace(str(prefix), str(moved))


@seeded
@pytest.mark.parametrize("sign", ["<", "=="])
@given(
    st.lists(st.integers(0, 12), min_size=3, max_size=3),
    st.lists(st.integers(0, 12), min_size=1, max_size=3),
)
def test_versions_compare_by_number(sign, version, bound):
    rule = Rule(any=({"x": sign + ".".join(map(str, bound))},), reason="", remedy="")
    cut = version[: len(bound)]
    assert holds(rule, {"x": ".".join(map(str, version))}) == (
        cut < bound if sign == "<" else cut == bound
    )


@settings(seeded, max_examples=200)
@given(
    st.lists(
        st.tuples(st.integers(6, 63) | st.integers(-2000, -1), st.integers(0, 255)), max_size=6
    )
)
def test_a_spoilt_program_is_read_or_passed_over(changes):
    data = bytearray(Path("/bin/true").read_bytes())
    for position, value in changes:
        data[position] = value
    with TemporaryDirectory() as scratch:
        (path := Path(scratch, "program")).write_bytes(data)
        linkage = read_linkage(path)
    assert changes or "libc.so.6" in linkage.needed


def test_the_elf_reader_agrees_with_readelf():
    need("readelf")
    for path in (Path("/bin/bash"), Path(shutil.which("git"))):
        listing, linkage = printed("readelf", "-dVW", path), read_linkage(path)
        assert list(linkage.needed) == re.findall(r"NEEDED.*\[(.*)\]", listing)
        assert list(linkage.symbol_versions) == re.findall(r"  Name: (\S+)  Flags", listing)
