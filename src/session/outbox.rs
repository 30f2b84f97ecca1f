//! What a session has to say, in order, until its client reads it.

use std::{collections::VecDeque, path::PathBuf, sync::Mutex, time::Instant};

use tokio::sync::Notify;

use super::{SessionError, lock, unread_logs::Backlog};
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
    Logs(Backlog),
    Other(Outgoing),
}

pub enum Outgoing {
    /// With the ids of the recovery records whose content it carries.
    Response(Box<response::Type>, Vec<String>),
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
        lock(&self.queue).threshold = level;
    }

    /// The lowest level that is sent, and when anything last was.
    pub fn threshold_and_last(&self) -> (LogLevel, Instant) {
        let queue = lock(&self.queue);
        (queue.threshold, queue.last_added)
    }

    pub fn log(&self, log: &Log) {
        let mut queue = lock(&self.queue);
        if log.level() < queue.threshold {
            return;
        }
        if !matches!(queue.items.back(), Some(Item::Logs(_))) {
            queue.items.push_back(Item::Logs(Backlog::default()));
        }
        if let Some(Item::Logs(backlog)) = queue.items.back_mut() {
            self.metrics
                .logs_dropped(backlog.push(log, &self.spill_dir));
        }
        queue.last_added = Instant::now();
        self.added.notify_one();
    }

    pub fn push(&self, outgoing: Outgoing) {
        let mut queue = lock(&self.queue);
        queue.items.push_back(Item::Other(outgoing));
        queue.last_added = Instant::now();
        self.added.notify_one();
    }

    pub async fn room(&self) {
        let unread = || {
            lock(&self.queue)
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
        let mut queue = lock(&self.queue);
        loop {
            if let Item::Logs(backlog) = queue.items.front_mut()?
                && let Some(log) = backlog.pop()
            {
                return Some(Outgoing::Response(
                    Box::new(response::Type::Log(log)),
                    Vec::new(),
                ));
            }
            if let Item::Other(outgoing) = queue.items.pop_front()? {
                self.reply_taken.notify_one();
                return Some(outgoing);
            }
        }
    }
}
