//! Fetches the server's own bootstrap scripts, and keeps them while it is the same server.

use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use super::transport::{Backoff, Connection, Dialer, Link};
use crate::{
    coder_provider::env::{Offered, Platform, Script},
    limits,
};

/// An upgrade ends the connection. While it rolls through several replicas, though, an old one may
/// still answer.
const KEPT_FOR: Duration = Duration::from_secs(300);

pub struct ServerScripts {
    dialer: Dialer,
    kept: Mutex<Option<Kept>>,
}

struct Kept {
    offered: Offered,
    connection: Connection,
    since: Instant,
}

/// What came of asking for one script.
enum Answer {
    /// The script, or why this server has none.
    Final(Result<Script, String>),
    /// Why there was none by the deadline.
    Late(String),
}

impl ServerScripts {
    pub fn new(dialer: Dialer) -> Self {
        let kept = Mutex::default();
        Self { dialer, kept }
    }

    /// Builds do not wait for each other's attempts, so that their deadlines cannot add up.
    pub async fn get(&self, link: &Link) -> Offered {
        if let Some(kept) = &*self.kept.lock()
            && kept.connection.is_open()
            && kept.since.elapsed() < KEPT_FOR
        {
            return kept.offered.clone();
        }
        let (connection, since) = (link.current(), Instant::now());
        let deadline = since + limits::CODER_AGENT_SCRIPT_FETCH;
        let answers = join_all(Platform::all().map(|it| self.fetch(it, deadline))).await;
        let is_final = answers.iter().all(|it| matches!(it, Answer::Final(_)));
        let scripts = answers.into_iter().map(|answer| match answer {
            Answer::Final(script) => script,
            Answer::Late(cause) => Err(cause),
        });
        let offered: Offered = Platform::all().zip(scripts).collect();
        *self.kept.lock() = connection.filter(|_| is_final).map(|connection| Kept {
            offered: offered.clone(),
            connection,
            since,
        });
        offered
    }

    /// A new workspace keeps the script that it gets first, so a passing failure is waited out.
    async fn fetch(&self, Platform { os, arch }: Platform, deadline: Instant) -> Answer {
        let mut backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(4));
        let mut cause = "it did not answer in time".to_owned();
        let attempts = async {
            loop {
                match self.dialer.init_script(os, arch).await {
                    Ok(body) => {
                        let script = str::from_utf8(&body).ok().and_then(Script::from_finished);
                        return script.ok_or_else(|| "its reply is no such script".to_owned());
                    }
                    Err(error) if error.is_passing() => cause = error.to_string(),
                    Err(error) => return Err(error.to_string()),
                }
                backoff.wait().await;
            }
        };
        match timeout_at(deadline, attempts).await {
            Ok(script) => Answer::Final(script),
            Err(_) => Answer::Late(cause),
        }
    }
}
