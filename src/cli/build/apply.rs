//! `apply` and `destroy`: carry out a new plan or a saved one, and store the state.

use std::path::{Path, PathBuf};

use super::{
    archive::TemplateArg,
    default_state,
    exchange::Exchange,
    plan_file,
    plan_flags::{HEADING, PlanFlags, exclude},
    prepare::{Build, BuildFlags},
    run_flags::{self, RunFlags},
    steps,
    workspace::Action,
};
use crate::{
    cli::{failure::Failure, render},
    proto::{ApplyRequest, PlanRequest},
};

#[derive(Debug, clap::Args)]
pub struct ApplyArgs {
    /// Apply exactly this plan from `plan --out`, or change nothing
    #[arg(long, env = "PROVISIONERD_PLAN", value_name = "FILE", help_heading = HEADING)]
    plan: Option<PathBuf>,

    #[command(flatten)]
    common: Args,
}

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    template: TemplateArg,

    #[command(flatten)]
    options: PlanFlags,

    #[command(flatten)]
    run: RunFlags,

    #[command(flatten)]
    build: BuildFlags,
}

pub fn apply(args: &ApplyArgs) -> Result<(), Failure> {
    run(&args.common, Action::Apply, args.plan.as_deref())
}

pub fn destroy(args: &Args) -> Result<(), Failure> {
    run(args, Action::Destroy, None)
}

fn run(args: &Args, action: Action, saved: Option<&Path>) -> Result<(), Failure> {
    let (flags, file) = (&args.build, args.build.state_file()?);
    let (plan, apply) = requests(args, flags.request(action, &file)?, saved)?;
    let Build {
        mut config,
        claim,
        mut summary,
    } = flags.prepare(&args.template, action, &file)?;
    config.run_id = args.run.id();
    if args.run.detach {
        return run_flags::detach(flags, config, plan, apply);
    }
    let claim = claim.expect("a build that applies has claimed its state file");
    summary.plan_file = saved.map(std::path::absolute).transpose()?;
    let outcome = flags.in_session(config, async |exchange: &mut Exchange| {
        if let Some(plan) = &plan {
            steps::plan(exchange, plan, &mut summary).await?;
        }
        steps::apply(exchange, apply, &claim, &mut summary).await
    });
    if summary.state_saved {
        default_state::note_origin(file.path(), &args.template, flags.terraform_workspace());
    }
    if let Some(apply) = &summary.apply {
        render::warn_of_unrecorded(&apply.possibly_existing);
    }
    outcome.and(flags.report(&summary))
}

/// A saved plan takes the place of the Plan request.
fn requests(
    Args { options, build, .. }: &Args,
    plan: PlanRequest,
    saved: Option<&Path>,
) -> Result<(Option<PlanRequest>, ApplyRequest), Failure> {
    let mut apply = ApplyRequest {
        metadata: plan.metadata.clone(),
        ..ApplyRequest::default()
    };
    let Some(saved) = saved else {
        return Ok((Some(options.add_to(plan)?), apply));
    };
    let planning = options
        .given()
        .into_iter()
        .chain(build.workspace.planning_flags());
    let files = ("--var-file", build.variables.has_files());
    exclude(("--plan", true), planning.chain([files]))?;
    apply.saved_plan = plan_file::read(saved)?;
    apply.variable_values = plan.variable_values;
    Ok((None, apply))
}
