//! What the test suites and benchmarks share: the real binary, real engines, and a plain gRPC client.
#![allow(dead_code, unused_imports)]

pub mod backend;
pub mod postgres;
pub mod web;

mod daemon;
mod processes;
mod session;
mod tools;

use std::{
    fmt::Display,
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
    thread,
    time::{Duration, Instant},
};

pub use daemon::{Daemon, Setup, provisionerd};
pub use processes::{Process, kill, pause, tagged};
pub use provisionerd::internals::proto::{
    self, request::Type as Request, response::Type as Response, *,
};
pub use rustix::process::Signal;
pub use session::{Built, Session, connect};
pub use tools::{Engine, fake_engine, script, tool};

/// Far longer than anything should take, even on a machine under load.
pub const PATIENCE: Duration = Duration::from_secs(180);

pub static RUNTIME: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());

/// Polls until the probe finds something.
#[track_caller]
pub fn wait_for<T>(what: impl Display, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn wait_until(what: impl Display, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

#[track_caller]
pub fn wait_for_file(path: &Path) {
    wait_until(path.display(), || path.exists());
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    let end = &text[text.floor_char_boundary(text.len().saturating_sub(6000))..];
    assert!(text.contains(part), "{part:?} is not in:\n{end}");
}

/// A tar of these files.
pub fn archive(files: &[(&str, &str)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        tar.append_data(&mut header, name, content.as_bytes())
            .unwrap();
    }
    tar.into_inner().unwrap()
}

/// A tar with this `main.tf`.
pub fn template(main: &str) -> Vec<u8> {
    archive(&[("main.tf", main)])
}

pub fn testdata(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("testdata")
        .join(name)
}

/// A tar of a directory of `testdata/`.
pub fn packed(name: &str) -> Vec<u8> {
    use provisionerd::internals::template::{Folders, pack};
    pack(&Folders::of(&testdata(name), "").unwrap(), &|_| false).unwrap()
}

pub fn config(archive: &[u8], state: &[u8]) -> Config {
    Config {
        template_source_archive: archive.to_vec().into(),
        state: state.to_vec().into(),
        ..Config::default()
    }
}

/// A plan for a workspace. An empty id names none.
pub fn plan(workspace: &str, transition: WorkspaceTransition) -> PlanRequest {
    let metadata = Metadata {
        workspace_id: workspace.into(),
        workspace_transition: transition.into(),
        ..Metadata::default()
    };
    PlanRequest {
        metadata: Some(metadata),
        ..PlanRequest::default()
    }
}

pub fn start(workspace: &str) -> PlanRequest {
    plan(workspace, WorkspaceTransition::Start)
}

pub fn destroy(workspace: &str) -> PlanRequest {
    plan(workspace, WorkspaceTransition::Destroy)
}

pub fn variable(name: &str, value: &str) -> VariableValue {
    VariableValue {
        name: name.into(),
        value: value.into(),
        sensitive: false,
    }
}

pub fn setting(name: &str, value: &str) -> Setting {
    Setting {
        name: name.into(),
        value: value.into(),
        ..Setting::default()
    }
}

/// `TYPE.NAME` of each managed resource in a state that has an instance, sorted.
pub fn resources_in(state: &[u8]) -> Vec<String> {
    if state.is_empty() {
        return Vec::new();
    }
    let state: serde_json::Value = serde_json::from_slice(state).unwrap();
    let mut names: Vec<_> = (state["resources"].as_array().unwrap().iter())
        .filter(|it| {
            it["mode"] == "managed"
                && it["instances"]
                    .as_array()
                    .is_some_and(|all| !all.is_empty())
        })
        .map(|it| {
            format!(
                "{}.{}",
                it["type"].as_str().unwrap(),
                it["name"].as_str().unwrap()
            )
        })
        .collect();
    names.sort();
    names
}

/// Every file under a directory, links aside.
pub fn files_under(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let expand = |entry: fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => files_under(&entry.path()),
        Ok(kind) if kind.is_file() => vec![entry.path()],
        _ => Vec::new(),
    };
    entries.flat_map(expand).collect()
}

/// A plan for `testdata/small`, or any other template with the variable `directory`.
pub fn in_directory(request: PlanRequest, directory: &Path) -> PlanRequest {
    PlanRequest {
        variable_values: vec![variable("directory", directory.to_str().unwrap())],
        ..request
    }
}

/// A shell command that creates `NAME.reached` in `dir`, and then waits for [`open_gate`].
pub fn gate(dir: &Path, name: &str) -> String {
    let path = dir.join(name).display().to_string();
    format!("touch {path}.reached; until [ -e {path}.open ]; do sleep 0.02; done")
}

#[track_caller]
pub fn wait_at_gate(dir: &Path, name: &str) {
    wait_for_file(&dir.join(format!("{name}.reached")));
}

pub fn open_gate(dir: &Path, name: &str) {
    fs::write(dir.join(format!("{name}.open")), "").unwrap();
}

/// A resource whose creation runs a command. `extra` goes inside its block.
pub fn executing(kind: &str, name: &str, command: &str, extra: &str) -> String {
    let command = serde_json::Value::from(command);
    format!(
        "resource \"{kind}\" \"{name}\" {{\n {extra}\n provisioner \"local-exec\" {{ command = {command} }}\n}}\n"
    )
}

/// The summaries of a plan's diagnostics that are errors.
pub fn errors_in(plan: &PlanComplete) -> Vec<&str> {
    let errors = plan.diagnostics.iter().filter(|it| it.severity == "error");
    errors.map(|it| it.summary.as_str()).collect()
}
