//! The engine's options for a plan, and which flags exclude each other.

use clap::builder::{BoolishValueParser, NonEmptyStringValueParser};

use crate::{cli::failure::Failure, proto::PlanRequest};

pub const HEADING: &str = "Plan";

/// A flag's name, and whether it is given.
pub type Given = (&'static str, bool);

#[derive(Debug, clap::Args)]
pub struct PlanFlags {
    /// Only bring the state up to date with what exists. A destroy refuses it
    #[arg(long, env = "PROVISIONERD_REFRESH_ONLY", help_heading = HEADING)]
    #[arg(value_parser = BoolishValueParser::new())]
    refresh_only: bool,

    /// Only this resource or module, and what it needs. Repeatable
    #[arg(long, env = "PROVISIONERD_TARGET", value_name = "ADDRESS", help_heading = HEADING)]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    target: Vec<String>,

    /// Replace this resource, even if it needs no change. Repeatable; a destroy refuses it
    #[arg(long, env = "PROVISIONERD_REPLACE", value_name = "ADDRESS", help_heading = HEADING)]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    replace: Vec<String>,

    /// Trust the state, without looking at what exists
    #[arg(long, env = "PROVISIONERD_NO_REFRESH", help_heading = HEADING)]
    #[arg(value_parser = BoolishValueParser::new())]
    no_refresh: bool,

    /// How many resources the engine works on at once [default: 10]
    #[arg(long, env = "PROVISIONERD_PARALLELISM", value_name = "N", help_heading = HEADING)]
    #[arg(value_parser = clap::value_parser!(i32).range(1..))]
    parallelism: Option<i32>,
}

impl PlanFlags {
    pub fn add_to(&self, request: PlanRequest) -> Result<PlanRequest, Failure> {
        let [refresh_only, _, replace, no_refresh, _] = self.given();
        exclude(
            ("destroying", request.is_destroy()),
            [refresh_only, replace],
        )?;
        exclude(refresh_only, [replace, no_refresh])?;
        Ok(PlanRequest {
            refresh_only: self.refresh_only,
            targets: self.target.clone(),
            replace: self.replace.clone(),
            skip_refresh: self.no_refresh,
            parallelism: self.parallelism.unwrap_or_default(),
            ..request
        })
    }

    pub fn given(&self) -> [Given; 5] {
        [
            ("--refresh-only", self.refresh_only),
            ("--target", !self.target.is_empty()),
            ("--replace", !self.replace.is_empty()),
            ("--no-refresh", self.no_refresh),
            ("--parallelism", self.parallelism.is_some()),
        ]
    }
}

/// Clap's own check would take a variable that is `false` for a flag that is given.
pub fn exclude(
    (one, is_given): Given,
    others: impl IntoIterator<Item = Given>,
) -> Result<(), Failure> {
    match others.into_iter().find(|other| is_given && other.1) {
        Some((other, _)) => Err(Failure::usage(format!(
            "{one} and {other} exclude each other"
        ))),
        None => Ok(()),
    }
}
