//! What a session has to say, in order, until its client reads it.

use std::{collections::VecDeque, path::PathBuf, time::Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{error::SessionError, unread_logs::UnreadLogs};
use crate::{
    proto::{Log, LogLevel, response},
    telemetry::Metrics,
};

/// Replies are never dropped, so a session whose client leaves this many unread takes no request.
const MAX_UNREAD_REPLIES: usize = 4;

pub struct Outbox {
    queue: Mutex<Queue>,
    added: Notify,
    reply_taken: Notify,
    spill_dir: PathBuf,
    metrics: Metrics,
}

struct Queue {
    items: VecDeque<Item>,
    threshold: LogLevel,
    last_added: Instant,
}

enum Item {
    Logs(UnreadLogs),
    Other(Outgoing),
}

pub enum Outgoing {
    /// With the id of the ledger's entry whose content it carries.
    Response(Box<response::Type>, Option<String>),
    End(Result<(), SessionError>),
}

impl Outbox {
    pub fn new(spill_dir: PathBuf, metrics: Metrics) -> Self {
        let queue = Queue {
            items: VecDeque::new(),
            threshold: LogLevel::Trace,
            last_added: Instant::now(),
        };
        Self {
            queue: Mutex::new(queue),
            added: Notify::new(),
            reply_taken: Notify::new(),
            spill_dir,
            metrics,
        }
    }

    pub fn set_threshold(&self, level: LogLevel) {
        self.queue.lock().threshold = level;
    }

    /// The lowest level that is sent, and when anything last was.
    pub fn threshold_and_last(&self) -> (LogLevel, Instant) {
        let queue = self.queue.lock();
        (queue.threshold, queue.last_added)
    }

    pub fn log(&self, log: &Log) {
        let mut queue = self.queue.lock();
        if log.level() < queue.threshold {
            return;
        }
        if !matches!(queue.items.back(), Some(Item::Logs(_))) {
            queue.items.push_back(Item::Logs(UnreadLogs::default()));
        }
        if let Some(Item::Logs(unread)) = queue.items.back_mut() {
            self.metrics.logs_dropped(unread.push(log, &self.spill_dir));
        }
        queue.last_added = Instant::now();
        self.added.notify_one();
    }

    pub fn push(&self, outgoing: Outgoing) {
        let mut queue = self.queue.lock();
        queue.items.push_back(Item::Other(outgoing));
        queue.last_added = Instant::now();
        self.added.notify_one();
    }

    pub async fn room(&self) {
        let unread = || {
            self.queue
                .lock()
                .items
                .iter()
                .filter(|item| matches!(item, Item::Other(_)))
                .count()
        };
        while unread() >= MAX_UNREAD_REPLIES {
            self.reply_taken.notified().await;
        }
    }

    pub async fn next(&self) -> Outgoing {
        loop {
            match self.pop() {
                Some(outgoing) => return outgoing,
                None => self.added.notified().await,
            }
        }
    }

    fn pop(&self) -> Option<Outgoing> {
        let mut queue = self.queue.lock();
        loop {
            if let Item::Logs(unread) = queue.items.front_mut()?
                && let Some(log) = unread.pop()
            {
                return Some(Outgoing::Response(Box::new(response::Type::Log(log)), None));
            }
            if let Item::Other(outgoing) = queue.items.pop_front()? {
                self.reply_taken.notify_one();
                return Some(outgoing);
            }
        }
    }
}
