"""The client's end of a provisionerd session."""

import queue
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc

# A real project would generate its stubs ahead of time. These are compiled on import.
sys.path.append(str(Path(__file__).resolve().parents[2] / "proto"))
data = grpc.protos("provisioner/data.proto")
messages, services = grpc.protos_and_services("provisioner/session.proto")

# gRPC's default of 4 MiB is less than a large state.
CHANNEL_OPTIONS = [("grpc.max_receive_message_length", 256 << 20)]

# An older daemon would ignore these in silence, and so might plan with the wrong credentials.
NEEDED = {
    *(f"Config.{field}" for field in ("root_directory", "env", "backend_config")),
    *(f"PlanRequest.{field}" for field in ("refresh_only", "replace", "speculative", "save", "describe")),
    "ApplyRequest.saved_plan",
}


class BuildFailed(Exception):
    pass


@dataclass
class Daemon:
    address: str
    token_file: Path | None
    authority: Path | None

    def connect(self) -> grpc.Channel:
        if not self.authority:
            return grpc.insecure_channel(self.address, CHANNEL_OPTIONS)
        credentials = grpc.ssl_channel_credentials(self.authority.read_bytes())
        return grpc.secure_channel(self.address, credentials, CHANNEL_OPTIONS)

    def headers(self) -> list[tuple[str, str]]:
        return [("authorization", f"Bearer {self.token_file.read_text().strip()}")] if self.token_file else []


class Session:
    """One call: a Config, and then requests that each get logs and one result."""

    def __init__(self, daemon: Daemon, config: Any) -> None:
        self.requests: queue.Queue[Any] = queue.Queue()
        self.channel = daemon.connect()
        stub = services.ProvisionerStub(self.channel)
        self.responses = stub.Session(iter(self.requests.get, None), metadata=daemon.headers())

        config.explicit_acknowledge = True
        self.requests.put(messages.Request(config=config))
        understood = dict(self.responses.initial_metadata()).get("provisionerd-understands", "")
        if missing := NEEDED - set(understood.split(",")):
            # A call that was turned away has no headers either, and closing it raises the cause.
            self.close()
            raise BuildFailed(f"the daemon is too old: it would ignore {', '.join(sorted(missing))}")

    def ask(self, kind: str, request: Any) -> Any:
        """Sends a "plan" or an "apply", and prints logs until its result arrives."""
        self.requests.put(messages.Request(**{kind: request}))
        for response in self.responses:
            if response.HasField(kind):
                return getattr(response, kind)
            if response.HasField("log"):
                print(response.log.output, file=sys.stderr)
        raise BuildFailed(f"the session ended without the result of its {kind}")

    def acknowledge(self) -> None:
        self.requests.put(messages.Request(acknowledge=messages.AcknowledgeRequest()))

    def close(self) -> None:
        """Reads to the end, which makes sure that every request has arrived."""
        self.requests.put(None)
        with self.channel:
            list(self.responses)
