//! Where ledgers are kept.

use std::{collections::BTreeSet, io};

use bytes::Bytes;

use super::{
    entry::Entry,
    record::{Part, Record},
};
use crate::workdir::Lock;

/// What [`Store::update`] makes of a ledger's entries, given the sessions that are waiting.
pub type Change<'a> = dyn FnMut(&[Entry], &BTreeSet<String>) -> Vec<Entry> + 'a;

/// A ledger is the entries under one key, oldest first. What cannot be read is an error, never an
/// empty ledger; what is damaged is one of the kind `InvalidData`.
pub trait Store: Send + Sync {
    fn keys(&self) -> io::Result<Vec<String>>;

    /// Changes when any ledger does. `None` if the store cannot tell.
    fn revision(&self) -> io::Result<Option<u128>>;

    fn read(&self, key: &str) -> io::Result<Vec<Entry>>;

    /// Replaces a ledger, durably and in one step, with nobody else changing it meanwhile. The
    /// states of the entries that have left it go too.
    fn update(&self, key: &str, change: &mut Change) -> io::Result<()>;

    /// Where an apply on this machine writes its files.
    fn record(&self, id: &str) -> Record;

    /// Makes the empty record of an apply that is about to be entered. Returns the lock that says
    /// it is running.
    fn create_record(&self, entry: &Entry) -> io::Result<Lock>;

    /// A file of a record, wherever its apply ran.
    fn part(&self, id: &str, part: Part) -> io::Result<Option<Bytes>>;

    fn state_bytes(&self, id: &str) -> io::Result<u64>;

    /// The ids of the records that lie under a key, whatever its ledger says.
    fn record_ids(&self, key: &str) -> io::Result<Vec<String>>;

    /// Removes a record of a damaged ledger, and with the last of them the ledger.
    fn drop_damaged(&self, id: &str) -> io::Result<()>;

    /// Tells all daemons that a session has arrived, until the result is dropped.
    fn register(&self, session_id: &str) -> io::Result<Box<dyn Waiting>>;

    /// The sessions, of all daemons, that have arrived and may yet apply to this ledger's workspace.
    fn waiting(&self, key: &str) -> io::Result<BTreeSet<String>>;
}

pub trait Waiting: Send + Sync {
    /// Until this has succeeded the session counts as waiting for every workspace, which is safe.
    fn only_for(&self, key: &str) -> io::Result<()>;

    /// Whether other daemons have ceased to count the session, so that it may have missed a result.
    fn is_forgotten(&self) -> bool {
        false
    }
}
