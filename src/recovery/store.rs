//! Where ledgers are kept.

use std::{collections::BTreeSet, io};

use bytes::Bytes;

use super::entry::Entry;

/// What [`Store::update`] makes of a ledger's entries.
pub type Change<'a> = dyn FnMut(&[Entry]) -> io::Result<Vec<Entry>> + 'a;

/// A ledger is the entries under one key, oldest first. What cannot be read is an error, never an
/// empty ledger; what is damaged is one of the kind `InvalidData`.
pub trait Store: Send + Sync {
    fn keys(&self) -> io::Result<Vec<String>>;

    /// Changes when any ledger does.
    fn revision(&self) -> io::Result<u128>;

    fn read(&self, key: &str) -> io::Result<Vec<Entry>>;

    /// Replaces a ledger, durably and in one step, with nobody else changing it meanwhile. The
    /// states of the entries that have left it go too.
    fn update(&self, key: &str, change: &mut Change) -> io::Result<()>;

    /// An entry's result or, while its apply runs, its latest checkpoint.
    fn state(&self, id: &str) -> io::Result<Option<Bytes>>;

    /// The sessions, of all daemons, that have arrived and may yet apply to this ledger's workspace.
    fn waiting(&self, key: &str) -> io::Result<BTreeSet<String>>;
}
