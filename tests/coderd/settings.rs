//! The arguments, variables and outputs that deployments of Coder's own provisioner rely on.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use serde_json::Value;

use crate::harness::{Coderd, Daemon, Home, Job, KEY, assert_contains, wait_for};

#[test]
fn it_starts_as_the_helm_chart_starts_it() {
    let (coderd, home) = (Coderd::start(&[]), Home::new());
    let mut command = home.command(&["provisionerd", "start", "--poll-interval", "1s"]);
    command
        .env_remove("PROVISIONERD_DATA_DIR")
        .env("CODER_URL", coderd.url())
        .env("CODER_PROVISIONER_DAEMON_KEY", format!("{KEY}\n"))
        .env("CODER_PROVISIONER_DAEMON_PSK", "")
        .env("CODER_PROVISIONER_DAEMON_VERBOSE", "")
        .env("CODER_CACHE_DIRECTORY", home.path("a cache"))
        .env("CODER_PROMETHEUS_ADDRESS", "0.0.0.0:2112")
        .env("PROVISIONERD_CODER_NAME", "ours-wins");
    let _daemon = Daemon::spawn(&mut command);
    coderd.nth("acquiring", 0);
    assert_eq!(coderd.upgrades()[0]["query"]["name"][0], "ours-wins");
    assert!(home.path("a cache/provisionerd/coder").is_dir());
}

#[test]
fn a_key_may_come_from_a_file_or_from_systemd() {
    let (coderd, home) = (Coderd::start(&[]), Home::new());
    let file = home.write("credentials/coder-key", format!("\u{feff}{KEY}\r\n"));
    let _first = Daemon::spawn(&mut home.dial(&coderd, &["--key-file", &file]));
    let mut unit = home.dial(&coderd, &[]);
    let _second = Daemon::spawn(unit.env("CREDENTIALS_DIRECTORY", home.path("credentials")));
    coderd.nth("acquiring", 1);
}

#[test]
fn a_saved_login_serves_only_its_own_deployment() {
    let (coderd, other, home) = (Coderd::start(&[]), Coderd::start(&[]), Home::new());
    home.write(".config/coderv2/url", coderd.url() + "\n");
    home.write(".config/coderv2/session", "the-user-token\n");
    let _daemon = Daemon::spawn(&mut home.command(&["provisioner", "start"]));
    coderd.nth("acquiring", 0);

    let mut elsewhere = Daemon::spawn(&mut home.dial(&other, &[]));
    assert_eq!(elsewhere.exit_code(), 2);
    assert_contains(&elsewhere.log(), "--key is needed");
}

#[test]
fn wrong_settings_are_named_together_and_without_secrets() {
    let (coderd, home) = (Coderd::start(&[]), Home::new());
    for (line, complaints) in [
        ("--key hush --psk hush", &["either --key or --psk"][..]),
        ("--key hush --tag a=b", &["--tag does not go with --key"]),
        ("--psk hush --org a", &["--org goes only with --token"]),
        ("--key hush --header-command false", &["exit status: 1"]),
        ("--key hush --log-filter (", &["--log-filter"]),
        (
            "--url coder.example.com --psk hush --name a_b --tag x --header hush --client-tls-key-file k",
            &[
                "5 settings",
                "--url",
                "`a_b`",
                "`x`",
                "header 1",
                "go together",
            ],
        ),
    ] {
        let flags: Vec<_> = line.split(' ').collect();
        let mut daemon = Daemon::spawn(&mut home.dial(&coderd, &flags));
        assert_eq!(daemon.exit_code(), 2, "{line}");
        for complaint in complaints {
            assert_contains(&daemon.log(), complaint);
        }
        assert!(!daemon.log().contains("hush"));
    }
    assert!(coderd.events("request").is_empty());

    let mut help = home.command(&["connect", "--help"]);
    for name in [
        "PROVISIONER_DAEMON_KEY",
        "PROVISIONER_DAEMON_PSK",
        "SESSION_TOKEN",
        "HEADER",
    ] {
        help.env(format!("CODER_{name}"), "hush");
    }
    let help = String::from_utf8(help.output().unwrap().stdout).unwrap();
    assert!(help.contains("--psk") && !help.contains("hush"));
}

#[test]
fn logs_go_to_several_files_at_once() {
    let (coderd, home) = (Coderd::start(&[]), Home::new());
    let [human, json, cloud] = ["human", "json", "cloud"].map(|name| home.write(name, ""));
    coderd.fault("Acquire", "error");
    let files = [
        "--log-human",
        &human,
        "--log-json",
        &json,
        "--log-stackdriver",
        &cloud,
    ];
    let daemon = home.connect(
        &coderd,
        &[&files[..], &["--log-filter", "wait for a j.b"]].concat(),
    );
    let debug_line = |file: &str| {
        wait_for("a debug record", || {
            let log = fs_err::read_to_string(file).unwrap();
            let line = log
                .split_inclusive('\n')
                .find(|it| it.contains("wait for a job"));
            Some(line?.strip_suffix('\n')?.to_owned())
        })
    };
    let severity = |file| debug_line(file).parse::<Value>().unwrap()["severity"].clone();
    assert_contains(&debug_line(&human), " DEBUG ");
    assert_eq!([severity(&json), severity(&cloud)], ["debug", "DEBUG"]);
    assert_eq!(daemon.log(), "");
}

#[test]
fn metrics_have_the_names_that_coders_dashboards_read() {
    let (coderd, home) = (Coderd::start(&[]), Home::new());
    let flags = ["--prometheus-enable", "--prometheus-address", "127.0.0.1:0"];
    let daemon = home.connect(&coderd, &flags);
    let job = Job::build("");
    coderd.enqueue(&job);
    coderd.built(&job);
    home.settled();

    let line = daemon.logged("metrics");
    let address = line
        .split("address=")
        .nth(1)
        .unwrap()
        .split(' ')
        .next()
        .unwrap();
    let text = wait_for("the job's end", || {
        let (mut socket, mut text) = (TcpStream::connect(address).unwrap(), String::new());
        socket.write_all(b"GET /any HTTP/1.0\r\n\r\n").unwrap();
        socket.read_to_string(&mut text).unwrap();
        let idle = "coderd_provisionerd_jobs_current{provisioner=\"terraform\"} 0\n";
        text.contains(idle).then_some(text)
    });
    let build = r#"template_name="box",template_version="v1",workspace_transition="START",status="success"} 1"#;
    for series in [
        "coderd_provisionerd_num_daemons 1\n",
        r#"coderd_provisionerd_job_timings_seconds_count{provisioner="terraform",status="success"} 1"#,
        &format!(r#"coderd_provisionerd_workspace_build_timings_seconds_count{{{build}"#),
        &format!(
            r#"coderd_workspace_builds_total{{workspace_owner="owner",workspace_name="dev",{build}"#
        ),
    ] {
        assert_contains(&text, series);
    }
}

#[test]
fn a_misspelt_variable_is_named_and_a_known_one_is_not() {
    let (coderd, home) = (Coderd::start(&[]), Home::new());
    let mut command = home.dial(&coderd, &[]);
    command
        .env("PROVISIONERD_CODER_KEY", KEY)
        .env("PROVISIONERD_MAX_SESIONS", "2");
    let daemon = Daemon::spawn(&mut command);
    let unread = "connect does not read this variable";
    assert_contains(&daemon.logged(unread), "PROVISIONERD_MAX_SESIONS");
    coderd.nth("acquiring", 0);
    assert_eq!(daemon.log().matches(unread).count(), 1);
}
