"""Copying, packing and publishing a prefix."""

import os
import re
import shutil
import signal
import stat
import subprocess
import sys
import tarfile

import pytest
from support import samples
from support.project import STAND_INS, need, need_namespaces, run, sha256, snapshot

LMOD = "/usr/share/lmod/lmod"


@pytest.fixture
def prefix(project):
    samples.greet(project, top='activate = { DATA = "$PREFIX/[a] $b", THREADS.default = "4" }')
    samples.hello(project)
    return project.build("hello")


def many_files(project, text, count=40):
    install = f'cd "$PREFIX"; mkdir -p d; for n in $(seq {count}); do echo {text} $n > d/$n; done'
    project.script("many", install)
    return project.build("many")


def without_records(root):
    return {name: what for name, what in snapshot(root).items() if ".forgebuild" not in name}


@pytest.mark.slow
def test_a_failure_at_any_write_leaves_a_whole_tree_and_the_same_command_finishes(project):
    project.forge("copy", many_files(project, "old", 3), "first")
    new = many_files(project, "new", 3)
    old_tree, ordinary = without_records(project.root / "first"), project.command

    def copy_with_room(room, status):
        shutil.rmtree(project.root / "copy", ignore_errors=True)
        run("cp", "-a", "first", "copy", cwd=project.root)
        project.command = [sys.executable, STAND_INS / "full_disk.py", str(room)]
        done = project.forge("copy", new, "copy", status=status)
        project.command = ordinary
        return done

    for room in range(1, int(copy_with_room(10**6, 0).stdout.split()[-1]) + 1):
        assert "No space left" in copy_with_room(room, 1).stderr
        if not (project.root / "copy/.forgebuild/pending.json").exists():
            assert without_records(project.root / "copy") == old_tree
        assert "in the way" not in project.forge("copy", new, "copy").stderr
        assert snapshot(project.root / "copy") == snapshot(new)


def test_a_killed_copy_continues_with_what_had_arrived(project):
    source = many_files(project, "text", 3000)
    arrived = project.root / "copy/.forgebuild/incoming/d"
    with project.running("copy", source, "copy") as child:
        while not (arrived.exists() and len(os.listdir(arrived)) > 20):
            assert child.poll() is None
        child.send_signal(signal.SIGKILL)
    assert "incomplete" in project.forge("verify", "copy", status=2).stderr
    assert "in 3004 files" not in project.forge("copy", source, "copy").stderr
    assert snapshot(project.root / "copy") == snapshot(source)


def test_too_little_room_is_said_first_and_the_earlier_copy_stays(project):
    need_namespaces()
    small = project.root / "small"
    many_files(project, "old").rename(small)
    project.script("many", 'head -c 3000000 /dev/zero > "$PREFIX/big"')
    large = project.build("many")
    (project.root / "disk").mkdir()
    forge = " ".join(project.command)
    script = f"""
        mount -t tmpfs -o size=1m none disk
        {forge} copy small disk/copy
        ! {forge} copy {large} disk/copy 2>&1
        {forge} verify --files-only disk/copy
    """
    printed = run("unshare", "-rm", "bash", "-ec", script, cwd=project.root, env=project.env)
    assert "do not fit" in printed
    assert "all 44 are as they were built" in printed


def test_copying_again_writes_only_what_changed_and_mends_damage(project):
    source = many_files(project, "text")
    project.forge("copy", source, "copy")
    before = {path: path.stat().st_ino for path in (project.root / "copy/d").iterdir()}
    assert "up to date" in project.forge("copy", source, "copy").stderr
    victim = project.root / "copy/d/7"
    status = victim.stat()
    victim.write_text("TEXT 7\n")
    os.utime(victim, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert "in 1 files" in project.forge("copy", source, "copy").stderr
    assert victim.read_text() == "text 7\n"
    assert [path for path, inode in before.items() if path.stat().st_ino != inode] == [victim]


def test_damage_in_the_source_is_refused_and_an_edit_travels_twice(project):
    source = many_files(project, "text")
    (source / "d/7").write_text("TEXT 7\n")
    os.utime(source / "d/7", (0, 0))
    for command in (("copy", source, "copy"), ("pack", source, "-o", "a.tar")):
        assert "d/7 is damaged" in project.forge(*command, status=1).stderr
    (source / "d/7").touch()
    (source / "d/8").unlink()
    assert "changed since it was built" in project.forge("copy", source, "copy").stderr
    project.forge("pack", "copy", "-o", "a.tar")
    project.forge("copy", "a.tar", "third")
    assert without_records(project.root / "third") == without_records(source)


def test_a_file_that_came_from_another_source_is_the_users_own(project, prefix):
    project.forge("copy", prefix, "first")
    project.write("first/results", "the only one")
    project.forge("copy", "first", "second")
    project.forge("copy", prefix, "second")
    assert (project.root / "second/results").read_text() == "the only one"


def test_what_is_in_a_private_folder_stays_private(project, prefix):
    project.write("install/hello/keys/mine", "secret").parent.chmod(0o700)
    project.forge("copy", prefix, "copy")
    assert stat.S_IMODE((project.root / "copy/keys/mine").stat().st_mode) == 0o600
    assert "keys/mine" in project.forge("publish", "copy", "site", status=2).stderr
    project.write("copy/keys/mine", "edited")
    assert project.json("verify", "copy", "--files-only")["added"] == ["keys/mine"]


def test_many_processes_do_the_work_once(project):
    source = many_files(project, "text", 500)
    argv = [*project.command, "copy", source, project.root / "copy"]
    children = [subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) for _ in range(4)]
    said = [child.communicate()[1] for child in children]
    assert [child.returncode for child in children] == [0] * 4
    assert sum("copied and verified" in text for text in said) == 1
    assert snapshot(project.root / "copy") == snapshot(source)


def test_modes_follow_the_umask_and_the_group_the_setgid_bit(project, prefix):
    group = 4242 if os.getuid() == 0 else os.getgroups()[-1]
    (shared := project.root / "team").mkdir()
    os.chown(shared, -1, group)
    shared.chmod(0o2775)
    run(*project.command, "copy", prefix, shared / "copy", env=project.env, umask=0o007)
    found = {name: (shared / "copy" / name).stat() for name in ("bin", "bin/hello", "activate")}
    assert [stat.S_IMODE(status.st_mode) for status in found.values()] == [0o2770, 0o770, 0o660]
    assert {status.st_gid for status in found.values()} == {group}


@pytest.mark.slow
def test_what_the_user_installed_with_pip_travels_and_moves(python_project):
    project = python_project
    samples.python_package(project)
    home = project.move_away(project.build(project.stack("pip", "setuptools", "wheel")), "a b")
    install = ("install", "--no-index", "--no-build-isolation", project.root / "src/adder")
    run(home / "bin/python3", "-m", "pip", *install)
    assert [
        t["file"] for t in project.json("audit", home, status=1)["traces"] if t["breaks_a_copy"]
    ] == ["bin/adder"]
    home = project.move_away(home, "moved by hand")
    project.forge("copy", home, "copy")
    shutil.rmtree(home)
    moved = project.move_away(project.root / "copy")
    assert run(moved / "bin/adder") == "42"
    assert "bin/adder" in project.json("verify", moved, "--files-only")["added"]
    project.forge("audit", moved)


@pytest.mark.parametrize("name", ["results.tar.gz", "data.squashfs"])
def test_a_pack_replaces_only_a_pack(project, prefix, name):
    if name.endswith(".squashfs"):
        need("mksquashfs")
    project.write(name, "mine")
    for _ in range(2):
        project.forge("pack", prefix, "-o", name)
    assert [path.read_text() for path in project.root.glob(f"{name}.saved-*")] == ["mine"]


@pytest.mark.parametrize("suffix", [".tar", ".tar.gz", ".tar.zst", ".squashfs"])
def test_a_pack_is_reproducible_and_gives_an_equal_copy(project, prefix, suffix):
    need("mksquashfs" if suffix == ".squashfs" else "zstd")
    project.forge("pack", prefix, "-o", first := project.root / f"a{suffix}")
    run("cp", "-r", prefix, project.root / "other times")
    project.forge("pack", "other times", "-o", second := project.root / f"b{suffix}")
    assert sha256(first) == sha256(second)
    project.forge("copy", first, "copy")
    assert snapshot(project.root / "copy") == snapshot(prefix)
    assert "up to date" in project.forge("copy", first, "copy").stderr
    if "tar" in suffix:
        run("tar", "-xf", first, cwd=project.root)
        assert snapshot(project.root / "hello") == snapshot(prefix)
        first.write_bytes(first.read_bytes()[: first.stat().st_size // 2])
        assert "damaged" in project.forge("copy", first, "half", status=1).stderr


def test_a_pack_cannot_write_outside_its_destination(project, prefix):
    manifest = prefix / ".forgebuild/manifest.json"
    manifest.write_text(manifest.read_text().replace('"bin/hello"', '"../../../escaped"'))
    with tarfile.open(project.root / "bad.tar", "w") as tar:
        tar.add(manifest, "top/.forgebuild/manifest.json")
        tar.add(prefix / "bin/hello", "top/../../../escaped")
    assert "outside the tree" in project.forge("copy", "bad.tar", "a/b/copy", status=2).stderr
    assert list(project.root.rglob("escaped")) == []


@pytest.mark.slow
def test_an_apptainer_image_holds_what_its_programs_need(project, prefix):
    need("apptainer")
    need_namespaces()
    project.forge("pack", prefix, "-o", "hello.sif")
    project.forge("copy", "hello.sif", "copy")
    assert without_records(project.root / "copy") == without_records(prefix)
    offset = re.search(
        r"(\d+)-\d+ *\|FS", run("apptainer", "sif", "list", project.root / "hello.sif")
    )
    run("unsquashfs", "-offset", offset[1], "-d", "system", "hello.sif", cwd=project.root)
    inside = ". /.singularity.d/env/90-forgebuild.sh; hello"
    enter = 'mkdir -p system/proc; mount --rbind /proc system/proc; chroot system /bin/sh -c "$0"'
    assert run("unshare", "-rm", "sh", "-ec", enter, inside, cwd=project.root) == "Hello"


@pytest.mark.slow
def test_an_image_is_made_on_a_host_that_keeps_its_certificates_elsewhere(project, prefix):
    need("apptainer")
    need_namespaces()
    hidden = 'mount -t tmpfs none /etc/ssl; exec "$@"'
    project.command = ["unshare", "-rm", "sh", "-ec", hidden, "-", *project.command]
    project.forge("pack", prefix, "-o", "hello.sif")
    assert "FS" in run("apptainer", "sif", "list", project.root / "hello.sif")


@pytest.mark.slow
def test_an_image_that_would_lack_a_library_is_refused(project):
    need("apptainer")
    library = project.root / "host/libgone.so"
    run("gcc", "-shared", "-o", library, project.write("host/gone.c", "int gone;"))
    flags = f"-L{library.parent} -Wl,-rpath,{library.parent},--no-as-needed -lgone"
    samples.program(project, "p", "extern int gone; int main(void) { return gone; }", flags=flags)
    prefix = project.build("p")
    library.unlink()
    assert "needs libgone.so" in project.forge("pack", prefix, "-o", "p.sif", status=1).stderr
    assert not (project.root / "p.sif").exists()


def with_lmod(project, folder, script):
    need(f"{LMOD}/libexec/lmod")
    start = f'source {LMOD}/init/bash; module use "$0"; '
    return run("bash", "-ec", start + script, folder, env={"HOME": project.root}).splitlines()


@pytest.mark.parametrize("language", ["lua", "tcl"])
def test_lmod_loads_the_module_of_a_moved_copy(project, prefix, language):
    moved = project.move_away(prefix, "moved")
    if language == "tcl":
        (moved / "modulefiles/hello.lua").unlink()
    show = 'echo "${DATA-} ${THREADS-}"'
    script = f"module load hello; hello; {show}; module unload hello; {show}"
    script += f"; export THREADS=9; module load hello; module unload hello; {show}"
    printed = with_lmod(project, moved / "modulefiles", script)
    assert printed == ["Hello", f"{moved}/[a] $b 4", " ", " 9"]
    if language == "lua":  # Lmod can load from such a path, although it cannot unload.
        spaced = project.move_away(moved) / "modulefiles"
        assert with_lmod(project, spaced, "module load hello; hello") == ["Hello"]


def test_environment_modules_loads_the_module_of_a_moved_copy_and_of_a_published_one(
    project, prefix
):
    need("modulecmd.tcl")
    project.forge("publish", prefix, "site", "--version", "1")
    moved = project.move_away(prefix)
    script = f"""
        module() {{ eval "$({shutil.which("modulecmd.tcl")} bash "$@")"; }}
        module use "$0"
        module load hello; hello; echo "$DATA $THREADS"
        module unload hello; echo "${{DATA-unset}} ${{THREADS-unset}}"
        export THREADS=9; module load hello; module unload hello; echo $THREADS
    """
    site = project.root / "site"
    for root, tree in ((moved, moved), (site, site / "hello/1")):
        printed = run("bash", "-ec", script, root / "modulefiles", env={"HOME": project.root})
        assert printed.splitlines() == ["Hello", f"{tree}/[a] $b 4", "unset unset", "9"]


def test_published_versions_stay_as_they_are_and_the_default_switches(project, prefix):
    site = project.root / "site"

    def publish(*args):
        printed = run(
            *project.command, "publish", prefix, site, *args, env=project.env, umask=0o077
        )
        return site / "hello" / printed.rpartition("/")[2]

    def greeting():
        return with_lmod(project, site / "modulefiles", "module load hello; hello")

    first = publish()
    before = snapshot(first)
    assert publish() == first
    modes = {stat.S_IMODE(mode) for mode, _ in before.values() if not stat.S_ISLNK(mode)}
    assert modes == {0o444, 0o555}
    assert all(path.stat().st_mode & 0o004 for path in site.rglob("*"))
    project.edit("src/greet/greet.c", "Hello", "Newer")
    project.build("hello")
    publish("--version", "9999")
    assert greeting() == ["Hello"]
    publish("--version", "9999", "--default")
    assert greeting() == ["Newer"] == [run(site / "hello/default/bin/hello")]
    refused = project.forge("publish", prefix, site, "--version", first.name, status=2)
    assert "already published" in refused.stderr
    assert "read-only" in project.forge("copy", prefix, first, status=2).stderr
    assert snapshot(first) == before
    project.forge("copy", first, "mine")
    assert (project.root / "mine/bin/hello").stat().st_mode & stat.S_IWUSR


def test_what_a_stage_installs_closed_stays_closed_or_the_command_refuses(project):
    install = 'cp key "$PREFIX"; cd "$PREFIX"; mkdir -m 750 team; echo a | tee team/a open'
    project.script("pkg", install, files={"key": "a"})
    (project.root / "src/pkg/key").chmod(0o600)
    prefix = project.build("pkg")
    project.forge("pack", prefix, "-o", pack := project.root / "a.tar")
    project.forge("copy", pack, copy := project.root / "copy")
    for root in (prefix, copy, *project.home.glob("store/outputs/*/files")):
        modes = [stat.S_IMODE((root / name).stat().st_mode) for name in ("key", "team/a", "open")]
        assert modes == [0o600, 0o640, 0o644]
    assert stat.S_IMODE(pack.stat().st_mode) == 0o600
    project.forge("verify", "--files-only", copy)
    for command in (("publish", prefix, "site"), ("push", "pkg", "--remote", "./remote")):
        assert "closed to others" in project.forge(*command, status=2).stderr


@pytest.mark.parametrize("name", ["pkg/1", "pkg/1.lua", "pkg", "pkg/default"])
def test_a_sites_own_modulefile_is_neither_taken_for_ours_nor_replaced(project, name):
    samples.note(project, "pkg")
    project.write(f"site/modulefiles/{name}", "#%Module\n")
    before = snapshot(project.root / "site")
    publish = ("publish", project.build("pkg"), "site", "--version", "1", "--default")
    assert "not written by forgebuild" in project.forge(*publish, status=2).stderr
    project.forge("withdraw", "site", "pkg/1", status=2)
    assert snapshot(project.root / "site") == before


def test_publish_and_withdraw_leave_what_the_site_has_made(project):
    samples.note(project, "pkg")
    modules = project.write("site/modulefiles/pkg/0.9", "#%Module\n").parent
    project.forge("publish", project.build("pkg"), "site", "--version", "1")
    assert sorted(os.listdir(modules)) == ["0.9", "1"]  # The site's users keep their default.
    for path in (modules / "1", tree := project.root / "site/pkg/1"):
        path.chmod(0o755)
    (modules / "1").write_text(edited := (modules / "1").read_text() + "setenv SITE yes\n")
    (tree / "licence").touch()
    refused = project.forge("withdraw", "site", "pkg/1", "--delete", status=2)
    assert "licence was added" in refused.stderr
    project.forge("withdraw", "site", "pkg/1")
    assert os.listdir(modules) == ["0.9"]
    assert (project.root / "site/pkg/modulefile-1.saved-1").read_text() == edited
