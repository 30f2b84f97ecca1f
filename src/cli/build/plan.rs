//! `plan`: shows what would change, and may save that for `apply --plan`.

use std::{
    io,
    path::{Path, PathBuf},
};

use clap::builder::BoolishValueParser;

use super::{
    archive::TemplateArg,
    exchange::{DESCRIBE, Exchange},
    plan_file::Destination,
    plan_flags::{HEADING, PlanFlags, exclude},
    prepare::{Build, BuildFlags},
    steps,
    workspace::Action,
};
use crate::{
    cli::failure::{Exit, Failure},
    proto::{PlanComplete, PlanRequest},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    template: TemplateArg,

    /// Save the plan, for `apply --plan`. It holds secrets, as state does
    #[arg(long, env = "PROVISIONERD_OUT", value_name = "FILE", help_heading = HEADING)]
    out: Option<PathBuf>,

    /// Write the engine's JSON of the plan without sensitive values, for a policy engine
    #[arg(long, env = "PROVISIONERD_REDACTED_PLAN", value_name = "FILE", help_heading = HEADING)]
    redacted_plan: Option<PathBuf>,

    /// Plan to destroy everything
    #[arg(long, env = "PROVISIONERD_DESTROY", help_heading = HEADING)]
    #[arg(value_parser = BoolishValueParser::new())]
    destroy: bool,

    /// Take no lock and wait for nobody. Such a plan cannot be saved
    #[arg(long, env = "PROVISIONERD_SPECULATIVE", help_heading = HEADING)]
    #[arg(value_parser = BoolishValueParser::new())]
    speculative: bool,

    /// Exit with 5 if there are changes
    #[arg(long, env = "PROVISIONERD_DETAILED_EXITCODE", help_heading = HEADING)]
    #[arg(value_parser = BoolishValueParser::new())]
    detailed_exitcode: bool,

    #[command(flatten)]
    options: PlanFlags,

    #[command(flatten)]
    build: BuildFlags,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    exclude(
        ("--speculative", args.speculative),
        [("--out", args.out.is_some())],
    )?;
    let (flags, file) = (&args.build, args.build.state_file()?);
    let files = Files::of(args, file.path())?;
    let planned = match args.destroy {
        true => Action::Destroy,
        false => Action::Plan,
    };
    let mut request = PlanRequest {
        speculative: args.speculative,
        save: files.saved.is_some(),
        ..args.options.add_to(flags.request(planned, &file)?)?
    };
    let Build {
        config,
        mut summary,
        ..
    } = flags.prepare(&args.template, Action::Plan, &file)?;
    let outcome = flags.in_session(config, async |exchange: &mut Exchange| {
        request.describe = files.redacted.is_some() || exchange.understands(DESCRIBE);
        steps::plan(exchange, &request, &mut summary).await?;
        let written = summary.plan.iter().try_for_each(|plan| files.write(plan));
        written.map_err(|error| summary.fail(Exit::Failed, error.to_string()))?;
        summary.plan_file = files.saved.as_ref().map(|file| file.path().to_owned());
        Ok(())
    });
    outcome.and(flags.report(&summary))?;
    match summary.plan {
        Some(plan) if plan.has_changes && args.detailed_exitcode => Err(Exit::Changes.into()),
        _ => Ok(()),
    }
}

struct Files {
    saved: Option<Destination>,
    redacted: Option<Destination>,
}

impl Files {
    fn of(args: &Args, state: &Path) -> Result<Self, Failure> {
        let locate = |given: &PathBuf| Destination::new(given, state);
        let saved = args.out.as_ref().map(locate).transpose()?;
        let redacted = args.redacted_plan.as_ref().map(locate).transpose()?;
        if let Some((saved, redacted)) = saved.as_ref().zip(redacted.as_ref()) {
            let template = args.template.path.canonicalize();
            if saved.path() == redacted.path() {
                return Err(Failure::usage("--out and --redacted-plan name one file"));
            } else if template.is_ok_and(|dir| redacted.path().starts_with(dir)) {
                let problem = "--redacted-plan would change the template, and make the plan stale";
                return Err(Failure::usage(problem).hint("name a file outside the template"));
            }
        }
        Ok(Self { saved, redacted })
    }

    fn write(&self, plan: &PlanComplete) -> io::Result<()> {
        if let Some(file) = &self.redacted {
            file.write(&plan.redacted_plan)?;
        }
        if let Some(file) = &self.saved {
            file.write(&plan.saved_plan)?;
        }
        Ok(())
    }
}
