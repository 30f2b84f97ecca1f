//! What truly happened, and what may and must follow from it. It uses nothing of the ledger's.
//!
//! A report that met with trouble may or may not have been noted. It permits what a noted one
//! permits, and demands nothing.

use std::collections::{BTreeMap, BTreeSet};

use crate::recovery::Healing;

/// States are numbered as they come to be. This one is no state at all.
pub const EMPTY: usize = 0;
pub const UNCONFIRMED_HOURS: i64 = 24;
pub const CLOSED_HOURS: i64 = 1;

pub type Verdict<T = ()> = Result<T, String>;

pub fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise()) }
}

#[derive(Default)]
pub struct Oracle {
    /// Counts events. Unlike the clock, it never goes back.
    pub tick: usize,
    /// For each state, the one that it grew from.
    parents: BTreeMap<usize, usize>,
    pub applies: Vec<Applied>,
    /// The results that must be kept, each with the apply that made it.
    owed: BTreeMap<usize, usize>,
    /// The applies whose resource in doubt no client has heard of.
    unheard: BTreeSet<usize>,
    /// The states whose client has closed its call.
    closed: BTreeSet<usize>,
    /// The replies that may be forgotten from some hour on.
    deadlines: Vec<(i64, Reply)>,
}

#[derive(Default)]
pub struct Applied {
    pub record: String,
    pub in_backend: bool,
    pub base: usize,
    /// The newest state that its engine wrote and no backend took.
    pub result: Option<usize>,
    /// The apply whose undelivered result it began from.
    continues: Option<usize>,
    ended: Option<usize>,
    /// When it was first confirmed, and whether that was noted for sure.
    confirmed: Option<(usize, bool)>,
    is_acknowledged: bool,
}

#[derive(Clone, Default)]
pub struct Reply {
    pub state: usize,
    /// The apply whose outcome it carries.
    pub apply: Option<usize>,
    pub doubts: Vec<usize>,
}

/// A Plan that has been given a state.
pub struct Start {
    pub arrived: usize,
    pub in_backend: bool,
    pub healing: Healing,
    pub held: usize,
    pub used: usize,
    pub was_warned: bool,
}

/// What the store has of one record.
pub struct Kept {
    pub record: String,
    pub is_running: bool,
    pub state: Option<usize>,
    pub doubts: Vec<usize>,
}

impl Applied {
    pub fn state(&self) -> usize {
        self.result
            .filter(|_| !self.in_backend)
            .unwrap_or(self.base)
    }
}

impl Oracle {
    pub fn grew(&mut self, state: usize, from: usize) {
        self.parents.insert(state, from);
    }

    /// A state and those that it grew from.
    fn line(&self, state: usize) -> Vec<usize> {
        std::iter::successors(Some(state), |it| self.parents.get(it).copied()).collect()
    }

    /// An apply and those whose undelivered results it carries on.
    fn chain(&self, apply: usize) -> impl Iterator<Item = &Applied> {
        std::iter::successors(Some(apply), |it| self.applies[*it].continues)
            .map(|it| &self.applies[it])
    }

    pub fn newest(&self) -> Option<usize> {
        self.applies.len().checked_sub(1)
    }

    pub fn began(&mut self, record: String, base: usize, in_backend: bool) -> usize {
        let continues = self.newest().filter(|&newest| {
            !in_backend && self.applies[newest].state() == base && self.owed.contains_key(&base)
        });
        if continues.is_some() {
            // The state is the new apply's to deliver now.
            self.deadlines.retain(|(_, reply)| reply.state != base);
            self.closed.remove(&base);
        }
        self.applies.push(Applied {
            record,
            in_backend,
            base,
            continues,
            ..Applied::default()
        });
        self.applies.len() - 1
    }

    pub fn wrote(&mut self, apply: usize, state: usize) {
        self.applies[apply].result = Some(state);
        self.owed.insert(state, apply);
        if !self.applies[apply].in_backend {
            self.grew(state, self.applies[apply].base);
        }
    }

    pub fn left_doubt(&mut self, apply: usize) {
        self.unheard.insert(apply);
    }

    pub fn ended(&mut self, apply: usize) {
        self.applies[apply].ended.get_or_insert(self.tick);
    }

    pub fn sent(&mut self, reply: &Reply, hour: i64) {
        self.deadlines
            .push((hour + UNCONFIRMED_HOURS, reply.clone()));
    }

    pub fn heard(&mut self, reply: &Reply) {
        self.unheard.retain(|apply| !reply.doubts.contains(apply));
    }

    pub fn closed(&mut self, reply: &Reply, hour: i64, is_sure: bool) {
        self.deadlines.push((hour + CLOSED_HOURS, reply.clone()));
        self.closed.insert(reply.state);
        self.heard(reply);
        self.confirm(reply.apply, is_sure);
    }

    pub fn acknowledged(&mut self, reply: &Reply, is_sure: bool) {
        self.release(reply.state);
        self.confirm(reply.apply, is_sure);
        if let Some(apply) = reply
            .apply
            .filter(|_| is_sure && reply.apply == self.newest())
        {
            self.applies[apply].is_acknowledged = true;
        }
    }

    /// A client has shown that it holds this state.
    pub fn presented(&mut self, state: usize, is_sure: bool) {
        self.release(state);
        if let Some(newest) = self.applies.last().filter(|it| it.state() == state) {
            self.confirm(self.newest(), is_sure && newest.base != state);
        }
    }

    fn confirm(&mut self, apply: Option<usize>, is_sure: bool) {
        if let Some(apply) = apply.filter(|_| apply == self.newest()) {
            self.applies[apply]
                .confirmed
                .get_or_insert((self.tick, is_sure));
        }
    }

    /// Nobody need keep this state any more, nor those that it grew from.
    pub fn release(&mut self, state: usize) {
        for state in self.line(state) {
            self.owed.remove(&state);
        }
    }

    pub fn reviewed(&mut self, hour: i64) {
        let due = Vec::from_iter(self.deadlines.extract_if(.., |(due, _)| *due <= hour));
        for (_, reply) in due {
            // Its record may be gone, and then no later confirmation is noted.
            self.confirm(
                self.newest()
                    .filter(|&it| self.applies[it].state() == reply.state),
                false,
            );
            self.release(reply.state);
            self.heard(&reply);
        }
    }

    pub fn check_start(&self, start: &Start) -> Verdict {
        if start.used != start.held {
            self.check_taken(start)?;
        }
        if start.in_backend {
            return Ok(());
        }
        self.check_not_outdated(start)?;
        if start.used == start.held {
            self.check_nothing_to_heal(start)?;
        }
        Ok(())
    }

    /// Another state than its own must be the newest, and undelivered when the session arrived.
    fn check_taken(&self, start: &Start) -> Verdict {
        let Start { held, used, .. } = *start;
        let newest = self.applies.last().ok_or("a state came from nowhere")?;
        require(!start.in_backend && !newest.in_backend, || {
            "a backend was healed".into()
        })?;
        require(used == newest.state(), || {
            format!("state {used} is not the newest")
        })?;
        require(self.line(used).contains(&held), || {
            format!("state {used} did not grow from {held}")
        })?;
        let was_delivered = matches!(newest.confirmed, Some((at, true)) if at < start.arrived);
        require(!was_delivered, || {
            format!("the rollback to state {held} was overruled")
        })?;
        require(start.was_warned, || "it was healed without a word".into())
    }

    fn check_not_outdated(&self, start: &Start) -> Verdict {
        let waited_for = |apply: &Applied| {
            apply.state() != apply.base
                && (apply.ended.is_none_or(|at| at > start.arrived)
                    || matches!(apply.confirmed, Some((at, true)) if at > start.arrived))
        };
        let is_current = self
            .applies
            .iter()
            .rposition(waited_for)
            .is_none_or(|last| {
                self.applies[last..]
                    .iter()
                    .any(|it| it.state() == start.used)
            });
        require(is_current, || {
            format!("it waited, and uses the outdated state {}", start.used)
        })
    }

    fn check_nothing_to_heal(&self, start: &Start) -> Verdict {
        let Some(newest) = self.newest() else {
            return Ok(());
        };
        let state = self.applies[newest].state();
        if state == start.held
            || !self.owed.contains_key(&state)
            || !self.chain(newest).any(|it| it.base == start.held)
        {
            return Ok(());
        }
        let may_go_past = start.healing == Healing::Ignore || self.closed.contains(&state);
        require(may_go_past, || {
            format!("it was not healed from state {state}")
        })?;
        require(start.was_warned, || {
            format!("it was not told of state {state}")
        })
    }

    /// Whether any result was on its way at some time since this tick.
    pub fn was_busy_since(&self, tick: usize) -> bool {
        let is_over = |it: &Applied| matches!(it.confirmed, Some((at, true)) if at < tick);
        !self.applies.iter().all(is_over)
    }

    /// What an apply left need not be at hand while its record is still running.
    pub fn check_kept(&self, kept: &[Kept]) -> Verdict {
        let is_running = |apply: usize| {
            kept.iter()
                .any(|it| it.is_running && it.record == self.applies[apply].record)
        };
        let states = Vec::from_iter(
            kept.iter()
                .filter_map(|it| it.state)
                .flat_map(|it| self.line(it)),
        );
        for (state, &apply) in &self.owed {
            require(states.contains(state) || is_running(apply), || {
                format!("state {state} is lost")
            })?;
        }
        for &apply in &self.unheard {
            let is_kept = kept.iter().any(|it| it.doubts.contains(&apply));
            require(is_kept || is_running(apply), || {
                format!("the doubt of apply {apply} is lost")
            })?;
        }
        Ok(())
    }

    /// With no session left, an acknowledgement has removed its record and all that led to it.
    pub fn check_removed(&self, kept: &[Kept]) -> Verdict {
        let acknowledged = (0..self.applies.len()).filter(|&it| self.applies[it].is_acknowledged);
        for spent in acknowledged.flat_map(|it| self.chain(it)) {
            let may_stay = spent.in_backend && spent.result.is_some();
            let stays = kept.iter().any(|it| it.record == spent.record);
            require(may_stay || !stays, || {
                format!("the record {} stays", spent.record)
            })?;
        }
        Ok(())
    }
}
