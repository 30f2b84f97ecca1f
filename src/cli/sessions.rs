//! `sessions`: looks at and cancels what a daemon is running.

use std::collections::HashMap;

use bytesize::ByteSize;
use serde_json::{Value, json};

use super::{
    failure::Failure,
    remote::{CallFlags, prefer_admin_token},
    render::{self, Output, Table, age, cell, each, members, rfc3339},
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
    call: CallFlags,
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

pub fn run(Args { command, call }: Args) -> Result<(), Failure> {
    block_on(async {
        let client = call.server.connect(&call.data).await?;
        match command {
            Command::List => list(&client, call.output).await,
            Command::Cancel { id } => cancel(&client, call.output, id).await,
            Command::Dump { id } => dump(&client, call.output, id).await,
        }
    })
}

async fn list(client: &Client, output: Output) -> Result<(), Failure> {
    let reply = client.admin(async |admin| admin.list_sessions(ListSessionsRequest {}).await);
    let sessions = reply.await?.sessions;
    output.print(
        || json!({ "sessions": each(&sessions, session_json) }),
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
    let stacks_text = |stacks: &Stacks| {
        let (name, source) = (cell(&stacks.name), cell(&stacks.source));
        let (pid, text) = (stacks.pid, printable(&stacks.text));
        format!(
            "\n{name} (pid {pid}), from {source}:\n{}\n",
            text.trim_end()
        )
    };
    output.print(
        || {
            let stacks = each(&dump.stacks, |it| members!(it: pid, name, source, text));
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
            render::workspace(
                &session.tenant,
                &session.workspace_name,
                &session.workspace_id,
            ),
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
    let process_json = |process: &Process| members!(process: pid, parent_pid, name, state, resident_bytes, peak_bytes, age_seconds);
    members!(session: id, tenant, workspace_id, workspace_name, build_id, phase, last_output;
        "opened": rfc3339(session.opened),
        "phase_since": rfc3339(session.phase_since),
        "last_output_at": rfc3339(session.last_output_at),
        "processes": each(&session.processes, process_json),
    )
}
