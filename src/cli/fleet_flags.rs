//! The flags that make a daemon a replica of a fleet.

use std::{env, path::PathBuf, time::Duration};

use secrecy::ExposeSecret;

use super::{
    problems::Problems,
    session_flags::{self, SessionFlags},
};
use crate::{database, process, session, tls};

const URL: &str = "PROVISIONERD_DATABASE_URL";
const SHORTEST_LEASE: Duration = Duration::from_secs(2);
const LONGEST_LEASE: Duration = Duration::from_hours(24);

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Fleet")]
pub struct FleetFlags {
    /// The PostgreSQL database that the replicas share. Give it by the variable or a file only
    #[arg(long, env = URL, value_name = "URL", hide_env_values = true)]
    database_url: Option<secrecy::SecretString>,

    /// A file with that URL
    #[arg(long, env = "PROVISIONERD_DATABASE_URL_FILE", value_name = "FILE")]
    database_url_file: Option<PathBuf>,

    /// How long a replica may be out of touch with the database before it stops its applies
    #[arg(long, env = "PROVISIONERD_LEASE_TIMEOUT", value_name = "TIME")]
    #[arg(default_value = "3m", value_parser = lease_time)]
    lease_timeout: Duration,

    /// What the fleet calls this daemon [default: the host's name]
    #[arg(long, env = "PROVISIONERD_REPLICA_NAME", value_name = "NAME")]
    replica_name: Option<String>,
}

impl FleetFlags {
    /// The sessions' settings with the fleet's, or everything that is wrong with them.
    pub fn with(&self, sessions: &SessionFlags) -> Result<session::Settings, Vec<String>> {
        let mut problems = Problems::default();
        let settings = problems.take(sessions.settings());
        let grace = settings.as_ref().map(|it| it.engine.cancel_grace);
        let fleet = problems.take_one(self.settings(grace.unwrap_or_default()));
        let (mut settings, fleet) = settings.zip(fleet).ok_or(problems.0)?;
        if let Some(fleet) = fleet.as_ref().filter(|_| sessions.lock_timeout.is_none()) {
            settings.lock_timeout += fleet.takeover_time();
        }
        Ok(session::Settings { fleet, ..settings })
    }

    /// The files that open the database.
    pub fn secrets(&self) -> Vec<PathBuf> {
        let key = self
            .settings(Duration::ZERO)
            .ok()
            .flatten()
            .and_then(|it| it.key_file());
        self.database_url_file.iter().cloned().chain(key).collect()
    }

    fn settings(&self, grace: Duration) -> Result<Option<database::Settings>, String> {
        let Some(url) = self.url()? else {
            return Ok(None);
        };
        let host = || {
            rustix::system::uname()
                .nodename()
                .to_string_lossy()
                .into_owned()
        };
        let settings = database::Settings {
            url,
            name: self.replica_name.clone().unwrap_or_else(host),
            lease_timeout: self.lease_timeout,
            stop_time: process::monitor::longest_stop(grace),
        };
        let checked = settings.check();
        checked.map_err(|problem| format!("cannot use the database's URL: {problem}"))?;
        Ok(Some(settings))
    }

    fn url(&self) -> Result<Option<String>, String> {
        let given = self.database_url.as_ref().map(|url| url.expose_secret());
        match (given, &self.database_url_file) {
            (None, None) => Ok(None),
            (Some(_), Some(_)) => Err(format!("give {URL} or --database-url-file, not both")),
            (Some(url), None) if env::var(URL).is_ok_and(|it| it == url) => {
                Ok(Some(url.trim().into()))
            }
            (Some(_), None) => Err(format!(
                "every template can read a command line; give the URL in {URL} or --database-url-file"
            )),
            (None, Some(file)) => match tls::read_token(file) {
                Ok(url) => Ok(Some(url.expose_secret().into())),
                Err(error) => Err(format!("--database-url-file: {error}")),
            },
        }
    }
}

fn lease_time(text: &str) -> Result<Duration, String> {
    Some(session_flags::time(text)?)
        .filter(|time| (SHORTEST_LEASE..=LONGEST_LEASE).contains(time))
        .ok_or_else(|| "it must be between 2s and 24h".into())
}
