//! `recover`: lists, fetches and drops state that no client is known to have received.

use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use serde_json::{Value, json};

use super::{
    failure::Failure,
    remote::{ServerFlags, prefer_admin_token},
    render::{self, Output, Table, age, rfc3339},
    session_flags::SessionFlags,
    startup::block_on,
};
use crate::{
    client::Client,
    fs,
    proto::admin::{DropRecordRequest, GetRecordRequest, ListRecordsRequest, Record},
};

#[derive(Debug, clap::Args)]
#[command(
    mut_args(for_the_embedded_daemon),
    mut_arg("token_file", prefer_admin_token)
)]
pub struct Args {
    #[command(flatten)]
    session: SessionFlags,

    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    server: ServerFlags,
}

/// No build runs here, so of a daemon's flags only the data directory is worth showing.
fn for_the_embedded_daemon(flag: clap::Arg) -> clap::Arg {
    match flag.get_id().as_str() {
        "data_dir" | "json" => flag.global(true).help_heading(None),
        _ if flag.is_global_set() => flag,
        _ => flag.hide(true),
    }
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// List the records, oldest first
    List {
        /// Also list what a client has confirmed, and applies that left no state
        #[arg(long, env = "PROVISIONERD_RECOVER_ALL", value_parser = clap::builder::BoolishValueParser::new())]
        all: bool,
    },
    /// Print a record's state. The record stays
    Get {
        /// The record's id
        id: String,

        /// Write the state to this new file, with mode 0600
        #[arg(long, short, env = "PROVISIONERD_RECOVER_OUTPUT", value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Delete a record for good
    Drop {
        /// The record's id
        id: String,
    },
}

pub fn run(args: Args) -> Result<(), Failure> {
    let work = async |client: &Client| match &args.command {
        Command::List { all } => list(client, args.output, *all).await,
        Command::Get { id, output } => get(client, args.output, id, output.as_deref()).await,
        Command::Drop { id } => drop_record(client, args.output, id).await,
    };
    block_on(async {
        if !args.server.is_given() {
            let settings = args.server.settings(&args.session.data)?;
            match Client::connect(&settings).await {
                Err(error) if error.nobody_listens() => {
                    render::note(&format!("No daemon at {}", settings.address));
                    render::note(&format!("Using {}", args.session.data.in_use()?.display()));
                }
                connected => return work(&connected?).await,
            }
        }
        args.server.with_daemon(&args.session, work).await
    })
}

async fn list(client: &Client, output: Output, all: bool) -> Result<(), Failure> {
    let reply = client.admin(async |admin| admin.list_records(ListRecordsRequest { all }).await);
    let records = reply.await?.records;
    let mut table = Table::new(["ID", "WORKSPACE", "STATUS", "AGE", "STATE", "CAUSE"]);
    for record in &records {
        table.row([
            record.id.clone(),
            render::workspace(&record.tenant, &record.workspace_name, &record.workspace_id),
            record.status.clone(),
            age(record.started),
            ByteSize(record.state_bytes).to_string(),
            match &*record.owner {
                "" => record.cause.clone(),
                owner => format!("{} (on {owner})", record.cause),
            },
        ]);
    }
    output.print(
        || json!({ "records": Value::from_iter(records.iter().map(record_json)) }),
        || table.to_string(),
    )
}

async fn get(
    client: &Client,
    output: Output,
    id: &str,
    file: Option<&Path>,
) -> Result<(), Failure> {
    if let Some(existing) = file.filter(|file| file.symlink_metadata().is_ok()) {
        let failure = Failure::usage(format!("`{}` exists already", existing.display()));
        return Err(failure.hint("it may be the only copy of other state; move it away first"));
    }
    let request = GetRecordRequest { id: id.to_owned() };
    let reply = (client.admin(async |admin| admin.get_record(request).await)).await?;
    let record = reply.record.unwrap_or_default();
    if record.status == "running" {
        render::warn("the apply is still running, so this state is not its last");
    }
    if record.status == "damaged" {
        render::warn(&format!(
            "this state could not be checked, as {}",
            record.cause
        ));
    }
    render::warn_of_unrecorded(&record.possibly_existing);
    match file {
        Some(file) => fs::write_durably(file, &reply.state)?,
        None if !output.json => return render::print(&reply.state),
        None => {}
    }
    let state = file
        .is_none()
        .then(|| String::from_utf8_lossy(&reply.state));
    output.print(
        || json!({"record": record_json(&record), "state": state}),
        String::new,
    )
}

async fn drop_record(client: &Client, output: Output, id: &str) -> Result<(), Failure> {
    let request = DropRecordRequest { id: id.to_owned() };
    (client.admin(async |admin| admin.drop_record(request).await)).await?;
    render::note(&format!("Dropped record {id}."));
    output.print(|| json!({ "dropped": id }), String::new)
}

fn record_json(record: &Record) -> Value {
    json!({
        "id": record.id,
        "tenant": record.tenant,
        "workspace_id": record.workspace_id,
        "workspace_name": record.workspace_name,
        "template_id": record.template_id,
        "build_id": record.build_id,
        "status": record.status,
        "cause": record.cause,
        "started": rfc3339(record.started),
        "finished": rfc3339(record.finished),
        "passed_by": record.passed_by,
        "owner": Some(&record.owner).filter(|owner| !owner.is_empty()),
        "base_digest": record.base_digest,
        "state_bytes": record.state_bytes,
        "possibly_existing": record.possibly_existing,
        "error": Some(&record.error).filter(|error| !error.is_empty()),
    })
}
