//! Machines that note their creation and destruction on disk, and ways to look at the records.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::support::*;

/// A template that creates these machines in turn. Each waits at the gate of its name if it is `held`.
fn chain(dir: &Path, names: &[&str], held: Option<&str>) -> Vec<u8> {
    let history = dir.join("history").display().to_string();
    let machine = |(index, name): (usize, &&str)| {
        let mut create = format!("printf +{name} >>{history}");
        if held == Some(name) {
            create = format!("{create}; {}", gate(dir, name));
        }
        let earlier = names[..index].last();
        let after = earlier.map_or(String::new(), |it| format!("terraform_data.{it}"));
        let extra = format!(
            r#"depends_on = [{after}]
            provisioner "local-exec" {{
              when    = destroy
              command = "printf -- -{name} >>{history}"
            }}"#
        );
        executing("terraform_data", name, &create, &extra)
    };
    template(&names.iter().enumerate().map(machine).collect::<String>())
}

pub fn machines(dir: &Path, names: &[&str]) -> Vec<u8> {
    chain(dir, names, None)
}

/// `+NAME` for each creation so far, and `-NAME` for each destruction.
pub fn history(dir: &Path) -> String {
    fs::read_to_string(dir.join("history")).unwrap()
}

/// An apply for the workspace `w` that waits at the gate of its last machine.
pub fn held_apply(daemon: &Daemon, names: &[&str], state: &[u8]) -> Session {
    let last = names[names.len() - 1];
    let session = daemon.applying(&chain(daemon.dir(), names, Some(last)), state, start("w"));
    wait_at_gate(daemon.dir(), last);
    session
}

/// Leaves the result of an apply for the workspace `w`, whose daemon died before it could be sent.
pub fn lose_result(mut daemon: Daemon, names: &[&str], state: &[u8]) {
    let _session = held_apply(&daemon, names, state);
    daemon.crash();
    open_gate(daemon.dir(), names[names.len() - 1]);
    wait_until("the apply to finish", || daemon.descendants().is_empty());
}

/// Sends a Plan that has to wait for its workspace.
pub fn queue(session: &mut Session, request: PlanRequest) {
    session.send(Request::Plan(request));
    session.wait_for_log("Waiting for the workspace lock");
}

/// Applies and confirms the Plan that has been sent, and returns the state.
#[track_caller]
pub fn finish(session: &mut Session) -> Vec<u8> {
    assert_eq!(session.planned().error, "");
    session.send(Request::Apply(ApplyRequest::default()));
    let applied = session.applied();
    assert_eq!(applied.error, "");
    session.confirm();
    applied.state.into()
}

pub fn stored(setup: &Setup) -> Vec<PathBuf> {
    files_under(&setup.data_dir.join("recovery"))
}

/// The id and the state file of the only record on disk.
#[track_caller]
pub fn only_record(setup: &Setup) -> (String, PathBuf) {
    let mut states = stored(setup);
    states.retain(|file| file.ends_with("state.tfstate"));
    let [file] = <[_; 1]>::try_from(states).unwrap();
    let id = file.parent().unwrap().file_name().unwrap();
    (id.to_str().unwrap().into(), file)
}

/// The status of each record that `recover list` shows with these flags.
#[track_caller]
pub fn statuses(daemon: &Daemon, flags: &[&str]) -> Vec<String> {
    let listed = daemon.cli_json(&[&["recover", "list"], flags].concat());
    let records = listed["records"].as_array().unwrap().iter();
    records
        .map(|it| it["status"].as_str().unwrap().into())
        .collect()
}

#[track_caller]
pub fn fetch(daemon: &Daemon, id: &str) -> Vec<u8> {
    let output = daemon.cli(&["recover", "get", id]);
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{complaint}");
    output.stdout
}

#[track_caller]
pub fn sessions(daemon: &Daemon) -> Vec<Value> {
    let listed = daemon.cli_json(&["sessions", "list"]);
    listed["sessions"].as_array().unwrap().clone()
}
