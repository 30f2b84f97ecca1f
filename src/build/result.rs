//! The one place where an `ApplyComplete` is put together.

use super::error::BuildError;
use crate::{
    coder_provider::resources,
    command::{CommandError, Output},
    proto::{ApplyComplete, ErrorKind},
    recovery::{Claim, Entry, Outcome, Part, possibly_existing_warning},
    terraform::{graph::Graph, outputs, state, values::Instances},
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
        error_kind: failure.kind().into(),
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

pub fn check(outcome: &Outcome) -> Result<(), BuildError> {
    let kind = ErrorKind::try_from(outcome.error_kind).unwrap_or_default();
    match &outcome.error {
        Some(error) => Err(CommandError::Ended(error.clone(), kind).into()),
        None => Ok(()),
    }
}

/// The resources and outputs of a state, raw or as `show` prints it.
pub fn describe(
    instances: &Instances,
    state: &[u8],
    graph: &Graph,
) -> Result<ApplyComplete, BuildError> {
    Ok(ApplyComplete {
        outputs: outputs::read(state)?,
        ..resources::from_state(instances, graph)?
    })
}

/// Describes the state after an apply that succeeded. `None` if it is not at hand, or is encrypted.
pub fn from_state(claim: &Claim, graph: &Graph) -> Result<Option<ApplyComplete>, BuildError> {
    let mut state = Some(claim.state().clone());
    if claim.basis().is_some_and(|entry| entry.in_backend) {
        state = claim
            .part(Part::BackendState)?
            .filter(|copy| !copy.is_empty());
    }
    let Some(state) = state.as_deref().map(state::content) else {
        return Ok(None);
    };
    let instances = Instances::from_state(state).ok();
    instances.map(|it| describe(&it, state, graph)).transpose()
}

/// Describes the state of an apply whose session is gone.
pub fn from_record(claim: &Claim) -> Result<ApplyComplete, BuildError> {
    let unreadable = "the apply succeeded, but its resources cannot be read from its state";
    let graph = claim.part(Part::Graph)?.unwrap_or_default();
    let described = from_state(claim, &Graph::parse(&String::from_utf8_lossy(&graph))?)?;
    Ok(described.ok_or_else(|| CommandError::Ended(unreadable.into(), ErrorKind::Crash))?)
}

/// The result that such a session would have sent, had it lived. `output` is the engine's.
pub fn resumed_result(
    claim: &Claim,
    mut described: Result<ApplyComplete, BuildError>,
    output: Output,
) -> ApplyComplete {
    if let Some(outcome) = claim.basis().and_then(Entry::outcome)
        && let Some(error) = &outcome.error
    {
        let kind = ErrorKind::try_from(outcome.error_kind).unwrap_or_default();
        described = Err(CommandError::of_ending("apply", error.clone(), kind, &output, "").into());
    }
    ApplyComplete {
        diagnostics: output.diagnostics,
        ..complete(claim, described)
    }
}
