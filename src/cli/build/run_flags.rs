//! The flags that make a build a run, and the build that is left to the daemon.

use clap::builder::{BoolishValueParser, NonEmptyStringValueParser};

use super::{exchange::Exchange, prepare::BuildFlags};
use crate::{
    cli::{
        failure::Failure,
        render::{self, cell},
    },
    proto::{ApplyRequest, Config, PlanRequest, request},
};

const HEADING: &str = "Runs";

#[derive(Debug, clap::Args)]
pub struct RunFlags {
    /// Make the build a run, which outlives this command. With the id of one that exists, wait for that and store its state
    #[arg(long, env = "PROVISIONERD_RUN_ID", value_name = "ID", help_heading = HEADING)]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    run_id: Option<String>,

    /// Start the build as a run, print its id, and leave
    #[arg(long, env = "PROVISIONERD_DETACH", help_heading = HEADING)]
    #[arg(value_parser = BoolishValueParser::new())]
    pub detach: bool,
}

impl RunFlags {
    /// Empty for a plain session.
    pub fn id(&self) -> String {
        match &self.run_id {
            Some(id) => id.clone(),
            None if self.detach => uuid::Uuid::new_v4().to_string(),
            None => String::new(),
        }
    }
}

pub fn detach(
    flags: &BuildFlags,
    config: Config,
    plan: Option<PlanRequest>,
    apply: ApplyRequest,
) -> Result<(), Failure> {
    let requests = plan.map(request::Type::Plan).into_iter();
    let requests = requests.chain([request::Type::Apply(apply)]).collect();
    flags.in_session(config, async |exchange: &mut Exchange| {
        let run = exchange.detach(requests).await?;
        flags
            .output
            .print(|| render::run_json(&run), || cell(&run.id) + "\n")?;
        if !run.error.is_empty() {
            return Err(Failure::failed(run.error));
        }
        render::note(
            "The run goes on in the daemon; `provisionerd runs logs -f ID` follows it.\n\
             To store its state, repeat this command with `--run-id ID` in place of `--detach`.",
        );
        Ok(())
    })
}
