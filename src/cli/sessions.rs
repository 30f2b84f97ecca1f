//! `sessions`: looks at and cancels what a daemon is running.

use std::collections::HashMap;

use bytesize::ByteSize;
use serde_json::{Value, json};

use super::{
    data_dir::DataDirFlag,
    failure::Failure,
    remote::{ServerFlags, prefer_admin_token},
    render::{self, Output, Table, age, cell, rfc3339},
    startup::block_on,
};
use crate::{
    client::Client,
    proto::admin::{
        CancelSessionRequest, DumpSessionRequest, ListSessionsRequest, Process, Session, Stacks,
    },
    secret::printable,
};

#[derive(Debug, clap::Args)]
#[command(mut_arg("data_dir", |flag| flag.global(true)))]
#[command(mut_arg("token_file", prefer_admin_token))]
pub struct Args {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    data: DataDirFlag,

    #[command(flatten)]
    server: ServerFlags,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// List the open sessions with their phase, memory and latest output
    List,
    /// Interrupt a session and end it. Its state is saved first
    Cancel {
        /// The session's id
        id: String,
    },
    /// Show a session's processes, with the stacks that can be had without harming the build
    Dump {
        /// The session's id
        id: String,
    },
}

pub fn run(args: Args) -> Result<(), Failure> {
    block_on(async {
        let client = args.server.connect(&args.data).await?;
        match args.command {
            Command::List => list(&client, args.output).await,
            Command::Cancel { id } => cancel(&client, args.output, id).await,
            Command::Dump { id } => dump(&client, args.output, id).await,
        }
    })
}

async fn list(client: &Client, output: Output) -> Result<(), Failure> {
    let reply = client.admin(async |admin| admin.list_sessions(ListSessionsRequest {}).await);
    let sessions = reply.await?.sessions;
    output.print(
        || json!({ "sessions": Value::from_iter(sessions.iter().map(session_json)) }),
        || session_table(&sessions),
    )
}

async fn cancel(client: &Client, output: Output, id: String) -> Result<(), Failure> {
    let request = CancelSessionRequest { id: id.clone() };
    (client.admin(async |admin| admin.cancel_session(request).await)).await?;
    render::note(&format!("Session {id} is being canceled."));
    output.print(|| json!({ "canceled": id }), String::new)
}

async fn dump(client: &Client, output: Output, id: String) -> Result<(), Failure> {
    let reply = client.admin(async |admin| admin.dump_session(DumpSessionRequest { id }).await);
    let dump = reply.await?;
    let session = dump.session.unwrap_or_default();
    let stacks_json = |stacks: &Stacks| json!({"pid": stacks.pid, "name": stacks.name, "source": stacks.source, "text": stacks.text});
    let stacks_text = |stacks: &Stacks| {
        let (name, source, text) = (
            cell(&stacks.name),
            cell(&stacks.source),
            printable(&stacks.text),
        );
        format!(
            "\n{name} (pid {}), from {source}:\n{}\n",
            stacks.pid,
            text.trim_end()
        )
    };
    output.print(
        || {
            let stacks = Value::from_iter(dump.stacks.iter().map(stacks_json));
            json!({"session": session_json(&session), "stacks": stacks})
        },
        || {
            let stacks = String::from_iter(dump.stacks.iter().map(stacks_text));
            let summary = session_table(std::slice::from_ref(&session));
            format!("{summary}\n{}{stacks}", process_table(&session.processes))
        },
    )
}

fn session_table(sessions: &[Session]) -> String {
    let mut table = Table::new([
        "ID",
        "WORKSPACE",
        "AGE",
        "PHASE",
        "FOR",
        "MEMORY",
        "QUIET",
        "LAST OUTPUT",
    ]);
    for session in sessions {
        let memory = session.processes.iter().map(|each| each.resident_bytes);
        table.row([
            session.id.clone(),
            render::workspace(&session.workspace_name, &session.workspace_id),
            age(session.opened),
            session.phase.clone(),
            age(session.phase_since),
            ByteSize(memory.sum()).to_string(),
            age(session.last_output_at),
            session.last_output.chars().take(80).collect(),
        ]);
    }
    table.to_string()
}

fn process_table(processes: &[Process]) -> String {
    let mut table = Table::new(["PID", "STATE", "AGE", "MEMORY", "PEAK", "PROCESS"]);
    let mut depths = HashMap::new();
    for process in processes {
        let depth = depths.get(&process.parent_pid).map_or(0, |depth| depth + 1);
        depths.insert(process.pid, depth);
        table.row([
            process.pid.to_string(),
            process.state.clone(),
            render::coarse(process.age_seconds),
            ByteSize(process.resident_bytes).to_string(),
            ByteSize(process.peak_bytes).to_string(),
            "  ".repeat(depth) + &process.name,
        ]);
    }
    table.to_string()
}

fn session_json(session: &Session) -> Value {
    let process_json = |process: &Process| {
        json!({
            "pid": process.pid,
            "parent_pid": process.parent_pid,
            "name": process.name,
            "state": process.state,
            "resident_bytes": process.resident_bytes,
            "peak_bytes": process.peak_bytes,
            "age_seconds": process.age_seconds,
        })
    };
    json!({
        "id": session.id,
        "workspace_id": session.workspace_id,
        "workspace_name": session.workspace_name,
        "build_id": session.build_id,
        "phase": session.phase,
        "opened": rfc3339(session.opened),
        "phase_since": rfc3339(session.phase_since),
        "last_output": session.last_output,
        "last_output_at": rfc3339(session.last_output_at),
        "processes": Value::from_iter(session.processes.iter().map(process_json)),
    })
}
