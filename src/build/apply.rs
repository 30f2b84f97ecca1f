//! The Apply request.

use std::{os::fd::AsFd, time::SystemTime};

use bytes::Bytes;
use tokio_util::sync::CancellationToken;

use super::{
    directory::Build,
    error::BuildError,
    planned::{NOTHING_TO_DO, Planned, Progress},
    step::Step,
};
use crate::{
    coder_provider::{env, resources},
    command::{CommandError, Finished, Invocation, Phase},
    proto::{ApplyComplete, Metadata, Stage},
    recovery::{
        Doubts, Intent, Record, Records, Workspace,
        settle::{self, Ending, Salvage},
    },
    task::blocking,
    terraform::{state, values::Instances},
    workdir::{Lock, NamedLock},
};

/// Where the state that an apply begins from came from.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub workspace: Option<Workspace>,
    pub state: Bytes,
    /// [`Intent`] explains these three.
    pub ancestors: Vec<String>,
    pub supersedes: Vec<String>,
    pub inherited: Doubts,
}

/// The outcome of an apply. It is no `Result`, so that no `?` can drop the state.
pub struct Applied {
    /// Its state is the newest that there is, the origin's at worst. Its error is left empty.
    pub complete: ApplyComplete,
    pub failure: Option<BuildError>,
    /// Set if the apply left something that must not be lost.
    pub record: Option<Record>,
    /// Whether `complete` holds a new state, which is the record's.
    pub advanced: bool,
}

impl Build {
    /// Carries out the latest plan, which is then used up.
    pub async fn apply(
        &mut self,
        metadata: &Metadata,
        origin: &Origin,
        workspace_lock: Option<&NamedLock>,
        cancel: &CancellationToken,
    ) -> Applied {
        self.commands.reporter.enter(Phase::Apply);
        self.commands
            .reporter
            .add_secrets(env::secrets_of_metadata(metadata));
        self.begin_request();
        let complete = ApplyComplete {
            state: origin.state.clone(),
            possibly_existing: origin.inherited.possibly_existing.clone(),
            ..ApplyComplete::default()
        };
        let mut applied = Applied {
            complete,
            failure: None,
            record: None,
            advanced: false,
        };
        let Progress::Planned(mut planned) = std::mem::take(&mut self.progress) else {
            self.commands.reporter.info(NOTHING_TO_DO);
            return applied;
        };
        blocking(|| planned.ready.check_providers(&planned.spec));
        let step = self.step(&planned.spec, &planned.variables, workspace_lock, cancel);
        let apply = Apply {
            step,
            planned: &planned,
            metadata,
            origin,
        };
        let mut result = step
            .stage("apply", apply.run(self.log_setting(), &mut applied))
            .await;
        if result.is_ok() {
            result = apply.describe(&mut applied.complete).await;
        }
        applied.failure = result.err();
        applied.complete.timings = self.commands.take_timings();
        self.progress = Progress::Initialized(planned.ready);
        self.unsettled = applied.record.clone();
        applied
    }
}

struct Apply<'a> {
    step: Step<'a>,
    planned: &'a Planned,
    metadata: &'a Metadata,
    origin: &'a Origin,
}

impl Apply<'_> {
    /// Runs the engine. Whatever the result, `applied` is left with the newest state.
    async fn run(
        &self,
        log_setting: Option<(String, String)>,
        applied: &mut Applied,
    ) -> Result<(), BuildError> {
        let (step, ready) = (self.step, &self.planned.ready);
        let mut env = env::for_apply(self.metadata)?;
        env.extend(log_setting);
        if step.spec.engine.cli.applies_with_variables() {
            env.extend(
                self.planned
                    .variables
                    .extra_args("apply", &step.spec.environment),
            );
        }
        let (record, lock) = blocking(|| self.begin_record())?;
        applied.record = Some(record.clone());

        let args =
            step.spec
                .engine
                .cli
                .apply(&step.plan_file(), step.settings().locking, step.variables);
        let mut apply = Invocation {
            env,
            stage: Some(Stage::Apply),
            record: Some(record.clone()),
            ..step.with_providers(ready, "apply", args, step.settings().apply_timeout)
        };
        apply.locks.push(lock.as_fd());
        let finished = match step.run(apply).await {
            Ok(finished) => finished,
            Err(never_started) => {
                applied.record = None;
                return record
                    .remove()
                    .map_err(BuildError::from)
                    .and(Err(never_started));
            }
        };
        let salvage = blocking(|| self.collect(&record, &finished))?;
        let error = salvage.settlement.error.clone();
        blocking(|| self.take(record, salvage, applied))?;
        step.check(&finished, &ready.home)?;
        error.map_or(Ok(()), |error| Err(CommandError::Failed(error).into()))
    }

    /// Writes the recovery record first, so that no crash can come too early for it.
    fn begin_record(&self) -> std::io::Result<(Record, Lock)> {
        let (changes, step) = (&self.planned.changes, self.step);
        let addresses = |wanted: &str| {
            let matching = changes.iter().filter(|(action, _)| action == wanted);
            matching.map(|(_, address)| address.clone()).collect()
        };
        let intent = Intent {
            workspace: self.origin.workspace.clone(),
            workspace_name: self.metadata.workspace_name.clone(),
            build_id: self.metadata.workspace_build_id.clone(),
            session_id: step.commands.dir.id.clone(),
            started: SystemTime::now(),
            base: state::digest(&self.origin.state),
            ancestors: self.origin.ancestors.clone(),
            supersedes: self.origin.supersedes.clone(),
            inherited: self.origin.inherited.clone(),
            state_file: self.planned.ready.home.file().cloned(),
            creates: addresses("create"),
            replaces: addresses("replace"),
        };
        // Two lines for each resource, with room for every character to be escaped.
        let journal_bytes = changes
            .iter()
            .map(|(_, address)| 4 * address.len() as u64 + 8)
            .sum();
        Records::new(step.context.data.clone()).begin(intent, journal_bytes, &self.planned.dot)
    }

    /// Reads what the monitor stored, or makes up for a monitor that could not.
    fn collect(&self, record: &Record, finished: &Finished) -> std::io::Result<Salvage> {
        if let Some(unsaved) = &finished.unsaved {
            return Salvage::decode(unsaved);
        }
        if let Some(stored) = Salvage::read(record)? {
            return Ok(stored);
        }
        let ending = Ending::unobserved(record, finished.outcome.describe(finished.step));
        let (salvage, _stored) = settle::settle(&self.step.context.data, record, ending);
        Ok(salvage)
    }

    /// Moves the salvage into `applied`.
    fn take(&self, record: Record, salvage: Salvage, applied: &mut Applied) -> std::io::Result<()> {
        let reporter = self.step.reporter();
        salvage
            .settlement
            .warnings
            .iter()
            .for_each(|warning| reporter.warn(warning));
        let is_empty = salvage.is_empty();
        applied.complete.possibly_existing = salvage.settlement.possibly_existing;
        match (salvage.state, self.planned.ready.home.file()) {
            (Some(state), Some(_)) => (applied.complete.state, applied.advanced) = (state, true),
            (Some(_), None) => reporter.warn(format!(
                "The backend did not take the new state. It is kept: fetch it with `provisionerd recover get {}` and push it with `terraform state push`",
                record.id()
            )),
            (None, _) => {}
        }
        if is_empty {
            applied.record = None;
            record.remove()?;
        }
        Ok(())
    }

    /// The work is done, so a cancel counts only once its grace period is over.
    async fn show_state(&self) -> Result<Vec<u8>, BuildError> {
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
            shown = step.show(&self.planned.ready, &["-json"]) => shown,
            never = countdown => never,
        }
    }

    /// Adds the resources to a result.
    async fn describe(&self, complete: &mut ApplyComplete) -> Result<(), BuildError> {
        let step = self.step;
        let readable = step.settings().shortcuts && self.planned.ready.home.file().is_some();
        let instances = match readable
            .then(|| blocking(|| Instances::from_state(state::content(&complete.state))))
        {
            Some(Ok(instances)) => instances,
            _ => {
                let shown = self.show_state().await?;
                blocking(|| Instances::from_show(&shown))?
            }
        };
        let described = blocking(|| resources::from_state(&instances, &self.planned.graph))?;
        *complete = ApplyComplete {
            state: complete.state.clone(),
            possibly_existing: complete.possibly_existing.clone(),
            ..described
        };
        Ok(())
    }
}
