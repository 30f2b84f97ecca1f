//! `runs`: lists, follows and cancels the builds that outlive their clients.

use clap::builder::BoolishValueParser;
use serde_json::json;

use super::{
    failure::Failure,
    remote::CallFlags,
    render::{self, Output, each, run_json},
    startup::block_on,
};
use crate::{
    client::Client,
    proto::{
        Log, response,
        runs::{CancelRunRequest, GetRunRequest, ListRunsRequest, Run},
    },
    runs::Status,
    secret::printable,
};

#[derive(Debug, clap::Args)]
#[command(mut_arg("data_dir", |flag| flag.global(true)))]
pub struct Args {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    call: CallFlags,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// List runs, newest first
    List(Selection),
    /// Show a run's status
    Show {
        /// The run's id
        id: String,
    },
    /// Print a run's log; with --json, as one object a line
    Logs {
        /// The run's id
        id: String,

        /// Go on until the run ends, and exit 1 unless it has succeeded
        #[arg(long, short, env = "PROVISIONERD_FOLLOW", value_parser = BoolishValueParser::new())]
        follow: bool,
    },
    /// Interrupt a run and end it. Its state is saved first
    Cancel {
        /// The run's id
        id: String,
    },
}

#[derive(Debug, clap::Args)]
struct Selection {
    /// Only the runs of the workspace with this id
    #[arg(long, env = "PROVISIONERD_RUNS_OF", value_name = "ID")]
    workspace: Option<String>,

    /// Only the runs with this status
    #[arg(long, env = "PROVISIONERD_RUNS_STATUS")]
    status: Option<Status>,

    /// At most so many runs
    #[arg(
        long,
        env = "PROVISIONERD_RUNS_LIMIT",
        value_name = "N",
        default_value = "100"
    )]
    limit: usize,
}

pub fn run(Args { command, call }: Args) -> Result<(), Failure> {
    block_on(async {
        let (client, output) = (call.server.connect(&call.data).await?, call.output);
        match command {
            Command::List(selection) => list(&client, output, selection).await,
            Command::Show { id } => {
                let run = get(&client, id).await?;
                output.print(|| run_json(&run), || render::run_text(&run))
            }
            Command::Logs { id, follow } => logs(&client, output, id, follow).await,
            Command::Cancel { id } => cancel(&client, output, id).await,
        }
    })
}

async fn get(client: &Client, id: String) -> Result<Run, Failure> {
    let reply = client.runs(async |runs| runs.get_run(GetRunRequest { id }).await);
    Ok(reply.await?.run.unwrap_or_default())
}

async fn list(client: &Client, output: Output, selection: Selection) -> Result<(), Failure> {
    let mut request = ListRunsRequest {
        workspace_id: selection.workspace.unwrap_or_default(),
        status: selection.status.map(Status::name).unwrap_or_default(),
        ..ListRunsRequest::default()
    };
    let mut all = Vec::new();
    while all.len() < selection.limit {
        request.page_size = (selection.limit - all.len()).try_into().unwrap_or(i32::MAX);
        let page = client.runs(async |runs| runs.list_runs(request.clone()).await);
        let page = page.await?;
        all.extend(page.runs);
        if page.next_page_token.is_empty() {
            break;
        }
        request.page_token = page.next_page_token;
    }
    output.print(
        || json!({ "runs": each(&all, run_json) }),
        || render::run_table(&all),
    )
}

async fn logs(client: &Client, output: Output, id: String, follow: bool) -> Result<(), Failure> {
    let so_far = get(client, id.clone()).await?.last_sequence;
    let (mut session, mut read) = (client.follow(id.clone(), 0).await?, 0);
    while follow || read < so_far {
        let response = match session.next_numbered().await {
            Ok(Some(response)) => response,
            Ok(None) => break,
            // The run's own error says more than that with which its calls end.
            Err(_) if follow && read >= so_far && has_failed(client, &id).await => break,
            Err(status) => return Err(status.into()),
        };
        read = read.max(response.sequence);
        match response.r#type {
            Some(response::Type::Log(log)) if response.sequence == 0 => render::warn(&log.output),
            Some(response::Type::Log(log)) => {
                render::print(line(&log, response.sequence, output).as_bytes())?
            }
            _ => {}
        }
    }
    if !follow {
        return Ok(());
    }
    match get(client, id).await?.error {
        error if error.is_empty() => Ok(()),
        error => Err(Failure::failed(error)),
    }
}

async fn has_failed(client: &Client, id: &str) -> bool {
    get(client, id.into())
        .await
        .is_ok_and(|run| !run.error.is_empty())
}

fn line(log: &Log, sequence: i64, output: Output) -> String {
    if !output.json {
        return format!("{}\n", printable(&log.output));
    }
    let level = log.level().as_str_name().to_lowercase();
    let object = json!({ "sequence": sequence, "level": level, "output": log.output });
    format!("{object}\n")
}

async fn cancel(client: &Client, output: Output, id: String) -> Result<(), Failure> {
    let request = CancelRunRequest { id: id.clone() };
    (client.runs(async |runs| runs.cancel_run(request).await)).await?;
    render::note(&format!("Run {id} is being canceled, unless it has ended."));
    output.print(|| json!({ "canceled": id }), String::new)
}
