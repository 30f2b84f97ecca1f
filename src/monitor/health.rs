//! Checks that a supervised provider still answers `grpc.health.v1.Health/Check`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tonic::transport::Endpoint;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use super::runtime::runtime;

/// Most commands are over before the first check.
const INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Heartbeat(Mutex<Option<Instant>>);

impl Heartbeat {
    /// Checks until the monitor exits.
    pub fn start(socket: PathBuf) -> Arc<Self> {
        let heartbeat = Arc::new(Self::default());
        let asked = Arc::clone(&heartbeat);
        thread::spawn(move || {
            thread::sleep(INTERVAL);
            let Ok(runtime) = runtime() else { return };
            loop {
                *asked.0.lock() = Some(Instant::now());
                // Any end of the call is a sign of life or of death. Only silence means a hang.
                let _ = runtime.block_on(check(&socket));
                *asked.0.lock() = None;
                runtime.block_on(async { tokio::time::sleep(INTERVAL).await });
            }
        });
        heartbeat
    }

    /// When the check was sent that has not been answered yet.
    pub fn silent_since(&self) -> Option<Instant> {
        *self.0.lock()
    }
}

async fn check(socket: &Path) -> Result<(), Box<dyn std::error::Error>> {
    let endpoint = Endpoint::from_shared(format!("unix:{}", socket.display()))?;
    let request = HealthCheckRequest {
        service: "plugin".into(),
    };
    HealthClient::new(endpoint.connect().await?)
        .check(request)
        .await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_stays_owed_until_the_provider_answers_or_dies() {
        let dir = tempfile::tempdir().unwrap();
        let socket = dir.path().join("plugin");
        let listener = std::os::unix::net::UnixListener::bind(&socket).unwrap();
        let heartbeat = Heartbeat::start(socket);

        let unanswered = listener.accept().unwrap();
        let asked = heartbeat.silent_since().unwrap();
        drop(unanswered);
        // The client may dial again within the same check.
        let is_asked_again = |_next| heartbeat.silent_since().is_some_and(|since| since > asked);
        assert!(listener.incoming().take(10).any(is_asked_again));
    }
}
