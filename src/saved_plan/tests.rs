//! Blobs that are whole, damaged or hostile.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::{blob::File, *};

fn sample() -> SavedPlan {
    SavedPlan {
        plan_file: vec![7; 5000].into(),
        graph: "digraph {}".into(),
        ..SavedPlan::default()
    }
}

fn refusal(blob: &[u8], max_bytes: u64) -> String {
    SavedPlan::from_blob(blob, max_bytes)
        .err()
        .unwrap()
        .to_string()
}

#[test]
fn what_is_no_whole_blob_is_refused_by_name() {
    let blob = sample().to_blob().unwrap();
    assert_eq!(
        SavedPlan::from_blob(&blob, 6000).unwrap().graph,
        "digraph {}"
    );
    assert!(refusal(&blob, 4000).contains("larger than"));
    assert!(refusal(b"PK\x03\x04", 6000).contains("not a plan that provisionerd saved"));
    assert!(refusal(b"provisionerd saved plan 2\n", 6000).contains("version \"2\""));
    for end in 0..blob.len() {
        assert!(SavedPlan::from_blob(&blob[..end], 6000).is_err(), "{end}");
        let mut flipped = blob.to_vec();
        flipped[end] ^= 0x10;
        // Gzip's header has bytes that mean nothing.
        if let Ok(read) = SavedPlan::from_blob(&flipped, 6000) {
            assert_eq!(read.to_blob().unwrap(), blob);
        }
    }
}

#[test]
fn what_was_written_in_one_folder_appears_in_another() {
    let [planned, applied] = [(); 2].map(|()| {
        let dir = tempfile::tempdir().unwrap();
        fs_err::create_dir_all(dir.path().join("old/below")).unwrap();
        for name in ["same", "edited", "old/below/gone"] {
            fs_err::write(dir.path().join(name), "before").unwrap();
        }
        dir
    });
    let (from, into) = (planned.path(), applied.path());
    let before = Listing::of(from, &[]).unwrap();
    fs_err::write(from.join("edited"), "afterwards").unwrap();
    fs_err::set_permissions(from.join("edited"), PermissionsExt::from_mode(0o750)).unwrap();
    fs_err::remove_dir_all(from.join("old")).unwrap();
    fs_err::create_dir(from.join("new")).unwrap();
    symlink("../same", from.join("new/link")).unwrap();
    fs_err::write(from.join("state"), "secret").unwrap();

    let files = Listing::of(from, &[from.join("state")])
        .unwrap()
        .files_since(&before, from)
        .unwrap();
    assert!(files.iter().all(|file| file.path != b"same"));
    restore(&files, into).unwrap();
    let read = |name| fs_err::read_to_string(into.join(name)).unwrap();
    assert_eq!([read("edited"), read("new/link")], ["afterwards", "before"]);
    assert_eq!(
        into.join("edited").metadata().unwrap().permissions().mode() & 0o777,
        0o750
    );
    assert!(!into.join("old").exists() && !into.join("state").exists());
}

#[test]
fn no_file_is_written_outside_the_template() {
    let outer = tempfile::tempdir().unwrap();
    let dir = outer.path().join("template");
    fs_err::create_dir(&dir).unwrap();
    let file = |path: &str, mode, content: &'static str| File {
        path: path.into(),
        mode,
        content: content.into(),
    };
    let escaped = outer.path().join("escaped");
    for files in [
        vec![file("../escaped", 0o100644, "")],
        vec![file(escaped.to_str().unwrap(), 0o100644, "")],
        vec![file("up", 0o120777, ".."), file("up/escaped", 0o100644, "")],
        vec![file("", 0, "")],
    ] {
        assert!(
            restore(&files, &dir)
                .unwrap_err()
                .to_string()
                .contains("outside the template")
        );
        assert!(!escaped.exists() && dir.exists());
    }
}
