//! The directory and environment in which the engine means a provider to run.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    path::PathBuf,
    process::Command,
};

pub type Variable = (&'static str, &'static str);

/// Set for the engine, since a process can only pass between instances if it has no certificate.
/// The sockets lie in the session's private `TMPDIR`.
const NO_TLS: Variable = ("TF_DISABLE_PLUGIN_TLS", "1");

const PROTOCOLS: &str = "PLUGIN_PROTOCOL_VERSIONS";

/// What the engine adds for a provider. The cookie is no secret.
const HANDSHAKE: [Variable; 4] = [
    ("PLUGIN_MAX_PORT", "25000"),
    ("PLUGIN_MIN_PORT", "10000"),
    (PROTOCOLS, "5,6"),
    (
        "TF_PLUGIN_MAGIC_COOKIE",
        "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
    ),
];

/// For a program that allocates most of what it needs at its start, where collections free little.
const GO_TUNING: Variable = ("GOGC", "400");

/// A smaller program has so little to collect that the tuning would only cost memory.
const LARGE_PROGRAM: u64 = 64 << 20;

/// Whoever sets one of these has done the tuning.
const GO_SETTINGS: [&str; 2] = ["GOGC", "GOMEMLIMIT"];

/// Otherwise a provider's SDK writes a trace of every call, for the engine to discard.
const NO_SDK_LOG: Variable = ("TF_LOG_SDK", "off");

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

    /// What to add to the environment of the engine for which this is foreseen.
    pub fn for_engine(&self, wants_tuning: bool) -> Vec<Variable> {
        let tuning = (wants_tuning && !self.is_tuned()).then_some(GO_TUNING);
        [NO_TLS].into_iter().chain(tuning).collect()
    }

    /// What the engine gave a stand-in, without what was `added` for the engine alone.
    pub fn of(pid: i32, added: &[Variable]) -> Option<Self> {
        let process = procfs::process::Process::new(pid).ok()?;
        let mut env = BTreeMap::from_iter(process.environ().ok()?);
        env.retain(|name, _| added.iter().all(|(ours, _)| name != ours));
        Some(Self::new(process.cwd().ok()?, env))
    }

    fn new(dir: PathBuf, mut env: BTreeMap<OsString, OsString>) -> Self {
        env.remove(OsStr::new(NO_TLS.0));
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
        let program = fs_err::metadata(command.get_program());
        if program.is_ok_and(|it| it.len() > LARGE_PROGRAM) && !self.is_tuned() {
            command.envs([GO_TUNING]);
        }
        if !self.has_logging() {
            command.envs([NO_SDK_LOG]);
        }
    }

    fn is_tuned(&self) -> bool {
        (GO_SETTINGS.iter()).any(|name| self.env.contains_key(OsStr::new(name)))
    }

    /// Whether the engine does anything with a provider's log.
    pub fn has_logging(&self) -> bool {
        let is_for_logs = |name: &OsStr| name.as_encoded_bytes().starts_with(b"TF_LOG");
        (self.env.iter()).any(|(name, value)| is_for_logs(name) && !value.is_empty())
    }
}
