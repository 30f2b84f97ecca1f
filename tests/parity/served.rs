//! A step as a control plane runs it: one session with the real daemon.

use std::path::Path;

use crate::{
    case::{Case, LOCK_FILE, Step},
    outcome::{Outcome, Stage, selections},
    support::*,
};

pub fn run(daemon: &Daemon, case: &Case, step: &Step, checkout: &Path, state: &[u8]) -> Outcome {
    let mut tar = tar::Builder::new(Vec::new());
    tar.append_dir_all(".", checkout).unwrap();
    let mut session = daemon.configured(&tar.into_inner().unwrap(), state);
    let mut outcome = Outcome::from_state(state);

    let request = request(case, step);
    let metadata = request.metadata.clone();
    let plan = session.plan(request);
    let mut error = plan.error;
    if error.is_empty() {
        outcome.plan = serde_json::from_slice(&plan.plan).unwrap();
        // No reply names the providers' versions, but the session's directory is there until it ends.
        let files = daemon
            .work_dirs()
            .into_iter()
            .flat_map(|dir| files_under(&dir));
        let locks = files.filter(|file| file.ends_with(LOCK_FILE));
        outcome.providers = locks.flat_map(|file| selections(&file)).collect();

        session.send(Request::Apply(ApplyRequest {
            metadata,
            ..ApplyRequest::default()
        }));
        let apply = session.applied();
        (outcome.state, error) = (apply.state.into(), apply.error);
        if error.is_empty() {
            let names = plan
                .resources
                .iter()
                .map(|it| format!("{}.{}", it.r#type, it.name));
            outcome.remaining = names.collect();
        } else {
            outcome.failed = Some(Stage::Apply);
        }
    } else {
        outcome.failed = Some(Stage::Plan);
    }
    session.close().unwrap();
    wait_until("the session's directory to go", || {
        daemon.work_dirs().is_empty()
    });
    outcome.log = session.text() + &error;
    outcome
}

fn request(case: &Case, step: &Step) -> PlanRequest {
    let mut request = if step.destroy {
        destroy(&case.name)
    } else {
        start(&case.name)
    };
    for name in &step.variable_files {
        request.variable_files.push(VariableFile {
            name: name.clone(),
            content: Some(fs_err::read(case.path(name)).unwrap().into()),
        });
    }
    let values = step
        .variables
        .iter()
        .map(|(name, value)| variable(name, value));
    request.variable_values.extend(values);
    request
}
