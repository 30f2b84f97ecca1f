//! A step as a control plane runs it: in sessions with the real daemon.

use std::{collections::BTreeMap, path::Path};

use crate::{
    case::{Case, LOCK_FILE, Step},
    outcome::{Outcome, Stage, selections},
    support::*,
};

pub fn run(daemon: &Daemon, case: &Case, step: &Step, checkout: &Path, state: &[u8]) -> Outcome {
    let pair = (step.daemons.clone()).map(|both| both.map(|flags| like(daemon, flags)));
    let [mut daemon, applier] = pair.as_ref().map_or([daemon; 2], <[_; 2]>::each_ref);
    let (config, request) = (config_of(step, checkout, state), request(case, step));
    let (mut session, mut outcome) = (daemon.session_with(&config), Outcome::from_state(state));
    let metadata = request.metadata.clone();
    let plan = session.plan(request);
    if !plan.error.is_empty() {
        outcome.failed = Some(Stage::Plan);
        outcome.log = close(daemon, session) + &plan.error;
        return outcome;
    }
    outcome.plan = serde_json::from_slice(&plan.plan).unwrap();
    (outcome.has_changes, outcome.providers) = (plan.has_changes, providers(daemon));
    if step.saved {
        outcome.log = close(daemon, session);
        daemon = applier;
        session = daemon.session_with(&config);
    }
    session.send(Request::Apply(ApplyRequest {
        metadata,
        saved_plan: plan.saved_plan,
        ..ApplyRequest::default()
    }));
    let apply = session.applied();
    if apply.error.is_empty() {
        // Such a plan's JSON has only the resources that it looked at.
        let is_partial = step.refresh_only || !step.targets.is_empty();
        let resources = if is_partial {
            apply.resources
        } else {
            plan.resources
        };
        outcome.remaining = resources
            .iter()
            .map(|it| format!("{}.{}", it.r#type, it.name))
            .collect();
    } else {
        outcome.failed = Some(Stage::Apply);
    }
    outcome.state = apply.state.into();
    outcome.log += &(close(daemon, session) + &apply.error);
    outcome
}

/// Another daemon, with further flags and a data directory of its own.
fn like(daemon: &Daemon, flags: Vec<String>) -> Daemon {
    let mut setup = daemon.setup.clone().args(flags);
    setup.data_dir = setup.dir().join(&uuid::Uuid::new_v4().to_string()[..6]);
    setup.start()
}

/// No reply names the providers' versions, but the session's directory is there until it ends.
fn providers(daemon: &Daemon) -> BTreeMap<String, String> {
    let files = daemon
        .work_dirs()
        .into_iter()
        .flat_map(|dir| files_under(&dir));
    let locks = files.filter(|file| file.ends_with(LOCK_FILE));
    locks.flat_map(|file| selections(&file)).collect()
}

/// Returns its log.
fn close(daemon: &Daemon, mut session: Session) -> String {
    session.close().unwrap();
    wait_until("the session's directory to go", || {
        daemon.work_dirs().is_empty()
    });
    session.text()
}

fn config_of(step: &Step, checkout: &Path, state: &[u8]) -> Config {
    let mut tar = tar::Builder::new(Vec::new());
    tar.append_dir_all(".", checkout).unwrap();
    let settings = |all: &BTreeMap<String, String>| {
        all.iter()
            .map(|(name, value)| setting(name, value))
            .collect()
    };
    Config {
        root_directory: step.root_directory.clone(),
        env: settings(&step.env),
        backend_config: settings(&step.backend_config),
        terraform_workspace: step.terraform_workspace.clone().unwrap_or_default(),
        ..config(&tar.into_inner().unwrap(), state)
    }
}

fn request(case: &Case, step: &Step) -> PlanRequest {
    let transition = if step.destroy { destroy } else { start };
    let mut request = PlanRequest {
        refresh_only: step.refresh_only,
        skip_refresh: step.skip_refresh,
        targets: step.targets.clone(),
        replace: step.replace.clone(),
        parallelism: step.parallelism.unwrap_or_default(),
        save: step.saved,
        ..transition(&case.name)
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
