//! Keeps a connection to the server up, and repeats calls that a lost one left unanswered.

use std::{sync::Arc, time::Duration};

use tokio::{sync::watch, time::Instant};
use tokio_util::task::AbortOnDropHandle;

use super::{
    backoff::Backoff, call::CallError, connection::Connection, dial::Dialer, refusal::DialError,
    websocket::ByteStream,
};

/// A connection that ends sooner does not reset the back-off.
const STEADY: Duration = Duration::from_secs(5);

enum State {
    Down,
    Up(Connection),
    /// The latest dial met a refusal that waiting will not cure.
    Rejected(Arc<DialError>),
}

/// Redials until the last clone is dropped, after a fatal refusal too: only the owner knows whether
/// a job still needs the server.
#[derive(Clone)]
pub struct Link {
    state: watch::Receiver<State>,
    _task: Arc<AbortOnDropHandle<()>>,
}

impl Link {
    pub fn start(dialer: Dialer, silence_limit: Duration) -> Self {
        let (announce, state) = watch::channel(State::Down);
        let task = tokio::spawn(keep_connected(dialer, silence_limit, announce));
        Self {
            state,
            _task: Arc::new(AbortOnDropHandle::new(task)),
        }
    }

    pub async fn connected(&self) -> Connection {
        self.wait_for(|state| match state {
            State::Up(connection) if connection.is_open() => Some(connection.clone()),
            _ => None,
        })
        .await
    }

    pub fn current(&self) -> Option<Connection> {
        match &*self.state.borrow() {
            State::Up(connection) => Some(connection.clone()),
            _ => None,
        }
    }

    /// Waits until the latest dial has met a fatal refusal.
    pub async fn rejected(&self) -> Arc<DialError> {
        self.wait_for(|state| match state {
            State::Rejected(error) => Some(error.clone()),
            _ => None,
        })
        .await
    }

    /// Repeats a call until the server answers it, however long that takes.
    pub async fn retry<T, F>(&self, mut call: impl FnMut(Connection) -> F) -> Result<T, CallError>
    where
        F: Future<Output = Result<T, CallError>>,
    {
        let mut backoff = Backoff::new(Duration::from_millis(25), Duration::from_secs(5));
        loop {
            match call(self.connected().await).await {
                Err(CallError::Lost(cause)) => tracing::debug!(cause, "repeating a call"),
                answered => return answered,
            }
            backoff.wait().await;
        }
    }

    async fn wait_for<T>(&self, pick: impl Fn(&State) -> Option<T>) -> T {
        let mut state = self.state.clone();
        loop {
            if let Some(picked) = pick(&state.borrow_and_update()) {
                return picked;
            }
            let changed = state.changed().await;
            changed.expect("the dialling task lives as long as its link");
        }
    }
}

async fn keep_connected(mut dialer: Dialer, silence_limit: Duration, state: watch::Sender<State>) {
    let from_the_start = || Backoff::new(Duration::from_millis(50), Duration::from_secs(10));
    let mut backoff = from_the_start();
    loop {
        match dialer.dial().await {
            Ok(upgraded) => {
                let since = Instant::now();
                let bytes = ByteStream::new(upgraded, silence_limit).await;
                let (connection, session) = Connection::new(bytes);
                state.send_replace(State::Up(connection));
                let cause = session.await;
                state.send_replace(State::Down);
                tracing::warn!(cause, "lost the connection to coderd");
                if since.elapsed() >= STEADY {
                    backoff = from_the_start();
                }
            }
            Err(error) => {
                tracing::warn!(cause = %error, hint = error.hint(), "cannot connect to coderd");
                state.send_replace(if error.is_fatal() {
                    State::Rejected(Arc::new(error))
                } else {
                    State::Down
                });
            }
        }
        backoff.wait().await;
    }
}
