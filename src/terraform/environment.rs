//! What an engine gets of the daemon's environment.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
};

/// Variables with these prefixes hold the daemon's own settings and secrets.
const WITHHELD_PREFIXES: [&str; 2] = ["CODER_", "PROVISIONERD_"];

const WITHHELD: [&str; 21] = [
    // systemd sets these for the daemon alone.
    "CACHE_DIRECTORY",
    "CONFIGURATION_DIRECTORY",
    "CREDENTIALS_DIRECTORY",
    "FDSTORE",
    "INVOCATION_ID",
    "JOURNAL_STREAM",
    "LISTEN_FDNAMES",
    "LISTEN_FDS",
    "LISTEN_PID",
    "LISTEN_PIDFDID",
    "LOGS_DIRECTORY",
    "MAINPID",
    "MEMORY_PRESSURE_WATCH",
    "MEMORY_PRESSURE_WRITE",
    "NOTIFY_SOCKET",
    "RUNTIME_DIRECTORY",
    "STATE_DIRECTORY",
    "SYSTEMD_EXEC_PID",
    "WATCHDOG_PID",
    "WATCHDOG_USEC",
    // Sessions would overwrite each other's modules and backend settings in one such directory.
    "TF_DATA_DIR",
];

/// The `TF_` variables whose values are no secret.
const HARMLESS: [&str; 8] = [
    "TF_CLI_CONFIG_FILE",
    "TF_IGNORE",
    "TF_INPUT",
    "TF_LOG",
    "TF_LOG_PATH",
    "TF_REGISTRY_CLIENT_TIMEOUT",
    "TF_REGISTRY_DISCOVERY_RETRY",
    "TF_WORKSPACE",
];

/// The variables that an engine's commands start from.
#[derive(Clone)]
pub struct Environment(BTreeMap<OsString, OsString>);

impl Environment {
    /// This process's own, less what is the daemon's alone.
    pub fn inherited() -> Self {
        let fixed = ["CHECKPOINT_DISABLE", "TF_IN_AUTOMATION"];
        let passing = env::vars_os().filter(|(name, _)| passes(&name.to_string_lossy()));
        Self(
            passing
                .chain(fixed.map(|name| (name.into(), "1".into())))
                .collect(),
        )
    }

    /// Sorted by name.
    pub fn variables(&self) -> &BTreeMap<OsString, OsString> {
        &self.0
    }

    /// A variable's value, unless it is empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0
            .get(OsStr::new(name))?
            .to_str()
            .filter(|value| !value.is_empty())
    }

    /// The operator's variables that steer the engine, sorted by name.
    pub fn engine_settings(&self) -> Vec<(Cow<'_, str>, Cow<'_, str>)> {
        let all = self
            .0
            .iter()
            .map(|(name, value)| (name.to_string_lossy(), value.to_string_lossy()));
        all.filter(|(name, _)| name.starts_with("TF_") && name != "TF_IN_AUTOMATION")
            .collect()
    }
}

/// Tells a client of one inherited variable, without a value that may be a secret.
pub fn describe(name: &str, value: &str) -> String {
    let shown = if HARMLESS.contains(&name) {
        value
    } else {
        "<value redacted>"
    };
    format!("terraform environment variable: {name}={shown}")
}

fn passes(name: &str) -> bool {
    !WITHHELD.contains(&name)
        && !WITHHELD_PREFIXES
            .iter()
            .any(|prefix| name.starts_with(prefix))
}
