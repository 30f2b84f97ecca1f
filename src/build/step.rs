//! What the steps of one request have in common.

use std::{
    os::fd::AsFd,
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime},
};

use bytes::Bytes;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{
    context::{BuildContext, Settings},
    error::BuildError,
    initialized::{Command, Initialized},
    spec::BuildSpec,
    variables::Variables,
};
use crate::{
    command::{CommandRunner, Finished, Invocation, Output, Reporter},
    template::Outline,
    terraform::{
        layout::{self, StateHome},
        timings,
    },
    workdir::NamedLock,
};

#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub context: &'a BuildContext,
    pub commands: &'a CommandRunner,
    pub spec: &'a BuildSpec,
    /// Of the root module.
    pub outline: &'a Outline,
    pub variables: &'a Variables,
    /// When init began, whose commands and waits share one deadline.
    pub began: Instant,
    /// Every command shares it, so that it holds until the engine has exited.
    pub workspace_lock: Option<&'a NamedLock>,
    pub cancel: &'a CancellationToken,
}

impl<'a> Step<'a> {
    pub fn settings(&self) -> &'a Settings {
        &self.context.settings
    }

    pub fn reporter(&self) -> &'a Reporter {
        &self.commands.reporter
    }

    /// What plan and apply get beside the `CODER_` variables.
    pub fn log_setting(&self) -> Option<(String, String)> {
        self.spec
            .options
            .debug
            .then(|| ("TF_LOG".into(), "JSON".into()))
    }

    pub fn encrypts(&self) -> bool {
        self.outline.encrypts_state || self.spec.environment.get("TF_ENCRYPTION").is_some()
    }

    /// The path of something in the root module's folder.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.spec.root.join(relative)
    }

    /// Where the plan is saved. It holds secrets, and a template that lists its own directory must
    /// find the same files in plan and apply.
    pub fn plan_file(&self) -> String {
        self.commands
            .dir
            .scratch
            .join(layout::PLAN)
            .display()
            .to_string()
    }

    /// What is left of init's time. Only whole seconds count, as messages quote the figure.
    pub fn init_time_left(&self) -> Duration {
        let spent = Duration::from_secs(self.began.elapsed().as_secs());
        self.settings().init_timeout.saturating_sub(spent)
    }

    pub fn invocation(
        &self,
        step: &'static str,
        args: Vec<String>,
        deadline: Duration,
    ) -> Invocation<'a> {
        let (program, spec) = (&self.spec.engine.program, self.spec);
        Invocation::new(step, program, args, &spec.root, &spec.environment, deadline)
    }

    pub fn with_providers(
        &self,
        ready: &'a Initialized,
        command: Command,
        args: Vec<String>,
        deadline: Duration,
    ) -> Invocation<'a> {
        let plan_bytes = fs_err::metadata(self.plan_file()).map_or(0, |it| it.len());
        Invocation {
            hosting: ready.hosting(command, plan_bytes),
            locks: ready
                .providers
                .iter()
                .map(|provider| provider.lock.as_fd())
                .collect(),
            ..self.invocation(command.name(), args, deadline)
        }
    }

    pub async fn run(&self, invocation: Invocation<'_>) -> Result<Finished, BuildError> {
        let mut invocation: Invocation = invocation;
        self.variables
            .pass(&mut invocation, &self.spec.engine.cli, self.outline);
        invocation
            .locks
            .extend(self.workspace_lock.map(AsFd::as_fd));
        // Every caller's future would hold this large one, many times over.
        Ok(Box::pin(self.commands.run(invocation, self.cancel)).await?)
    }

    pub fn check(&self, finished: &Finished, home: &StateHome) -> Result<(), BuildError> {
        Ok(self.commands.check(finished, home.backend())?)
    }

    /// Runs a command that has to succeed.
    pub async fn succeed(
        &self,
        invocation: Invocation<'_>,
        ready: &Initialized,
    ) -> Result<Output, BuildError> {
        let finished = self.run(invocation).await?;
        self.check(&finished, &ready.home).map(|()| finished.output)
    }

    /// What `show` prints with these arguments. Its time belongs to `stage`.
    pub async fn show(
        &self,
        stage: &str,
        ready: &Initialized,
        what: &[&str],
    ) -> Result<Bytes, BuildError> {
        let args = self.spec.engine.cli.show(what);
        let show = self.with_providers(ready, Command::Show, args, self.settings().plan_timeout);
        Ok(self
            .timed(stage, "show", self.succeed(show, ready))
            .await?
            .captured)
    }

    /// Waits for something, unless the request is cancelled first.
    pub async fn unless_cancelled<T>(
        &self,
        wait: impl Future<Output = T>,
    ) -> Result<T, BuildError> {
        self.cancel
            .run_until_cancelled(wait)
            .await
            .ok_or(BuildError::CANCELLED)
    }

    /// Does the work of a stage, and accounts for its time.
    pub async fn stage<T>(
        &self,
        name: &'static str,
        work: impl Future<Output = Result<T, BuildError>>,
    ) -> Result<T, BuildError> {
        self.timed(name, name, work).await
    }

    async fn timed<T>(
        &self,
        stage: &str,
        name: &'static str,
        work: impl Future<Output = Result<T, BuildError>>,
    ) -> Result<T, BuildError> {
        let start = SystemTime::now();
        let result = work
            .instrument(tracing::info_span!("stage", otel.name = name, stage = name))
            .await;
        self.context.metrics.stage_finished(
            name,
            result.is_ok(),
            start.elapsed().unwrap_or_default(),
        );
        self.commands
            .add_timings([timings::of_step(stage, name, start, result.is_ok())]);
        result
    }
}
