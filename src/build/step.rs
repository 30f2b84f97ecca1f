//! What the steps of one request have in common.

use std::{
    os::fd::AsFd,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{
    Settings,
    collector::Output,
    failure::Failure,
    init::Initialized,
    select_engine::Engine,
    site::{Invocation, Ran, Site},
    supervised_providers,
};
use crate::{
    template::Outline,
    terraform::{layout::StateHome, timings},
};

#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub site: &'a Site,
    pub engine: &'a Engine,
    /// Of the root module.
    pub outline: &'a Outline,
    /// The file with the request's variables, if it has any.
    pub variables: Option<&'a Path>,
    pub cancel: &'a CancellationToken,
}

impl<'a> Step<'a> {
    pub fn settings(&self) -> &'a Settings {
        &self.site.runner.settings
    }

    /// The path of something in the template's directory.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.site.dir.template.join(relative)
    }

    /// Where the plan is saved. It holds secrets, and a template that lists its own directory must
    /// find the same files in plan and apply.
    pub fn plan_file(&self) -> String {
        self.site.dir.private.join("plan").display().to_string()
    }

    /// The variables, for the commands that need them only where init does.
    pub fn early_variables(&self) -> Option<&'a Path> {
        self.variables
            .filter(|_| self.outline.needs_variables_early)
    }

    pub fn invocation(
        &self,
        step: &'static str,
        args: Vec<String>,
        deadline: Duration,
    ) -> Invocation<'a> {
        Invocation::new(step, &self.engine.program, args, deadline)
    }

    /// A command that needs the providers.
    pub fn with_providers(
        &self,
        ready: &'a Initialized,
        step: &'static str,
        args: Vec<String>,
        deadline: Duration,
    ) -> Invocation<'a> {
        Invocation {
            providers: supervised_providers::launches(ready),
            locks: ready
                .providers
                .iter()
                .map(|provider| provider.lock.as_fd())
                .collect(),
            ..self.invocation(step, args, deadline)
        }
    }

    pub async fn run(&self, invocation: Invocation<'_>) -> Result<Ran, Failure> {
        self.site.run(invocation, self.cancel).await
    }

    pub fn verdict(&self, ran: &Ran, home: &StateHome) -> Result<(), Failure> {
        self.site.verdict(ran, home.backend())
    }

    /// Runs a command that has to succeed.
    pub async fn succeed(
        &self,
        invocation: Invocation<'_>,
        ready: &Initialized,
    ) -> Result<Output, Failure> {
        let ran = self.run(invocation).await?;
        self.verdict(&ran, &ready.home).map(|()| ran.output)
    }

    /// What `show` prints with these arguments.
    pub async fn show(&self, ready: &Initialized, what: &[&str]) -> Result<Vec<u8>, Failure> {
        let args = self.engine.cli.show(what, self.early_variables());
        let show = self.with_providers(ready, "show", args, self.settings().plan_timeout);
        Ok(self.succeed(show, ready).await?.captured)
    }

    /// Waits for something, unless the request is cancelled first.
    pub async fn unless_cancelled<T>(&self, wait: impl Future<Output = T>) -> Result<T, Failure> {
        self.cancel
            .run_until_cancelled(wait)
            .await
            .ok_or(Failure::Cancelled)
    }

    /// Does the work of a stage, and accounts for its time.
    pub async fn stage<T>(
        &self,
        name: &'static str,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let start = SystemTime::now();
        let result = work
            .instrument(tracing::info_span!("stage", otel.name = name, stage = name))
            .await;
        self.site.runner.metrics.stage_finished(
            name,
            result.is_ok(),
            start.elapsed().unwrap_or_default(),
        );
        self.site
            .add_timings([timings::of_stage(name, start, result.is_ok())]);
        result
    }
}
