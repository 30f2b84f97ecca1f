//! The directory and environment in which the engine means a provider to run.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    path::PathBuf,
    process::Command,
};

/// Set for the engine, since a process can only pass between instances if it has no certificate.
/// The sockets lie in the session's private `TMPDIR`.
pub const NO_TLS: &str = "TF_DISABLE_PLUGIN_TLS";

const PROTOCOLS: &str = "PLUGIN_PROTOCOL_VERSIONS";

/// What the engine adds for a provider. The cookie is no secret.
const HANDSHAKE: [(&str, &str); 4] = [
    ("PLUGIN_MAX_PORT", "25000"),
    ("PLUGIN_MIN_PORT", "10000"),
    (PROTOCOLS, "5,6"),
    (
        "TF_PLUGIN_MAGIC_COOKIE",
        "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
    ),
];

/// A provider allocates most of what it needs at its start, so early collections free little.
pub const GO_TUNING: (&str, &str) = ("GOGC", "400");

/// A smaller program has so little to collect that the tuning would only cost memory.
const LARGE_PROGRAM: u64 = 64 << 20;

/// Whoever sets one of these has done the tuning.
pub const GO_SETTINGS: [&str; 2] = ["GOGC", "GOMEMLIMIT"];

/// Otherwise a provider's SDK writes a trace of every call, for the engine to discard.
const NO_SDK_LOG: (&str, &str) = ("TF_LOG_SDK", "off");

#[derive(Clone, PartialEq, Eq)]
pub struct Setting {
    dir: PathBuf,
    env: BTreeMap<OsString, OsString>,
}

impl Setting {
    /// What an engine that is started by this command will give its providers.
    pub fn foreseen(engine: &Command) -> Option<Self> {
        let mut env: BTreeMap<_, _> = env::vars_os().collect();
        for (name, value) in engine.get_envs() {
            match value {
                Some(value) => env.insert(name.into(), value.into()),
                None => env.remove(name),
            };
        }
        env.extend(HANDSHAKE.map(|(name, value)| (name.into(), value.into())));
        Some(Self::new(
            engine.get_current_dir()?.canonicalize().ok()?,
            env,
        ))
    }

    /// What the engine gave a stand-in.
    pub fn of(pid: i32) -> Option<Self> {
        let process = procfs::process::Process::new(pid).ok()?;
        let env = process.environ().ok()?.into_iter().collect();
        Some(Self::new(process.cwd().ok()?, env))
    }

    fn new(dir: PathBuf, mut env: BTreeMap<OsString, OsString>) -> Self {
        env.remove(OsStr::new(NO_TLS));
        // The engine lists them in random order.
        if let Some(protocols) = env.get_mut(OsStr::new(PROTOCOLS))
            && protocols == "6,5"
        {
            *protocols = "5,6".into();
        }
        Self { dir, env }
    }

    pub fn apply(&self, command: &mut Command) {
        command.current_dir(&self.dir).env_clear().envs(&self.env);
        let is_set = |name| self.env.contains_key(OsStr::new(name));
        let program = fs_err::metadata(command.get_program());
        if program.is_ok_and(|it| it.len() > LARGE_PROGRAM) && !GO_SETTINGS.into_iter().any(is_set)
        {
            command.envs([GO_TUNING]);
        }
        if !self.has_logging() {
            command.envs([NO_SDK_LOG]);
        }
    }

    /// Whether the engine does anything with a provider's log.
    pub fn has_logging(&self) -> bool {
        let is_for_logs = |name: &OsStr| name.as_encoded_bytes().starts_with(b"TF_LOG");
        (self.env.iter()).any(|(name, value)| is_for_logs(name) && !value.is_empty())
    }
}
