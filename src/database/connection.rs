//! One connection, whose calls block and have a deadline.

use std::{io, sync::LazyLock, time::Duration};

use tokio::runtime::{Builder, Runtime};
use tokio_postgres::{
    Client, NoTls, Row, Socket,
    tls::MakeTlsConnect,
    types::{ToSql, Type},
};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

use super::settings::{Settings, Target};
use crate::{limits, task::blocking, tls};

/// A monitor has no runtime, and a daemon's may be too busy to renew a lease.
static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(1).thread_name("database");
    builder.enable_io().enable_time().build()
});

/// A value with its type. Knowing that spares a prepared statement, which a pooler would lose.
pub trait Parameter {
    fn typed(&self) -> (&(dyn ToSql + Sync), Type);
}

macro_rules! parameters {
    ($($sql:ident: $($rust:ty),+;)*) => {$($(
        impl Parameter for $rust {
            fn typed(&self) -> (&(dyn ToSql + Sync), Type) {
                (self, Type::$sql)
            }
        }
    )+)*};
}

parameters! {
    BOOL: bool;
    BYTEA: &[u8], Option<&[u8]>;
    FLOAT8: f64, Option<f64>;
    INT8: i64;
    INT8_ARRAY: Vec<i64>;
    TEXT: &str, String, Option<&str>;
    TEXT_ARRAY: Vec<String>;
}

pub struct Connection {
    client: Client,
    patience: Duration,
    /// After a failure nobody knows what the server is doing.
    has_failed: bool,
    _driver: AbortOnDropHandle<()>,
}

impl Connection {
    pub(super) fn open(settings: &Settings) -> io::Result<Self> {
        let mut target = Target::parse(&settings.url).map_err(io::Error::other)?;
        // A transfer may take longer than a lease, but a dead line must not.
        let patience = settings.patience();
        (target.config.tcp_user_timeout(patience)).keepalives_idle(patience);
        match target.tls().map_err(io::Error::other)? {
            Some(tls) => Self::dial(&target, MakeRustlsConnect::new(tls), patience),
            None => Self::dial(&target, NoTls, patience),
        }
    }

    fn dial<T>(target: &Target, tls: T, patience: Duration) -> io::Result<Self>
    where
        T: MakeTlsConnect<Socket, Stream: Send + 'static>,
    {
        wait(patience, async {
            let (client, driver) = target.config.connect(tls).await?;
            // Its failure is that of the next call.
            let driver = tokio::spawn(async { drop(driver.await) });
            Ok(Self {
                client,
                patience,
                has_failed: false,
                _driver: AbortOnDropHandle::new(driver),
            })
        })
    }

    pub fn query(&mut self, sql: &str, parameters: &[&dyn Parameter]) -> io::Result<Vec<Row>> {
        self.query_within(self.patience, sql, parameters)
    }

    /// A query that may carry a large file, either way.
    pub fn transfer(&mut self, sql: &str, parameters: &[&dyn Parameter]) -> io::Result<Vec<Row>> {
        self.query_within(limits::DATABASE_TRANSFER, sql, parameters)
    }

    /// A query that carries so many bytes.
    pub fn upload(
        &mut self,
        bytes: usize,
        sql: &str,
        parameters: &[&dyn Parameter],
    ) -> io::Result<Vec<Row>> {
        match bytes {
            ..0x10_0000 => self.query(sql, parameters),
            _ => self.transfer(sql, parameters),
        }
    }

    /// Waits until no other transaction has locked this name.
    pub fn lock(&mut self, name: &str) -> io::Result<()> {
        let sql = "select pg_advisory_xact_lock(hashtextextended('provisionerd/' || $1, 0))";
        self.query(sql, &[&name]).map(drop)
    }

    pub(super) fn run(&mut self, script: &str) -> io::Result<()> {
        let outcome = wait(self.patience, self.client.batch_execute(script));
        self.has_failed |= outcome.is_err();
        outcome
    }

    pub(super) fn is_usable(&self) -> bool {
        !self.has_failed && !self.client.is_closed()
    }

    fn query_within(
        &mut self,
        patience: Duration,
        sql: &str,
        parameters: &[&dyn Parameter],
    ) -> io::Result<Vec<Row>> {
        let typed = Vec::from_iter(parameters.iter().map(|it| it.typed()));
        let rows = wait(patience, self.client.query_typed(sql, &typed));
        self.has_failed |= rows.is_err();
        rows
    }
}

fn wait<T>(
    patience: Duration,
    call: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> io::Result<T> {
    let runtime = RUNTIME.as_ref().map_err(failure)?;
    match blocking(|| runtime.block_on(async { tokio::time::timeout(patience, call).await })) {
        Ok(outcome) => outcome.map_err(|error| match error.as_db_error() {
            // Its details can quote a row.
            Some(refusal) => failure(refusal.message()),
            None => failure(tls::explain(tls::root_cause(&error))),
        }),
        Err(_) => Err(failure(format_args!(
            "no answer within {}",
            humantime::format_duration(patience)
        ))),
    }
}

pub(super) fn failure(cause: impl std::fmt::Display) -> io::Error {
    let message = format!("cannot use the database: {cause}");
    io::Error::new(io::ErrorKind::NotConnected, message)
}
