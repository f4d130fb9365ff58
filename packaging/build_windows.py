"""Build the Windows download: one zip that holds Python, crabsight and the licences of all that is in it.

usage: python packaging/build_windows.py [OUT.zip] [--work FOLDER]

It runs on any system that has pip and micromamba. Python and the Visual C++ runtime come from conda-forge.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import Distribution, distributions
from pathlib import Path

MOST_MEGABYTES = 250
REPOSITORY, LAUNCHERS = Path(__file__).parents[1], Path(__file__).with_name("windows")
PYTHON = (REPOSITORY / ".python-version").read_text("ascii").strip()
WINDOWS_ONLY = ("colorama", "pywin32")  # pip judges markers by the system that it runs on, and would leave these out
# Windows 10 has its own C runtime. The rest is for compiling, or for Tk.
UNUSED = ("*.pdb", "*.lib", "ucrtbase.dll", "api-ms-win-*", "tcl*", "tk*", "_tkinter*", "idlelib", "ensurepip", "test")
UNUSED_PACKAGES = {"tk", "ucrt", "vc", "pip", "setuptools", "wheel", "packaging", "ca-certificates", "tzdata"}
UNUSED_IN_WHEELS = ("openvino/libs/*_[gn]pu_*", "openvino/libs/*.lib", "*.chm")  # models run on the CPU


def run(*command: object) -> None:
    subprocess.run([*map(str, command)], check=True)


def install_wheels(target: Path, *requirements: object) -> None:
    platform = ["--platform=win_amd64", f"--python-version={PYTHON}", "--only-binary=:all:"]
    quiet = ["-q", "--no-compile", "--no-warn-conflicts", "--root-user-action=ignore"]
    run(sys.executable, "-m", "pip", "install", *quiet, *platform, "--target", target, *requirements)
    shutil.rmtree(target / "bin", ignore_errors=True)  # scripts for this system


def copy_python(environment: Path, python: Path) -> None:
    """With every DLL beside python.exe, where Windows looks first, so that nothing depends on PATH."""
    unused = shutil.ignore_patterns(*UNUSED, "__pycache__", "site-packages")
    for name in ("Lib", "DLLs"):
        shutil.copytree(environment / name, python / name, ignore=unused)
    for path in [*environment.glob("python*.exe"), *environment.glob("*.dll"), *environment.glob("Library/bin/*.dll")]:
        if not unused("", [path.name]):
            shutil.copy(path, python)
    # Which shuts out PYTHONPATH, PYTHONHOME and the packages of any other Python on the computer.
    (python / f"python{PYTHON.replace('.', '')}._pth").write_text("Lib\nDLLs\n.\nimport site\n")


def copy_licences(environment: Path, packages: Path, folder: Path) -> None:
    listed = []
    for record in (json.loads(path.read_bytes()) for path in sorted(environment.glob("conda-meta/*.json"))):
        if record["name"] not in UNUSED_PACKAGES:
            listed.append(f"{record['name']} {record['version']}: {record['license']}")
            if (texts := Path(record["extracted_package_dir"], "info/licenses")).exists():
                shutil.copytree(texts, folder / record["name"])
    for package in sorted(distributions(path=[str(packages)]), key=lambda own: own.name.lower()):
        listed.append(f"{package.name} {package.version}: {licence_name(package)}")
        for file in package.files or ():
            if file.name.upper().startswith(("LICEN", "COPYING", "NOTICE", "THIRD")) and file.suffix != ".py":
                (copy := folder / package.name / file.as_posix().rpartition("-info/")[2]).parent.mkdir(
                    parents=True, exist_ok=True
                )
                shutil.copy(file.locate(), copy)
    (folder / "INDEX.txt").write_text("\n".join(listed) + "\n", "utf-8", newline="\r\n")


def licence_name(package: Distribution) -> str:
    classes = [
        own.rpartition(":: ")[2] for own in package.metadata.get_all("Classifier", []) if own.startswith("License")
    ]
    stated = package.metadata.get("License-Expression") or ", ".join(classes) or package.metadata.get("License", "")
    return stated.partition("\n")[0] or "see its folder"


def build(out: Path, work: Path) -> None:
    environment, top = work / "environment", work / "zip" / "crabsight"
    shutil.rmtree(top.parent, ignore_errors=True)
    if not environment.exists():
        conda = ["--platform=win-64", "--override-channels", "--channel=conda-forge", "--no-pyc"]
        run("micromamba", "create", "-qy", "--prefix", environment, *conda, f"python={PYTHON}", "--no-rc")
    copy_python(environment, top / "python")
    run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "--wheel-dir", top.parent, REPOSITORY)
    (wheel,), packages = top.parent.glob("*.whl"), top / "python/Lib/site-packages"
    install_wheels(packages, wheel, "pip", *WINDOWS_ONLY)
    for pattern in (*UNUSED_IN_WHEELS, "crabsight-*/direct_url.json"):  # the last holds this computer's path
        for path in packages.glob(pattern):
            path.unlink()
    copy_licences(environment, packages, top / "licences")
    shutil.copy(LAUNCHERS / "sitecustomize.py", packages)
    for path in [*LAUNCHERS.glob("*.cmd"), LAUNCHERS / "README.txt"]:
        (top / path.name).write_text(path.read_text("utf-8"), "utf-8", newline="\r\n")
    shutil.copytree(REPOSITORY / "docs", top / "docs")
    archive = Path(shutil.make_archive(str(out.with_suffix("")), "zip", top.parent, top.name))
    print(f"{archive}: {(megabytes := archive.stat().st_size / 1e6):.0f} MB")
    if megabytes > MOST_MEGABYTES:
        sys.exit(f"That is over the {MOST_MEGABYTES} MB that the download may have.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path, nargs="?", default=REPOSITORY / "dist/crabsight-windows.zip")
    parser.add_argument("--work", type=Path, help="kept, and used again; by default a temporary folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        build(arguments.out.absolute(), (arguments.work or Path(scratch)).absolute())


if __name__ == "__main__":
    main()
