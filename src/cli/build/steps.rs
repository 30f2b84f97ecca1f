//! A build's two requests, and what their replies mean for the state file and the exit code.

use tonic::{Code, Status};

use super::{exchange::Exchange, state_file::Claim, workspace};
use crate::{
    cli::{
        failure::{Exit, Failure},
        remote,
        render::Summary,
    },
    proto::{ApplyRequest, PlanRequest},
};

pub async fn plan(
    exchange: &mut Exchange,
    request: &PlanRequest,
    summary: &mut Summary,
) -> Result<(), Failure> {
    let plan = match exchange.plan(request.clone()).await {
        // A client that has joined a run reads of a plan whose apply may have begun long ago.
        Err(status) if exchange.has_lost_joined_run(&status) => {
            return Err(without_result(status, summary));
        }
        plan => plan,
    };
    if exchange.interrupted {
        let is_planned = plan.as_ref().is_ok_and(|it| it.error.is_empty());
        summary.plan = plan.ok();
        let unknown = |status| without_result(status, summary);
        if is_planned && exchange.applies_anyway().await.map_err(unknown)? {
            return Ok(());
        }
        return Err(summary.fail(Exit::Interrupted, "interrupted; nothing was changed".into()));
    }
    let plan = summary.plan.insert(plan?);
    if !plan.error.is_empty() {
        let error = plan.error.clone();
        return Err(summary.fail(Exit::Failed, error));
    }
    for warning in workspace::unasked(request, plan) {
        exchange.warn(&warning);
    }
    Ok(())
}

pub async fn apply(
    exchange: &mut Exchange,
    request: ApplyRequest,
    claim: &Claim,
    summary: &mut Summary,
) -> Result<(), Failure> {
    exchange.check_apply(&request)?;
    let apply = exchange.apply(request).await;
    let apply = apply.map_err(|status| without_result(status, summary))?;
    let saved = claim.save(&apply.state, apply.error.is_empty());
    let (error, recovery_id) = (apply.error.clone(), apply.recovery_id.clone());
    summary.apply = Some(apply);
    summary.state_saved = saved.map_err(|cause| {
        let message = format!("the state was not saved: {cause}\n{error}");
        let failure = summary.fail(Exit::StateNotSaved, message.trim_end().into());
        failure.hint(way_back(&recovery_id))
    })?;
    if summary.state_saved {
        exchange.acknowledge();
    }
    match (error.is_empty(), exchange.interrupted) {
        (true, _) => Ok(()),
        (false, true) => Err(summary.fail(Exit::Interrupted, error)),
        (false, false) => Err(summary.fail(Exit::Failed, error)),
    }
}

fn without_result(status: Status, summary: &mut Summary) -> Failure {
    // A Config has no reply, so with a saved plan its refusal arrives here. Nothing has run.
    if summary.plan.is_none() && status.code() == Code::InvalidArgument {
        return status.into();
    }
    let cause = remote::describe(&status);
    let message = format!("the apply's result did not arrive: {cause}");
    let failure = summary.fail(Exit::StateNotSaved, message);
    failure.hint(way_back(""))
}

/// How to get at state that did not reach its file.
fn way_back(recovery_id: &str) -> String {
    let command = match recovery_id {
        "" => "list".to_owned(),
        id => format!("get {id}"),
    };
    format!(
        "the daemon keeps the state: see `provisionerd recover {command}`, or run this command \
         again to continue from it"
    )
}
