//! What an engine gets of the daemon's environment, and of its session's.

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

/// These are always set.
const FIXED: [&str; 2] = ["CHECKPOINT_DISABLE", "TF_IN_AUTOMATION"];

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

/// The variables by which the daemon arranges a build, which a session cannot set.
const RESERVED: [&str; 15] = [
    "CHECKPOINT_DISABLE",
    "HOME",
    "SUPERVISED_COMMAND",
    "TERRAFORM_CONFIG",
    "TF_CLI_CONFIG_FILE",
    "TF_DATA_DIR",
    "TF_DISABLE_PLUGIN_TLS",
    "TF_INPUT",
    "TF_IN_AUTOMATION",
    "TF_LOG_PATH",
    "TF_REATTACH_PROVIDERS",
    "TF_WORKSPACE",
    "TMPDIR",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
];
const RESERVED_PREFIXES: [&str; 5] = [
    "CODER_",
    "PLUGIN_",
    "PROVISIONERD_",
    "TF_CLI_ARGS",
    "TF_PLUGIN_",
];

/// The variables that an engine's commands start from.
#[derive(Clone)]
pub struct Environment {
    inherited: BTreeMap<OsString, OsString>,
    /// The session's. They override the others, and only the engine gets them, not its monitor.
    own: BTreeMap<String, String>,
}

impl Environment {
    /// This process's own, less what is the daemon's alone.
    pub fn inherited() -> Self {
        let passing = env::vars_os().filter(|(name, _)| passes(&name.to_string_lossy()));
        let inherited = passing.chain(FIXED.map(|name| (name.into(), "1".into())));
        Self {
            inherited: inherited.collect(),
            own: BTreeMap::new(),
        }
    }

    /// Drops the daemon's other variables, and returns their names.
    pub fn keep_only(&mut self, is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
        let stays = |name: &str| FIXED.contains(&name) || is_wanted(name);
        let dropped = (self.inherited).extract_if(.., |name, _| !stays(&name.to_string_lossy()));
        dropped
            .map(|(name, _)| name.display().to_string())
            .collect()
    }

    pub fn with(&self, own: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut environment = self.clone();
        environment.own.extend(own);
        environment
    }

    /// The daemon's.
    pub fn variables(&self) -> &BTreeMap<OsString, OsString> {
        &self.inherited
    }

    pub fn own(&self) -> &BTreeMap<String, String> {
        &self.own
    }

    /// A variable's value, unless it is empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        let inherited = || self.inherited.get(OsStr::new(name))?.to_str();
        let value = self.own.get(name).map(String::as_str).or_else(inherited);
        value.filter(|value| !value.is_empty())
    }

    /// The operator's variables that steer the engine, sorted by name.
    pub fn inherited_settings(&self) -> Vec<(Cow<'_, str>, Cow<'_, str>)> {
        let all = self
            .inherited
            .iter()
            .map(|(name, value)| (name.to_string_lossy(), value.to_string_lossy()));
        all.filter(|(name, _)| name.starts_with("TF_") && name != "TF_IN_AUTOMATION")
            .collect()
    }

    /// Those, and then the session's.
    pub fn engine_settings(&self) -> Vec<(Cow<'_, str>, Cow<'_, str>)> {
        let own = self.own.iter().filter(|(name, _)| name.starts_with("TF_"));
        let mut all = self.inherited_settings();
        all.extend(own.map(|(name, value)| (name.into(), value.into())));
        all
    }
}

pub fn is_reserved(name: &str) -> bool {
    RESERVED.contains(&name)
        || RESERVED_PREFIXES
            .iter()
            .any(|prefix| name.starts_with(prefix))
}

/// Whether a variable can change what the engine gets when it fetches a provider: from this host, or
/// without one, from any.
pub fn steers_downloads(name: &str, host: Option<&str>) -> bool {
    let letters = |text: &str| {
        text.replace(|c: char| !c.is_alphanumeric(), "")
            .to_lowercase()
    };
    if let Some(of_host) = name.strip_prefix("TF_TOKEN_") {
        return host.is_none_or(|host| letters(host) == letters(of_host));
    }
    name.to_uppercase().ends_with("_PROXY")
        || ["GODEBUG", "NETRC", "PATH"].contains(&name)
        || ["LD_", "SSL_", "TF_REGISTRY_"]
            .iter()
            .any(|prefix| name.starts_with(prefix))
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
