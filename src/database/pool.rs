//! A few connections, lent for one statement or one transaction.

use std::{io, sync::Arc};

use parking_lot::{Condvar, Mutex};
use tokio_postgres::Row;

use super::{
    connection::{Connection, Parameter, failure},
    settings::Settings,
};

/// Clones share the connections, which are made when they are needed.
#[derive(Clone)]
pub struct Database(Arc<Pool>);

struct Pool {
    settings: Settings,
    state: Mutex<State>,
    returned: Condvar,
}

struct State {
    idle: Vec<Connection>,
    /// How many more may be lent.
    room: usize,
    /// Why calls fail at once, if they do.
    outage: Option<String>,
}

/// Gives its place back, even in a panic.
struct Loan<'a>(&'a Pool);

impl Database {
    pub fn new(settings: Settings, connections: usize) -> Self {
        let state = State {
            idle: Vec::new(),
            room: connections,
            outage: None,
        };
        Self(Arc::new(Pool {
            settings,
            state: Mutex::new(state),
            returned: Condvar::new(),
        }))
    }

    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    pub fn query(&self, sql: &str, parameters: &[&dyn Parameter]) -> io::Result<Vec<Row>> {
        self.with(|connection| connection.query(sql, parameters))
    }

    /// Lends a connection. `work` must not ask for a second, or all could wait for each other.
    pub fn with<T>(&self, work: impl FnOnce(&mut Connection) -> io::Result<T>) -> io::Result<T> {
        let (_loan, idle) = self.borrow()?;
        let mut connection = idle.map_or_else(|| Connection::open(self.settings()), Ok)?;
        let outcome = work(&mut connection);
        if connection.is_usable() {
            self.0.state.lock().idle.push(connection);
        }
        outcome
    }

    /// After an error it may have been committed all the same.
    pub fn transaction<T>(
        &self,
        work: impl FnOnce(&mut Connection) -> io::Result<T>,
    ) -> io::Result<T> {
        // A replica that freezes in the middle must not keep its locks.
        let begin = format!(
            "begin isolation level read committed; set local idle_in_transaction_session_timeout = {}",
            (self.settings().patience() / 2).as_millis()
        );
        self.with(|connection| {
            connection.run(&begin)?;
            let outcome = work(connection);
            match &outcome {
                Ok(_) => connection.run("commit")?,
                // Failing that, closing the connection rolls it back.
                Err(_) if connection.is_usable() => drop(connection.run("rollback")),
                Err(_) => {}
            }
            outcome
        })
    }

    /// An error during a known outage.
    pub fn check(&self) -> io::Result<()> {
        self.0.state.lock().check()
    }

    /// During an outage no call waits for its deadline. Returns whether there was one before.
    pub(super) fn set_outage(&self, cause: Option<&io::Error>) -> bool {
        let mut state = self.0.state.lock();
        if cause.is_some() {
            state.idle.clear();
            self.0.returned.notify_all();
        }
        std::mem::replace(&mut state.outage, cause.map(ToString::to_string)).is_some()
    }

    fn borrow(&self) -> io::Result<(Loan<'_>, Option<Connection>)> {
        let mut state = self.0.state.lock();
        let is_full = |state: &mut State| state.room == 0 && state.outage.is_none();
        (self.0.returned).wait_while_for(&mut state, is_full, self.settings().patience());
        state.check()?;
        let busy = || failure("all connections stay busy");
        state.room = state.room.checked_sub(1).ok_or_else(busy)?;
        state.idle.retain(Connection::is_usable);
        Ok((Loan(&self.0), state.idle.pop()))
    }
}

impl State {
    fn check(&self) -> io::Result<()> {
        let error = |cause| Err(io::Error::new(io::ErrorKind::NotConnected, cause));
        self.outage.clone().map_or(Ok(()), error)
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.0.state.lock().room += 1;
        self.0.returned.notify_one();
    }
}
