//! Archives: nothing is written outside the directory or leads out of it, and the limits hold.

#![no_main]

use std::{fs, io::Write, path::Path};

use flate2::{Compression, write::GzEncoder};
use libfuzzer_sys::fuzz_target;
use provisionerd::internals::template::{self, Limits};
use tar::{EntryType, Header};

const LIMITS: Limits = Limits {
    expanded_bytes: 64 << 10,
    entries: 32,
    depth: 6,
};

/// Checksums turn most changes to a real tar away, so text stands for one: each line is
/// `KIND NAME REST`, with a tar's type flag, and the content or the link's target.
fn described(text: &str) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for line in text.lines() {
        let mut words = line.splitn(3, ' ').map(str::as_bytes);
        let [kind, name, rest] = [(); 3].map(|()| words.next().unwrap_or_default());
        let kind = EntryType::new(kind.first().copied().unwrap_or(b'0'));
        let is_link = kind.is_symlink() || kind.is_hard_link();
        let (target, content) = if is_link {
            (rest, &[][..])
        } else {
            (&[][..], rest)
        };
        let mut header = Header::new_gnu();
        let fill = |field: &mut [u8], text| _ = { field }.write(text);
        fill(&mut header.as_old_mut().name, name);
        fill(&mut header.as_old_mut().linkname, target);
        header.set_entry_type(kind);
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, content).unwrap();
    }
    builder.into_inner().unwrap()
}

/// Checks where each entry below `dir` leads, and counts entries and bytes.
fn survey(dir: &Path, root: &Path) -> (u64, u64) {
    let (mut entries, mut bytes) = (0, 0);
    for entry in fs::read_dir(dir).unwrap().map(Result::unwrap) {
        let (path, metadata) = (entry.path(), entry.metadata().unwrap());
        assert!(
            path.canonicalize()
                .ok()
                .is_none_or(|real| real.starts_with(root))
        );
        let below = match metadata {
            _ if metadata.is_dir() => survey(&path, root),
            _ if metadata.is_file() => (0, metadata.len()),
            _ => (0, 0),
        };
        (entries, bytes) = (entries + 1 + below.0, bytes + below.1);
    }
    (entries, bytes)
}

fn digest(archive: &[u8]) -> Option<[u8; 32]> {
    let outer = provisionerd_fuzz::directory(&[]);
    let root = outer.path().canonicalize().unwrap().join("a");
    fs::create_dir(&root).unwrap();
    let result = template::unpack(archive, None, &root, &LIMITS, &|| false);
    let (entries, bytes) = survey(&root, &root);
    assert!(entries <= LIMITS.entries && bytes <= LIMITS.expanded_bytes);
    let modules = template::unpack_modules(archive, &root, &LIMITS, &|| false);
    survey(&root, &root);
    assert_eq!(fs::read_dir(outer.path()).unwrap().count(), 1);
    for error in [&result, &modules]
        .into_iter()
        .filter_map(|it| it.as_ref().err())
    {
        assert!(!error.is_io(), "the disk is blamed: {error}");
    }
    result.ok().map(|unpacked| unpacked.digest)
}

fuzz_target!(|bytes: &[u8]| {
    let Some(text) = str::from_utf8(bytes)
        .ok()
        .and_then(|it| it.strip_prefix("tar\n"))
    else {
        digest(bytes);
        return;
    };
    let tar = described(text);
    let mut gzip = GzEncoder::new(Vec::new(), Compression::none());
    gzip.write_all(&tar).unwrap();
    assert_eq!(digest(&tar), digest(&gzip.finish().unwrap()));
});
