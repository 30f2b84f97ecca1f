#!/usr/bin/env python3
"""A small control plane: it has provisionerd plan now, and apply exactly that plan once it is approved.

It keeps plans and states in SQLite. Credentials come from its environment and are never stored.

    pip install -r requirements.txt
    common=(--server unix:/run/provisionerd/provisionerd.sock --env AWS_ACCESS_KEY_ID --env AWS_SECRET_ACCESS_KEY)
    ./control_plane.py plan red ~/infra --root envs/team --backend-config key=red "${common[@]}"
    ./control_plane.py apply red "${common[@]}"
    ./control_plane.py drift red "${common[@]}"
"""

import argparse
import hashlib
import io
import os
import sqlite3
import sys
import tarfile
import uuid
from contextlib import closing
from pathlib import Path
from typing import Any

import grpc
from daemon import BuildFailed, Daemon, Session, data, messages

# `config` is the template with its root and backend settings, as the latest plan had them.
# `run` is the id of an apply whose result has not been stored yet.
SCHEMA = "CREATE TABLE IF NOT EXISTS workspaces (id TEXT PRIMARY KEY, config BLOB, plan BLOB, run TEXT, state BLOB)"


def plan(args: argparse.Namespace, database: sqlite3.Connection) -> None:
    """Shows what would change, and stores the plan. No daemon holds anything while it waits for approval."""
    config = messages.Config(
        template_source_archive=pack(args.repository),
        root_directory=args.root,
        backend_config=[messages.Setting(name=name, value=value) for name, value in args.backend_config],
    )
    request = messages.PlanRequest(
        metadata=metadata(args, "DESTROY" if args.destroy else "START"),
        replace=args.replace,
        describe=True,
        save=True,
    )
    with closing(open_session(args, database, config)) as session:
        result = succeeded(session.ask("plan", request))
    with database:
        database.execute("INSERT OR IGNORE INTO workspaces (id) VALUES (?)", [args.workspace])
        database.execute(
            "UPDATE workspaces SET config = ?, plan = ?, run = NULL WHERE id = ?",
            [config.SerializeToString(), result.saved_plan, args.workspace],
        )
    print(result.rendered)


def apply(args: argparse.Namespace, database: sqlite3.Connection) -> None:
    """Applies the stored plan, or waits for the apply that an earlier start began. A stale plan changes nothing."""
    config, saved_plan = stored(args, database)
    # The id is stored first, so that the next start finds the run however this one ends.
    with database:
        query = "UPDATE workspaces SET run = coalesce(run, ?) WHERE id = ? RETURNING run"
        [(config.run_id,)] = database.execute(query, [str(uuid.uuid4()), args.workspace])
    request = messages.ApplyRequest(metadata=metadata(args), saved_plan=saved_plan)
    with closing(open_session(args, database, config)) as session:
        result = session.ask("apply", request)
        # A failed apply may have created things, so its state is stored too. Only then is the
        # daemon told that it can forget its copy.
        with database:
            database.execute("UPDATE workspaces SET state = ?, run = NULL WHERE id = ?", [result.state, args.workspace])
        session.acknowledge()
    for output in succeeded(result).outputs:
        print(output.name, "=", "(sensitive)" if output.sensitive else output.value_json)


def drift(args: argparse.Namespace, database: sqlite3.Connection) -> None:
    """Prints what was changed by hand. It takes no lock, so it can run at any time."""
    config, _ = stored(args, database)
    request = messages.PlanRequest(metadata=metadata(args), refresh_only=True, speculative=True, describe=True)
    with closing(open_session(args, database, config)) as session:
        result = succeeded(session.ask("plan", request))
    for change in result.drift:
        print(change.action, change.address)
        for attribute in change.attributes:
            values = "(sensitive)" if attribute.sensitive else f"{attribute.before_json} -> {attribute.after_json}"
            print(f"  {attribute.path}: {values}")


def open_session(args: argparse.Namespace, database: sqlite3.Connection, config: Any) -> Session:
    """Adds what may be new in each session: the state and the credentials."""
    row = database.execute("SELECT state FROM workspaces WHERE id = ?", [args.workspace]).fetchone()
    current = messages.Config(
        state=row and row[0],
        env=[messages.Setting(name=name, value=value, sensitive=True) for name, value in args.env],
    )
    current.MergeFrom(config)
    return Session(Daemon(replica_for(args.workspace, args.server), args.token_file, args.tls_ca), current)


def stored(args: argparse.Namespace, database: sqlite3.Connection) -> tuple[Any, bytes]:
    row = database.execute("SELECT config, plan FROM workspaces WHERE id = ?", [args.workspace]).fetchone()
    if not row:
        raise BuildFailed(f"{args.workspace} has not been planned")
    return messages.Config.FromString(row[0]), row[1]


def metadata(args: argparse.Namespace, transition: str = "START") -> Any:
    """The id turns on the workspace's lock, and its healing after a crash on either side."""
    return data.Metadata(workspace_id=args.workspace, workspace_name=args.workspace, workspace_transition=transition)


def succeeded(result: Any) -> Any:
    if result.error:
        raise BuildFailed(f"{messages.ErrorKind.Name(result.error_kind)}: {result.error}")
    return result


def replica_for(workspace: str, servers: list[str]) -> str:
    """Always the same replica, which has the workspace's lock and any state not yet delivered.

    This is rendezvous hashing: adding a replica moves only the workspaces that it takes over.
    """
    return max(servers, key=lambda server: hashlib.sha256(f"{server}\0{workspace}".encode()).digest())


def pack(repository: Path) -> bytes:
    def source_only(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        return None if Path(entry.name).name in (".git", ".terraform") else entry

    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.add(repository.resolve(), arcname=".", filter=source_only)
    return buffer.getvalue()


def setting(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name, value


def variable(name: str) -> tuple[str, str]:
    if name not in os.environ:
        raise argparse.ArgumentTypeError("it takes the name of a variable that is set")
    return name, os.environ[name]


def arguments() -> argparse.Namespace:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("workspace")
    common.add_argument("--env", type=variable, action="append", default=[], help="a credential to pass on")
    common.add_argument("--server", action="append", required=True, help="once for each replica")
    common.add_argument("--token-file", type=Path)
    common.add_argument("--tls-ca", type=Path, help="use TLS, and trust this authority")
    common.add_argument("--database", default="workspaces.db")

    parser = argparse.ArgumentParser(description="Plans and applies with provisionerd.")
    commands = parser.add_subparsers(required=True)
    for command in (plan, apply, drift):
        commands.add_parser(command.__name__, parents=[common], help=command.__doc__).set_defaults(run=command)
    planning = commands.choices["plan"]
    planning.add_argument("repository", type=Path)
    planning.add_argument("--root", help="the root module's folder in the repository")
    planning.add_argument("--backend-config", type=setting, action="append", default=[], metavar="NAME=VALUE")
    planning.add_argument("--replace", action="append", metavar="ADDRESS")
    planning.add_argument("--destroy", action="store_true")
    return parser.parse_args()


def main() -> None:
    args = arguments()
    # The database holds secrets.
    os.umask(0o077)
    try:
        database = sqlite3.connect(args.database)
        database.execute(SCHEMA)
        args.run(args, database)
    except grpc.RpcError as error:
        sys.exit(f"error: {error.code().name}: {error.details()}")
    except (BuildFailed, OSError, sqlite3.Error) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
