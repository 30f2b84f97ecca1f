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
runs, run_services = grpc.protos_and_services("provisionerd/runs/v1/runs.proto")

# gRPC's default of 4 MiB is less than a large state.
CHANNEL_OPTIONS = [("grpc.max_receive_message_length", 256 << 20)]

# An older daemon would ignore these in silence, and so might plan with the wrong credentials.
NEEDED = {
    *(f"Config.{field}" for field in ("root_directory", "env", "backend_config", "run_id")),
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

    def requests_of(self, run_id: str) -> int:
        """How many requests a run has received: none, if it was never begun."""
        with self.connect() as channel:
            try:
                reply = run_services.RunsStub(channel).GetRun(runs.GetRunRequest(id=run_id), metadata=self.headers())
            except grpc.RpcError as error:
                if error.code() != grpc.StatusCode.NOT_FOUND:
                    raise
                return 0
        return reply.run.requests


class Session:
    """One call: a Config, and then requests that each get logs and one result.

    If the Config names a run that exists, the call attaches to it, and sends only what it lacks.
    """

    def __init__(self, daemon: Daemon, config: Any) -> None:
        self.received = daemon.requests_of(config.run_id) if config.run_id else 0
        self.requests: queue.Queue[Any] = queue.Queue()
        if self.received:
            self.requests.put(messages.Request(attach=messages.AttachRequest(run_id=config.run_id)))
        config.explicit_acknowledge = True
        self.send("config", config)

        self.channel = daemon.connect()
        stub = services.ProvisionerStub(self.channel)
        self.responses = stub.Session(iter(self.requests.get, None), metadata=daemon.headers())
        understood = dict(self.responses.initial_metadata()).get("provisionerd-understands", "")
        if missing := NEEDED - set(understood.split(",")):
            # A call that was turned away has no headers either, and closing it raises the cause.
            self.close()
            raise BuildFailed(f"the daemon is too old: it would ignore {', '.join(sorted(missing))}")

    def send(self, kind: str, request: Any) -> None:
        self.received -= 1
        if self.received < 0:
            self.requests.put(messages.Request(**{kind: request}))

    def ask(self, kind: str, request: Any) -> Any:
        """Sends a "plan" or an "apply", and prints logs until its result arrives."""
        self.send(kind, request)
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
