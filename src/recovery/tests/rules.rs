//! The rules by example. Digests are single letters here.

use std::{collections::BTreeSet, time::SystemTime};

use super::world::RETENTION;
use crate::recovery::{
    entry::{Apply, Delivery, Doubts, Entry, Intent, Outcome, StateId},
    rules::{Arrival, Event, Healing, Start, decide},
};

const THEN: SystemTime = SystemTime::UNIX_EPOCH;

#[derive(Default)]
struct Ledger {
    entries: Vec<Entry>,
    waiting: BTreeSet<String>,
    healing: Healing,
    in_backend: bool,
}

impl Ledger {
    fn put(&mut self, event: &Event) -> Option<Start> {
        let decision = decide(&self.entries, &self.waiting, event);
        self.entries = decision.entries;
        decision.start.map(|(start, _)| start)
    }

    /// An entry's id is the state that it will end with.
    fn begins(&mut self, base: &str, id: &str, takes_over: &[String]) {
        let entry = Entry {
            id: id.into(),
            tenant: String::new(),
            sequence: 0,
            workspace: None,
            workspace_name: String::new(),
            build_id: String::new(),
            session_id: id.into(),
            started: THEN,
            base: base.into(),
            ancestors: Vec::new(),
            inherited: Doubts::default(),
            in_backend: self.in_backend,
            apply: Apply::Running(Intent {
                root: None,
                state_file: None,
                creations: Vec::new(),
            }),
            delivery: Delivery::Unsent,
            passed_by: false,
            owner: None,
            waiters: BTreeSet::new(),
        };
        self.put(&Event::Began(&entry, takes_over));
    }

    fn settles(&mut self, id: &str) {
        let result = Some(StateId {
            digest: id.into(),
            bytes: 1,
        });
        let outcome = Outcome {
            finished: THEN,
            result,
            error: None,
            error_kind: 0,
            doubts: Doubts::default(),
        };
        self.put(&Event::Settled(id, &outcome));
    }

    fn applied(mut self, base: &str, result: &str) -> Self {
        self.begins(base, result, &[]);
        self.settles(result);
        self
    }

    fn arrives_with(&mut self, state: &str) -> Option<Start> {
        let (healing, in_backend) = (self.healing, self.in_backend);
        self.put(&Event::Arrived(Arrival {
            session_id: "s",
            state,
            is_clients: true,
            healing,
            in_backend,
        }))
    }

    fn ids(&self) -> Vec<&str> {
        self.entries.iter().map(|entry| &*entry.id).collect()
    }
}

#[test]
fn the_base_of_an_undelivered_result_is_healed_as_the_operator_chose() {
    let start = |healing| {
        Ledger {
            healing,
            ..Ledger::default()
        }
        .applied("a", "b")
        .arrives_with("a")
    };
    assert_eq!(start(Healing::Continue), Some(Start::Heal));
    assert_eq!(start(Healing::Refuse), Some(Start::Refused));
    assert_eq!(start(Healing::Ignore), None);
}

#[test]
fn only_the_newest_entry_is_healed_from() {
    let mut ledger = Ledger::default().applied("a", "b").applied("x", "y");
    assert_eq!(ledger.arrives_with("a"), None);
    assert_eq!(ledger.ids(), ["b", "y"]);
}

#[test]
fn healing_takes_over_all_that_the_entry_had_taken_over() {
    let mut ledger = Ledger::default().applied("a", "b");
    ledger.begins("b", "c", &["b".into()]);
    ledger.settles("c");
    assert_eq!(ledger.ids(), ["c"]);
    assert_eq!(ledger.arrives_with("a"), Some(Start::Heal));
}

#[test]
fn no_state_but_the_result_proves_its_delivery() {
    let mut ledger = Ledger::default().applied("a", "b");
    assert_eq!((ledger.arrives_with("x"), ledger.entries.len()), (None, 1));
    assert_eq!((ledger.arrives_with("b"), ledger.entries.len()), (None, 0));
}

#[test]
fn a_session_that_waited_follows_the_result_or_is_outdated() {
    let waiting = BTreeSet::from(["s".to_owned()]);
    let mut ledger = Ledger {
        waiting,
        ..Ledger::default()
    }
    .applied("a", "b");
    ledger.put(&Event::Reported("b", Delivery::Delivered));
    assert_eq!(ledger.arrives_with("a"), Some(Start::Follow));
    assert_eq!(ledger.arrives_with("x"), Some(Start::Outdated));
}

#[test]
fn a_closed_result_is_not_healed_from_and_stays_for_its_grace_period() {
    let mut ledger = Ledger::default().applied("a", "b");
    ledger.put(&Event::Reported("b", Delivery::Closed(THEN)));
    assert_eq!(ledger.arrives_with("a"), None);
    ledger.put(&Event::Reviewed(THEN + RETENTION.closed / 2, RETENTION));
    assert_eq!(ledger.ids(), ["b"]);
    ledger.put(&Event::Reviewed(THEN + RETENTION.closed, RETENTION));
    assert!(ledger.entries.is_empty());
}

#[test]
fn only_a_result_that_was_sent_expires() {
    let mut ledger = Ledger::default().applied("a", "b").applied("x", "y");
    ledger.put(&Event::Reported("y", Delivery::Sent(THEN)));
    ledger.put(&Event::Reviewed(THEN + RETENTION.unconfirmed, RETENTION));
    assert_eq!(ledger.ids(), ["b"]);
}

#[test]
fn no_client_confirms_a_state_that_a_backend_refused_even_before_it_is_stored() {
    let mut ledger = Ledger {
        in_backend: true,
        ..Ledger::default()
    };
    ledger.begins("a", "b", &[]);
    ledger.put(&Event::Reported("b", Delivery::Delivered));
    ledger.settles("b");
    ledger.put(&Event::Reported("b", Delivery::Delivered));
    assert_eq!(ledger.ids(), ["b"]);
}
