//! What a scrape shows after real builds.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use super::*;

fn scrape(daemon: &Daemon) -> String {
    let record = daemon.wait_for_record("metrics listening");
    let mut stream = TcpStream::connect(record["address"].as_str().unwrap()).unwrap();
    stream
        .write_all(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n")
        .unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
    reply
}

#[track_caller]
fn expect(daemon: &Daemon, samples: &[&str]) {
    for sample in samples {
        let line = format!("\nprovisionerd_{sample}\n");
        wait_until(sample, || scrape(daemon).contains(&line));
    }
}

#[test]
fn counts_sessions_stages_the_cache_and_undelivered_state() {
    let flags = [
        "--metrics-listen=127.0.0.1:0",
        "--max-sessions=1",
        "--max-queued=1",
    ];
    let daemon = Setup::new().args(flags).start();
    let archive = template(r#"resource "null_resource" "private_name" {}"#);
    for workspace in ["private_one", "private_two"] {
        daemon.build(&archive, b"", start(workspace));
    }
    let mut broken = daemon.configured(&template("output \"a\" { value = var.absent }"), b"");
    assert_ne!(broken.plan(start("")).error, "");
    broken.close().unwrap();
    expect(
        &daemon,
        &[
            "sessions_running 0",
            r#"requests_total{kind="apply",outcome="succeeded"} 2"#,
            r#"requests_total{kind="plan",outcome="failed"} 1"#,
            r#"stage_duration_seconds_count{stage="apply",outcome="succeeded"} 2"#,
            r#"cache_lookups_total{kind="template",result="hit"} 1"#,
            "undelivered_states 0",
        ],
    );

    let (_gate, running) = Gate::hold(&daemon);
    let queued = daemon.configured(&archive, b"");
    expect(&daemon, &["sessions_queued 1"]);
    assert!(Session::open(&daemon.address).is_err());
    expect(
        &daemon,
        &[
            "sessions_running 1",
            "sessions_queued 1",
            "sessions_refused_total 1",
        ],
    );
    drop((queued, running));
    expect(
        &daemon,
        &[
            "sessions_running 0",
            "sessions_queued 0",
            "undelivered_states 1",
        ],
    );
    assert!(!scrape(&daemon).contains("private_"));
}
