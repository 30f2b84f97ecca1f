//! Leases, and the applies of other machines. Without a fleet there are none.

use std::io;

use super::{
    creations::Creations,
    entry::{Entry, key_of},
    fleet::{Renewal, RenewalTerms},
    ledgers::Ledgers,
    record::Part,
    settle::examine_upload,
};
use crate::database::{Lease, Wanted};

impl Ledgers {
    /// For the monitor of an apply that is about to be entered.
    pub(super) fn renewal_terms(&self) -> Option<RenewalTerms> {
        self.fleet.as_deref().map(RenewalTerms::starting_now)
    }

    pub fn keep_renewing(&self, id: &str, terms: &RenewalTerms) -> Option<Renewal> {
        (self.fleet.as_ref()).map(|fleet| Renewal::start(terms, fleet, id))
    }

    /// Shares a file that was made after its entry was settled.
    pub fn share(&self, id: &str, part: Part) -> io::Result<()> {
        (self.fleet.as_ref()).map_or(Ok(()), |fleet| fleet.upload(id, part))
    }

    /// Whether a running entry's apply was begun on another machine.
    pub(super) fn is_elsewhere(&self, entry: &Entry) -> io::Result<bool> {
        Ok(self.fleet.is_some() && !self.record(&entry.id).is_pending()?)
    }

    /// Settles another machine's apply if that must have ended. Returns whether it did.
    pub(super) fn settle_if_lost(&self, entry: &Entry) -> io::Result<bool> {
        let (Some(fleet), Some(replica)) = (&self.fleet, self.replica()) else {
            return Ok(false);
        };
        let is_settled = replica.may_take_over()
            && fleet.settle_expired(&entry.id, |state, creations| {
                examine_upload(entry, state, Creations::parse(creations))
            })?;
        if is_settled {
            replica.metrics.lost_applies.inc();
            let (record, replica) = (&entry.id, entry.owner_name());
            tracing::warn!(
                record,
                replica,
                "recovered what a lost replica had uploaded"
            );
        }
        Ok(is_settled)
    }

    /// Whether the fleet has gone on without an apply of this machine, or by now may have.
    pub(super) fn may_be_fenced(&self, id: &str) -> bool {
        let (Some(fleet), Some(replica)) = (&self.fleet, self.replica()) else {
            return false;
        };
        let settings = replica.settings();
        match fleet.settled_as_lost(id) {
            Ok(settled) => settled.is_some(),
            Err(_) => replica.out_of_touch_for() > settings.lease_timeout + settings.stop_time,
        }
    }

    /// Takes a workspace's lease, or says who has it. The workspace's lock must be held.
    pub(super) fn try_lease(&self, wanted: &Wanted) -> io::Result<Result<Option<Lease>, String>> {
        let lease = self.replica().map(|replica| replica.try_lease(wanted));
        Ok(lease.transpose()?.transpose())
    }

    /// The apply on another machine that a workspace still has to wait for.
    pub(super) fn running_elsewhere(&self, key: &str) -> io::Result<Option<Entry>> {
        for entry in self.store.read(key)? {
            if entry.is_running() && self.is_elsewhere(&entry)? && !self.settle_if_lost(&entry)? {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    /// Has another machine's monitor stop its apply. Returns whether there is such an apply.
    pub fn cancel_elsewhere(&self, id: &str) -> io::Result<bool> {
        let fleet = self.fleet.as_ref().filter(|_| key_of(id).is_some());
        fleet.map_or(Ok(false), |fleet| fleet.cancel(id))
    }
}
