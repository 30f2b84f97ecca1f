//! The Apply request.

use std::{
    io,
    os::fd::AsFd,
    time::{Duration, Instant},
};

use bytes::Bytes;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{
    directory::Build,
    error::BuildError,
    hosting,
    initialized::Command,
    planned::{NOTHING_TO_DO, Planned, Progress},
    result,
    step::Step,
    variables::Given,
};
use crate::{
    coder_provider::env,
    command::{CommandError, Invocation, Phase},
    limits,
    monitor::ApplyTask,
    proto::{ApplyComplete, ApplyRequest, Metadata, Stage},
    recovery::{
        Begun, Claim, Ending, Entry, Intent, Outcome, RenewalTerms, possibly_existing_warning,
    },
    saved_plan::SavedPlan,
    task::blocking,
    terraform::values::Instances,
};

const RETRY: Duration = Duration::from_millis(250);

impl Build {
    /// Carries out the saved plan or else the latest, which is then used up. The reply is no `Result`,
    /// and the state is the claim's, so that no `?` can drop it.
    pub async fn apply(
        &mut self,
        request: &ApplyRequest,
        saved: Option<SavedPlan>,
        claim: &mut Claim,
        cancel: &CancellationToken,
    ) -> ApplyComplete {
        self.begin_request(Phase::Apply);
        let described = self.carry_out(request, saved, claim, cancel).await;
        let mut complete = result::complete(claim, described);
        let reporter = &self.commands.reporter;
        // An apply that succeeded may still pass on the list of one that did not.
        if let Some(warning) = possibly_existing_warning(&complete.possibly_existing) {
            reporter.warn(warning);
        }
        complete.error = reporter.mask(&complete.error).into_owned();
        complete.diagnostics = self.commands.take_diagnostics();
        complete.timings = self.commands.take_timings();
        complete
    }

    /// Masks the request's secrets from now on, and checks its variables.
    pub fn expect_apply(&self, request: &ApplyRequest) -> Result<(), BuildError> {
        let secrets = request.metadata.iter().flat_map(env::secrets_of_metadata);
        self.commands.reporter.add_secrets(secrets);
        let values = request.variable_values.clone();
        if values.is_empty() {
            return Ok(());
        }
        blocking(|| {
            self.mask_variables(&Given {
                files: Vec::new(),
                values,
            })
        });
        let mut names = request.variable_values.iter().map(|it| &it.name);
        match names.find(|name| self.outline.complete && !self.outline.is_ephemeral(name)) {
            Some(name) => Err(BuildError::Request(format!(
                "the variable {name:?} is not ephemeral, so only a Plan can set it"
            ))),
            None => Ok(()),
        }
    }

    async fn carry_out(
        &mut self,
        request: &ApplyRequest,
        saved: Option<SavedPlan>,
        claim: &mut Claim,
        cancel: &CancellationToken,
    ) -> Result<ApplyComplete, BuildError> {
        let metadata = &request.metadata.clone().unwrap_or_default();
        if let Some(saved) = saved {
            self.restore(saved, claim, cancel).await?;
            self.commands.reporter.enter(Phase::Apply);
        }
        self.progress.check_workspace(&metadata.workspace_id)?;
        let Progress::Planned(mut planned) = std::mem::take(&mut self.progress) else {
            self.commands.reporter.info(NOTHING_TO_DO);
            return Ok(ApplyComplete::default());
        };
        if !request.variable_values.is_empty() {
            planned
                .given
                .values
                .extend_from_slice(&request.variable_values);
            planned.variables = self.write_variables(&planned.given)?;
        }
        let lock = claim.workspace_lock();
        let step = self.step(&planned.spec, &planned.variables, lock.as_deref(), cancel);
        blocking(|| hosting::check(step, &mut planned.ready))?;
        let apply = Apply {
            scripts: &self.terms.scripts,
            step,
            planned: &planned,
        };
        let described = async {
            step.stage("apply", apply.run(metadata, claim)).await?;
            apply.describe(claim).await
        };
        let described = described.await;
        self.progress = Progress::Initialized(planned.ready);
        described
    }
}

struct Apply<'a> {
    scripts: &'a env::Scripts,
    step: Step<'a>,
    planned: &'a Planned,
}

impl Apply<'_> {
    async fn run(&self, metadata: &Metadata, claim: &mut Claim) -> Result<(), BuildError> {
        let (step, ready) = (self.step, &self.planned.ready);
        let mut env = env::for_apply(metadata, self.scripts)?;
        env.extend(step.log_setting());
        let Begun {
            entry,
            running,
            renewal,
        } = blocking(|| claim.begin(metadata, self.intent(), &self.planned.dot))?;

        let args = step.spec.engine.cli.apply(
            &step.plan_file(),
            self.planned.parallelism,
            step.settings().locking,
        );
        let mut apply = Invocation {
            env,
            stage: Some(Stage::Apply),
            apply: Some(self.task(&entry, renewal)),
            ..step.with_providers(ready, Command::Apply, args, step.settings().apply_timeout)
        };
        apply.locks.push(running.as_fd());
        let finished = step.run(apply).await;
        let (unsaved, ending) = match &finished {
            Ok(it) => (
                it.unsaved.as_ref(),
                Ending::unobserved(it.outcome.describe(it.step)),
            ),
            Err(error) => (None, Ending::never_started(error.to_string())),
        };
        let id = &entry.id;
        let outcome = self.finish(claim, &entry, unsaved, &ending).await;
        let outcome = outcome.map_err(|error| {
            CommandError::Io(io::Error::other(format!(
                "the apply has ended, but its result cannot be read: {error}. The state in this reply is from before it. \
                 The workspace's next build continues from the result, which `provisionerd recover get {id}` also fetches"
            )))
        })?;
        for warning in &outcome.doubts.warnings {
            step.reporter().warn(warning);
        }
        if outcome.result.is_some() && ready.home.file().is_none() {
            step.reporter().warn(format!(
                "The backend did not take the new state. It is kept: fetch it with `provisionerd recover get {id}` and push it with `terraform state push`"
            ));
        }
        step.check(&finished?, &ready.home)?;
        result::check(&outcome)
    }

    /// The monitor may have stored the result just before a fleet's database went away.
    async fn finish(
        &self,
        claim: &mut Claim,
        entry: &Entry,
        unsaved: Option<&Bytes>,
        ending: &Ending,
    ) -> io::Result<Outcome> {
        let deadline = Instant::now() + limits::RESULT_IN_OUTAGE;
        let finish = async {
            loop {
                match blocking(|| claim.finish(entry.clone(), unsaved, ending)) {
                    Err(error)
                        if error.kind() == io::ErrorKind::NotConnected
                            && Instant::now() < deadline =>
                    {
                        sleep(RETRY).await
                    }
                    finished => return finished,
                }
            }
        };
        let what = || "the database, which has the apply's result".into();
        self.step.reporter().waiting_for(what, finish).await
    }

    fn intent(&self) -> Intent {
        let (root, work) = (&self.step.spec.root, self.step.context.data.work());
        Intent {
            root: Some(root.strip_prefix(work).unwrap_or(root).into()),
            state_file: self.planned.ready.home.file().cloned(),
            creations: self.planned.creations.clone(),
        }
    }

    fn task(&self, entry: &Entry, renewal: Option<RenewalTerms>) -> ApplyTask {
        let step = self.step;
        // A state that its owner encrypts is not to lie here in the clear.
        let is_copied = entry.in_backend && !step.encrypts();
        let pull = is_copied.then(|| step.spec.engine.cli.state_pull(&step.variables.flags));
        ApplyTask {
            entry: entry.clone(),
            pull,
            renewal,
        }
    }

    /// The work is done, so a cancel counts only once its grace period is over.
    async fn show_state(&self) -> Result<Bytes, BuildError> {
        let overdue = CancellationToken::new();
        let step = Step {
            cancel: &overdue,
            ..self.step
        };
        let countdown = async {
            self.step.cancel.cancelled().await;
            tokio::time::sleep(step.settings().cancel_grace).await;
            overdue.cancel();
            std::future::pending().await
        };
        tokio::select! {
            shown = step.show("apply", &self.planned.ready, &["-json"]) => shown,
            never = countdown => never,
        }
    }

    async fn describe(&self, claim: &Claim) -> Result<ApplyComplete, BuildError> {
        let graph = &self.planned.graph;
        if self.step.settings().shortcuts
            && let Some(described) = blocking(|| result::from_state(claim, graph))?
        {
            return Ok(described);
        }
        let shown = self.show_state().await?;
        blocking(|| result::describe(&Instances::from_show(&shown)?, &shown, graph))
    }
}
