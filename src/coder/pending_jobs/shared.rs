//! A fleet's copy of the pending jobs, from which a replica reports those of one that is lost.
//!
//! A job has the name of its directory. Every call here blocks.

use std::{io, sync::Arc};

use super::stored::StoredJob;
use crate::database::Replica;

#[derive(Clone)]
pub struct SharedJobs {
    pub replica: Arc<Replica>,
    /// The same for all daemons that can dial the server in each other's names.
    pub audience: String,
}

impl SharedJobs {
    /// Returns whether the job is still this replica's.
    pub fn save(&self, name: &str, job: &StoredJob, is_new: bool) -> io::Result<bool> {
        let (whole, contact) = (
            serde_json::to_vec(job)?,
            serde_json::to_string(&job.contact)?,
        );
        let sql = match is_new {
            true => "insert into provisionerd_jobs values ($1, $2, $3, $4, $5)
                     on conflict (name) do update set replica = $3, job = $4, contact = $5 returning true",
            false => "update provisionerd_jobs set audience = $2, replica = $3, job = $4, contact = $5, saved = now()
                      where name = $1 and coalesce(replica, $3) = $3 returning true",
        };
        let (database, id) = (&self.replica.database, self.replica.id());
        let saved = database.with(|it| {
            it.upload(
                whole.len(),
                sql,
                &[&name, &self.audience, &id, &&whole[..], &contact],
            )
        })?;
        Ok(!saved.is_empty())
    }

    /// The same for a job of which nothing else has changed, and which may hold a large state.
    pub fn save_contact(&self, name: &str, job: &StoredJob, logged: i64) -> io::Result<bool> {
        let sql =
            "update provisionerd_jobs set replica = $2, contact = $3, logged = $4, saved = now()
                   where name = $1 and coalesce(replica, $2) = $2 returning true";
        let contact = serde_json::to_string(&job.contact)?;
        Ok(!self
            .replica
            .database
            .query(sql, &[&name, &self.replica.id(), &contact, &logged])?
            .is_empty())
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        let sql = "delete from provisionerd_jobs where name = $1 and coalesce(replica, $2) = $2";
        self.replica
            .database
            .query(sql, &[&name, &self.replica.id()])
            .map(drop)
    }

    pub fn own(&self) -> io::Result<Vec<String>> {
        let sql = "select name from provisionerd_jobs where replica = $1";
        let rows = self.replica.database.query(sql, &[&self.replica.id()])?;
        Ok(rows.iter().map(|row| row.get(0)).collect())
    }

    /// The jobs without a replica. One that the server has long given up is anybody's to clear away.
    pub fn orphans(&self) -> io::Result<Vec<String>> {
        let sql = "select name from provisionerd_jobs
                   where replica is null and (audience = $1 or saved < now() - interval '1 day')";
        let rows = self.replica.database.query(sql, &[&self.audience])?;
        Ok(rows.iter().map(|row| row.get(0)).collect())
    }

    /// The job, and how far the server has its log. `None` if another replica was first.
    pub fn take(&self, name: &str) -> io::Result<Option<(StoredJob, i64)>> {
        let sql = "update provisionerd_jobs set replica = $2 where name = $1 and replica is null
                   returning job, contact, logged";
        // A job that cannot be read here stays for a replica that can.
        self.replica.database.transaction(|connection| {
            let Some(row) = connection
                .transfer(sql, &[&name, &self.replica.id()])?
                .pop()
            else {
                return Ok(None);
            };
            let mut job = StoredJob::parse(row.get(0))?;
            job.contact = serde_json::from_str(row.get(1))?;
            Ok(Some((job, row.get(2))))
        })
    }
}
