//! The flags that limit what one session may use of the machine.

use std::{num::NonZeroU64, path::PathBuf};

use bytesize::ByteSize;

use crate::process::{Allowance, cgroup};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Limits for each session")]
pub struct AllowanceFlags {
    /// Stop a build whose processes together take more memory than this
    #[arg(long, env = "PROVISIONERD_SESSION_MAX_MEMORY", value_name = "SIZE")]
    #[arg(value_parser = positive_size)]
    session_max_memory: Option<u64>,

    /// Stop a build that has more processes and threads than this
    #[arg(long, env = "PROVISIONERD_SESSION_MAX_PROCESSES", value_name = "N")]
    session_max_processes: Option<NonZeroU64>,

    /// Stop a build whose folders hold more than this
    #[arg(long, env = "PROVISIONERD_SESSION_MAX_DISK", value_name = "SIZE")]
    #[arg(value_parser = positive_size)]
    session_max_disk: Option<u64>,

    /// A delegated cgroup (v2), through which the kernel backs the limits on memory and processes
    #[arg(long, env = "PROVISIONERD_CGROUP", value_name = "DIR")]
    cgroup: Option<PathBuf>,
}

impl AllowanceFlags {
    pub fn allowance(&self) -> Result<Allowance, String> {
        let prepare = |dir: &PathBuf| {
            let dir = fs_err::canonicalize(dir)?;
            cgroup::prepare(&dir).map(|()| dir)
        };
        let cgroup = self.cgroup.as_ref().map(prepare).transpose();
        Ok(Allowance {
            memory: self.session_max_memory,
            processes: self.session_max_processes.map(u64::from),
            disk: self.session_max_disk,
            folders: Vec::new(),
            cgroup: cgroup.map_err(|error| format!("--cgroup: {error}"))?,
        })
    }
}

fn positive_size(text: &str) -> Result<u64, String> {
    Some(text.parse::<ByteSize>()?.as_u64())
        .filter(|bytes| *bytes > 0)
        .ok_or_else(|| "it must be more than 0".into())
}
