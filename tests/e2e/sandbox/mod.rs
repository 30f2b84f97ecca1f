//! `--sandbox`. Whatever a template tries here, it tries on files, sockets and processes of the test's.

mod builds;
mod caches;
mod links;
mod reach;
mod settings;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use crate::support::*;

const CANARY: &str = "tweet-tweet";

/// The same daemon without a sandbox and with one, each in a directory of its own.
fn open_and_sandboxed(setup: impl Fn() -> Setup) -> [(Setup, bool); 2] {
    [(setup(), false), (setup().sandboxed(), true)]
}

/// A template whose apply runs a shell script, which can use the null provider if it has `resource`.
fn running(resource: &str, script: &str) -> Vec<u8> {
    let main = executing(resource, "a", ". ./script.sh", "");
    archive(&[("main.tf", &main), ("script.sh", script)])
}

fn write(path: PathBuf, content: &str) -> PathBuf {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, content).unwrap();
    path
}

/// A git repository with a module whose output `v` is `from git`.
fn repository(dir: &Path) -> PathBuf {
    let repository = dir.join("module");
    write(
        repository.join("main.tf"),
        r#"output "v" { value = "from git" }"#,
    );
    let commit =
        "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a";
    let mut shell = Command::new("sh");
    shell.args(["-c", commit]).current_dir(&repository);
    assert!(
        shell
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .status()
            .unwrap()
            .success()
    );
    repository
}

fn setting(name: &str, value: &str) -> Setting {
    Setting {
        name: name.into(),
        value: value.into(),
        ..Setting::default()
    }
}
