//! "text file busy": its diagnosis and its cure.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::net::{UnixListener, UnixStream},
    sync::mpsc::{self, Receiver},
    thread,
};

use provisionerd::internals::fs::SocketPath;
use serde_json::Value;

use crate::support::*;

const RECORD: &str = "init: text file busy";
const PLAIN: &str = "echo 'Error while installing a/b: open /elsewhere/p: text file busy' >&2";

fn failing_init(output: &str) -> Setup {
    Setup::new().fake(&format!("init) {output}; exit 1 ;;"))
}

/// Listens where the provider would, and returns the request lines.
fn pprof(daemon: &Daemon, answer: fn(UnixStream)) -> Receiver<String> {
    let path = SocketPath::new(&daemon.setup.data_dir.join("work/.coder/pprof")).unwrap();
    let (listener, (seen, requests)) = (UnixListener::bind(&path).unwrap(), mpsc::channel());
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let head: Vec<_> = BufReader::new(&client)
                .lines()
                .map(Result::unwrap)
                .take_while(|line| !line.is_empty())
                .collect();
            seen.send(head[0].clone()).unwrap();
            answer(client);
        }
    });
    requests
}

fn stacks(mut client: UnixStream) {
    client
        .write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 20\r\n\r\ngoroutine 1 [select]")
        .unwrap();
}

/// Plans, which must fail for a busy file, and returns the critical record.
fn diagnosis(daemon: &Daemon) -> Value {
    let mut session = daemon.configured(b"", b"");
    let error = session.plan(start("")).error;
    assert!(
        error.contains("text file busy") && error.contains("exit status 1"),
        "{error}"
    );
    assert!(
        !session.text().contains("goroutine"),
        "stacks are for the operator alone"
    );
    let record = daemon.wait_for_record(RECORD);
    assert_eq!(
        (&record["severity"], &record["error"]),
        (&"critical".into(), &error.into())
    );
    assert_contains(record["stderr"].as_str().unwrap(), "open /elsewhere/p");
    record
}

#[test]
fn each_form_fetches_the_stacks_once() {
    let wrapped = r"printf 'Error while installing a/b: open /elsewhere/p: text\nfile busy\n' >&2";
    let json = r#"echo '{"@level":"error","@message":"Error: Failed to install provider","diagnostic":{"severity":"error","detail":"open /elsewhere/p: text file busy"}}'"#;
    for form in [PLAIN, wrapped, json] {
        let daemon = failing_init(form).start();
        let requests = pprof(&daemon, stacks);
        assert_eq!(
            diagnosis(&daemon)["provider_coder_stacktrace"],
            "goroutine 1 [select]"
        );
        assert_eq!(
            Vec::from_iter(requests.try_iter()),
            ["GET /debug/pprof/goroutine?debug=2 HTTP/1.1"]
        );
    }
}

#[test]
fn an_absent_dead_or_silent_socket_changes_nothing_else() {
    let prepare: [fn(&Daemon); 3] = [
        |_| {},
        |daemon| {
            drop(UnixListener::bind(
                daemon.setup.data_dir.join("work/.coder/pprof"),
            ))
        },
        |daemon| std::mem::forget(pprof(daemon, std::mem::forget)),
    ];
    for prepare in prepare {
        let daemon = failing_init(PLAIN).start();
        prepare(&daemon);
        assert_eq!(diagnosis(&daemon)["provider_coder_stacktrace"], "");
        assert_eq!(
            daemon.wait_for_record("the coder provider's pprof socket gave no stacks")["severity"],
            "info"
        );
    }
}

#[test]
fn an_endless_reply_is_cut() {
    let daemon = failing_init(PLAIN).start();
    let _requests = pprof(&daemon, |mut client| {
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        while client
            .write_all(&b"goroutine 1 [running]\n".repeat(100))
            .is_ok()
        {}
    });
    let record = diagnosis(&daemon);
    let stacks = record["provider_coder_stacktrace"].as_str().unwrap();
    assert!(
        stacks.starts_with("goroutine 1") && stacks.contains("[cut: ") && stacks.len() < 2 << 20
    );
}

#[test]
fn other_failures_dial_nothing() {
    let daemon = failing_init("echo 'permission denied' >&2").start();
    let requests = pprof(&daemon, stacks);
    assert_contains(
        &daemon.configured(b"", b"").plan(start("")).error,
        "terraform init failed",
    );
    assert!(requests.try_recv().is_err() && daemon.records(RECORD).is_empty());
}

#[test]
fn a_file_outside_the_caches_is_never_unlinked() {
    let daemon = failing_init(r#"ln -s "$HERE" link; for f in "$HERE/precious" link/precious ../../../precious; do echo "x: open $f: text file busy" >&2; done"#).start();
    fs::write(daemon.dir().join("precious"), "").unwrap();
    assert_contains(
        &daemon.configured(b"", b"").plan(start("")).error,
        "text file busy",
    );
    assert!(daemon.dir().join("precious").exists());
}

#[test]
fn a_long_data_directory_works_and_leaves_no_temporary_file() {
    let mut setup = Setup::new();
    let tmp = setup.dir().join("t");
    fs::create_dir(&tmp).unwrap();
    setup.data_dir = setup.dir().join("d".repeat(200));
    let daemon = setup.clone().env("TMPDIR", &tmp).start();
    daemon.build(&packed("small"), b"", in_directory(start(""), daemon.dir()));
    assert_eq!(
        fs::read_dir(&tmp).unwrap().count()
            + fs::read_dir(setup.data_dir.join("tmp")).unwrap().count(),
        0
    );
    daemon.assert_no_descendants();

    let daemon = setup.fake(&format!("init) {PLAIN}; exit 1 ;;")).start();
    let _requests = pprof(&daemon, stacks);
    assert_eq!(
        diagnosis(&daemon)["provider_coder_stacktrace"],
        "goroutine 1 [select]"
    );
}

fn with_shared_cache(engine: Engine) -> Setup {
    let setup = Setup::new().engine(engine);
    let cache = setup.dir().join("plugins");
    fs::create_dir(&cache).unwrap();
    setup.env("TF_PLUGIN_CACHE_DIR", cache)
}

#[test]
fn the_real_thing_is_cured_and_the_foreign_holder_lives_on() {
    for engine in [Engine::Terraform, Engine::OldTerraform] {
        let setup = with_shared_cache(engine);
        let (dir, elsewhere) = (setup.dir(), setup.dir().join("a"));
        fs::create_dir(&elsewhere).unwrap();
        fs::write(
            elsewhere.join("main.tf"),
            executing("null_resource", "x", &gate(dir, "g"), ""),
        )
        .unwrap();
        let mut by_hand = std::process::Command::new("sh")
            .args(["-c", r#""$0" init && exec "$0" apply -auto-approve"#])
            .arg(engine.path())
            .envs([
                ("TF_PLUGIN_CACHE_DIR", dir.join("plugins")),
                ("TF_CLI_CONFIG_FILE", tool("terraformrc")),
                ("TMPDIR", dir.into()),
                ("CHECKPOINT_DISABLE", "1".into()),
                ("TEST_TAG", dir.into()),
            ])
            .current_dir(&elsewhere)
            .stdout(std::process::Stdio::null())
            .spawn()
            .unwrap();
        wait_at_gate(dir, "g");
        by_hand.kill().and_then(|()| by_hand.wait()).unwrap();
        open_gate(dir, "g");
        let foreign = || {
            tagged(dir.to_str().unwrap(), &[])
                .into_iter()
                .find(|it| it.command.contains("terraform-provider-null"))
        };
        let holder = foreign().unwrap().pid;

        let daemon = setup.start();
        let built = daemon.build(
            &template(r#"resource "null_resource" "x" {}"#),
            b"",
            start(""),
        );
        let survived = foreign().is_some();
        kill(holder, Signal::KILL);
        assert!(survived);
        assert_contains(&built.text(), "retrying init");
        assert_eq!(errors_in(&built.plan), [""; 0]);
        let record = daemon.wait_for_record(RECORD);
        let holders = record["holders"].as_str().unwrap();
        assert!(
            holders.contains(&format!("(pid {holder}), age"))
                && holders.ends_with(elsewhere.to_str().unwrap()),
            "{holders}"
        );
        daemon.assert_no_descendants();
    }
}

#[test]
fn another_sessions_healthy_apply_neither_fails_nor_delays_a_build() {
    for (setup, is_busy) in [
        (with_shared_cache(Engine::Terraform), true),
        (Setup::new(), false),
    ] {
        let daemon = setup.start();
        let mut first = daemon.applying(
            &template(&executing(
                "null_resource",
                "x",
                &gate(daemon.dir(), "g"),
                "",
            )),
            b"",
            start("a"),
        );
        wait_at_gate(daemon.dir(), "g");
        let second = daemon.build(
            &template(r#"resource "null_resource" "y" {}"#),
            b"",
            start("b"),
        );
        assert_eq!(second.text().contains("text file busy"), is_busy);
        open_gate(daemon.dir(), "g");
        assert_eq!(first.applied().error, "");
        daemon.assert_no_descendants();
    }
}
