//! A fleet, what stands between its parts, and a template that counts what it makes.

use std::{
    fs,
    net::TcpStream,
    path::Path,
    process::{Child, Command, Stdio},
    thread,
};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{
    postgres::{PASSWORD, Postgres, free_port},
    *,
};

/// With these an apply is taken over after some 15 seconds.
pub const HASTY: [&str; 2] = ["--lease-timeout=4s", "--cancel-grace=1s"];

pub fn replica(name: &str, url: &str) -> Setup {
    let setup = Setup::new().env("PROVISIONERD_DATABASE_URL", url);
    setup.args(["--replica-name", name])
}

pub struct Fleet {
    pub replicas: Vec<Daemon>,
    balancer: Proxy,
}

impl Fleet {
    /// One replica for each URL. They start together, on a database that may be empty.
    pub fn start(urls: [String; 3], flags: &[&str]) -> Self {
        let setups = ["a", "b", "c"].into_iter().zip(&urls);
        let replicas = together(setups, |(name, url)| replica(name, url).args(flags).start());
        let server = |(number, replica): (usize, &Daemon)| {
            let address = replica.address.replace("unix:", "unix@");
            format!("server s{number} {address} proto h2 check inter 200ms\n")
        };
        let servers = String::from_iter(replicas.iter().enumerate().map(server));
        let rules = format!("mode http\nbalance roundrobin\noption redispatch 1\n{servers}");
        Self {
            balancer: Proxy::haproxy("proto h2", &rules),
            replicas,
        }
    }

    pub fn on(postgres: &Postgres, flags: &[&str]) -> Self {
        Self::start([(); 3].map(|()| postgres.url()), flags)
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.balancer.port)
    }

    /// A call through the load balancer that has sent its Config.
    pub fn configured(&self, archive: &[u8], state: &[u8]) -> Session {
        let session = Session::open(&self.address()).unwrap();
        session.send(Request::Config(config(archive, state)));
        session
    }
}

pub fn together<I: Send, T: Send>(
    inputs: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> T + Sync,
) -> Vec<T> {
    thread::scope(|scope| {
        let threads = Vec::from_iter(inputs.into_iter().map(|input| scope.spawn(|| work(input))));
        threads.into_iter().map(|it| it.join().unwrap()).collect()
    })
}

/// Kills all of a replica's processes at one moment, and removes its data directory.
pub fn destroy_machine(replica: Daemon) {
    let data_dir = replica.setup.data_dir.clone();
    freeze(&replica);
    drop(replica);
    provisionerd::internals::fs::remove_all(&data_dir).unwrap();
}

pub fn freeze(replica: &Daemon) {
    replica.signal(Signal::STOP);
    wait_until("all processes to stop", || {
        let mut running = replica.descendants();
        running.retain(|it| !"TZ".contains(it.state));
        // A shell that waits for its stopped `vfork` child never shows as stopped.
        running.iter().for_each(|it| _ = kill(it.pid, Signal::STOP));
        running.iter().all(|it| it.state == 'D')
    });
}

pub fn thaw(replica: &Daemon) {
    for process in replica.descendants() {
        kill(process.pid, Signal::CONT);
    }
    replica.signal(Signal::CONT);
}

/// Whether the one running apply has uploaded a state with this resource, and the begun creation.
pub fn has_uploaded(postgres: &Postgres, saved: &str, begun: &str) -> bool {
    let has = |column, text| format!("position('{text}' in encode({column}, 'escape')) > 0");
    let (saved, begun) = (
        has("state", format!("\"{saved}\"")),
        has("creations", format!(".{begun}")),
    );
    postgres.sql(&format!(
        "select count(*) from provisionerd_records where {saved} and {begun}"
    )) == "1"
}

pub fn all_records(replica: &Daemon) -> Vec<Value> {
    let listed = replica.cli_json(&["recover", "list", "--all"]);
    listed["records"].as_array().unwrap().clone()
}

pub struct Proxy {
    pub port: u16,
    child: Child,
    _dir: TempDir,
}

impl Proxy {
    /// A line to the database that can be cut.
    pub fn to(postgres: &Postgres) -> Self {
        Self::haproxy(
            "",
            &format!("mode tcp\nserver db 127.0.0.1:{}\n", postgres.port),
        )
    }

    pub fn pgbouncer(postgres: &Postgres) -> Self {
        let port = free_port();
        postgres.write("users", &format!("\"test\" \"{PASSWORD}\"\n"));
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 2\n",
            postgres.port
        );
        let mut command = postgres.command("pgbouncer");
        command.arg(postgres.write("pgbouncer.ini", &settings));
        Self::start(command, port, tempfile::tempdir().unwrap())
    }

    pub fn url(&self) -> String {
        Postgres::url_at(self.port)
    }

    /// While it is stopped, connections stay open and nothing passes.
    pub fn signal(&self, signal: Signal) {
        assert!(kill(self.child.id().cast_signed(), signal));
    }

    fn haproxy(protocol: &str, rules: &str) -> Self {
        let (port, dir) = (free_port(), tempfile::tempdir().unwrap());
        let timeouts = "timeout connect 5s\ntimeout client 1h\ntimeout server 1h";
        let settings = format!(
            "global\nmaxconn 200\nlisten only\nbind 127.0.0.1:{port} {protocol}\n{timeouts}\n{rules}"
        );
        fs::write(dir.path().join("haproxy.cfg"), settings).unwrap();
        let mut command = Command::new(tool("bin/haproxy"));
        command.args(["-f", "haproxy.cfg"]).current_dir(dir.path());
        Self::start(command, port, dir)
    }

    fn start(mut command: Command, port: u16, dir: TempDir) -> Self {
        let child = command.stderr(Stdio::null()).spawn().unwrap();
        let mut proxy = Self {
            port,
            child,
            _dir: dir,
        };
        wait_until("a proxy to listen", || {
            assert!(
                proxy.child.try_wait().unwrap().is_none(),
                "{command:?} exited"
            );
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        proxy
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Three resources, one after another. Each notes that it was made, the second behind a gate.
pub struct Site {
    pub template: Vec<u8>,
    dir: TempDir,
}

pub const ALL: [&str; 3] = [
    "terraform_data.first",
    "terraform_data.gated",
    "terraform_data.last",
];

impl Site {
    pub fn gated() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let note = |name| format!("echo {name} >>{}/made", dir.path().display());
        let after = |name| format!("depends_on = [terraform_data.{name}]");
        let gated = format!(
            "echo at the gate; {}; {}",
            gate(dir.path(), "g"),
            note("gated")
        );
        let main = [
            executing("terraform_data", "first", &note("first"), ""),
            executing("terraform_data", "gated", &gated, &after("first")),
            executing("terraform_data", "last", &note("last"), &after("gated")),
        ];
        Self {
            template: template(&main.concat()),
            dir,
        }
    }

    pub fn open() -> Self {
        let site = Self::gated();
        site.open_gate();
        site
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn wait_at_gate(&self) {
        wait_at_gate(self.dir(), "g");
    }

    pub fn open_gate(&self) {
        open_gate(self.dir(), "g");
    }

    #[track_caller]
    pub fn assert_each_made_once(&self) {
        let made = fs::read_to_string(self.dir().join("made")).unwrap();
        assert_eq!(made, "first\ngated\nlast\n");
    }
}
