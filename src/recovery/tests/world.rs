//! One workspace with its client, two daemons, and their sessions and monitors, around a real store.

use std::{
    collections::{BTreeMap, VecDeque},
    rc::Rc,
    sync::Arc,
    time::{Duration, SystemTime},
};

use bytes::Bytes;

use super::{
    events::{Dice, Engine, Event, Stage},
    oracle::{CLOSED_HOURS, EMPTY, Kept, Oracle, Reply, UNCONFIRMED_HOURS},
    states::{States, doubts_in},
    storage::Storage,
};
use crate::{
    recovery::{Claim, Entry, Healing, Ledgers, Part, Retention, Settlement, Workspace},
    telemetry::Metrics,
    workdir::{Lock, NamedLock, SessionDir},
};

pub const RETENTION: Retention = Retention {
    unconfirmed: Duration::from_hours(UNCONFIRMED_HOURS as u64),
    closed: Duration::from_hours(CLOSED_HOURS as u64),
};

/// How often each thing of interest has happened.
pub type Counts = BTreeMap<&'static str, u64>;

pub struct World<'a> {
    pub storage: &'a Storage,
    pub metrics: &'a Metrics,
    pub counts: &'a mut Counts,
    pub workspace: Workspace,
    pub key: String,
    pub daemons: [(Ledgers, Healing); 2],
    pub sessions: BTreeMap<usize, Session>,
    /// By the number of their apply.
    pub monitors: BTreeMap<usize, Monitor>,
    pub states: States,
    /// The states that the client has stored, oldest first.
    pub stored: Vec<usize>,
    pub hour: i64,
    pub oracle: Oracle,
    pub is_damaged: bool,
    in_backend: bool,
    began: SystemTime,
}

pub struct Session {
    pub daemon: usize,
    pub arrived: usize,
    pub in_backend: bool,
    pub presented: usize,
    pub stage: Stage,
    pub is_decided: bool,
    pub was_warned: bool,
    pub claim: Claim,
    pub dir: Rc<SessionDir>,
    pub running: Option<Running>,
    /// What it would reply now, less the doubts of its own apply.
    pub reply: Reply,
    /// Its unconfirmed replies, with their records and whether they were read.
    pub sent: VecDeque<(Reply, Option<String>, bool)>,
}

pub struct Running {
    pub apply: usize,
    pub entry: Entry,
    pub _lock: Rc<Lock>,
    /// What the monitor could not store.
    pub handed_over: Option<Bytes>,
}

pub struct Monitor {
    pub session: usize,
    pub daemon: usize,
    pub entry: Entry,
    pub engine: Engine,
    pub has_reported: bool,
    pub unsaved: Option<Settlement>,
    pub _locks: (Rc<Lock>, Rc<SessionDir>, Option<Arc<NamedLock>>),
}

impl<'a> World<'a> {
    pub fn new(
        storage: &'a Storage,
        metrics: &'a Metrics,
        counts: &'a mut Counts,
        dice: &mut Dice,
    ) -> Self {
        let workspace = Workspace {
            id: "w".into(),
            template_id: "t".into(),
            ..Workspace::default()
        };
        let mut states = States::new();
        let first = if dice.one_in(4) {
            EMPTY
        } else {
            states.grow(EMPTY, 1)
        };
        Self {
            daemons: [(); 2].map(|()| (storage.ledgers(), dice.healing())),
            key: workspace.key(),
            sessions: BTreeMap::new(),
            monitors: BTreeMap::new(),
            stored: vec![first],
            hour: 0,
            oracle: Oracle::default(),
            is_damaged: false,
            in_backend: dice.one_in(8),
            // Ahead of the real clock, which dates settlements, so that no expiry is a close call.
            began: SystemTime::now() + Duration::from_mins(30),
            storage,
            metrics,
            counts,
            workspace,
            states,
        }
    }

    pub fn ledgers(&self) -> &Ledgers {
        &self.daemons[0].0
    }

    pub fn now(&self) -> SystemTime {
        let offset = Duration::from_hours(self.hour.unsigned_abs());
        if self.hour < 0 {
            self.began - offset
        } else {
            self.began + offset
        }
    }

    pub fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    /// One of the events that can happen now.
    pub fn choose(&self, dice: &mut Dice) -> Event {
        if dice.one_in(8) {
            return dice.accident();
        }
        let is_locked = !self.monitors.is_empty()
            || self
                .sessions
                .values()
                .any(|it| it.claim.workspace().is_some());
        let mut possible = Vec::from_iter(self.monitors.keys().map(|&it| dice.of_monitor(it)));
        for (&number, session) in &self.sessions {
            let monitor = session
                .running
                .as_ref()
                .and_then(|it| self.monitors.get(&it.apply));
            let is_waiting = monitor.is_some_and(|it| !it.has_reported)
                || (is_locked && session.claim.workspace().is_none());
            if !is_waiting {
                let can_acknowledge = matches!(session.sent.front(), Some((.., true)));
                possible.push(dice.of_session(number, session.stage, can_acknowledge));
            }
        }
        if possible.is_empty() || (self.sessions.len() < 3 && dice.one_in(9)) {
            return dice.arrival(self.in_backend);
        }
        dice.pick(&possible)
    }

    pub fn entries(&self) -> Vec<Entry> {
        self.ledgers().store.read(&self.key).unwrap()
    }

    pub fn kept(&self) -> Vec<Kept> {
        let kept = |entry: Entry| {
            let content = if entry.is_running() {
                self.ledgers().part(&entry.id, Part::State).unwrap()
            } else {
                self.ledgers().result(&entry).unwrap_or_default()
            };
            Kept {
                is_running: entry.is_running(),
                state: content.and_then(|content| self.states.number(&content)),
                doubts: doubts_in(&entry.unheard_doubts().possibly_existing),
                record: entry.id,
            }
        };
        self.entries().into_iter().map(kept).collect()
    }
}
