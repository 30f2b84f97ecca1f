//! A real PostgreSQL of a test's own. `scripts/tools postgres` installs it.

use std::{
    iter,
    net::TcpListener,
    os::unix::{fs::chown, process::CommandExt},
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use tempfile::TempDir;

use super::*;

pub const PASSWORD: &str = "the-database-password";

const NOBODY: u32 = 65534;

pub struct Postgres {
    pub port: u16,
    server: Option<Child>,
    dir: TempDir,
}

/// One that no other test gets, and that the kernel gives to no connection while it is unused.
pub fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    // Suites that run at once begin at different places.
    let next = || std::process::id() * 199 + NEXT.fetch_add(1, Relaxed);
    iter::repeat_with(|| 12_000 + (next() % 20_000) as u16)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

/// PostgreSQL and PgBouncer refuse to run as root.
fn owner() -> Option<u32> {
    rustix::process::geteuid().is_root().then_some(NOBODY)
}

impl Postgres {
    pub fn start() -> Self {
        Self::with(|_| String::new())
    }

    /// One that waits for the disk, as a real one does.
    pub fn durable() -> Self {
        Self::with(|_| "fsync = on".into())
    }

    /// With more lines for `postgresql.conf`.
    pub fn with(settings: impl FnOnce(&Self) -> String) -> Self {
        let mut postgres = Self {
            port: free_port(),
            server: None,
            dir: tempfile::tempdir().unwrap(),
        };
        chown(postgres.dir.path(), owner(), owner()).unwrap();
        postgres.write("password", PASSWORD);
        let mut initdb = postgres.command("initdb");
        initdb.args([
            "-D",
            "db",
            "-U",
            "test",
            "--no-sync",
            "--no-locale",
            "-E",
            "UTF8",
        ]);
        initdb.args(["-A", "scram-sha-256", "--pwfile", "password"]);
        assert!(initdb.stdout(Stdio::null()).status().unwrap().success());
        // No test cuts the power, and a slow disk would let short leases lapse.
        let settings = format!("fsync = off\n{}", settings(&postgres));
        postgres.write("db/postgresql.auto.conf", &settings);
        postgres.resume();
        postgres
    }

    pub fn url(&self) -> String {
        Self::url_at(self.port)
    }

    /// For something on this port that stands in between.
    pub fn url_at(port: u16) -> String {
        format!("postgres://test:{PASSWORD}@127.0.0.1:{port}/postgres")
    }

    /// What `psql` prints, without headings.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        let psql = tool("bin/postgres")
            .canonicalize()
            .unwrap()
            .with_file_name("psql");
        let output = Command::new(psql)
            .args(["-XAtc", sql, &self.url()])
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    /// A private file in its directory.
    pub fn write(&self, name: &str, content: &str) -> PathBuf {
        let path = self.dir.path().join(name);
        provisionerd::internals::fs::write_private(&path, content.as_bytes()).unwrap();
        chown(&path, owner(), owner()).unwrap();
        path
    }

    /// A program of `scripts/tools`, to run in its directory and as its user.
    pub fn command(&self, name: &str) -> Command {
        let mut command = Command::new(tool(&format!("bin/{name}")).canonicalize().unwrap());
        command.current_dir(self.dir.path());
        if let Some(user) = owner() {
            command.uid(user).gid(user);
        }
        command
    }

    /// Ends it with no checkpoint, so that the next start has to recover from its log.
    pub fn crash(&mut self) {
        if let Some(mut server) = self.server.take() {
            kill(server.id().cast_signed(), Signal::QUIT);
            let _ = server.wait();
        }
    }

    pub fn resume(&mut self) {
        let mut server = self.command("postgres");
        server.args([
            "-D",
            "db",
            "-h",
            "127.0.0.1",
            "-k",
            "",
            "-p",
            &self.port.to_string(),
        ]);
        let server = self
            .server
            .insert(server.stderr(Stdio::null()).spawn().unwrap());
        let status = self.dir.path().join("db/postmaster.pid");
        wait_until("PostgreSQL", || {
            assert_eq!(server.try_wait().unwrap(), None, "PostgreSQL exited");
            fs::read_to_string(&status).is_ok_and(|text| text.contains("ready"))
        });
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}
