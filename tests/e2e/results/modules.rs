//! Modules from a git repository: their list, their archive and its chunks.

use std::{fs, path::Path, process::Command};

use sha2::{Digest, Sha256};

use crate::support::*;

/// Makes a repository with a module of this size, and a template that calls it and a local one.
fn calling_a_repository(dir: &Path, padding: usize) -> Vec<u8> {
    let repository = dir.join("repository");
    fs::create_dir(&repository).unwrap();
    fs::write(
        repository.join("main.tf"),
        r#"resource "terraform_data" "x" {}"#,
    )
    .unwrap();
    fs::write(repository.join("padding"), vec![b'x'; padding]).unwrap();
    script(&repository.join("run.sh"), "#!/bin/sh\n");
    for command in [
        "init -q",
        "add .",
        "-c user.name=t -c user.email=t@t.invalid commit -qm t",
    ] {
        let mut git = Command::new("git");
        git.args(command.split(' ')).current_dir(&repository);
        git.env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap());
        assert!(
            git.status()
                .expect("install git to run this test")
                .success()
        );
    }
    let main = format!(
        "module \"far\" {{ source = \"git::file://{}\" }}\nmodule \"near\" {{ source = \"./near\" }}",
        repository.display()
    );
    archive(&[("main.tf", &main), ("near/main.tf", "")])
}

fn names(tar: &[u8]) -> Vec<String> {
    let mut tar = tar::Archive::new(tar);
    let entries = tar.entries().unwrap().map(Result::unwrap);
    let names = entries.map(|it| String::from_utf8_lossy(&it.path_bytes()).into_owned());
    names
        .map(|name| name.replace(".terraform/modules/", ""))
        .collect()
}

const ARCHIVED: [&str; 5] = [
    "far/",
    "far/main.tf",
    "far/padding",
    "far/run.sh",
    "modules.json",
];

#[test]
fn downloaded_modules_are_listed_and_archived() {
    for engine in Engine::BOTH {
        let setup = Setup::new().engine(engine);
        let (archive, daemon) = (calling_a_repository(setup.dir(), 10), setup.start());
        let planned = daemon.configured(&archive, b"").plan(start(""));
        let mut keys: Vec<_> = planned.modules.iter().map(|it| &it.key).collect();
        keys.sort();
        assert_eq!(keys, ["far", "near"], "{}", planned.error);
        assert_eq!(planned.resources[0].module_path, "module.far");
        assert_eq!(names(&planned.module_files), ARCHIVED);
        assert!(planned.module_files_hash.is_empty());

        let mut again = daemon.configured(&archive, b"");
        assert!(again.plan(start("")).module_files == planned.module_files);
        let omitting = PlanRequest {
            omit_module_files: true,
            ..start("")
        };
        let omitted = again.plan(omitting);
        assert_eq!((omitted.modules.len(), omitted.module_files.len()), (2, 0));
    }
}

#[test]
fn a_large_archive_travels_ahead_in_chunks() {
    let daemon = Daemon::start();
    let archive = calling_a_repository(daemon.dir(), 5 << 20);
    let mut session = Session::open_with(&daemon.address, 4 << 20, &[]).unwrap();
    session.send(Request::Config(config(&archive, b"")));
    session.send(Request::Plan(start("")));
    let Ok(Some(Response::DataUpload(upload))) = session.reply() else {
        panic!("no upload was announced after:\n{}", session.text());
    };
    assert_eq!(
        (upload.chunks, upload.upload_type()),
        (3, DataUploadType::UploadTypeModuleFiles)
    );

    let mut tar = Vec::new();
    for index in 0..upload.chunks {
        let Ok(Some(Response::ChunkPiece(piece))) = session.reply() else {
            panic!("piece {index} is missing");
        };
        assert_eq!(
            (piece.piece_index, &piece.full_data_hash),
            (index, &upload.data_hash)
        );
        tar.extend(piece.data);
    }
    assert_eq!(tar.len() as i64, upload.file_size);
    assert_eq!(Sha256::digest(&tar)[..], upload.data_hash);
    assert_eq!(names(&tar), ARCHIVED);
    let planned = session.planned();
    assert_eq!(
        (planned.module_files.len(), planned.module_files_hash),
        (0, upload.data_hash)
    );
}

#[test]
fn a_module_over_the_cap_is_skipped_and_named_to_the_operator() {
    let daemon = Daemon::start();
    let archive = calling_a_repository(daemon.dir(), 20 << 20);
    let planned = daemon.configured(&archive, b"").plan(start(""));
    assert_eq!((planned.modules.len(), planned.module_files.len()), (2, 0));
    let record = daemon.wait_for_record("a module is too large for the module archive");
    assert_eq!(record["module"], "far");
}
