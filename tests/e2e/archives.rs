//! Archives as real tools make them, archives that must be refused, and large messages.

use std::{
    fs,
    io::Write,
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
    process::Command,
};

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};
use tar::{EntryType, Header};
use tonic::Code;

use crate::support::*;

/// Runs a script of the template through a link, and reads a file with a long name.
const MAIN: &str = r#"
resource "terraform_data" "run" {
  provisioner "local-exec" { command = "./link" }
}
output "files" {
  value = { for name in setunion(fileset(".", "d*/**"), fileset(".", "._*")) : basename(name) => file(name) }
}
"#;

fn write_template(dir: &Path) {
    let deep = dir.join("d".repeat(120)).join("größe 名前");
    fs::create_dir_all(&deep).unwrap();
    fs::write(deep.join("ü.txt"), "deep").unwrap();
    fs::write(dir.join("main.tf"), MAIN).unwrap();
    fs::write(dir.join("._main.tf"), b"\0\x05\x16\x07").unwrap();
    fs::write(dir.join("run.sh"), "#!/bin/sh\necho ran-$((6 * 7))\n").unwrap();
    fs::set_permissions(dir.join("run.sh"), fs::Permissions::from_mode(0o755)).unwrap();
    symlink("run.sh", dir.join("link")).unwrap();
}

fn output_of(script: &str, dir: &Path) -> Vec<u8> {
    let output = (Command::new("sh").args(["-ec", script]).current_dir(dir))
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{script}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}

fn outputs(state: &[u8]) -> Value {
    serde_json::from_slice::<Value>(state).unwrap()["outputs"].take()
}

#[test]
fn the_archives_of_tar_and_git_all_build() {
    let daemon = Daemon::start();
    let dir = daemon.dir().join("my template");
    write_template(&dir);
    for script in [
        "tar -c --format=gnu .",
        "find . ! -type d | tar -c --format=ustar -T -",
        "tar -cz --format=pax -C .. 'my template'",
        "git init -q; git add .; git -c user.name=a -c user.email=a@example.com commit -qm a
         git archive --format=tar.gz --prefix=v1/ HEAD",
        "git archive --format=zip --prefix=v1/ HEAD",
    ] {
        let built = daemon.build(&output_of(script, &dir), b"", start(""));
        assert_contains(&built.text(), "ran-42");
        let files = &outputs(&built.apply.state)["files"]["value"];
        assert_eq!(files, &json!({"ü.txt": "deep"}), "{script}");
    }
}

fn header(kind: EntryType, name: &str, target: &Path, size: u64) -> Vec<u8> {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header
        .set_link_name_literal(target.to_str().unwrap())
        .unwrap();
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_cksum();
    header.as_bytes().to_vec()
}

fn file(name: &str, size: u64) -> Vec<u8> {
    header(EntryType::Regular, name, Path::new(""), size)
}

/// Gzip members may follow one another, so repeating one is a cheap way to a huge stream.
fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn unsafe_and_oversized_archives_are_refused_and_the_daemon_serves_on() {
    let daemon = Daemon::start();
    let outside = daemon.dir().join("outside");
    fs::create_dir(&outside).unwrap();
    let absolute = outside.join("x").display().to_string();
    let link = header(EntryType::Symlink, "link", &outside, 0);
    let bomb = [
        gzip(&file("bomb", 4 << 30)),
        gzip(&vec![0; 1 << 20]).repeat(4 << 10),
    ];
    for (archive, expected) in [
        (
            file("huge", 1 << 40),
            "\"huge\" the archive expands to more than the limit of 1.0 GiB",
        ),
        (bomb.concat(), "\"bomb\" the archive expands to more than"),
        (
            gzip(&file("a", 0).repeat(1000)).repeat(1000),
            "more than the limit of 100000 entries",
        ),
        (
            file("../../../outside/x", 0),
            "\"../../../outside/x\" is refused",
        ),
        (file(&absolute, 0), "its name is absolute"),
        ([link, file("link/x", 0)].concat(), "written through a link"),
        (
            b"resource \"a\" \"b\" {}\n".repeat(50),
            "not a readable tar",
        ),
    ] {
        let status = daemon.configured(&archive, b"").reply().unwrap_err();
        assert_contains(status.message(), expected);
        assert_eq!(status.code(), Code::InvalidArgument, "{expected}");
    }
    assert!(files_under(&outside).is_empty());
    wait_until("the work directories to go", || {
        daemon.work_dirs().is_empty()
    });
    let parsed = daemon.configured(&template("variable v {}"), b"").parse();
    assert_eq!(parsed.template_variables.len(), 1);
}

#[test]
fn an_operator_sets_the_limits() {
    let flags = [
        "--max-archive-size=10B",
        "--max-archive-entries=3",
        "--max-archive-depth=2",
    ];
    let daemon = Setup::new().args(flags).start();
    let accepted = |files: &[(&str, &str)]| daemon.configured(&archive(files), b"").close().is_ok();
    assert!(accepted(&[("a/b", "12345"), ("c", "12345")]));
    assert!(!accepted(&[("a/b", "12345"), ("c", "123456")]));
    assert!(!accepted(&[("a/b", ""), ("c", ""), ("d", "")]));
    assert!(!accepted(&[("a/b/c", "")]));
}

#[test]
fn the_client_hears_what_was_skipped() {
    let daemon = Daemon::start();
    let link = header(EntryType::Symlink, "away.tf", &daemon.dir().join("x"), 0);
    let files = archive(&[("main.tf", ""), ("terraform.tfstate", "{}")]);
    let mut session = daemon.configured(&[link, files].concat(), b"");
    assert_eq!(session.parse().error, "");
    for name in ["away.tf", "terraform.tfstate"] {
        assert_eq!(session.wait_for_log(name).level(), LogLevel::Warn);
    }
}

#[test]
fn a_20_mib_archive_and_a_50_mib_state_make_the_round_trip() {
    // A real engine takes minutes over such a state. This one counts the file and raises the serial.
    let apply = r#"apply) wc -c <blob; sed -i 's/"serial":1/"serial":2/' terraform.tfstate ;;"#;
    let daemon = Setup::new().fake(apply).start();
    let state = |serial: u8| {
        let outputs = format!(
            r#"{{"o":{{"type":"string","value":"{}"}}}}"#,
            "s".repeat(50 << 20)
        );
        format!(
            r#"{{"version":4,"serial":{serial},"lineage":"l","outputs":{outputs},"resources":[]}}"#
        )
    };
    let (template, file) = (daemon.dir().join("t.tar"), daemon.dir().join("state"));
    fs::write(
        &template,
        archive(&[("main.tf", ""), ("blob", &"b".repeat(20 << 20))]),
    )
    .unwrap();
    fs::write(&file, state(1)).unwrap();

    let output = daemon.cli(&[
        "apply",
        template.to_str().unwrap(),
        "--state",
        file.to_str().unwrap(),
    ]);
    assert_contains(
        &String::from_utf8_lossy(&output.stderr),
        &(20 << 20).to_string(),
    );
    assert!(output.status.success());
    assert!(fs::read_to_string(&file).unwrap() == state(2));
}
