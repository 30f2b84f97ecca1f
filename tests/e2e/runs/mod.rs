//! Builds that outlive their calls and their daemons.

mod adoption;
mod calls;
mod command_line;
mod kept;

use std::{fs, path::Path};

use serde_json::Value;

use crate::support::*;

/// A call that has sent the Config of a run.
pub fn begun(daemon: &Daemon, id: &str, archive: &[u8]) -> Session {
    let session = daemon.session();
    session.send(Request::Config(Config {
        run_id: id.into(),
        ..config(archive, b"")
    }));
    session
}

/// One resource, which notes its creation in `made`, says `before`, waits at the gate `apply`,
/// and says `after`.
pub fn gated_source(dir: &Path) -> String {
    let (made, gate) = (dir.join("made"), gate(dir, "apply"));
    let command = format!(
        "echo one >> {}; echo bef''ore; {gate}; echo aft''er",
        made.display()
    );
    executing("terraform_data", "gated", &command, "")
}

/// A run of the workspace `w` whose apply waits at its gate.
pub fn at_gate(daemon: &Daemon, id: &str) -> Session {
    let mut session = begun(daemon, id, &template(&gated_source(daemon.dir())));
    session.begin_apply(start("w"));
    session.wait_for_log("before");
    wait_at_gate(daemon.dir(), "apply");
    session
}

#[track_caller]
pub fn assert_made_once(dir: &Path, applied: &ApplyComplete) {
    assert_eq!(applied.error, "");
    assert_eq!(fs::read_to_string(dir.join("made")).unwrap(), "one\n");
    assert_eq!(resources_in(&applied.state), ["terraform_data.gated"]);
}

pub fn shown(daemon: &Daemon, id: &str) -> Value {
    daemon.cli_json(&["runs", "show", id])
}

pub fn ended(daemon: &Daemon, id: &str) -> Value {
    wait_for("the run to end", || {
        Some(shown(daemon, id)).filter(|run| run["status"] != "running")
    })
}
