//! The daemon as its operator meets it: settings, load, signals, systemd and telemetry.

mod load;
mod logs;
mod metrics;
mod service_host;
mod settings;
mod shutdown;
mod systemd;
mod traces;

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus},
};

use tonic::Code;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::support::*;

const QUICK: &str = r#"resource "terraform_data" "quick" {}"#;

/// A template whose apply creates one resource and then waits inside a second until it is opened.
struct Gate(PathBuf);

impl Gate {
    fn main(&self) -> String {
        format!(
            r#"{QUICK}
            resource "terraform_data" "gated" {{
              depends_on = [terraform_data.quick]
              provisioner "local-exec" {{
                working_dir = {:?}
                command     = "touch reached; until [ -e opened ]; do sleep 0.1; done"
              }}
            }}"#,
            self.0
        )
    }

    /// A session whose apply has reached the gate.
    fn hold(daemon: &Daemon) -> (Self, Session) {
        let gate = Self(daemon.dir().to_owned());
        let session = daemon.applying(&template(&gate.main()), b"", start("gated"));
        gate.wait_until_reached();
        (gate, session)
    }

    fn wait_until_reached(&self) {
        wait_for_file(&self.0.join("reached"));
    }

    fn open(&self) {
        fs::write(self.0.join("opened"), "").unwrap();
    }
}

/// A process of the test's own making, which is killed if the test does not see it out.
struct Spawned(Child);

impl Spawned {
    fn new(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    fn signal(&self, signal: Signal) {
        assert!(kill(self.0.id().cast_signed(), signal));
    }

    fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        wait_for("the process to exit", || self.0.try_wait().unwrap())
    }
}

impl Drop for Spawned {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// `serve` with nothing but its data directory and engine.
fn serve(data_dir: &Path) -> Command {
    let mut command = provisionerd();
    command
        .arg("serve")
        .env("PROVISIONERD_DATA_DIR", data_dir)
        .env("PROVISIONERD_ENGINE", Engine::Terraform.path());
    command
}

fn unix(path: &Path) -> String {
    format!("unix:{}", path.display())
}

fn health(address: &str) -> Option<ServingStatus> {
    let mut client = HealthClient::new(connect(address).ok()?);
    let reply = RUNTIME.block_on(client.check(HealthCheckRequest::default()));
    Some(reply.ok()?.into_inner().status())
}

fn wait_until_serving(address: &str) {
    wait_until("the daemon to serve", || {
        health(address) == Some(ServingStatus::Serving)
    });
}
