//! Upkeep from a shell, on a machine that has the directories of the systemd units.

use std::process::Output;

use super::*;

/// Runs a command in a mount namespace whose `/var/lib` and `/run` are the test's.
fn on_host(root: &Path, prepare: &str, words: &str) -> Output {
    for directory in ["lib", "run/provisionerd"] {
        fs::create_dir_all(root.join(directory)).unwrap();
    }
    let script = format!(
        r#"set -e; mount --bind lib /var/lib; mount --bind run /run; {prepare}; exec "$0" {words}"#
    );
    Command::new("unshare")
        .args(["--map-root-user", "--mount", "sh", "-c", &script])
        .arg(env!("CARGO_BIN_EXE_provisionerd"))
        .current_dir(root)
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("HOME", root.join("home"))
        .env("PROVISIONERD_ENGINE", Engine::Terraform.path())
        .output()
        .unwrap()
}

#[track_caller]
fn said(output: &Output, code: i32) -> String {
    assert_eq!(output.status.code(), Some(code), "{output:?}");
    String::from_utf8([&output.stderr[..], &output.stdout].concat()).unwrap()
}

#[test]
fn the_services_user_finds_its_directory_and_its_socket() {
    let mut setup = Setup::new();
    let root = setup.dir().to_owned();
    setup.data_dir = root.join("lib/provisionerd");
    let socket = unix(&root.join("run/provisionerd/provisionerd.sock"));
    let daemon = setup.args(["--listen", &socket]).start();
    daemon.build(&template(QUICK), b"", start(""));
    for (words, expected) in [
        ("cache list", "Using /var/lib/provisionerd\n"),
        ("cache list", "template"),
        ("doctor", "data-dir      /var/lib/provisionerd\n"),
        ("health", "serving"),
        (
            "sessions list",
            "at unix:/run/provisionerd/provisionerd.sock",
        ),
        (
            "recover list",
            "at unix:/run/provisionerd/provisionerd.sock",
        ),
    ] {
        assert_contains(&said(&on_host(&root, ":", words), 0), expected);
    }
    said(&on_host(&root, ":", "health --data-dir=other"), 3);
    assert!(!root.join("home").exists());
}

#[test]
fn another_user_is_told_whose_directory_it_is() {
    let root = tempfile::tempdir().unwrap();
    let directory = root.path().join("lib/provisionerd");
    fs::create_dir_all(&directory).unwrap();
    // Only root can give a directory away, and for anyone else `/usr` is another user's.
    let prepare = match std::os::unix::fs::chown(&directory, Some(1), None) {
        Ok(()) => ":",
        Err(_) => "mount --rbind /usr /var/lib/provisionerd",
    };
    let run = |words| on_host(root.path(), prepare, words);
    for words in [
        "cache list",
        "cache prune",
        "engine list",
        "engine install --offline",
        "recover list",
    ] {
        assert_contains(&said(&run(words), 2), "sudo -u provisionerd");
    }
    assert_contains(&said(&run("doctor"), 0), "sudo -u provisionerd");
    said(&run("engine list --data-dir=mine"), 0);
    assert!(!root.path().join("home").exists());
}
