"""Derives flowodds-gpu from the main project. An extra could not remove the CPU wheel of onnxruntime."""

import tomllib
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

ROOT = Path(__file__).resolve().parent.parent
MAIN = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
# The extras bring NVIDIA's libraries, so that the machine needs only a driver. They date from 1.21.
GPU_RUNTIME = "onnxruntime-gpu[cuda,cudnn]>=1.21"


class SharedMetadata(MetadataHookInterface):
    def update(self, metadata: dict) -> None:
        project = MAIN["project"]
        metadata.update({name: value for name, value in project.items() if name != "name"})
        readme = (ROOT / project["readme"]).read_text(encoding="utf-8")
        metadata["readme"] = {"content-type": "text/markdown", "text": readme}
        metadata["dependencies"] = [
            GPU_RUNTIME if requirement.startswith("onnxruntime") else requirement
            for requirement in project["dependencies"]
        ]


class SharedPackages(BuildHookInterface):
    def initialize(self, version: str, build_data: dict) -> None:
        for package in MAIN["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]:
            build_data["force_include"][str(ROOT / package)] = Path(package).name
