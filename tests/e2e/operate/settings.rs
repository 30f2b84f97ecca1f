//! Start-up: bad settings, default places, and sockets that are already there.

use std::os::unix::fs::PermissionsExt;

use super::*;

#[track_caller]
fn refusal(command: &mut Command, code: i32) -> String {
    let output = command.output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(code), "{message}");
    message
}

#[test]
fn all_bad_settings_are_named_at_once_and_nothing_is_touched() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("empty"), "").unwrap();
    let bad = [
        ("--listen=nowhere", "--listen: `nowhere` is not an address"),
        ("--listen=0.0.0.0:0", "0.0.0.0:0 is beyond loopback"),
        ("--max-sessions=0", "--max-sessions: `0`"),
        ("--cancel-grace=soon", "--cancel-grace: `soon`"),
        ("--max-message-size=1TiB", "from 1KiB to 4GiB"),
        ("--log-format=xml", "one of text, json, journald"),
        (
            "--otlp-endpoint=ftp://collector:4317",
            "--otlp-endpoint: write a URL",
        ),
        ("--build-log-dir=empty/logs", "empty is not a directory"),
        (
            "--admin-token-file=empty",
            "--admin-token-file: `empty` holds no token",
        ),
        (
            "--tls-cert=empty",
            "--tls-cert: `empty` holds no PEM certificate",
        ),
        (
            "--tls-key=absent",
            "--tls-key: failed to open file `absent`",
        ),
    ];
    let mut command = serve(&root.path().join("data"));
    command
        .current_dir(&root)
        .arg("--listen=unix:socket")
        .args(bad.map(|(flag, _)| flag));
    command.env("PROVISIONERD_KEEP_ORPHANS", "maybe");
    let message = refusal(command.env("PROVISIONERD_SOCKET_MODE", "rw"), 2);
    assert_contains(&message, "13 settings are wrong");
    assert_contains(
        &message,
        "PROVISIONERD_KEEP_ORPHANS (--keep-orphans): `maybe` is not valid: write true or false",
    );
    assert_contains(&message, "PROVISIONERD_SOCKET_MODE (--socket-mode): `rw`");
    for (_, problem) in bad {
        assert_contains(&message, problem);
    }
    assert_eq!(fs::read_dir(&root).unwrap().count(), 1);
}

#[test]
fn connect_names_all_bad_settings_at_once_too() {
    let root = tempfile::tempdir().unwrap();
    let mut command = provisionerd();
    command
        .args([
            "connect",
            "--key=k",
            "--name=ab",
            "--max-sessions=0",
            "--verbose",
        ])
        .env("PROVISIONERD_DATA_DIR", root.path())
        .env("PROVISIONERD_OFFLINE", "maybe")
        .env("CODER_PROMETHEUS_ENABLE", "perhaps");
    let message = refusal(&mut command, 2);
    for part in [
        "4 settings",
        "--max-sessions",
        "`maybe`",
        "`perhaps`",
        "--url is needed",
    ] {
        assert_contains(&message, part);
    }
}

#[test]
fn a_switch_obeys_its_variable_unless_the_flag_is_given() {
    let root = tempfile::tempdir().unwrap();
    for (value, flags, refused) in [
        ("yes", &[][..], false),
        ("0", &[], true),
        ("", &[], true),
        ("false", &["--insecure-no-auth"], false),
    ] {
        // The bad mode keeps the daemon from really listening there.
        let mut command = serve(root.path());
        command
            .args(["--listen=[::]:0", "--socket-mode=9"])
            .args(flags)
            .env("PROVISIONERD_INSECURE_NO_AUTH", value);
        let message = refusal(&mut command, 2);
        assert_eq!(message.contains("beyond loopback"), refused, "{value}");
    }
}

fn variables(command: &clap::Command) -> Vec<String> {
    let own = command.get_arguments().filter_map(clap::Arg::get_env);
    let own = own.map(|name| name.display().to_string());
    own.chain(command.get_subcommands().flat_map(variables))
        .collect()
}

#[test]
fn an_empty_variable_is_an_unset_one() {
    let home = tempfile::tempdir().unwrap();
    let names = variables(&provisionerd::internals::cli::definition());
    let command = |words: &str| {
        let mut command = provisionerd();
        command
            .args(words.split(' '))
            .current_dir(&home)
            .envs(names.iter().map(|name| (name, "")))
            .env("PROVISIONERD_ENGINE", Engine::Terraform.path())
            .env("STATE_DIRECTORY", home.path().join("data"));
        command
    };
    let mut daemon = Spawned::new(&mut command("serve --log-level=off"));
    wait_until_serving(&unix(&home.path().join("data/provisionerd.sock")));
    fs::create_dir(home.path().join("t")).unwrap();
    fs::write(home.path().join("t/main.tf"), QUICK).unwrap();
    for words in [
        "health",
        "sessions list",
        "recover list",
        "cache prune",
        "engine list",
        "apply t",
    ] {
        let output = command(words).output().unwrap();
        assert!(output.status.success(), "{words}: {output:?}");
    }
    let message = refusal(&mut command("connect --key=k --name=ab"), 2);
    assert!(message.starts_with("error: --url is needed"), "{message}");
    assert!(daemon.stop().success());
}

#[test]
fn a_directory_that_cannot_be_created_is_found_before_any_port_is_bound() {
    let root = tempfile::tempdir().unwrap();
    let dangling = root.path().join("link");
    std::os::unix::fs::symlink("gone/for/good", &dangling).unwrap();
    // A daemon that bound first would complain of this port.
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for (data_dir, problem) in [
        (
            Path::new("/proc/absent/data"),
            "--data-dir: cannot use /proc/absent/data",
        ),
        (&dangling, "link is not a directory"),
    ] {
        let mut command = serve(data_dir);
        command.arg(format!("--listen={}", taken.local_addr().unwrap()));
        let message = refusal(command.arg("--build-log-dir=/proc/logs"), 2);
        for part in ["2 settings are wrong", problem, "cannot use /proc/logs"] {
            assert_contains(&message, part);
        }
    }
}

#[test]
fn listening_beyond_loopback_takes_a_token_or_the_insecure_flag() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("token"), "open-sesame").unwrap();
    for (flag, refused) in [
        ("--admin-token-file=token", true),
        ("--token-file=token", false),
        ("--insecure-no-auth", false),
    ] {
        // The bad mode keeps the daemon from really listening there.
        let mut command = serve(root.path());
        command
            .current_dir(&root)
            .args(["--listen=[::]:0", "--socket-mode=9", flag]);
        assert_eq!(
            refusal(&mut command, 2).contains("beyond loopback"),
            refused,
            "{flag}"
        );
    }
}

#[test]
fn the_default_socket_is_private_never_stolen_and_replaced_after_a_crash() {
    let root = tempfile::tempdir().unwrap();
    let data_dir = root.path().join("a long name ".repeat(16));
    let start = || {
        let daemon = Spawned::new(serve(&data_dir).arg("--log-level=off"));
        let mut check = provisionerd();
        check.arg("health").env("PROVISIONERD_DATA_DIR", &data_dir);
        wait_until("the daemon to serve", || {
            check.output().unwrap().status.success()
        });
        daemon
    };
    let first = start();
    let socket = data_dir.join("provisionerd.sock");
    assert_eq!(
        fs::metadata(&socket).unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert_contains(
        &refusal(&mut serve(&data_dir), 1),
        "another process listens there",
    );

    drop(first);
    assert!(socket.exists());
    assert!(start().stop().success());
    assert!(!socket.exists());
}

#[test]
fn a_go_client_may_send_the_sockets_path_as_its_authority() {
    let daemon = Daemon::start();
    let mut grpcurl = Command::new(tool("bin/grpcurl"));
    grpcurl.args(["-plaintext", "-authority", "/run/provisionerd/a%2Fb.sock"]);
    let target = daemon.address.replace("unix:", "unix://");
    let output = grpcurl
        .args([&target, "grpc.health.v1.Health/Check"])
        .output()
        .unwrap();
    assert_contains(
        &String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        "SERVING",
    );
}
