//! Archives of module trees that are laid out by hand.

use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::fs;

/// Takes each module's directory and each file's path below `.terraform/modules`.
fn session(dirs: &[&str], files: &[(&str, usize)]) -> TempDir {
    let session = TempDir::new().unwrap();
    let downloads = session.path().join(MODULES);
    fs::create_private_dir(&downloads).unwrap();
    for (path, length) in files {
        let path = downloads.join(path);
        fs::create_private_dir(path.parent().unwrap()).unwrap();
        fs::write_private(&path, &vec![b'x'; *length]).unwrap();
    }
    let entry = |dir| json!({"Key": dir, "Source": "s", "Dir": format!("{MODULES}/{dir}")});
    let mut modules: Vec<_> = dirs.iter().map(entry).collect();
    modules.push(json!({"Key": "", "Source": "", "Dir": "."}));
    modules.push(json!({"Key": "near", "Source": "./near", "Dir": "near"}));
    let manifest = json!({"Modules": modules}).to_string();
    fs::write_private(&session.path().join(MODULE_MANIFEST), manifest.as_bytes()).unwrap();
    session
}

fn names(tar: &[u8]) -> Vec<String> {
    let mut archive = tar::Archive::new(tar);
    let name = |entry: io::Result<tar::Entry<&[u8]>>| {
        let entry = entry.unwrap();
        let header = entry.header();
        let stamp = [header.uid(), header.gid(), header.mtime()].map(Result::unwrap);
        assert_eq!(stamp, [1000, 1000, 0]);
        String::from_utf8_lossy(&entry.path_bytes()).replace(".terraform/modules/", "")
    };
    archive.entries().unwrap().map(name).collect()
}

#[test]
fn packs_each_path_once_the_smallest_module_first() {
    let long = "é".repeat(100);
    let deep = format!("big/{long}/f");
    let files = [
        ("big/z.tf", 600),
        ("big/inner/a.tf", 600),
        ("big/.git/HEAD", 1),
        (deep.as_str(), 0),
        ("small/a.tf", 1),
    ];
    let dirs = ["big", "big/inner", "small", "../.."];
    let session = session(&dirs, &files);
    let link = session.path().join(MODULES).join("small/link");
    std::os::unix::fs::symlink("a.tf", link).unwrap();
    let expected = format!(
        "small/ small/a.tf big/inner/ big/inner/a.tf big/ big/z.tf big/{long}/ {deep} modules.json"
    );
    assert_eq!(names(&archive(session.path())).join(" "), expected);
    assert_eq!(
        archive(session.path()),
        archive(self::session(&dirs, &files).path())
    );
    assert_eq!(list(session.path()).len(), 5);
}

#[test]
fn a_module_that_does_not_fit_is_skipped_whole() {
    let session = session(&["a", "b"], &[("a/f", 512), ("b/f", 511)]);
    let selected = |blocks| select(session.path(), blocks * BLOCK).unwrap().len();
    assert_eq!([2, 3, 6, 7].map(selected), [0, 2, 2, 4]);
}

#[test]
fn nothing_to_send_is_no_bytes() {
    assert!(archive(TempDir::new().unwrap().path()).is_empty());
    assert!(archive(session(&[], &[]).path()).is_empty());
    assert!(archive(session(&["a"], &[("a/.git/HEAD", 1)]).path()).is_empty());
    assert!(archive(session(&["missing"], &[]).path()).is_empty());
}
