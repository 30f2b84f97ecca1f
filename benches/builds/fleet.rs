//! What a fleet's database costs a build, and what builds cost the database.
//!
//! It prints the table and the estimate of `docs/deploy.md`.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use bytesize::ByteSize;
use uuid::Uuid;

use crate::{
    measure::{Cost, Series},
    support::{postgres::Postgres, *},
};

const ROUNDS: usize = 21;
/// As many as a replica's `--max-sessions`.
const CLIENTS_PER_REPLICA: usize = 4;
const PERIOD: Duration = Duration::from_secs(10);

/// The fleet of the estimate.
const CONCURRENT: f64 = 10_000.0;
const BUILD_SECONDS: f64 = 60.0;
const SESSIONS_PER_REPLICA: f64 = 32.0;

/// What one period of load has shown. All but the first two are for one build.
struct Load {
    builds_per_second: f64,
    most_connections: u64,
    new_connections: f64,
    wire_bytes: f64,
    log_bytes: f64,
    commits: f64,
}

pub fn measure() {
    let (alone, in_fleet) = small_build();
    println!(
        "\nA warm build of `testdata/small` takes {alone:.3} s with files and {in_fleet:.3} s with the database: {:+.1}%.",
        (in_fleet / alone - 1.0) * 100.0
    );
    println!(
        "\n| Replicas | Builds a second | Most connections | Per build: new connections | Writing commits | Traffic | Write-ahead log |"
    );
    println!("|--:|--:|--:|--:|--:|--:|--:|");
    let [.., largest] = [1, 3, 6].map(|replicas| {
        let load = Load::of(replicas);
        println!(
            "| {replicas} | {:.1} | {} | {:.1} | {:.1} | {} | {} |",
            load.builds_per_second,
            load.most_connections,
            load.new_connections,
            load.commits,
            size(load.wire_bytes),
            size(load.log_bytes)
        );
        load
    });
    largest.estimate();
}

/// The medians without and with the database, taken in turns.
fn small_build() -> (f64, f64) {
    let (postgres, scratch) = (Postgres::durable(), tempfile::tempdir().unwrap());
    let replica = Setup::new().env("PROVISIONERD_DATABASE_URL", postgres.url());
    let (daemons, archive) = ([Daemon::start(), replica.start()], packed("small"));
    let build = |daemon: &Daemon| {
        let request = in_directory(start(&Uuid::new_v4().to_string()), scratch.path());
        Cost::of_own(|| drop(daemon.build(&archive, b"", request)))
    };
    daemons.iter().for_each(|daemon| _ = build(daemon));
    let mut series = <[Series; 2]>::default();
    for _ in 0..ROUNDS {
        for (series, daemon) in series.iter_mut().zip(&daemons) {
            series.push(build(daemon));
        }
    }
    (series[0].wall(), series[1].wall())
}

impl Load {
    fn of(replicas: usize) -> Self {
        let postgres = Postgres::durable();
        let (port, traffic) = relay_to(postgres.port);
        let replica = |_| {
            let setup = Setup::new().env("PROVISIONERD_DATABASE_URL", Postgres::url_at(port));
            let setup = setup.args([format!("--max-sessions={CLIENTS_PER_REPLICA}")]);
            setup.fake("").start()
        };
        let replicas = Vec::from_iter((0..replicas).map(replica));
        let counters = || {
            let number = |sql| postgres.sql(sql).parse::<f64>().unwrap();
            [
                traffic.opened.load(Relaxed) as f64,
                traffic.bytes.load(Relaxed) as f64,
                number("select pg_current_wal_lsn() - '0/0'"),
                number("select pg_current_xact_id()"),
            ]
        };
        let (before, began, builds) = (counters(), Instant::now(), AtomicU64::new(0));
        thread::scope(|scope| {
            for replica in replicas.iter().flat_map(|it| [it; CLIENTS_PER_REPLICA]) {
                scope.spawn(|| {
                    while began.elapsed() < PERIOD {
                        build_in_run(replica);
                        builds.fetch_add(1, Relaxed);
                    }
                });
            }
        });
        let (seconds, builds) = (began.elapsed().as_secs_f64(), builds.into_inner() as f64);
        let after = counters();
        let [new_connections, wire_bytes, log_bytes, commits] =
            [0, 1, 2, 3].map(|at| (after[at] - before[at]) / builds);
        Self {
            builds_per_second: builds / seconds,
            most_connections: traffic.most_open.load(Relaxed),
            new_connections,
            wire_bytes,
            log_bytes,
            commits,
        }
    }

    fn estimate(&self) {
        let (rate, replicas) = (
            CONCURRENT / BUILD_SECONDS,
            (CONCURRENT / SESSIONS_PER_REPLICA).ceil(),
        );
        // Each replica has a heartbeat a second, and each apply a renewal every 15.
        let commits = rate * self.commits + replicas + CONCURRENT / 15.0;
        // A replica has up to nine, and each apply one.
        let connections = 9.0 * replicas + CONCURRENT;
        println!("\n| Estimate for 10,000 at once | |\n|---|--:|");
        println!("| Replicas, of {SESSIONS_PER_REPLICA} sessions | {replicas} |");
        println!("| Builds a second | {rate:.0} |");
        println!("| Connections to a pooler, at most | {connections} |");
        println!("| Writing commits a second | {commits:.0} |");
        println!(
            "| Traffic and write-ahead log a second, before states and logs | {}, {} |",
            size(rate * self.wire_bytes),
            size(rate * self.log_bytes)
        );
    }
}

fn build_in_run(replica: &Daemon) {
    let (session, id) = (replica.session(), Uuid::new_v4().to_string());
    session.send(Request::Config(Config {
        run_id: id.clone(),
        ..config(b"", b"")
    }));
    session.build(start(&id));
}

fn size(bytes: f64) -> ByteSize {
    ByteSize(bytes as u64)
}

#[derive(Default)]
struct Traffic {
    bytes: AtomicU64,
    opened: AtomicU64,
    open: AtomicU64,
    most_open: AtomicU64,
}

/// Listens on a port of its own, and counts what it passes on.
fn relay_to(server: u16) -> (u16, Arc<Traffic>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, traffic) = (
        listener.local_addr().unwrap().port(),
        Arc::<Traffic>::default(),
    );
    let counted = Arc::clone(&traffic);
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let traffic = Arc::clone(&counted);
            thread::spawn(move || {
                traffic.relay(&client, &TcpStream::connect(("127.0.0.1", server)).unwrap())
            });
        }
    });
    (port, traffic)
}

impl Traffic {
    fn relay(&self, client: &TcpStream, server: &TcpStream) {
        self.opened.fetch_add(1, Relaxed);
        self.most_open
            .fetch_max(self.open.fetch_add(1, Relaxed) + 1, Relaxed);
        thread::scope(|scope| {
            scope.spawn(|| self.copy(client, server));
            self.copy(server, client);
        });
        self.open.fetch_sub(1, Relaxed);
    }

    fn copy(&self, mut from: &TcpStream, mut to: &TcpStream) {
        let (mut buffer, _) = ([0; 16 << 10], to.set_nodelay(true));
        while let Ok(count @ 1..) = from.read(&mut buffer)
            && to.write_all(&buffer[..count]).is_ok()
        {
            self.bytes.fetch_add(count as u64, Relaxed);
        }
        let _ = to.shutdown(Shutdown::Both);
    }
}
