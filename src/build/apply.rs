//! The Apply request.

use std::{borrow::Cow, os::fd::AsFd};

use bytes::Bytes;
use tokio_util::sync::CancellationToken;

use super::{
    directory::Build,
    error::BuildError,
    planned::{NOTHING_TO_DO, Planned, Progress},
    result,
    step::Step,
};
use crate::{
    coder_provider::{env, resources},
    command::{CommandError, Invocation, Phase},
    monitor::ApplyTask,
    proto::{ApplyComplete, Metadata, Stage},
    recovery::{Claim, Creation, Ending, Entry, Intent, Replaced, possibly_existing_warning},
    task::blocking,
    terraform::{plan::NewObject, values::Instances},
};

impl Build {
    /// Carries out the latest plan, which is then used up. The reply is no `Result`, and the state
    /// is the claim's, so that no `?` can drop it.
    pub async fn apply(
        &mut self,
        metadata: &Metadata,
        claim: &mut Claim,
        cancel: &CancellationToken,
    ) -> ApplyComplete {
        self.commands.reporter.enter(Phase::Apply);
        self.commands
            .reporter
            .add_secrets(env::secrets_of_metadata(metadata));
        self.begin_request();
        let described = self.carry_out(metadata, claim, cancel).await;
        let (mut complete, reporter) =
            (result::complete(claim, described), &self.commands.reporter);
        // An apply that succeeded may still pass on the list of one that did not.
        if let Some(warning) = possibly_existing_warning(&complete.possibly_existing) {
            reporter.warn(warning);
        }
        complete.error = reporter.mask(&complete.error).into_owned();
        complete.timings = self.commands.take_timings();
        complete
    }

    async fn carry_out(
        &mut self,
        metadata: &Metadata,
        claim: &mut Claim,
        cancel: &CancellationToken,
    ) -> Result<ApplyComplete, BuildError> {
        self.progress.check_workspace(&metadata.workspace_id)?;
        let Progress::Planned(mut planned) = std::mem::take(&mut self.progress) else {
            self.commands.reporter.info(NOTHING_TO_DO);
            return Ok(ApplyComplete::default());
        };
        blocking(|| planned.ready.check_providers(&planned.spec));
        let lock = claim.workspace_lock();
        let step = self.step(&planned.spec, &planned.variables, lock.as_deref(), cancel);
        let apply = Apply {
            scripts: &self.terms.scripts,
            step,
            planned: &planned,
        };
        let described = async {
            step.stage("apply", apply.run(metadata, self.log_setting(), claim))
                .await?;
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
    async fn run(
        &self,
        metadata: &Metadata,
        log_setting: Option<(String, String)>,
        claim: &mut Claim,
    ) -> Result<(), BuildError> {
        let (step, ready) = (self.step, &self.planned.ready);
        let mut env = env::for_apply(metadata, self.scripts)?;
        env.extend(log_setting);
        let (entry, running) =
            blocking(|| claim.begin(metadata, self.intent(), &self.planned.dot))?;

        let args = step
            .spec
            .engine
            .cli
            .apply(&step.plan_file(), step.settings().locking);
        let mut apply = Invocation {
            env,
            stage: Some(Stage::Apply),
            apply: Some(self.task(&entry)),
            ..step.with_providers(ready, "apply", args, step.settings().apply_timeout)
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
        let id = entry.id.clone();
        let outcome = blocking(|| claim.finish(entry, unsaved, &ending)).map_err(|error| {
            CommandError::Failed(format!(
                "the apply has ended, but its result cannot be read: {error}. The state in this reply is from before it. \
                 The workspace's next build continues from the result, which `provisionerd recover get {id}` also fetches"
            ))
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
        outcome
            .error
            .map_or(Ok(()), |error| Err(CommandError::Failed(error).into()))
    }

    fn intent(&self) -> Intent {
        let creation = |new: &NewObject| Creation {
            address: new.address.clone(),
            masked: match self.step.reporter().mask(&new.address) {
                Cow::Borrowed(_) => None,
                Cow::Owned(masked) => Some(masked),
            },
            replaces: new.predecessor.clone().map(|old| Replaced {
                id: old.id,
                destroyed_first: old.destroyed_first,
            }),
        };
        Intent {
            state_file: self.planned.ready.home.file().cloned(),
            creations: self.planned.new_objects.iter().map(creation).collect(),
        }
    }

    fn task(&self, entry: &Entry) -> ApplyTask {
        let step = self.step;
        // A state that its owner encrypts is not to lie here in the clear.
        let is_copied = entry.in_backend
            && !step.outline.encrypts_state
            && step.spec.environment.get("TF_ENCRYPTION").is_none();
        let pull = is_copied.then(|| step.spec.engine.cli.state_pull(&step.variables.flags));
        ApplyTask {
            entry: entry.clone(),
            pull,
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
        let mut instances = None;
        if self.step.settings().shortcuts {
            instances = blocking(|| result::instances(claim))?;
        }
        let instances = match instances {
            Some(instances) => instances,
            None => {
                let shown = self.show_state().await?;
                blocking(|| Instances::from_show(&shown))?
            }
        };
        Ok(blocking(|| {
            resources::from_state(&instances, &self.planned.graph)
        })?)
    }
}
