"""The library installs outside the checkout, and then runs the README's examples."""

import os
import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

from escrow.testing import Broker
from support import LIBRARY, texts

# The locked build tools serve, so that nothing is downloaded.
PIP = sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"
OFFLINE = "--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"


def run(*command: str | Path, **options: object) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture
def clone(tmp_path: Path) -> Path:
    """A repository with what a clone would have of the library, so without generated code."""
    root = tmp_path / "clone"
    ignored = shutil.ignore_patterns(".venv", "__pycache__", "v1", "dist")
    shutil.copytree(LIBRARY, root / "clients/python", ignore=ignored)
    shutil.copytree(LIBRARY / "../../protos", root / "protos")
    author = "-c", "user.name=Test", "-c", "user.email=test@example.invalid"
    for verb in ["init", "-b", "main"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]:
        run("git", "-C", root, *author, *verb)
    return root


def link_dependencies(requirements: list[str] | None, site: Path) -> None:
    """Only what the package declares, so an import of an optional one fails."""
    for requirement in requirements or []:
        if ";" not in requirement:
            found = metadata.distribution(re.match(r"[\w.-]+", requirement)[0])
            for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
                if not (site / top).exists():
                    (site / top).symlink_to(found.locate_file(top))
            link_dependencies(found.requires, site)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_and_runs_the_readme(source: str, clone: Path, tmp_path: Path) -> None:
    requirement: str | Path = f"git+file://{clone}#subdirectory=clients/python"
    if source == "wheel":
        run(*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, clone / "clients/python")
        [requirement] = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    run(*PIP, "install", *OFFLINE, "--no-compile", "--target", site, requirement)
    shutil.rmtree(clone)
    assert (site / "escrow/py.typed").exists()
    [installed] = metadata.distributions(path=[str(site)])
    link_dependencies(installed.requires, site)

    sender, receiver = re.findall(
        r"```python\n(.*?)```", (LIBRARY / "README.md").read_text(), re.S
    )[:2]
    python = sys.executable, "-S", "-u", "-c"
    place = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    with Broker() as broker:
        # On a slow machine, a run may leave its message in the outbox for the next.
        for _ in range(10):
            run(*python, sender.replace("localhost:8081", broker.address), **place)
            if texts(broker, "orders"):
                break
        assert texts(broker, "orders")
        command = [*python, receiver.replace("localhost:8081", broker.address)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **place) as process:
            try:
                assert re.fullmatch(r"Billed order \d+\n", process.stdout.readline())
            finally:
                process.kill()
