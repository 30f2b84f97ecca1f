//! Releases a backend's state lock, at an operator's request.

use tokio_util::sync::CancellationToken;

use super::{
    directory::Build,
    failure::{Failure, explain_conflict},
    site::Invocation,
};
use crate::proto::{Stage, VariableValue};

impl Build {
    /// Releases the lock only if it is the one with this id. Some backends release any lock,
    /// whatever id they are given, so the id is checked first.
    pub async fn unlock(
        &mut self,
        id: &str,
        values: &[VariableValue],
        cancel: &CancellationToken,
    ) -> Result<(), Failure> {
        self.site.reporter.enter("init");
        let engine = self.choose_engine(cancel).await?;
        let tools = self.tools(engine, values)?;
        let ready = self.initialize(&tools, &[], cancel).await?;
        let step = tools.step(&self.site, &self.outline, cancel);
        let (cli, deadline) = (&step.engine.cli, step.settings().plan_timeout);

        let probe = step
            .run(step.invocation("untaint", cli.probe_lock(), deadline))
            .await?;
        let conflict = match step.verdict(&probe, &ready.home) {
            Ok(()) => return Err(Failure::Command("the state is not locked".into())),
            Err(Failure::Locked { conflict, .. }) => conflict,
            Err(other) => return Err(other),
        };
        if conflict.id.as_deref() != Some(id) {
            return Err(Failure::Command(format!(
                "no lock has the id {id}. {}",
                explain_conflict(&conflict)
            )));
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
