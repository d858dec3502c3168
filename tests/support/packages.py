"""A tiny package index, with a PEP 517 back end of its own so that no test needs a network."""

import io
import json
import platform
import tarfile
import zipfile

from support.project import sha256

# It builds the modules and C files of a folder. `build.json` there says what else to do.
BACKEND = """
import glob, json, os, re, subprocess, zipfile
job = json.load(open("build.json"))

def get_requires_for_build_wheel(config_settings=None):
    return job.get("also", [])

def build_wheel(folder, config_settings=None, metadata_directory=None):
    told = {name: __import__(name).V for name in job.get("imports", [])}
    name, version = job["name"], job.get("version")
    version = eval(job["version_is"]) if "version_is" in job else version or "1.0"
    info = f"{name}-{version}.dist-info"
    more = f"\\nBUILT = {told}\\nSET = {config_settings}"
    files = {f"{name}.py": open(f"{name}.py").read() + more}
    files.update(job.get("also_installs", {}))
    for source in glob.glob("*.c"):
        subprocess.check_call(f"$CC $CFLAGS -shared {source} $LDFLAGS -o x.so", shell=True)
        files[f"_{name}.so"] = open("x.so", "rb").read()
    about = f"Metadata-Version: 2.1\\nName: {name}\\nVersion: {version}\\n"
    files[f"{info}/METADATA"] = about + "".join(f"Requires-Dist: {r}\\n" for r in job["requires"])
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n"
    files[f"{info}/RECORD"] = ""
    file = f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(folder, file), "w") as wheel:
        for path, data in files.items():
            wheel.writestr(zipfile.ZipInfo(path), data)
    return file
"""
FROM_TAG = "subprocess.check_output(['git', 'describe', '--tags', '--abbrev=0']).decode()[1:-1]"
NATIVE = f"py3-none-manylinux1_{platform.machine()}.manylinux2014_{platform.machine()}"


class Index:
    """A folder of files, which is all that the project's pip configuration names."""

    def __init__(self, project):
        self.project, self.folder = project, project.root / "index"
        self.folder.mkdir()
        project.env = {k: v for k, v in project.env.items() if not k.startswith("PIP_")}
        project.env |= {"PIP_CONFIG_FILE": "/dev/null", "PIP_NO_INDEX": "1"}
        project.env["PIP_FIND_LINKS"] = str(self.folder)
        project.edit("recipes/python.toml", '"1.0"', f'"{platform.python_version()}"')
        self.wheel("backend", "1.0", text=BACKEND)

    def wheel(self, name, version, *requires, tag="py3-none-any", text="", about="", **more):
        """`more` may give another `folder` to put it in, and further `files` to hold."""
        folder = more.get("folder")
        path, info = (folder or self.folder) / f"{name}-{version}-{tag}.whl", f"{name}-{version}"
        about = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{about}"
        with zipfile.ZipFile(path, "w") as wheel:
            wheel.writestr(f"{name}.py", f"V = {version!r}\n{text}")
            for file, content in more.get("files", {}).items():
                wheel.writestr(file, content)
            lines = "".join(f"Requires-Dist: {each}\n" for each in requires)
            wheel.writestr(f"{info}.dist-info/METADATA", about + lines)
            wheel.writestr(f"{info}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{info}.dist-info/RECORD", "")
        return sha256(path)

    def sdist(self, name, number="1.0", **keywords):
        with tarfile.open(self.folder / f"{name}-{number}.tar.gz", "w:gz") as tar:
            for file, text in source_files(name, number=number, **keywords).items():
                member = tarfile.TarInfo(f"{name}-{number}/{file}")
                member.size = len(text.encode())
                tar.addfile(member, io.BytesIO(text.encode()))

    def local(self, name, **keywords):
        for file, text in source_files(name, **keywords).items():
            self.project.write(f"{name}/{file}", text)

    def stack(self, *lines, stages=(), rest=""):
        return self.project.stack(*stages, rest=f"pip = {json.dumps(lines)}\n{rest}")

    def locked(self):
        lock = json.loads((self.project.root / "forge.lock").read_text())
        (resolution,) = lock["pip"]["demo"].values()
        return {package["name"]: package["version"] for package in resolution["packages"]}

    def fetch(self, *lines, status=0, **keywords):
        return self.project.forge("fetch", self.stack(*lines, **keywords), status=status).stderr


def source_files(name, tools=(), requires=(), files=None, is_dynamic=False, number="1.0", **job):
    """If `is_dynamic`, only the back end knows the version. `version_is` is code that gives it."""
    system = f'requires = {json.dumps(["backend", *tools])}\nbuild-backend = "backend"'
    version = 'dynamic = ["version"]' if is_dynamic else f'version = "{number}"'
    about = f'name = "{name}"\n{version}\ndependencies = {json.dumps(requires)}'
    job = {"name": name, "version": number, "requires": job.pop("really_requires", requires), **job}
    return {
        "pyproject.toml": f"[build-system]\n{system}\n[project]\n{about}\n",
        "build.json": json.dumps(job),
        f"{name}.py": "V = '1.0'\n",
        **(files or {}),
    }
