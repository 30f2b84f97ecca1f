//! Which of the results that a call has carried its client has confirmed, and how.

use std::{collections::VecDeque, time::SystemTime};

use tokio::sync::watch;

use crate::{
    events::Event,
    limits,
    recovery::{Delivery, Ledgers},
    task::blocking,
};

pub struct Confirmation {
    ledgers: Ledgers,
    pending: watch::Sender<Pending>,
}

/// Results are named by the ids of their entries. One that carries no entry has none.
#[derive(Default)]
struct Pending {
    /// Set if the client said that it acknowledges, or a result was too large to be sure of.
    close_proves_nothing: bool,
    /// Such a call may be a mere follower's, so a result that it carries is still kept as unsent.
    is_attached: bool,
    /// Oldest first.
    sent: VecDeque<Option<String>>,
    sent_before_close: Vec<String>,
    /// What an Acknowledge means that comes before this call has carried any result.
    sent_earlier: Option<String>,
    client_is_done: bool,
}

impl Confirmation {
    pub fn new(ledgers: Ledgers) -> Self {
        Self {
            ledgers,
            pending: watch::Sender::default(),
        }
    }

    pub fn require_acknowledgement(&self) {
        self.pending
            .send_modify(|it| it.close_proves_nothing = true);
    }

    /// For a call that attaches to a run. `read` is the newest result that its client says it has,
    /// and `last` that of a run that has ended.
    ///
    /// The first Acknowledge is for `read` even if that is confirmed: it may be a repeated one.
    pub fn resume(&self, read: Option<Event>, last: Option<Event>) {
        self.pending.send_modify(|pending| {
            pending.is_attached = true;
            match read {
                Some(read) => pending.sent.push_back(read.entry),
                None => pending.sent_earlier = last.and_then(|last| last.entry),
            }
        });
    }

    pub fn sent(&self, entry: Option<String>, bytes: usize) {
        if !self.pending.borrow().is_attached {
            self.report(&entry, Delivery::Sent(SystemTime::now()));
        }
        self.pending.send_modify(|pending| {
            pending.sent.push_back(entry);
            pending.sent_earlier = None;
            pending.close_proves_nothing |= bytes > limits::RESULT_CONFIRMED_BY_CLOSE;
        });
    }

    /// The entry of the latest result that is unconfirmed.
    pub fn latest(&self) -> Option<String> {
        self.pending.borrow().sent.back().cloned().flatten()
    }

    pub fn acknowledged(&self) {
        let pending = self.pending.borrow();
        let oldest = pending
            .sent
            .front()
            .unwrap_or(&pending.sent_earlier)
            .clone();
        drop(pending);
        self.report(&oldest, Delivery::Delivered);
        self.pending.send_modify(|it| drop(it.sent.pop_front()));
    }

    /// The client sends nothing more. If it said so cleanly, the end of the call confirms its results.
    pub fn client_is_done(&self, cleanly: bool) {
        self.pending.send_modify(|pending| {
            pending.client_is_done = true;
            if cleanly && !pending.close_proves_nothing {
                pending.sent_before_close = pending.sent.drain(..).flatten().collect();
            }
        });
    }

    /// Gives a client whose session ends under it the time to confirm what it has been sent.
    pub async fn wait_for_client(&self) {
        let is_settled = |id: &String| {
            blocking(|| self.ledgers.entry(id))
                .is_ok_and(|it| it.is_none_or(|it| it.is_confirmed()))
        };
        let sent = self.pending.borrow().sent.clone();
        if sent.iter().flatten().all(is_settled) {
            return;
        }
        let mut pending = self.pending.subscribe();
        let answered =
            pending.wait_for(|it| it.client_is_done || it.sent.iter().all(Option::is_none));
        let _ = tokio::time::timeout(limits::LAST_CONFIRMATION, answered).await;
    }

    /// Whether [`Self::call_ended`] would confirm a result.
    pub fn awaits_end_of_call(&self) -> bool {
        !self.pending.borrow().sent_before_close.is_empty()
    }

    /// Says that the client has read the call to its end.
    pub fn call_ended(&self) {
        let mut closed = Vec::new();
        self.pending
            .send_modify(|it| closed.append(&mut it.sent_before_close));
        self.report(&closed, Delivery::Closed(SystemTime::now()));
    }

    fn report<'a>(&self, entries: impl IntoIterator<Item = &'a String>, delivery: Delivery) {
        for id in entries {
            blocking(|| self.ledgers.report(id, delivery.clone()));
        }
    }
}
