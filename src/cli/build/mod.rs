//! `plan`, `apply` and `destroy`: one build of a template against a state file.

mod default_state;
mod exchange;
mod inputs;
mod state_file;
mod workspace;

use std::path::PathBuf;

use clap::builder::BoolishValueParser;

use self::{
    exchange::Exchange,
    inputs::VariableFlags,
    state_file::{Claim, StateFile},
    workspace::WorkspaceFlags,
};
pub use self::{
    inputs::{TemplateArg, pairs, unpacked},
    workspace::Action,
};
use super::{
    failure::{Exit, Failure},
    remote::{self, ServerFlags},
    render::{self, Output, Summary},
    session_flags::SessionFlags,
    startup::block_on,
};
use crate::{
    client::Client,
    proto::{ApplyRequest, Config, PlanRequest},
};

#[derive(Debug, clap::Args)]
#[command(mut_args(brief_help), mut_arg("data_dir", |flag| flag.help_heading(None)))]
pub struct Args {
    #[command(flatten)]
    template: TemplateArg,

    /// The state file to start from and, except for `plan`, to write [default: terraform.tfstate]
    #[arg(long, env = "PROVISIONERD_STATE", value_name = "FILE")]
    state: Option<PathBuf>,

    #[command(flatten)]
    variables: VariableFlags,

    #[command(flatten)]
    output: Output,

    /// Show every line, with the engine's debug log
    #[arg(long, short, env = "PROVISIONERD_VERBOSE", value_parser = BoolishValueParser::new())]
    verbose: bool,

    #[command(flatten)]
    workspace: WorkspaceFlags,

    #[command(flatten)]
    server: ServerFlags,

    #[command(flatten)]
    session: SessionFlags,
}

/// Keeps `-h` to one screen. `--help` has every flag.
fn brief_help(flag: clap::Arg) -> clap::Arg {
    const COMMON: &str = "template state var var_file json verbose workspace transition param \
                          server token_file tls_ca data_dir engine";
    let common = COMMON.split(' ').any(|id| flag.get_id() == id);
    flag.hide_short_help(!common)
}

pub fn run(args: &Args, action: Action) -> Result<(), Failure> {
    let (build, mut summary) = Build::prepare(args, action)?;
    let claim = build.claim.as_ref();
    let work = async |client: &Client| {
        let mut exchange = Exchange::open(client, build.config, args.verbose).await?;
        let outcome = steps(&mut exchange, build.plan, claim, &mut summary).await;
        exchange.close().await;
        outcome
    };
    let outcome = block_on(args.server.with_daemon(&args.session, work));
    if summary.plan.is_none() {
        return outcome;
    }
    if summary.state_saved {
        default_state::note_origin(&summary.state_file, &args.template.path);
    }
    if let Some(apply) = &summary.apply {
        render::warn_of_unrecorded(&apply.possibly_existing);
    }
    let printed = args
        .output
        .print(|| summary.to_json(), || summary.to_text());
    outcome.and(printed)
}

/// A build whose inputs have all been read and checked.
struct Build {
    config: Config,
    plan: PlanRequest,
    /// Absent if the build only plans.
    claim: Option<Claim>,
}

impl Build {
    fn prepare(args: &Args, action: Action) -> Result<(Self, Summary), Failure> {
        let file = StateFile::locate(
            args.state
                .as_deref()
                .unwrap_or(default_state::NAME.as_ref()),
        )?;
        let mut plan = args.workspace.request(action, &file)?;
        let mut private = vec![file.path().to_owned()];
        private.extend(args.session.data.path());
        let archive = args.template.archive(&private)?;
        plan.variable_values = args.variables.values()?;
        plan.variable_files = args.variables.files()?;

        let claim = (action != Action::Plan).then(|| file.claim()).transpose()?;
        let state = starting_state(args, action, &file, &archive)?;
        let config = Config {
            template_source_archive: archive.into(),
            state: state.into(),
            provisioner_log_level: if args.verbose { "debug" } else { "" }.to_owned(),
            explicit_acknowledge: true,
            ..Config::default()
        };
        let summary = Summary {
            command: format!("{action:?}").to_lowercase(),
            workspace_id: args.workspace.id(&file),
            state_file: file.path().to_owned(),
            ..Summary::default()
        };
        Ok((
            Self {
                config,
                plan,
                claim,
            },
            summary,
        ))
    }
}

fn starting_state(
    args: &Args,
    action: Action,
    file: &StateFile,
    archive: &[u8],
) -> Result<Vec<u8>, Failure> {
    let state = file.read()?;
    if args.state.is_none() {
        let template = &args.template.path;
        default_state::refuse_beside_plain(file, template)?;
        default_state::confirm_origin(state.as_deref().unwrap_or_default(), template, action)?;
    }
    if state.is_none() && action == Action::Destroy && !inputs::has_remote_backend(archive)? {
        let missing = format!("there is no state file at `{}`", file.path().display());
        return Err(Failure::usage(missing)
            .hint("name it with --state; after a crash, `provisionerd recover list` may have it"));
    }
    Ok(state.unwrap_or_default())
}

async fn steps(
    exchange: &mut Exchange,
    request: PlanRequest,
    claim: Option<&Claim>,
    summary: &mut Summary,
) -> Result<(), Failure> {
    let plan = exchange.plan(request.clone()).await;
    if exchange.interrupted {
        summary.plan = plan.ok();
        return Err(summary.fail(Exit::Interrupted, "interrupted; nothing was changed".into()));
    }
    let plan = summary.plan.insert(plan?);
    if !plan.error.is_empty() {
        let error = plan.error.clone();
        return Err(summary.fail(Exit::Failed, error));
    }
    for warning in workspace::unasked(&request, plan) {
        exchange.warn(&warning);
    }
    let metadata = request.metadata;
    match claim {
        Some(claim) => {
            apply_plan(
                exchange,
                ApplyRequest {
                    metadata,
                    ..ApplyRequest::default()
                },
                claim,
                summary,
            )
            .await
        }
        None => Ok(()),
    }
}

async fn apply_plan(
    exchange: &mut Exchange,
    request: ApplyRequest,
    claim: &Claim,
    summary: &mut Summary,
) -> Result<(), Failure> {
    let apply = exchange.apply(request).await.map_err(|status| {
        let message = format!(
            "the apply's result did not arrive: {}",
            remote::describe(&status)
        );
        summary
            .fail(Exit::StateNotSaved, message)
            .hint(way_back(""))
    })?;
    let saved = claim.save(&apply.state, apply.error.is_empty());
    let (error, recovery_id) = (apply.error.clone(), apply.recovery_id.clone());
    summary.apply = Some(apply);
    summary.state_saved = saved.map_err(|cause| {
        let message = format!("the state was not saved: {cause}\n{error}");
        let failure = summary.fail(Exit::StateNotSaved, message.trim_end().into());
        failure.hint(way_back(&recovery_id))
    })?;
    if summary.state_saved {
        exchange.acknowledge().await;
    }
    match (error.is_empty(), exchange.interrupted) {
        (true, _) => Ok(()),
        (false, true) => Err(summary.fail(Exit::Interrupted, error)),
        (false, false) => Err(summary.fail(Exit::Failed, error)),
    }
}

/// How to get at state that did not reach its file.
fn way_back(recovery_id: &str) -> String {
    let command = match recovery_id {
        "" => "list".to_owned(),
        id => format!("get {id}"),
    };
    format!(
        "the daemon keeps the state: see `provisionerd recover {command}`, or run this command \
         again to continue from it"
    )
}
