//! A record as a row: its files, and the lease of its apply.

use std::{io, time::Duration};

use bytes::Bytes;

use crate::{
    database::Connection,
    recovery::{
        entry::key_of,
        record::{Part, Record},
    },
};

/// Some of a record's files.
#[derive(Default)]
pub struct Parts {
    pub state: Option<Bytes>,
    pub creations: Option<Bytes>,
    graph: Option<Bytes>,
    backend_state: Option<Bytes>,
}

/// What the database has of an apply whose lease has expired.
pub struct Remains {
    pub parts: Parts,
    /// The row is the same for as long as this is.
    renewals: i64,
}

/// The answer to a renewal.
#[derive(Clone, Copy, PartialEq)]
pub enum Renewed {
    GoOn,
    Cancel,
    /// The entry is settled, or gone.
    Refused,
}

impl Parts {
    pub fn of(record: &Record) -> io::Result<Self> {
        Ok(Self {
            state: record.read(Part::State)?,
            creations: record.read(Part::Creations)?,
            graph: record.read(Part::Graph)?,
            backend_state: record.read(Part::BackendState)?,
        })
    }

    /// The state is read first, so the list has every creation that the state does.
    pub fn of_progress(record: &Record, with_state: bool) -> io::Result<Self> {
        Ok(Self {
            state: if with_state {
                record.read(Part::State)?
            } else {
                None
            },
            creations: record.read(Part::Creations)?,
            ..Self::default()
        })
    }

    fn bytes(&self) -> usize {
        let all = [
            &self.state,
            &self.creations,
            &self.graph,
            &self.backend_state,
        ];
        all.into_iter().flatten().map(Bytes::len).sum()
    }
}

/// A running apply's has a lease of so long.
pub fn insert(
    connection: &mut Connection,
    id: &str,
    parts: &Parts,
    lease: Option<Duration>,
) -> io::Result<()> {
    let inserted = connection.upload(
        parts.bytes(),
        "insert into provisionerd_records (id, key, expires, state, creations, graph, backend_state)
         values ($1, $2, now() + make_interval(secs => $3), $4, $5, $6, $7)",
        &[
            &id,
            &key_of(id),
            &lease.map(|it| it.as_secs_f64()),
            &parts.state.as_deref(),
            &parts.creations.as_deref(),
            &parts.graph.as_deref(),
            &parts.backend_state.as_deref(),
        ],
    );
    inserted.map(drop)
}

/// Extends a running apply's lease, and replaces the files that are given.
pub fn renew(
    connection: &mut Connection,
    id: &str,
    parts: &Parts,
    lease: Duration,
) -> io::Result<Renewed> {
    let mut renewed = connection.upload(
        parts.bytes(),
        "update provisionerd_records set expires = now() + make_interval(secs => $2),
         renewals = renewals + 1, state = coalesce($3, state), creations = coalesce($4, creations)
         where id = $1 and expires is not null returning is_cancelled",
        &[
            &id,
            &lease.as_secs_f64(),
            &parts.state.as_deref(),
            &parts.creations.as_deref(),
        ],
    )?;
    Ok(match renewed.pop().map(|row| row.get(0)) {
        Some(false) => Renewed::GoOn,
        Some(true) => Renewed::Cancel,
        None => Renewed::Refused,
    })
}

/// Stores an apply's result, which no checkpoint can replace from now on.
pub fn close(connection: &mut Connection, id: &str, parts: &Parts) -> io::Result<()> {
    let sql =
        "update provisionerd_records set expires = null, state = $2, creations = $3 where id = $1";
    let (state, creations) = (parts.state.as_deref(), parts.creations.as_deref());
    connection
        .upload(parts.bytes(), sql, &[&id, &state, &creations])
        .map(drop)
}

/// `None` while the apply's lease lasts, and once it is settled.
pub fn remains(connection: &mut Connection, id: &str) -> io::Result<Option<Remains>> {
    let expired = "from provisionerd_records where id = $1 and expires < now()";
    if connection
        .query(&format!("select true {expired}"), &[&id])?
        .is_empty()
    {
        return Ok(None);
    }
    let mut rows = connection.transfer(
        &format!("select state, creations, renewals {expired}"),
        &[&id],
    )?;
    Ok(rows.pop().map(|row| {
        let part = |column| row.get::<_, Option<Vec<u8>>>(column).map(Bytes::from);
        let parts = Parts {
            state: part(0_usize),
            creations: part(1),
            ..Parts::default()
        };
        Remains {
            parts,
            renewals: row.get(2),
        }
    }))
}

/// Shuts an apply's monitor out, unless that has been heard from since. Returns whether it did.
pub fn fence(
    connection: &mut Connection,
    id: &str,
    remains: &Remains,
    digest: Option<&str>,
) -> io::Result<bool> {
    let fenced = connection.query(
        "with fenced as (
             update provisionerd_records set expires = null
             where id = $1 and expires is not null and renewals = $2 returning id
         )
         insert into provisionerd_lost_applies select id, $3 from fenced returning true",
        &[&id, &remains.renewals, &digest],
    )?;
    Ok(!fenced.is_empty())
}

pub fn read(connection: &mut Connection, id: &str, part: Part) -> io::Result<Option<Bytes>> {
    let sql = format!(
        "select {} from provisionerd_records where id = $1",
        column(part)
    );
    let row = connection.transfer(&sql, &[&id])?.pop();
    Ok(row
        .and_then(|row| row.get::<_, Option<Vec<u8>>>(0))
        .map(Bytes::from))
}

pub fn write(connection: &mut Connection, id: &str, part: Part, content: &[u8]) -> io::Result<()> {
    let sql = format!(
        "update provisionerd_records set {} = $2 where id = $1",
        column(part)
    );
    connection
        .upload(content.len(), &sql, &[&id, &content])
        .map(drop)
}

fn column(part: Part) -> &'static str {
    match part {
        Part::State => "state",
        Part::Creations => "creations",
        Part::Graph => "graph",
        Part::BackendState => "backend_state",
    }
}
