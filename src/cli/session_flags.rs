//! The flags of every subcommand that runs sessions in its own process.

use std::{num::NonZeroU16, path::PathBuf, thread, time::Duration};

use bytesize::ByteSize;
use clap::builder::BoolishValueParser;

use super::{
    allowance_flags::AllowanceFlags,
    data_dir::{DataDirFlag, writable},
    engine_flags::EngineFlags,
    problems::Problems,
};
use crate::{
    build,
    command::BuildLogs,
    recovery::{Healing, Retention},
    runs, session, template,
    terraform::cli::Locking,
};

const SESSIONS: &str = "Sessions";
const DEADLINES: &str = "Deadlines";
const STATE: &str = "State";
const CACHE: &str = "Cache";

const LOCK_TIMEOUT: Duration = Duration::from_mins(5);

/// Keeps sums of times and deadlines far from overflowing.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

#[derive(Debug, clap::Args)]
pub struct SessionFlags {
    #[command(flatten)]
    pub data: DataDirFlag,

    #[command(flatten)]
    engines: EngineFlags,

    /// How many sessions run at once [default: twice the cores]
    #[arg(long, env = "PROVISIONERD_MAX_SESSIONS", value_name = "N")]
    #[arg(help_heading = SESSIONS)]
    max_sessions: Option<NonZeroU16>,

    /// How many sessions may wait for a slot [default: four times --max-sessions]
    #[arg(long, env = "PROVISIONERD_MAX_QUEUED", value_name = "N")]
    #[arg(help_heading = SESSIONS)]
    max_queued: Option<u16>,

    /// How much waiting sessions and requests sent ahead may hold together
    #[arg(long, env = "PROVISIONERD_MAX_QUEUED_SIZE", value_name = "SIZE")]
    #[arg(help_heading = SESSIONS, default_value = "256MiB")]
    max_queued_size: ByteSize,

    /// What a template archive may expand to
    #[arg(long, env = "PROVISIONERD_MAX_ARCHIVE_SIZE", value_name = "SIZE")]
    #[arg(help_heading = SESSIONS, default_value = "1GiB")]
    max_archive_size: ByteSize,

    /// How many entries a template archive may have
    #[arg(long, env = "PROVISIONERD_MAX_ARCHIVE_ENTRIES", value_name = "N")]
    #[arg(help_heading = SESSIONS, default_value = "100000")]
    max_archive_entries: u64,

    /// How deep a template archive's directories may nest
    #[arg(long, env = "PROVISIONERD_MAX_ARCHIVE_DEPTH", value_name = "N")]
    #[arg(help_heading = SESSIONS, default_value = "64")]
    max_archive_depth: u8,

    /// Let the processes that a finished command leaves behind live on, providers aside
    #[arg(long, env = "PROVISIONERD_KEEP_ORPHANS")]
    #[arg(help_heading = SESSIONS, value_parser = BoolishValueParser::new())]
    keep_orphans: bool,

    /// Keep each build's whole output, masked, in this directory
    #[arg(long, env = "PROVISIONERD_BUILD_LOG_DIR", value_name = "DIR")]
    #[arg(help_heading = SESSIONS)]
    build_log_dir: Option<PathBuf>,

    /// How much of one build's output is kept; the directory may hold ten times as much
    #[arg(long, env = "PROVISIONERD_BUILD_LOG_MAX_SIZE", value_name = "SIZE")]
    #[arg(help_heading = SESSIONS, default_value = "512MiB")]
    build_log_max_size: ByteSize,

    /// How long a build's output is kept
    #[arg(long, env = "PROVISIONERD_BUILD_LOG_MAX_AGE", value_name = "TIME")]
    #[arg(help_heading = SESSIONS, default_value = "7d", value_parser = positive_time)]
    build_log_max_age: Duration,

    /// How long init may take
    #[arg(long, env = "PROVISIONERD_INIT_TIMEOUT", value_name = "TIME")]
    #[arg(help_heading = DEADLINES, default_value = "15m", value_parser = positive_time)]
    init_timeout: Duration,

    /// How long plan may take, and each of show and graph
    #[arg(long, env = "PROVISIONERD_PLAN_TIMEOUT", value_name = "TIME")]
    #[arg(help_heading = DEADLINES, default_value = "1h", value_parser = positive_time)]
    plan_timeout: Duration,

    /// How long apply may take
    #[arg(long, env = "PROVISIONERD_APPLY_TIMEOUT", value_name = "TIME")]
    #[arg(help_heading = DEADLINES, default_value = "6h", value_parser = positive_time)]
    apply_timeout: Duration,

    /// How long a session may wait for its client's next request
    #[arg(long, env = "PROVISIONERD_IDLE_TIMEOUT", value_name = "TIME")]
    #[arg(help_heading = DEADLINES, default_value = "30m", value_parser = positive_time)]
    idle_timeout: Duration,

    /// How long the engine has to stop after a cancel, before its providers are killed
    #[arg(long, env = "PROVISIONERD_CANCEL_GRACE", value_name = "TIME")]
    #[arg(help_heading = DEADLINES, default_value = "3m", value_parser = time)]
    cancel_grace: Duration,

    /// How long a provider may be frozen, or an engine hang after its summary
    #[arg(long, env = "PROVISIONERD_LIVENESS_TIMEOUT", value_name = "TIME")]
    #[arg(help_heading = DEADLINES, default_value = "60s", value_parser = positive_time)]
    liveness_timeout: Duration,

    /// How long a working session may be silent before it says what it waits for
    #[arg(long, env = "PROVISIONERD_HEARTBEAT_INTERVAL", value_name = "TIME")]
    #[arg(help_heading = DEADLINES, default_value = "30s", value_parser = positive_time)]
    heartbeat_interval: Duration,

    /// How long to wait for the workspace lock, and for the backend's state lock [default: 5m; for a
    /// workspace in a fleet, the time of a takeover more]
    #[arg(long, env = "PROVISIONERD_LOCK_TIMEOUT", value_name = "TIME")]
    #[arg(help_heading = DEADLINES, value_parser = time)]
    pub lock_timeout: Option<Duration>,

    /// Do not take the backend's state lock
    #[arg(long, env = "PROVISIONERD_NO_STATE_LOCK")]
    #[arg(help_heading = STATE, value_parser = BoolishValueParser::new())]
    no_state_lock: bool,

    /// What a build does that arrives with the state from before an undelivered apply
    #[arg(long, env = "PROVISIONERD_HEALING", value_name = "POLICY")]
    #[arg(help_heading = STATE, default_value = "continue")]
    healing: Healing,

    /// How long a result is kept that was sent but never confirmed
    #[arg(long, env = "PROVISIONERD_UNCONFIRMED_TTL", value_name = "TIME")]
    #[arg(help_heading = STATE, default_value = "30d", value_parser = positive_time)]
    unconfirmed_ttl: Duration,

    /// How long a result can still be fetched that its client confirmed only by closing the call
    #[arg(long, env = "PROVISIONERD_CLOSED_TTL", value_name = "TIME")]
    #[arg(help_heading = STATE, default_value = "1d", value_parser = time)]
    closed_ttl: Duration,

    /// How long a run that has ended can be listed and replayed
    #[arg(long, env = "PROVISIONERD_RUN_RETENTION", value_name = "TIME")]
    #[arg(help_heading = STATE, default_value = "7d", value_parser = positive_time)]
    run_retention: Duration,

    /// What the runs that have ended may hold together; the oldest go first
    #[arg(long, env = "PROVISIONERD_RUN_MAX_SIZE", value_name = "SIZE")]
    #[arg(help_heading = STATE, default_value = "1GiB")]
    run_max_size: ByteSize,

    /// What the cache may hold; entries in use can exceed it
    #[arg(long, env = "PROVISIONERD_CACHE_MAX_SIZE", value_name = "SIZE")]
    #[arg(help_heading = CACHE, default_value = "10GiB")]
    cache_max_size: ByteSize,

    /// How long an unused entry stays
    #[arg(long, env = "PROVISIONERD_CACHE_MAX_AGE", value_name = "TIME")]
    #[arg(help_heading = CACHE, default_value = "30d", value_parser = positive_time)]
    cache_max_age: Duration,

    /// After how long versions that no lock file pins are resolved again
    #[arg(long, env = "PROVISIONERD_RESOLVE_INTERVAL", value_name = "TIME")]
    #[arg(help_heading = CACHE, default_value = "10m", value_parser = time)]
    resolve_interval: Duration,

    /// Let the engine start every provider itself
    #[arg(long, env = "PROVISIONERD_NO_SUPERVISED_PROVIDERS")]
    #[arg(help_heading = CACHE, value_parser = BoolishValueParser::new())]
    no_supervised_providers: bool,

    /// Run every engine command for every build, with no cache and no provider host
    #[arg(long, env = "PROVISIONERD_NO_SHORTCUTS")]
    #[arg(help_heading = CACHE, value_parser = BoolishValueParser::new())]
    no_shortcuts: bool,

    #[command(flatten)]
    allowance: AllowanceFlags,
}

impl SessionFlags {
    /// The settings, or everything that is wrong with them.
    pub fn settings(&self) -> Result<session::Settings, Vec<String>> {
        let data_dir = (self.data.path()).and_then(|dir| writable("--data-dir", &dir));
        let mut problems = Problems::default();
        let checked = problems
            .take_one(data_dir)
            .zip(problems.take(self.engine_settings()));
        let (data_dir, engine) = checked.ok_or(problems.0)?;
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let max_sessions = self
            .max_sessions
            .map_or(2 * cores, |given| given.get().into());
        Ok(session::Settings {
            data_dir,
            max_sessions,
            max_queued: self.max_queued.map_or(4 * max_sessions, usize::from),
            max_queued_bytes: self.max_queued_size.as_u64(),
            idle_timeout: self.idle_timeout,
            lock_timeout: self.lock_timeout.unwrap_or(LOCK_TIMEOUT),
            fleet: None,
            heartbeat_interval: self.heartbeat_interval,
            healing: self.healing,
            retention: Retention {
                unconfirmed: self.unconfirmed_ttl,
                closed: self.closed_ttl,
            },
            runs: Some(runs::Retention {
                age: self.run_retention,
                bytes: self.run_max_size.as_u64(),
            }),
            cache_max_bytes: self.cache_max_size.as_u64(),
            cache_max_age: self.cache_max_age,
            engine,
        })
    }

    fn engine_settings(&self) -> Result<build::Settings, Vec<String>> {
        let mut problems = Problems::default();
        let engines = problems.take(self.engines.settings());
        let log_dir = (self.build_log_dir.as_deref()).map(|dir| writable("--build-log-dir", dir));
        let log_dir = problems.take_one(log_dir.transpose());
        let allowance = problems.take_one(self.allowance.allowance());
        let ((engines, log_dir), allowance) =
            engines.zip(log_dir).zip(allowance).ok_or(problems.0)?;
        Ok(build::Settings {
            engines,
            archive: template::Limits {
                expanded_bytes: self.max_archive_size.as_u64(),
                entries: self.max_archive_entries,
                depth: self.max_archive_depth.into(),
            },
            init_timeout: self.init_timeout,
            plan_timeout: self.plan_timeout,
            apply_timeout: self.apply_timeout,
            cancel_grace: self.cancel_grace,
            liveness_timeout: self.liveness_timeout,
            keep_orphans: self.keep_orphans,
            allowance,
            sandbox: None,
            locking: if self.no_state_lock {
                Locking::Off
            } else {
                Locking::Wait(self.lock_timeout.unwrap_or(LOCK_TIMEOUT))
            },
            shortcuts: !self.no_shortcuts,
            supervised_providers: !self.no_supervised_providers,
            resolve_interval: self.resolve_interval,
            build_logs: log_dir.map(|dir| BuildLogs {
                dir,
                max_bytes: self.build_log_max_size.as_u64(),
                max_age: self.build_log_max_age,
            }),
        })
    }
}

pub fn time(text: &str) -> Result<Duration, String> {
    let time = humantime::parse_duration(text)
        .map_err(|error| format!("{error}; write a time like 90s or 3m"))?;
    Ok(time.min(LONGEST))
}

fn positive_time(text: &str) -> Result<Duration, String> {
    Some(time(text)?)
        .filter(|time| !time.is_zero())
        .ok_or_else(|| "it must be longer than 0s".into())
}
