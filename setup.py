"""The two parts of the build that pyproject.toml cannot describe."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class FreshBuild(build_py):
    """pip reuses a checkout's build folder, and the server would import the modules of an earlier release."""

    def run(self) -> None:
        if (earlier := Path(self.build_lib, "wavewatch")).exists():
            shutil.rmtree(earlier)
        super().run()


def deployment_files() -> list[tuple[str, list[str]]]:
    """Without deploy/agent, whose builds need a checkout."""
    files = sorted(each for each in Path("deploy").rglob("*") if each.is_file() and each.parts[1] != "agent")
    return [(f"share/wavewatch/{each.parent.as_posix()}", [each.as_posix()]) for each in files]


setup(cmdclass={"build_py": FreshBuild}, data_files=deployment_files())
