//! Saved plans: what is read can be written again, and its files never leave their folder.

#![no_main]

use std::{fs, io::Write};

use flate2::{Compression, write::GzEncoder};
use libfuzzer_sys::fuzz_target;
use provisionerd::internals::saved_plan::{self, File, NAME, SavedPlan};

const LIMIT: u64 = 64 << 10;

/// The checksum turns most changes to a blob away, so other input stands for its content.
fn blob(bytes: &[u8]) -> Vec<u8> {
    if bytes.starts_with(NAME.as_bytes()) {
        return bytes.into();
    }
    let mut packed = GzEncoder::new(format!("{NAME}1\n").into_bytes(), Compression::none());
    packed.write_all(bytes).unwrap();
    packed.finish().unwrap()
}

/// Each line is `KIND PATH CONTENT`, for a directory, a link, a removal or a file.
fn described(text: &str) -> Vec<File> {
    let file = |line: &str| {
        let mut words = line.splitn(3, ' ');
        let [kind, path, content] = [(); 3].map(|()| words.next().unwrap_or_default());
        File {
            mode: match kind {
                "d" => 0o040_755,
                "l" => 0o120_777,
                "-" => 0,
                _ => 0o100_644,
            },
            path: path.into(),
            content: content.to_owned().into(),
        }
    };
    text.lines().map(file).collect()
}

fn check_restore(files: &[File]) {
    // Should the guard fail, the damage must stay within the directory that is watched.
    let texts = || files.iter().flat_map(|it| [&it.path[..], &it.content[..]]);
    let climbs = texts()
        .flat_map(|it| it.windows(2))
        .filter(|it| it == b"..");
    if climbs.count() > 1 || texts().any(|text| text.starts_with(b"/")) {
        return;
    }
    let scratch = provisionerd_fuzz::directory(&[]);
    let outer = scratch.path().canonicalize().unwrap().join("a/".repeat(48));
    let (folder, neighbour) = (outer.join("t"), outer.join("n"));
    fs::create_dir_all(&folder).unwrap();
    fs::write(&neighbour, "whole").unwrap();
    let _ = saved_plan::restore(files, &folder);
    assert!(fs::symlink_metadata(&folder).unwrap().is_dir());
    assert_eq!(fs::read(neighbour).unwrap(), b"whole");
    assert_eq!(fs::read_dir(outer).unwrap().count(), 2);
}

fuzz_target!(|bytes: &[u8]| {
    if let Some(text) = bytes.strip_prefix(b"files\n") {
        return check_restore(&described(&String::from_utf8_lossy(text)));
    }
    if let Ok(plan) = SavedPlan::from_blob(&blob(bytes), LIMIT) {
        let written = plan.to_blob().unwrap();
        let again = SavedPlan::from_blob(&written, 2 * LIMIT).unwrap();
        assert_eq!(again.to_blob().unwrap(), written);
        assert!(SavedPlan::from_blob(&written[..written.len() - 1], 2 * LIMIT).is_err());
        check_restore(&plan.files);
    }
});
