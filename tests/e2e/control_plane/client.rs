//! The steps of a control plane, and ways to see what they did.

use std::{
    fs,
    io::{Cursor, Read},
};

use bytes::Bytes;
use flate2::read::GzDecoder;
use provisionerd::internals::saved_plan::SavedPlan;

use crate::support::*;

pub const ONE: &str = r#"resource "terraform_data" "x" {}"#;

/// A set-up whose engine notes its command lines, for [`commands`].
pub fn watched(engine: Engine) -> Setup {
    let note = r#"echo "$*${TF_DISABLE_PLUGIN_TLS:+ hosted}" >>"$HERE/commands""#;
    Setup::new().engine(engine).before_engine(note)
}

/// The engine's command lines since this was last called, but for those that ask its version.
pub fn commands(daemon: &Daemon) -> Vec<String> {
    let path = daemon.dir().join("commands");
    let text = fs::read_to_string(&path).unwrap_or_default();
    fs::write(path, "").unwrap();
    text.lines()
        .filter(|line| !line.starts_with("version"))
        .map(String::from)
        .collect()
}

/// The first word of each of the [`commands`].
pub fn subcommands(daemon: &Daemon) -> Vec<String> {
    let first = |line: &String| line.split(' ').next().unwrap().to_owned();
    commands(daemon).iter().map(first).collect()
}

pub fn secret(name: &str, value: &str) -> Setting {
    Setting {
        sensitive: true,
        ..setting(name, value)
    }
}

pub fn with_state(config: &Config, state: &[u8]) -> Config {
    Config {
        state: state.to_vec().into(),
        ..config.clone()
    }
}

/// A session with one Plan, which must succeed.
#[track_caller]
pub fn planned(daemon: &Daemon, config: &Config, request: PlanRequest) -> PlanComplete {
    let mut session = daemon.session_with(config);
    let plan = session.plan(request);
    assert_eq!(plan.error, "", "{}", session.text());
    session.close().unwrap();
    plan
}

#[track_caller]
pub fn save(daemon: &Daemon, config: &Config, request: PlanRequest) -> Bytes {
    planned(
        daemon,
        config,
        PlanRequest {
            save: true,
            ..request
        },
    )
    .saved_plan
}

pub fn of_blob(blob: &Bytes) -> ApplyRequest {
    ApplyRequest {
        saved_plan: blob.clone(),
        ..ApplyRequest::default()
    }
}

/// A session with one Apply, whose result is confirmed.
#[track_caller]
pub fn try_apply(daemon: &Daemon, config: &Config, request: ApplyRequest) -> ApplyComplete {
    let mut session = daemon.session_with(config);
    session.send(Request::Apply(request));
    let applied = session.applied();
    session.confirm();
    applied
}

#[track_caller]
pub fn apply(daemon: &Daemon, config: &Config, blob: &Bytes) -> ApplyComplete {
    let applied = try_apply(daemon, config, of_blob(blob));
    assert_eq!(applied.error, "", "{:#?}", applied.diagnostics);
    applied
}

#[track_caller]
pub fn output<'a>(applied: &'a ApplyComplete, name: &str) -> &'a str {
    &applied
        .outputs
        .iter()
        .find(|it| it.name == name)
        .unwrap()
        .value_json
}

/// All that a blob holds, with the engine's own plan file unzipped too.
pub fn content_of(blob: &[u8]) -> String {
    let start = blob.iter().position(|byte| *byte == b'\n').unwrap() + 1;
    let mut all = Vec::new();
    GzDecoder::new(&blob[start..])
        .read_to_end(&mut all)
        .unwrap();
    let plan_file = SavedPlan::from_blob(blob, u64::MAX).unwrap().plan_file;
    let mut zip = zip::ZipArchive::new(Cursor::new(plan_file)).unwrap();
    for index in 0..zip.len() {
        zip.by_index(index).unwrap().read_to_end(&mut all).unwrap();
    }
    String::from_utf8_lossy(&all).into()
}
