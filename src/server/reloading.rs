//! A value that is read from files, and read again when they change.

use std::{path::PathBuf, sync::Arc};

use parking_lot::Mutex;

use crate::{
    fs::{self, Stamp},
    tls::TlsError,
};

type Load<T> = Box<dyn Fn() -> Result<T, TlsError> + Send + Sync>;

pub struct Reloading<T> {
    name: &'static str,
    files: Vec<PathBuf>,
    load: Load<T>,
    state: Mutex<State<T>>,
}

struct State<T> {
    value: Arc<T>,
    stamp: Vec<Stamp>,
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

fn stamp(files: &[PathBuf]) -> Vec<Stamp> {
    files.iter().map(|path| fs::stamp(path)).collect()
}
