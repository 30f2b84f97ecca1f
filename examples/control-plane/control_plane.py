#!/usr/bin/env python3
"""A small control plane: it keeps workspaces' state in SQLite and has provisionerd build them.

    pip install -r requirements.txt
    ./control_plane.py start ../hello my-workspace --server unix:/run/provisionerd/provisionerd.sock
"""

import argparse
import hashlib
import io
import queue
import sqlite3
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grpc

# A real project would generate its stubs ahead of time. These are compiled on import.
sys.path.append(str(Path(__file__).resolve().parents[2] / "proto"))
data = grpc.protos("provisioner/data.proto")
session, services = grpc.protos_and_services("provisioner/session.proto")

# gRPC's default of 4 MiB is less than a large state.
CHANNEL_OPTIONS = [("grpc.max_receive_message_length", 256 << 20)]


class BuildFailed(Exception):
    pass


def replica_for(workspace: str, servers: list[str]) -> str:
    """Always the same replica, which has the workspace's lock and any state not yet delivered.

    This is rendezvous hashing: adding a replica moves only the workspaces that it takes over.
    """
    return max(servers, key=lambda server: hashlib.sha256(f"{server}\0{workspace}".encode()).digest())


def pack(template: Path) -> bytes:
    def source_only(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        return None if Path(entry.name).name in (".git", ".terraform") else entry

    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.add(template.resolve(), arcname=".", filter=source_only)
    return buffer.getvalue()


def wait_for(kind: str, responses: Iterator[Any]) -> Any:
    """Prints logs until the request's one result arrives."""
    for response in responses:
        if response.HasField(kind):
            return getattr(response, kind)
        if response.HasField("log"):
            print(response.log.output, file=sys.stderr)
    raise BuildFailed(f"the session ended without the result of its {kind}")


def build(args: argparse.Namespace, states: sqlite3.Connection, channel: grpc.Channel) -> list[Any]:
    requests: queue.Queue[Any] = queue.Queue()
    headers = [("authorization", f"Bearer {args.token_file.read_text().strip()}")] if args.token_file else []
    responses = services.ProvisionerStub(channel).Session(iter(requests.get, None), metadata=headers)

    row = states.execute("SELECT state FROM workspaces WHERE id = ?", [args.workspace]).fetchone()
    config = session.Config(
        template_source_archive=pack(args.template),
        state=row[0] if row else b"",
        explicit_acknowledge=True,
    )
    # The id turns on the workspace's lock, and its healing after a crash on either side.
    metadata = data.Metadata(
        workspace_id=args.workspace,
        workspace_name=args.workspace,
        workspace_transition=args.transition.upper(),
    )
    try:
        requests.put(session.Request(config=config))
        requests.put(session.Request(plan=session.PlanRequest(metadata=metadata)))
        if error := wait_for("plan", responses).error:
            raise BuildFailed(error)

        requests.put(session.Request(apply=session.ApplyRequest(metadata=metadata)))
        result = wait_for("apply", responses)
        # A failed apply may have created things, so its state is stored too. Only then is the
        # daemon told that it can forget its copy.
        with states:
            states.execute("REPLACE INTO workspaces VALUES (?, ?)", [args.workspace, result.state])
        requests.put(session.Request(acknowledge=session.AcknowledgeRequest()))
    finally:
        requests.put(None)

    # Reading to the end makes sure that the acknowledgement arrived.
    list(responses)
    if result.error:
        raise BuildFailed(result.error)
    return list(result.resources)


def connect(address: str, authority: Path | None) -> grpc.Channel:
    if authority:
        return grpc.secure_channel(address, grpc.ssl_channel_credentials(authority.read_bytes()), CHANNEL_OPTIONS)
    return grpc.insecure_channel(address, CHANNEL_OPTIONS)


def main() -> None:
    parser = argparse.ArgumentParser(description="Builds a workspace with provisionerd.")
    parser.add_argument("transition", choices=["start", "stop", "destroy"])
    parser.add_argument("template", type=Path, help="a directory of Terraform files")
    parser.add_argument("workspace")
    parser.add_argument("--server", action="append", required=True, help="once for each replica")
    parser.add_argument("--token-file", type=Path)
    parser.add_argument("--tls-ca", type=Path, help="use TLS, and trust this authority")
    parser.add_argument("--database", default="workspaces.db")
    args = parser.parse_args()

    try:
        states = sqlite3.connect(args.database)
        states.execute("CREATE TABLE IF NOT EXISTS workspaces (id TEXT PRIMARY KEY, state BLOB)")
        with connect(replica_for(args.workspace, args.server), args.tls_ca) as channel:
            for resource in build(args, states, channel):
                print(f"{resource.type}.{resource.name}")
    except grpc.RpcError as error:
        sys.exit(f"error: {error.code().name}: {error.details()}")
    except (BuildFailed, OSError, sqlite3.Error) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
