"""Usage: compare_protos.py OLD_DIR NEW_DIR. Fails if a call, field or enum value has changed or gone."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorSet


def of_types(scope: str, messages: Any, enums: Any) -> Iterator[str]:
    for enum in enums:
        yield from (f"{scope}.{enum.name}.{value.name} = {value.number}" for value in enum.value)
    for message in messages:
        name = f"{scope}.{message.name}"
        for field in message.field:
            oneof = message.oneof_decl[field.oneof_index].name if field.HasField("oneof_index") else ""
            yield f"{name}.{field.name} = {field.number} {field.label, field.type, field.type_name, oneof}"
        yield from of_types(name, message.nested_type, message.enum_type)


def definitions(folder: str) -> Iterator[str]:
    with NamedTemporaryFile() as compiled:
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{folder}", f"-o{compiled.name}"]
        subprocess.run([*protoc, *Path(folder).rglob("*.proto")], check=True)
        files = FileDescriptorSet.FromString(Path(compiled.name).read_bytes()).file
    for file in files:
        yield from of_types(file.package, file.message_type, file.enum_type)
        for service in file.service:
            for call in service.method:
                shape = call.input_type, call.client_streaming, call.output_type, call.server_streaming
                yield f"{file.package}.{service.name}/{call.name} {shape}"


old, new = (set(definitions(folder)) for folder in sys.argv[1:])
if old - new:
    sys.exit("\n".join(["changed or gone:", *sorted(old - new)]))
