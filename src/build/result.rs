//! The one place where an `ApplyComplete` is put together.

use std::io;

use super::error::BuildError;
use crate::{
    coder_provider::resources,
    command::CommandError,
    proto::ApplyComplete,
    recovery::{Claim, Record, possibly_existing_warning},
    terraform::{graph::Graph, state, values::Instances},
};

/// `described` has the resources. Whatever went wrong, the claim has the newest state that there is.
pub fn complete(claim: &Claim, described: Result<ApplyComplete, BuildError>) -> ApplyComplete {
    let basis = claim.basis();
    let doubts = basis
        .map(|entry| entry.unheard_doubts())
        .unwrap_or_default();
    let holder = basis.filter(|entry| entry.client_state().is_some());
    let described = described.unwrap_or_else(|failure| ApplyComplete {
        error: match possibly_existing_warning(&doubts.possibly_existing) {
            Some(warning) => format!("{failure}. {warning}"),
            None => failure.to_string(),
        },
        state_lock: failure.state_lock(),
        ..ApplyComplete::default()
    });
    ApplyComplete {
        state: claim.state().clone(),
        recovery_id: holder.map(|entry| entry.id.clone()).unwrap_or_default(),
        possibly_existing: doubts.possibly_existing,
        ..described
    }
}

/// The resources after an apply that succeeded, from a state that is at hand. `None` if there is no
/// such state, or it is encrypted.
pub fn instances(claim: &Claim) -> io::Result<Option<Instances>> {
    let read = |state: &[u8]| Instances::from_state(state::content(state)).ok();
    if claim.basis().is_some_and(|entry| entry.in_backend) {
        let copy = claim.backend_state()?.filter(|copy| !copy.is_empty());
        return Ok(copy.and_then(|copy| read(&copy)));
    }
    Ok(read(claim.state()))
}

/// The result that an apply's session would have sent, had it lived.
pub fn resumed_result(claim: &Claim, record: &Record) -> ApplyComplete {
    let describe = || {
        let outcome = claim.basis().and_then(|entry| entry.outcome());
        if let Some(error) = outcome.and_then(|outcome| outcome.error.clone()) {
            return Err(CommandError::Failed(error).into());
        }
        let unreadable = "the apply succeeded, but its resources cannot be read from its state";
        let instances = instances(claim)?.ok_or_else(|| CommandError::Failed(unreadable.into()))?;
        Ok(resources::from_state(
            &instances,
            &Graph::parse(&record.graph()?)?,
        )?)
    };
    complete(claim, describe())
}
