//! The processes of one provider in one command.

use std::{io, sync::Arc};

use parking_lot::Mutex;

use super::{launch::Launch, provider::Provider, schemas::Schemas, setting::Setting};
use crate::{
    cache::Cache,
    process::{Job, monitor},
};

pub struct Pool {
    pub launch: Launch,
    pub schemas: Schemas,
    job: Arc<Job>,
    started: Mutex<Vec<Arc<Provider>>>,
    /// No instance has them, and none has configured them.
    idle: Mutex<Vec<Arc<Provider>>>,
}

impl Pool {
    pub fn new(launch: Launch, cache: Cache, job: Arc<Job>) -> Self {
        Self {
            schemas: Schemas::new(cache),
            launch,
            job,
            started: Mutex::default(),
            idle: Mutex::default(),
        }
    }

    /// If that fails, the instance that needs a process tries again, and tells the engine.
    pub fn start_ahead(&self, setting: &Setting) {
        let started = (0..self.launch.ahead).map_while(|_| self.start(setting).ok());
        self.idle.lock().extend(started);
    }

    /// A process for one instance alone.
    pub fn take(&self, setting: &Setting) -> io::Result<Arc<Provider>> {
        let mut idle = self.idle.lock();
        let fits = |it: &Arc<Provider>| it.setting == *setting && !it.has_ended();
        match idle.iter().position(fits) {
            Some(index) => Ok(idle.remove(index)),
            None => self.start(setting),
        }
    }

    /// Only for a process that has not been configured.
    pub fn put_back(&self, provider: Arc<Provider>) {
        self.idle.lock().insert(0, provider);
    }

    pub fn take_idle(&self) -> Vec<Arc<Provider>> {
        std::mem::take(&mut self.idle.lock())
    }

    pub fn find(&self, pid: i32) -> Option<Arc<Provider>> {
        let started = self.started.lock();
        started.iter().find(|it| it.id.pid == pid).cloned()
    }

    fn start(&self, setting: &Setting) -> io::Result<Arc<Provider>> {
        let command = monitor::command(&self.job, &self.launch.program);
        let provider = Provider::start(command, setting.clone())?;
        let mut started = self.started.lock();
        started.retain(|earlier| !earlier.has_ended());
        started.push(Arc::clone(&provider));
        Ok(provider)
    }
}
