//! The ledger's rules, as one pure function. A wrong state destroys or duplicates real machines, so
//! they go by facts alone: the order of entries, digests, and who was waiting. Only expiry has a time.

use std::{
    collections::BTreeSet,
    time::{Duration, SystemTime},
};

use super::entry::{Apply, Delivery, Entry, Outcome, add_new};

/// What to do with a build that arrives with the state from before an undelivered apply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Healing {
    /// Continue from the recovered state, with a warning
    #[default]
    Continue,
    /// Fail the build until an operator has dealt with the record
    Refuse,
    /// Use the state that the build came with, and keep the record
    Ignore,
}

/// How long a result is kept that has left for its client.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub unconfirmed: Duration,
    pub closed: Duration,
}

pub enum Event<'a> {
    /// A session has taken the workspace's lock.
    Arrived(Arrival<'a>),
    /// An apply is about to start, from what the entries with these ids left.
    Began(&'a Entry, &'a [String]),
    Settled(&'a str, &'a Outcome),
    Reported(&'a str, Delivery),
    /// Settled entries come that were kept elsewhere.
    Brought(&'a [Entry]),
    /// An operator has given an entry up.
    Dropped(&'a str),
    Reviewed(SystemTime, Retention),
}

pub struct Arrival<'a> {
    pub session_id: &'a str,
    /// The digest of the state that it came with.
    pub state: &'a str,
    /// Whether its client sent that state. One that the session took from the ledger proves nothing.
    pub is_clients: bool,
    pub healing: Healing,
    /// Whether its template keeps its state in a backend, which is never healed.
    pub in_backend: bool,
}

#[derive(Default)]
pub struct Decision {
    /// The ledger after the event, oldest first.
    pub entries: Vec<Entry>,
    /// For an arrival: what it starts from, and because of which entry. `None` is its own state.
    pub start: Option<(Start, Entry)>,
    /// For an arrival: what it goes past, and must be told of.
    pub unused: Vec<Entry>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// Its own state, which the entry left as it was. It takes over the entry's doubts.
    Unchanged,
    /// The result of an apply that it waited for.
    Follow,
    /// The result of an apply that never reached a client.
    Heal,
    /// Nothing: healing is due, and the operator has chosen to refuse such builds.
    Refused,
    /// Nothing: an apply from another state ran while it waited.
    Outdated,
    /// Nothing yet: the entry has to be settled first.
    Unsettled,
}

/// `waiting` has the sessions that have arrived and may yet apply to this workspace.
pub fn decide(entries: &[Entry], waiting: &BTreeSet<String>, event: &Event) -> Decision {
    let mut decision = Decision {
        entries: entries.to_vec(),
        ..Decision::default()
    };
    let entries = &mut decision.entries;
    match event {
        Event::Arrived(arrival) => {
            decision.start = arrive(entries, waiting, arrival);
            let used = decision.start.as_ref().map(|(_, entry)| &entry.id);
            let unused = entries
                .iter()
                .filter(|it| Some(&it.id) != used && is_worth_telling(it, arrival));
            decision.unused = unused.cloned().collect();
        }
        Event::Began(entry, takes_over) => begin(entries, (*entry).clone(), takes_over),
        Event::Settled(id, outcome) => {
            if let Some(entry) = entries
                .iter_mut()
                .find(|it| it.id == *id && it.is_running())
            {
                settle(entry, outcome, waiting);
            }
        }
        Event::Reported(id, delivery) => {
            if let Some(entry) = entries.iter_mut().find(|it| it.id == *id) {
                advance(entry, delivery.clone(), waiting.iter());
            }
        }
        Event::Brought(others) => bring(entries, others),
        Event::Dropped(id) => entries.retain(|entry| entry.id != *id),
        Event::Reviewed(now, retention) => entries.retain(|entry| {
            is_awaited(entry, waiting) || retention.expiry(entry).is_none_or(|expiry| *now < expiry)
        }),
    }
    decision.entries.retain(|entry| is_needed(entry, waiting));
    decision
}

fn arrive(
    entries: &mut [Entry],
    waiting: &BTreeSet<String>,
    arrival: &Arrival,
) -> Option<(Start, Entry)> {
    if let Some(running) = entries.iter().find(|entry| entry.is_running()) {
        return Some((Start::Unsettled, running.clone()));
    }
    for entry in entries
        .iter_mut()
        .filter(|entry| arrival.is_clients && is_proven(entry, arrival.state))
    {
        let others = waiting.iter().filter(|id| *id != arrival.session_id);
        advance(entry, Delivery::Delivered, others);
    }
    if let Some(newest) = entries
        .last_mut()
        .filter(|newest| leads_on(newest, arrival))
    {
        let start = continue_from(newest, arrival)?;
        if start == Start::Heal && matches!(newest.delivery, Delivery::Sent(_)) {
            // It must not expire while the session relies on it.
            newest.delivery = Delivery::Missed("a later build arrived without it".into());
        }
        return Some((start, newest.clone()));
    }
    let missed = entries.iter().rfind(|entry| {
        entry.client_state().is_some() && entry.waiters.contains(arrival.session_id)
    })?;
    let is_outdated = !arrival.in_backend && missed.client_state() != Some(arrival.state);
    is_outdated.then(|| (Start::Outdated, missed.clone()))
}

/// Whether a client that holds this state must have received the entry's outcome.
fn is_proven(entry: &Entry, state: &str) -> bool {
    // An apply that changed nothing may have had more to say than its state.
    entry.client_state() == Some(state)
        && (entry.base != state || entry.unheard_doubts().is_empty())
}

/// Whether the newest entry led to the state that has arrived, or is what happened to it next.
fn leads_on(newest: &Entry, arrival: &Arrival) -> bool {
    !newest.passed_by
        && !newest.was_refused_by_backend()
        && (newest.began_from(arrival.state)
            || newest.client_state() == Some(arrival.state)
            || (newest.in_backend && arrival.in_backend))
}

fn continue_from(newest: &Entry, arrival: &Arrival) -> Option<Start> {
    if newest
        .client_state()
        .is_none_or(|result| result == arrival.state)
    {
        // A session that took its state from the entry goes on standing for it.
        return (!newest.is_confirmed() || !arrival.is_clients).then_some(Start::Unchanged);
    }
    if arrival.in_backend {
        return None;
    }
    let waited =
        newest.waiters.contains(arrival.session_id) || newest.session_id == arrival.session_id;
    match (&newest.delivery, arrival.healing) {
        (Delivery::Sent(_) | Delivery::Closed(_) | Delivery::Delivered, _) if waited => {
            Some(Start::Follow)
        }
        // Its client had the result before this session came, so the old state is on purpose.
        (Delivery::Closed(_) | Delivery::Delivered, _) => None,
        (_, Healing::Refuse) => Some(Start::Refused),
        (_, Healing::Ignore) if !waited => None,
        (_, Healing::Ignore | Healing::Continue) => Some(Start::Heal),
    }
}

fn is_worth_telling(entry: &Entry, arrival: &Arrival) -> bool {
    match entry.delivery {
        Delivery::Delivered => false,
        Delivery::Closed(_) => entry.began_from(arrival.state) && !entry.is_bare(),
        _ => !entry.is_bare(),
    }
}

/// The new entry stands for those that it takes over, and passes the rest by.
fn begin(entries: &mut Vec<Entry>, mut entry: Entry, takes_over: &[String]) {
    if entries.iter().any(|known| known.id == entry.id) {
        return;
    }
    entry.sequence = entries.last().map_or(0, |last| last.sequence) + 1;
    // No state passes into or out of a backend.
    let (taken, rest): (Vec<_>, Vec<_>) = entries.drain(..).partition(|earlier| {
        takes_over.contains(&earlier.id)
            && (earlier.result().is_none() || !(earlier.in_backend || entry.in_backend))
    });
    for earlier in taken {
        entry.inherited.add(&earlier.unheard_doubts());
        if !entry.in_backend && !earlier.in_backend {
            add_new(&mut entry.ancestors, &earlier.ancestors);
            add_new(&mut entry.ancestors, &[earlier.base]);
        }
    }
    entry.ancestors.retain(|ancestor| *ancestor != entry.base);
    entries.extend(rest.into_iter().map(|earlier| Entry {
        passed_by: true,
        ..earlier
    }));
    entries.push(entry);
}

/// Nothing says that they are newer than what the ledger has, so that passes them by.
fn bring(entries: &mut Vec<Entry>, others: &[Entry]) {
    let is_new = |other: &&Entry| entries.iter().all(|known| known.id != other.id);
    let brought = Vec::from_iter(others.iter().filter(is_new).map(|other| Entry {
        passed_by: other.passed_by || !entries.is_empty(),
        ..other.clone()
    }));
    entries.splice(..0, brought);
}

/// A session can hand its client an outcome that is only stored later.
fn settle(entry: &mut Entry, outcome: &Outcome, waiting: &BTreeSet<String>) {
    entry.apply = Apply::Settled(outcome.clone());
    if entry.was_refused_by_backend() {
        // No reply had that state in it.
        entry.delivery = Delivery::Unsent;
    }
    if !entry.is_confirmed() {
        entry.waiters.extend(waiting.iter().cloned());
    }
}

fn advance<'a>(entry: &mut Entry, delivery: Delivery, waiting: impl Iterator<Item = &'a String>) {
    if entry.was_refused_by_backend() || delivery <= entry.delivery {
        return;
    }
    let was_confirmed = entry.is_confirmed();
    entry.delivery = delivery;
    if entry.is_confirmed() && !was_confirmed {
        entry.waiters.extend(waiting.cloned());
    }
}

/// Whether a session that is still waiting may have to continue from it, or be stopped by it.
fn is_awaited(entry: &Entry, waiting: &BTreeSet<String>) -> bool {
    (entry.is_running() || entry.client_state().is_some()) && !entry.waiters.is_disjoint(waiting)
}

fn is_needed(entry: &Entry, waiting: &BTreeSet<String>) -> bool {
    match entry.delivery {
        // It may turn out to hold a state that the backend refused.
        _ if entry.in_backend && entry.is_running() => true,
        Delivery::Delivered => is_awaited(entry, waiting),
        Delivery::Closed(_) => !entry.is_bare(),
        _ => true,
    }
}

impl Retention {
    /// When an entry's time is up. What never left for a client has no such time, unless it is bare.
    pub fn expiry(&self, entry: &Entry) -> Option<SystemTime> {
        let outcome = entry
            .outcome()
            .filter(|_| !entry.was_refused_by_backend())?;
        match entry.delivery {
            Delivery::Sent(at) => at.checked_add(self.unconfirmed),
            Delivery::Closed(at) => at.checked_add(self.closed),
            _ if entry.is_bare() => outcome.finished.checked_add(self.unconfirmed),
            _ => None,
        }
    }
}
