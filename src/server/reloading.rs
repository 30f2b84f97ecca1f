//! A value that is read from files, and read again when they change.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;

use crate::tls::TlsError;

/// Differs after a file is written, renamed over, or reached through another link.
type Stamp = Vec<Option<(u64, u64, i64, i64)>>;

type Load<T> = Box<dyn Fn() -> Result<T, TlsError> + Send + Sync>;

pub struct Reloading<T> {
    name: &'static str,
    files: Vec<PathBuf>,
    load: Load<T>,
    state: Mutex<State<T>>,
}

struct State<T> {
    value: Arc<T>,
    stamp: Stamp,
    stale: bool,
}

impl<T> Reloading<T> {
    pub fn new(
        name: &'static str,
        files: Vec<PathBuf>,
        load: impl Fn() -> Result<T, TlsError> + Send + Sync + 'static,
    ) -> Result<Self, TlsError> {
        let state = State {
            stamp: stamp(&files),
            value: Arc::new(load()?),
            stale: false,
        };
        Ok(Self {
            name,
            files,
            load: Box::new(load),
            state: Mutex::new(state),
        })
    }

    pub fn get(&self) -> Arc<T> {
        Arc::clone(&self.state.lock().value)
    }

    /// Reads the files again if they changed or if `forced`. It blocks, but never blocks `get`.
    ///
    /// Returns whether they hold something that cannot be loaded, so that an older value serves.
    pub fn refresh(&self, forced: bool) -> bool {
        let stamp = stamp(&self.files);
        if !forced && stamp == self.state.lock().stamp {
            return self.state.lock().stale;
        }
        let loaded = (self.load)();
        let mut state = self.state.lock();
        (state.stamp, state.stale) = (stamp, loaded.is_err());
        let credential = self.name;
        match loaded {
            Ok(value) => {
                state.value = Arc::new(value);
                tracing::info!(credential, "reloaded");
            }
            Err(error) => tracing::error!(credential, %error, "cannot reload; keeping the old one"),
        }
        state.stale
    }
}

fn stamp(files: &[PathBuf]) -> Stamp {
    let of = |path: &Path| {
        // A pipe, as from `<(...)`, has nothing more to give.
        let file = fs_err::metadata(path).ok().filter(|file| file.is_file())?;
        Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
    };
    files.iter().map(|path| of(path)).collect()
}
