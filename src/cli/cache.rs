//! `cache`: lists and prunes the data directory's cache. It is safe beside a running daemon.

use std::time::{Duration, SystemTime};

use bytesize::ByteSize;
use serde_json::{Value, json};

use super::{
    data_dir::DataDirFlag,
    failure::Failure,
    render::{self, Output, Table, each, members},
    session_flags,
};
use crate::{
    cache::{Cache, Entry},
    workdir::DataDir,
};

#[derive(Debug, clap::Args)]
#[command(mut_args(|flag| flag.global(true)))]
pub struct Args {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    data: DataDirFlag,

    #[command(flatten)]
    output: Output,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// List the entries, least recently used first
    List,
    /// Remove entries that no build is using: all of them, unless a flag says otherwise
    Prune {
        /// Remove the least recently used until the rest fits in this size
        #[arg(long, env = "PROVISIONERD_CACHE_PRUNE_MAX_SIZE", value_name = "SIZE")]
        max_size: Option<ByteSize>,

        /// Remove what has not been used for this long
        #[arg(long, env = "PROVISIONERD_CACHE_PRUNE_OLDER_THAN", value_name = "TIME", value_parser = session_flags::time)]
        older_than: Option<Duration>,
    },
}

pub fn run(args: Args) -> Result<(), Failure> {
    let data_dir = args.data.in_use()?;
    let cache = Cache::open(&DataDir::open(&data_dir)?)?;
    if args.data.data_dir.is_none() {
        render::note(&format!("Using {}", data_dir.display()));
    }
    let (name, entries) = match args.command {
        Command::List => ("entries", cache.entries()?),
        Command::Prune {
            max_size,
            older_than,
        } => {
            let otherwise = if older_than.is_some() { u64::MAX } else { 0 };
            let max_bytes = max_size.map_or(otherwise, |size| size.as_u64());
            let cutoff = older_than.and_then(|age| SystemTime::now().checked_sub(age));
            let (removed, left) =
                cache.prune(max_bytes, cutoff.unwrap_or(SystemTime::UNIX_EPOCH))?;
            let (count, left) = (removed.len(), ByteSize(left));
            render::note(&format!("Removed {count} entries; {left} remain."));
            ("removed", removed)
        }
    };
    args.output.print(
        || json!({ name: each(&entries, entry_json) }),
        || table(&entries),
    )
}

fn table(entries: &[Entry]) -> String {
    let mut table = Table::new(["KIND", "NAME", "SIZE", "LAST USED"]);
    for entry in entries {
        let last_used = format!("{} ago", render::age(Some(entry.last_used.into())));
        table.row([
            entry.kind.into(),
            entry.name.clone(),
            ByteSize(entry.bytes).to_string(),
            last_used,
        ]);
    }
    table.to_string()
}

fn entry_json(entry: &Entry) -> Value {
    members!(entry: kind, name, bytes; "last_used": render::rfc3339(Some(entry.last_used.into())))
}
