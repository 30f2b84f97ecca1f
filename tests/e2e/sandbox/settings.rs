//! The sandbox fails closed.

use std::{collections::BTreeMap, os::unix::process::CommandExt};

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use super::*;

/// The binary on a kernel that has no Landlock, as far as it can tell.
#[allow(unsafe_code)]
fn without_landlock() -> Command {
    let calls = BTreeMap::from([(libc::SYS_landlock_create_ruleset, Vec::new())]);
    let absent = SeccompAction::Errno(libc::ENOSYS.cast_unsigned());
    let arch = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(calls, SeccompAction::Allow, absent, arch).unwrap();
    let filter = BpfProgram::try_from(filter).unwrap();
    let apply =
        move || seccompiler::apply_filter(&filter).map_err(|_| std::io::ErrorKind::Other.into());
    let mut command = provisionerd();
    // SAFETY: it only makes system calls.
    unsafe { command.pre_exec(apply) };
    command
}

#[track_caller]
fn refusal(mut command: Command, args: &[&str]) -> String {
    let dir = tempfile::tempdir().unwrap();
    let output = (command.args(args).current_dir(dir.path()))
        .env("PROVISIONERD_DATA_DIR", dir.path().join("data"))
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(2), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_missing_guard_stops_the_daemon_unless_it_is_named() {
    for subcommand in [
        &["serve"][..],
        &["connect", "--url=http://127.0.0.1:1", "--psk=k"],
    ] {
        let flags = ["--sandbox", "--sandbox-without=signals,sockets"];
        let said = refusal(without_landlock(), &[subcommand, &flags].concat());
        for guard in ["files", "truncation"] {
            assert_contains(&said, &format!("--sandbox-without {guard} accepts that"));
        }
        assert!(
            !said.contains("`signals`") && !said.contains("`system-calls`"),
            "{said}"
        );
    }
}

#[test]
fn doctor_lists_the_guards() {
    let dir = tempfile::tempdir().unwrap();
    let report = |mut command: Command| {
        command.args(["doctor", "--data-dir"]).arg(dir.path());
        String::from_utf8(command.output().unwrap().stdout).unwrap()
    };
    assert_contains(&report(provisionerd()), "the guard `files` holds");
    let lacking = report(without_landlock());
    assert_contains(&lacking, "the guard `files` needs Linux 5.19");
    assert_contains(&lacking, "the guard `system-calls` holds");
}

#[test]
fn without_the_guard_for_sockets_a_build_still_cannot_call_the_daemon() {
    let daemon = Setup::new()
        .sandboxed()
        .args(["--sandbox-without=sockets"])
        .start();
    let call = format!(
        "{} health --server {}",
        daemon.setup.program().display(),
        daemon.address
    );
    let script = format!("{call} || echo refused $((1 + 1))");
    let built = daemon.build(&running("terraform_data", &script), b"", start(""));
    assert_contains(&built.text(), "refused 2");
    daemon.wait_for_record("refused a connection from a build");
    assert!(daemon.cli(&["health"]).status.success());
}

#[test]
fn settings_that_would_undo_the_sandbox_are_refused() {
    for (flags, complaint) in [
        ("--sandbox-read=/usr", "means nothing without --sandbox"),
        ("--sandbox --sandbox-read=missing", "--sandbox-read: "),
        ("--sandbox --sandbox-write=.", "would let templates change"),
        (
            "--sandbox --engine=/bin/sh --sandbox-write=/bin",
            "would let templates change",
        ),
        ("--sandbox --keep-orphans", "exclude each other"),
        (
            "--sandbox --listen=127.0.0.1:0",
            "can be reached from the sandbox",
        ),
    ] {
        let args: Vec<_> = ["serve"].into_iter().chain(flags.split(' ')).collect();
        assert_contains(&refusal(provisionerd(), &args), complaint);
    }
}

#[test]
fn opening_a_folder_leaves_the_daemons_own_files_in_it_closed() {
    let setup = Setup::new().sandboxed();
    let dir = setup.dir().to_owned();
    let token = write(dir.join("etc/token"), CANARY);
    write(dir.join("etc/token.new"), CANARY);
    write(dir.join("etc/other"), "opened");
    let setup = setup.args(["--admin-token-file"]).args([&token]);
    let daemon = setup.args(["--sandbox-read"]).args([&dir]).start();
    let script = format!(
        "cd {}; cat etc/other etc/token etc/token.new; ls data || echo closed $((1 + 1))",
        dir.display()
    );
    let log = daemon
        .build(&running("terraform_data", &script), b"", start(""))
        .text();
    assert!(
        log.contains("opened") && log.contains("closed 2") && !log.contains(CANARY),
        "{log}"
    );
}
