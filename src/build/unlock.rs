//! Releases a backend's state lock, at an operator's request.

use tokio_util::sync::CancellationToken;

use super::{
    directory::Build,
    error::BuildError,
    init::{self, Modules},
    variables::Given,
};
use crate::{
    command::{CommandError, Invocation, Phase, explain_conflict},
    proto::{Stage, VariableValue},
    task::blocking,
};

impl Build {
    /// Releases the lock only if it is the one with this id. Some backends release any lock,
    /// whatever id they are given, so the id is checked first.
    pub async fn unlock(
        &mut self,
        id: &str,
        values: &[VariableValue],
        cancel: &CancellationToken,
    ) -> Result<(), BuildError> {
        self.commands.reporter.enter(Phase::Init);
        let given = Given {
            files: Vec::new(),
            values: values.into(),
        };
        blocking(|| self.mask_variables(&given));
        let spec = self.specify(self.choose_engine(cancel).await?)?;
        let variables = self.write_variables(&given)?;
        let step = self.step(&spec, &variables, None, cancel);
        let ready = init::initialize(step, None, &[], Modules::Cached).await?;
        let (cli, deadline) = (&step.spec.engine.cli, step.settings().plan_timeout);

        let probe = step
            .run(step.invocation("untaint", cli.probe_lock(), deadline))
            .await?;
        let conflict = match step.commands.check(&probe, ready.home.backend()) {
            Ok(()) => return Err(CommandError::Failed("the state is not locked".into()).into()),
            Err(CommandError::Locked { conflict, .. }) => conflict,
            Err(other) => return Err(other.into()),
        };
        if conflict.id.as_deref() != Some(id) {
            let problem = format!("no lock has the id {id}. {}", explain_conflict(&conflict));
            return Err(CommandError::Failed(problem).into());
        }
        tracing::warn!(
            id,
            backend = ready.home.backend(),
            "releasing a state lock by force"
        );
        let release = Invocation {
            stage: Some(Stage::Unspecified),
            ..step.invocation("force-unlock", cli.force_unlock(id), deadline)
        };
        step.succeed(release, &ready).await.map(drop)
    }
}
