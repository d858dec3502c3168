"""Bad input exits 2 before anything is built, naming the file, the cause and the next move."""

import pytest
from support import samples

SCRIPT = '[build]\nsystem = "script"\n'
SHA = "0" * 64


def refused(project, *args):
    done = project.forge("build", *args, status=2)
    assert not project.home.exists()
    assert not (project.root / "install").exists()
    assert done.stdout == ""
    return done.stderr


@pytest.mark.parametrize(
    ("top", "body", "said"),
    [
        ('depend = ["x"]', SCRIPT, ["bad.toml:3", "unknown key 'depend'", "'depends'"]),
        ("", SCRIPT + "arg = []", ["bad.toml:6", "'arg' in [build]", "'args'"]),
        ("", '[build]\nsystem = "cmak"', ["bad.toml:5", "'cmak'", "'cmake'"]),
        ("", SCRIPT + 'args = "-x"', ["bad.toml:6", "build.args", "a list"]),
        ("", SCRIPT + '[[check]]\nrun = "true"\nexcept = "x"', ["bad.toml:8", "'expect'"]),
        ("", SCRIPT + '[[check]]\nexpect = "x"', ["'run' is missing"]),
        ("", SCRIPT + '[[check]]\nrun = "true"\nfiles = ["a.py"]', ["'a.py' is missing"]),
        ("", SCRIPT + '[versions."2"]\npatch = []', ["bad.toml:7", "'patches'"]),
        ("", SCRIPT + '[[when]]\nif = { archs = "x" }', ["bad.toml:7", "'arch'"]),
        ("", SCRIPT + "[[when]]\nif = { options = { x = true } }", ["no option 'x'"]),
        ("", SCRIPT + '[[when]]\nif = { version = "9" }', ["unknown version '9'"]),
        ("", SCRIPT + '[[requires]]\nname = "x"\nhint = "y"', ["has no probe"]),
        ("", SCRIPT + 'env = { "A B" = "c" }', ["build.env", "a shell variable's name"]),
        ("", SCRIPT + 'dir = "../out"', ["build.dir", "a relative path"]),
        ("", "[build\n", ["not valid TOML", "line 4"]),
        ("license\u00a0= 'MIT'", SCRIPT, ["line 3", "no-break space"]),
        ("", "", ["'system' is missing"]),
        ("format = 2", SCRIPT, ["format 2", "Upgrade"]),
        ('patches = ["nope.patch"]', SCRIPT, ["'nope.patch' is missing", "patches/bad"]),
        ('depends = ["zlb"]', SCRIPT, ["no recipe named 'zlb'", "'zlib'"]),
        ('depends = ["zlib@0.1"]', SCRIPT, ["no version '0.1'", "1.2.13"]),
        ('depends = ["bad"]', SCRIPT, ["cycle: bad -> bad"]),
        ('source.url = "file:///x.tar"', SCRIPT, ["no sha256"]),
        ('source = { url = "file:///x.tar", sha256 = "abc" }', SCRIPT, ["64 hexadecimal"]),
        (f'source = {{ url = "x.tar", sha256 = "{SHA}" }}', SCRIPT, ["not a URL"]),
        ('source = { git = "x", ref = "y", path = "." }', SCRIPT, ["exactly one kind"]),
        ('source.git = "x"', SCRIPT, ["both git and ref"]),
        ('source.path = "nowhere"', SCRIPT, ["nowhere is missing"]),
    ],
)
def test_a_bad_recipe(project, top, body, said):
    samples.note(project, "good")
    project.recipe("bad", body, top=top)
    message = refused(project, project.stack("good", "bad"))
    for text in ["recipes/bad.toml", *said]:
        assert text in message


@pytest.mark.parametrize(
    ("rest", "said"),
    [
        ('profil = "native"', ["stack.toml:3", "'profile'"]),
        ('profile = "nativ"', ["no profile named 'nativ'", "'native'"]),
        ('extends = "stack.toml"', ["cycle"]),
        ('extends = "gone.toml"', ["gone.toml is missing"]),
        ('from_host = ["good"]', ["cannot be taken from the host"]),
        ('pip = ["--upgrade"]', ["cannot take"]),
        ('pip = ["./gone"]', ["gone is missing"]),
        ('[recipe.god]\nversion = "1.0"', ["[recipe.god] matches no stage", "'good'"]),
        ('[recipe.good]\nextra_patches = ["x.patch"]', ["'x.patch' is missing"]),
        ("[recipe.good]\noptions = { lod = true }", ["no option 'lod'", "'loud'"]),
        ('[recipe.good]\noptions = { loud = "yes" }', ["cannot be 'yes'", "false"]),
    ],
)
def test_a_bad_stack(project, rest, said):
    samples.note(project, "good", top="options.loud = false")
    message = refused(project, project.stack("good", rest=rest))
    for text in ["stack.toml", *said]:
        assert text in message


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["startr"], "'starter'"),
        (["gone.toml"], "gone.toml: No such file"),
        (["good", "--set", "compiler.ccc=gcc"], "'cc'"),
        (["good", "--set", "compiler"], "KEY=VALUE"),
        (["good", "--set", "compiler.family=clang", "--set", "compiler.cc=gcc"], "is gcc"),
        (["good", "--until", "god"], "'good'"),
        (["good", "--rebuild", "god"], "'good'"),
        (["good", "--time-limit", "soon"], "not a duration"),
        (["good", "--prefix", "recipes"], "not a forgebuild prefix"),
        (["good", "--prefix", "recipes/good.toml/below"], "not a folder"),
        (["good", "--prefix", "~no-such-user/x"], "no such user"),
        (["good", "--prefix", "state/inside"], "overlap"),
    ],
)
def test_a_bad_command_line(project, args, said):
    samples.note(project, "good")
    assert said in refused(project, *args)


def test_a_cycle_is_spelt_out(project):
    samples.note(project, "a", top='depends = ["b"]')
    samples.note(project, "b", top='build_depends = ["c"]')
    samples.note(project, "c", top='depends = ["a"]')
    assert "recipes/c.toml: dependency cycle: a -> b -> c -> a" in refused(project, "a")


def test_two_versions_of_one_recipe_name_both_files(project):
    samples.note(project, "lib", top='versions."2.0" = {}')
    samples.note(project, "app", top='depends = ["lib@2.0"]')
    message = refused(project, project.stack("lib@1.0", "app"))
    assert "app.toml: needs lib@2.0" in message
    assert "stack.toml chooses lib@1.0" in message


def test_a_state_folder_that_make_could_not_use(project):
    samples.note(project, "good")
    project.home = project.root / "two words"
    project.env["FORGEBUILD_HOME"] = str(project.home)
    assert "FORGEBUILD_HOME" in refused(project, "good")


def test_a_state_folder_from_a_later_release_is_left_alone(project):
    samples.note(project, "good")
    project.write("state/home.json", '{"format": 2}')
    assert "Upgrade" in project.forge("build", "good", status=2).stderr
    assert [path.name for path in project.home.iterdir()] == ["home.json"]


def test_a_file_saved_on_windows_is_read(project):
    recipe = samples.note(project, "good")
    recipe.write_bytes(b"\xef\xbb\xbf" + recipe.read_bytes().replace(b"\n", b"\r\n"))
    assert (project.build("good") / "share/good").read_text() == "text\n"


def test_all_of_a_files_mistakes_come_at_once_each_with_its_line(project):
    text = """
        name = "bad"
        version = 3.10
        depends = "zlib"
        [build]
        sytem = "cmake"
        [[check]]
        run = "true"
        [[check]]
        run = "true"
        Expect = "x"
        [[when]]
        if = { optimize = "fats" }
    """
    project.write("recipes/bad.toml", text)
    errors = refused(project, "bad").split("error: ")[1:]
    expected = (
        (2, "3.10 is 3.1"),
        (3, "[square"),
        (5, "'system'"),
        (10, "'expect'"),
        (12, "'fast'"),
    )
    for error, (line, hint) in zip(errors, expected, strict=True):
        assert f"bad.toml:{line}:" in error
        assert hint in error


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("#" * 2_000_000, "larger than 1 MiB"),
        (f"a = {'[' * 100_000}", "nested more than 32"),
        (f"a = {'[' * 40}{']' * 40}", "nested more than 32"),
        (f"{'a.' * 100_000}a = 1", "nested more than 32"),
        (f"a = {'9' * 10_000}", "error: "),
        ("version = 1.2.3", "Put the version in quotes"),
        ('path = "C:\\Users"', "backslash"),
    ],
    ids=["large", "open", "deep", "dotted", "digits", "version", "backslash"],
)
def test_an_outlandish_file_is_refused_in_a_few_lines(project, text, said):
    message = refused(project, project.write("stack.toml", text))
    assert said in message
    assert len(message) < 1000


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_give_the_same_key_under_any_locale(project, encoding):
    diff = "Für 日本\n--- a/file\n+++ b/file\n@@ -1 +1 @@\n-old\n+néw\n"
    files = [
        project.write("patches/pkg/ü.patch", diff),
        project.script(
            "pkg", 'cp file "$PREFIX/é"', top='patches = ["ü.patch"]', files={"file": "old\n"}
        ),
        project.root / project.stack("pkg"),
    ]
    clean = project.stages("plan", "stack.toml")["pkg"]["key"]
    for file in files:
        file.write_bytes(file.read_text().replace("\n", "\r\n").encode(encoding))
    plain = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert (project.build("stack.toml", env=plain) / "é").read_text() == "néw\n"
    assert project.stages("plan", "stack.toml")["pkg"]["key"] == clean


@pytest.mark.parametrize(
    ("keywords", "argument", "said"),
    [
        ({}, "recipes/pkg.toml", "is a recipe"),
        ({"rest": 'depends = ["zlib"]'}, "pkg", "belongs at the top"),
        ({"top": 'activate.PATH = "$PREFIX/sbin:$PATH"'}, "pkg", "prepend"),
    ],
)
def test_a_newcomers_slip_is_named(project, keywords, argument, said):
    samples.note(project, "pkg", **keywords)
    assert said in refused(project, argument)


def test_list_names_a_faulty_file_and_shows_the_rest(project):
    project.write("recipes/draft.toml", 'name = "draft"\nversoin = "1"\n')
    project.write("recipes/stacks/half.toml", "stages = [")
    done = project.forge("list", "all")
    assert "draft.toml:2" in done.stderr
    assert "half.toml" in done.stderr
    assert "starter" in done.stdout
    assert "draft" not in done.stdout
