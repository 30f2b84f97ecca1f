//! The flags of every subcommand that runs sessions in its own process.

use crate::session;

#[derive(Debug, clap::Args)]
pub struct SessionFlags {}

impl SessionFlags {
    /// The settings, or everything that is wrong with them.
    pub fn settings(&self) -> Result<session::Settings, Vec<String>> {
        Ok(session::Settings {
            data_dir: std::env::temp_dir(),
            max_sessions: 1,
        })
    }
}
