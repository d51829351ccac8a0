"""Generates the package escrow.v1 from the repository's protos. An sdist has it already."""

from pathlib import Path
from typing import Any

from grpc_tools import protoc
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# broker.proto and all that it imports.
PROTOS = "admin", "attach", "broker", "cluster", "consumer", "producer", "queues", "types", "xa"


class ProtobufHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        protos, source = Path(self.root, "../../protos").resolve(), Path(self.root, "src")
        if not (protos / "escrow/v1").is_dir():
            return
        outputs = f"--python_out={source}", f"--pyi_out={source}"
        files = (f"escrow/v1/{name}.proto" for name in PROTOS)
        if protoc.main(["protoc", f"--proto_path={protos}", *outputs, *files]) != 0:
            raise RuntimeError("protoc failed; the reason is above")
        (source / "escrow/v1/__init__.py").touch()
