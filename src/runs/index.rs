//! All runs in memory, so that a listing reads only the files of those that can have changed.

use std::{
    cmp::Reverse,
    collections::HashMap,
    ffi::OsString,
    io,
    path::Path,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use super::{
    dir::RunDir,
    kept::KeptRun,
    run::{Run, Status, nanos},
};

/// Two changes within one tick of the file system's clock give a directory the same time.
const TICK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Index {
    /// By the names of their directories. A run that cannot be read is `None`. They are boxed,
    /// as the table is made anew whenever a run comes or goes.
    pub runs: HashMap<OsString, Option<Box<Run>>>,
    /// The parent directory's time, if its list of names is known for that time.
    listed: Option<SystemTime>,
}

/// Which runs a page has.
#[derive(Default)]
pub struct Filter {
    pub tenant: String,
    pub workspace_id: Option<String>,
    pub status: Option<Status>,
    /// The [`Run::place`] of the last run on the page before.
    pub behind: Option<String>,
}

impl Index {
    pub fn refresh(&mut self, parent: &Path) -> io::Result<()> {
        let changed = fs_err::metadata(parent)?.modified()?;
        if self.listed != Some(changed) {
            let is_settled = changed.elapsed().is_ok_and(|age| age > TICK);
            let mut known = std::mem::take(self).runs;
            for entry in fs_err::read_dir(parent)? {
                let name = entry?.file_name();
                if name.as_encoded_bytes().iter().all(u8::is_ascii_hexdigit) {
                    let run = known.remove(&name).flatten();
                    self.runs.insert(name, run);
                }
            }
            self.listed = is_settled.then_some(changed);
        }
        for (name, run) in &mut self.runs {
            if run.as_ref().is_none_or(|run| run.ended.is_none()) {
                *run = match RunDir(parent.join(name)).read() {
                    Err(error) if error.kind() == io::ErrorKind::InvalidData => None,
                    read => read?.map(Box::new),
                };
            }
        }
        Ok(())
    }

    /// Has the next refresh read the run again, if it is still there.
    pub fn forget(&mut self, dir: &RunDir) {
        self.runs.remove(dir.0.file_name().unwrap_or_default());
        self.listed = None;
    }

    /// Newest first.
    pub fn page(&self, filter: &Filter, size: usize) -> Vec<Run> {
        let behind = filter.place();
        let is_wanted = |run: &&Run| {
            run.tenant == filter.tenant
                && (filter.workspace_id.as_ref()).is_none_or(|id| *id == run.workspace_id)
                && filter.status.is_none_or(|status| status == run.status())
                && behind.is_none_or(|behind| run.order() < behind)
        };
        let mut wanted = Vec::from_iter(
            self.runs
                .values()
                .filter_map(Option::as_deref)
                .filter(is_wanted),
        );
        wanted.sort_unstable_by_key(|run| Reverse(run.order()));
        wanted.into_iter().take(size).cloned().collect()
    }
}

impl Filter {
    pub(super) fn place(&self) -> Option<(SystemTime, &str)> {
        self.behind.as_deref().and_then(parse_place)
    }

    pub fn is_valid(&self) -> bool {
        self.behind.is_none() || self.place().is_some()
    }
}

impl Run {
    /// Its place in a listing, as text.
    pub fn place(&self) -> String {
        format!("{}/{}", nanos(self.created), self.session_id)
    }

    fn order(&self) -> (SystemTime, &str) {
        (self.created, &self.session_id)
    }
}

fn parse_place(place: &str) -> Option<(SystemTime, &str)> {
    let (nanos, session_id) = place.split_once('/')?;
    let created = UNIX_EPOCH.checked_add(Duration::from_nanos(nanos.parse().ok()?))?;
    Some((created, session_id))
}
