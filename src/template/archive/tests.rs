//! Tests of unpacking and packing.

use std::{
    fs,
    io::{Cursor, Write},
    os::unix::fs::{PermissionsExt, symlink},
};

use flate2::{Compression, write::GzEncoder};
use proptest::prelude::*;
use tar::{EntryType, Header};
use tempfile::TempDir;

use super::*;
use crate::hcl::tests::seeded;

/// Builds a tar from `name=content`, `name/`, `name->target` and `name=>hard target`, unchecked.
fn tar(entries: &[impl AsRef<str>]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for entry in entries.iter().map(AsRef::as_ref) {
        let forms = [
            ("->", EntryType::Symlink),
            ("=>", EntryType::Link),
            ("=", EntryType::Regular),
        ];
        let (kind, (name, rest)) = (forms.iter())
            .find_map(|(sign, kind)| Some((*kind, entry.split_once(sign)?)))
            .unwrap_or((EntryType::Directory, (entry, "")));
        let (content, target) = if kind.is_file() {
            (rest, "")
        } else {
            ("", rest)
        };
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
        header.set_entry_type(kind);
        header.set_mode(if kind.is_dir() { 0o755 } else { 0o644 });
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zip(files: &[(&str, &str)]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        writer
            .start_file(*name, zip::write::SimpleFileOptions::default())
            .unwrap();
        writer.write_all(content.as_bytes()).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// The files and links below `dir`, in the notation of `tar`.
fn listing(dir: &Path) -> Vec<String> {
    let describe = |path: std::path::PathBuf| {
        let name = path.file_name().unwrap().display();
        match fs::read_link(&path) {
            Ok(target) => vec![format!("{name}->{}", target.display())],
            Err(_) if path.is_dir() => {
                (listing(&path).iter().map(|inner| format!("{name}/{inner}"))).collect()
            }
            Err(_) => vec![format!(
                "{name}={}",
                String::from_utf8_lossy(&fs::read(&path).unwrap())
            )],
        }
    };
    crate::fs::children(dir)
        .unwrap()
        .into_iter()
        .flat_map(describe)
        .collect()
}

fn try_unpack(archive: &[u8], limits: Limits) -> Result<(Vec<String>, Unpacked), UnpackError> {
    let dir = TempDir::new().unwrap();
    let unpacked = unpack(archive, None, dir.path(), &limits, &|| false)?;
    Ok((listing(dir.path()), unpacked))
}

fn unpacked(archive: &[u8]) -> (Vec<String>, Unpacked) {
    try_unpack(archive, Limits::default()).unwrap()
}

fn refusal(archive: &[u8]) -> String {
    try_unpack(archive, Limits::default())
        .unwrap_err()
        .to_string()
}

#[test]
fn only_the_json_that_the_engine_reads_loses_its_byte_order_mark() {
    let archive = tar(&[
        "a.tf.json=\u{feff}{}",
        "b.auto.tfvars.json=\u{feff}{}",
        "c.json=\u{feff}{}",
        "d.tf.json={}",
    ]);
    assert_eq!(
        unpacked(&archive).0,
        [
            "a.tf.json={}",
            "b.auto.tfvars.json={}",
            "c.json=\u{feff}{}",
            "d.tf.json={}"
        ]
    );
}

#[test]
fn every_form_of_one_template_gives_the_same_files_and_digest() {
    let plain = tar(&["d/", "d/é=2", "main.tf=1"]);
    let expected = unpacked(&plain);
    assert_eq!(expected.0, ["d/é=2", "main.tf=1"]);
    for archive in [
        tar(&["./", "./main.tf=a longer one", "./d//é=2", "main.tf=1"]),
        tar(&[
            "._top=x",
            "top/main.tf=1",
            "top/._main.tf=x",
            "top/d/é=2",
            ".DS_Store=x",
        ]),
        [gzip(&plain[..700]), gzip(&plain[700..]), vec![0; 100]].concat(),
        zip(&[
            ("top\\main.tf", "1"),
            ("top/d/é", "2"),
            ("__MACOSX/top/x", ""),
        ]),
    ] {
        assert_eq!(unpacked(&archive), expected);
    }
    for other in [
        ["d/é=3", "main.tf=1"],
        ["d/e=2", "main.tf=1"],
        ["d/é->2", "main.tf=1"],
    ] {
        assert_ne!(unpacked(&tar(&other)).1.digest, expected.1.digest);
    }
}

#[test]
fn an_empty_archive_is_an_empty_template() {
    for archive in [Vec::new(), vec![0; 1024], gzip(b""), zip(&[])] {
        assert!(unpacked(&archive).0.is_empty());
    }
}

#[test]
fn a_folder_is_kept_unless_it_is_the_whole_template() {
    for entries in [
        &["m/a.tf=1", "main.tf=2"][..],
        &[".terraform/modules/m/a.tf=1"],
        &["m/a.txt=1"],
    ] {
        assert_eq!(unpacked(&tar(entries)).0, entries);
    }
    let wrapped = ["a/.DS_Store=x", "a/b/a/m.tf=1", "a/b/main.tf=2"];
    assert_eq!(unpacked(&tar(&wrapped)).0, ["a/m.tf=1", "main.tf=2"]);
    let two = refusal(&tar(&["m/a.tf=1", "m2/b.tf=2"]));
    assert!(two.contains("but \"m\" has"), "{two}");
}

#[test]
fn state_and_init_results_are_left_out() {
    let (files, result) = unpacked(&tar(&[
        "terraform.tfstate=s",
        "terraform.tfstate.d/w/terraform.tfstate=s",
        ".terraform/providers/p=1",
        ".terraform/modules/m=1",
        "d/terraform.tfstate=1",
    ]));
    assert_eq!(files, [".terraform/modules/m=1", "d/terraform.tfstate=1"]);
    assert_eq!(result.warnings.len(), 3);
}

#[test]
fn only_links_that_stay_inside_are_kept() {
    let kept = ["a=1", "d/up->..", "in->d/up/a", "later->missing"];
    let skipped = [
        "abs->/etc",
        "chain->d/up/..",
        "via->abs/x",
        "loop->loop",
        "hard=>../x",
    ];
    let (files, result) = unpacked(&tar(&[&kept[..], &skipped, &["z=>a"]].concat()));
    assert_eq!(files, [&kept[..], &["z=1"]].concat());
    assert_eq!(result.warnings.len(), skipped.len());
}

#[test]
fn unsafe_entries_are_refused_by_name() {
    for (entries, expected) in [
        (
            &["a/../../x=1"][..],
            "\"a/../../x\" is refused: its name leads out",
        ),
        (&["/x=1"], "\"/x\" is refused: its name is absolute"),
        (&["=1"], "it has no name"),
        (
            &["l->.", "l/x=1"],
            "\"l/x\" is refused: it would be written through a link",
        ),
        (&["l/x=1", "l->.."], "a directory has the same name"),
    ] {
        let error = refusal(&tar(entries));
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_damaged_archive_is_never_half_a_template() {
    let whole = tar(&[format!("a={}", "x".repeat(2000))]);
    let mut bad_checksum = gzip(&whole);
    *bad_checksum.iter_mut().nth_back(5).unwrap() ^= 1;
    for archive in [
        &whole[..1000],
        &gzip(&whole)[..40],
        &bad_checksum,
        b"variable \"a\" {}",
    ] {
        assert!(refusal(archive).contains("not a readable"));
    }
    assert!(refusal(b"\xfd7zXZ\0").contains("xz"));
}

#[test]
fn each_limit_holds_exactly() {
    let limits = Limits {
        expanded_bytes: 6,
        entries: 4,
        depth: 3,
    };
    let within = |entries: &[&str]| match try_unpack(&tar(entries), limits) {
        Ok(_) => true,
        Err(error) if error.is_limit() => false,
        Err(error) => panic!("{error}"),
    };
    assert!(within(&["a=123", "b=123"]) && !within(&["a=123", "b=1234"]));
    assert!(within(&["a=123", "b=>a"]) && !within(&["a=1234", "b=>a"]));
    assert!(within(&["a/b=", "c/d="]) && !within(&["a/b=", "c/d=", "e="]));
    assert!(within(&["a/b/c="]) && !within(&["a/b/c/d="]));

    let named = |name: String| try_unpack(&zip(&[(&name, "")]), Limits::default()).is_ok();
    assert!(named("x".repeat(255)) && !named("x".repeat(256)));
    let folders = ("x".repeat(99) + "/").repeat(10);
    assert!(named(folders.clone() + &"x".repeat(24)) && !named(folders + &"x".repeat(25)));
}

#[test]
fn the_default_limits_are_the_documented_ones() {
    let limits = Limits::default();
    let over = |archive: &[u8]| {
        let tree = Tree::read(&entries::Archive::new(archive, &limits, &|| false));
        tree.is_err_and(|error| error.is_limit())
    };
    let deep = |levels: usize| zip(&[(&vec!["d"; levels].join("/"), "")]);
    assert!(!over(&deep(64)) && over(&deep(65)));

    // Each name implies 19 directories.
    let mut names = Vec::from_iter((0..5000).map(|n| format!("{n}{}=", "/d".repeat(19))));
    assert!(!over(&tar(&names)));
    names.push("one more=".into());
    assert!(over(&tar(&names)));

    // A hard link counts as a copy.
    let mut files = vec![format!("a={}", "x".repeat(1 << 20))];
    files.extend((1..1024).map(|n| format!("{n}=>a")));
    assert!(!over(&tar(&files)));
    files.push("one more=x".into());
    assert!(over(&tar(&files)));
}

#[test]
fn an_archive_of_ten_times_the_usual_size_is_unpacked_whole() {
    let files = Vec::from_iter((1000..3000).map(|n| format!("{}/{n}={}", n / 100, "x".repeat(n))));
    assert!(unpacked(&gzip(&tar(&files))).0 == files);
}

#[test]
fn a_zipped_link_is_not_inflated_beyond_the_longest_target() {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default();
    writer
        .add_symlink("l", "x".repeat(100_000), options)
        .unwrap();
    let (archive, limits) = (writer.finish().unwrap().into_inner(), Limits::default());
    let mut lengths = Vec::new();
    let read = entries::Archive::new(&archive, &limits, &|| false).for_each(&mut |entry| {
        if let entries::Kind::Symlink(target) = entry.kind {
            lengths.push(target.len());
        }
        Ok(())
    });
    assert_eq!((read.is_ok(), lengths), (true, vec![1025]));
    assert_eq!(unpacked(&archive).1.warnings.len(), 1);
}

#[test]
fn a_huge_header_is_refused_before_it_is_held() {
    let mut header = Header::new_gnu();
    header.set_entry_type(EntryType::GNULongName);
    header.set_size(1 << 40);
    header.set_cksum();
    let archive = [header.as_bytes(), &vec![b'x'; 2 << 20][..]].concat();
    assert!(refusal(&archive).contains("far too large"));
}

/// Overwrites a field of each central record of a zip.
fn patch_records(zip: &mut [u8], offset: usize, bytes: &[u8]) {
    for record in Vec::from_iter(memchr::memmem::find_iter(zip, b"PK\x01\x02")) {
        zip[record + offset..][..bytes.len()].copy_from_slice(bytes);
    }
}

#[test]
fn a_deflate64_zip_is_unpacked() {
    // Without long repeats, the two methods write the same stream.
    let mut archive = zip(&[("main.tf", "variable v {}")]);
    archive[8] = 9;
    patch_records(&mut archive, 10, &[9]);
    assert_eq!(unpacked(&archive).0, ["main.tf=variable v {}"]);
}

#[test]
fn a_zip_that_would_cost_far_more_than_its_size_is_refused() {
    let names = Vec::from_iter((100..300).map(|n| n.to_string()));
    let files = zip(&Vec::from_iter(names.iter().map(|name| (&**name, ""))));

    let mut overlapping = files.clone();
    patch_records(&mut overlapping, 20, &1000u32.to_le_bytes());
    let mut extra_fields = files.clone();
    patch_records(&mut extra_fields, 30, &u16::MAX.to_le_bytes());
    // The record that ends a large zip, as far as its count of entries.
    let end = [&b"PK\x06\x06"[..], &[0; 28], &300_000u64.to_le_bytes()].concat();
    let boastful = [files, vec![0; 300_000], end].concat();
    for (archive, expected) in [
        (overlapping, "entries overlap"),
        (extra_fields, "extra fields"),
        (boastful, "limit of 100000 entries"),
    ] {
        let error = refusal(&archive);
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_tar_that_would_cost_far_more_than_its_size_is_refused() {
    let mut builder = tar::Builder::new(Vec::new());
    let mut link = Header::new_gnu();
    link.set_entry_type(EntryType::Symlink);
    link.set_size(0);
    let endless = format!("0{}", "/a".repeat(500));
    builder.append_link(&mut link, "0", endless).unwrap();
    for name in 1..400 {
        builder
            .append_link(&mut link, format!("{name}"), "0")
            .unwrap();
    }
    assert!(refusal(&builder.into_inner().unwrap()).contains("names"));

    let mut sparse = Header::new_gnu();
    sparse.set_path("holes").unwrap();
    sparse.set_entry_type(EntryType::GNUSparse);
    sparse.set_size(0);
    sparse.as_gnu_mut().unwrap().set_is_extended(true);
    sparse.as_gnu_mut().unwrap().set_real_size(0);
    sparse.set_cksum();
    let mut more = tar::GnuExtSparseHeader::new();
    more.set_is_extended(true);
    let map = more.as_bytes().repeat(600);
    assert!(refusal(&[sparse.as_bytes(), &map[..], &[0; 1536]].concat()).contains("holes"));

    let members = gzip(b"").repeat(1100);
    let few = Limits {
        entries: 1,
        expanded_bytes: 1,
        depth: 1,
    };
    assert!(try_unpack(&members, few).is_err_and(|error| error.to_string().contains("members")));
}

#[test]
fn cancelling_stops_a_stream_that_yields_nothing() {
    let empty_blocks = [0, 0, 0, 0xff, 0xff].repeat(100_000);
    let archive = [&gzip(b"")[..10], &empty_blocks].concat();
    let (dir, asked) = (TempDir::new().unwrap(), std::cell::Cell::new(0));
    let cancelled = || asked.replace(asked.get() + 1) >= 5;
    let result = unpack(&archive, None, dir.path(), &Limits::default(), &cancelled);
    assert!(matches!(result, Err(UnpackError::Cancelled)));
}

#[test]
fn cancelling_stops_it() {
    let dir = TempDir::new().unwrap();
    let result = unpack(
        &tar(&["a=1"]),
        None,
        dir.path(),
        &Limits::default(),
        &|| true,
    );
    assert!(matches!(result, Err(UnpackError::Cancelled)));
}

#[test]
fn modules_replace_files_but_follow_no_link() {
    let (dir, limits) = (TempDir::new().unwrap(), Limits::default());
    let template = [
        "main.tf=1",
        ".terraform/modules/f->../../main.tf",
        ".terraform/modules/l->../..",
    ];
    unpack(&tar(&template), None, dir.path(), &limits, &|| false).unwrap();
    let lay = |entries: &[&str]| unpack_modules(&tar(entries), dir.path(), &limits, &|| false);
    assert_eq!(
        lay(&[".terraform/modules/f=2", "main.tf=2"])
            .unwrap()
            .warnings
            .len(),
        1
    );
    assert!(lay(&[".terraform/modules/l/main.tf=3"]).is_err());
    assert_eq!(
        listing(dir.path()),
        [".terraform/modules/f=2", template[2], "main.tf=1"]
    );
}

#[test]
fn packing_keeps_what_an_author_expects() {
    let outer = TempDir::new().unwrap();
    let at = |name: &str| outer.path().join(name);
    for name in [
        "outer/s.tf",
        "t/run",
        "t/.git/x",
        "t/m/.terraform/x",
        "t/a.tfstate",
    ] {
        fs::create_dir_all(at(name).parent().unwrap()).unwrap();
        fs::write(at(name), "1").unwrap();
    }
    fs::set_permissions(at("t/run"), fs::Permissions::from_mode(0o755)).unwrap();
    for (link, target) in [
        ("in", "run"),
        ("out.tf", "../outer/s.tf"),
        ("dir", "../outer"),
        ("round", "../t/run"),
    ] {
        symlink(target, at("t").join(link)).unwrap();
    }
    let packed = || pack(&Folders::of(&at("t"), "").unwrap(), &|_| false);
    let archive = packed().unwrap();
    fs::write(at("t/run"), "1").unwrap();
    assert_eq!(packed().unwrap(), archive);

    let into = TempDir::new().unwrap();
    unpack(&archive, None, into.path(), &Limits::default(), &|| false).unwrap();
    assert_eq!(
        listing(into.path()),
        ["dir/s.tf=1", "in->run", "out.tf=1", "round=1", "run=1"]
    );
    assert_eq!(
        fs::metadata(into.path().join("run"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o755
    );

    symlink("..", at("t/up")).unwrap();
    assert!(packed().unwrap_err().to_string().contains("above it"));
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn nothing_unpacked_leads_outside(
        entries in prop::collection::vec(r"[abc](/[abc])?(=x|/|(->|->|=>)([abc]|\.\.?)(/([abc]|\.\.)){0,3})", 1..6),
    ) {
        let outer = TempDir::new().unwrap();
        let into = outer.path().canonicalize().unwrap().join("a");
        fs::create_dir(&into).unwrap();
        let result = unpack(&tar(&entries), None, &into, &Limits::default(), &|| false);
        prop_assert!(!result.is_err_and(|error| error.is_io()));
        prop_assert_eq!(crate::fs::children(outer.path()).unwrap().len(), 1);
        for line in listing(&into) {
            let real = into.join(line.split(['-', '=']).next().unwrap()).canonicalize();
            prop_assert!(real.ok().is_none_or(|real| real.starts_with(&into)), "{line}");
        }
    }

    #[test]
    fn damage_is_blamed_on_the_archive(format in 0..3usize, changes in any::<[(prop::sample::Index, u8); 2]>()) {
        let plain = tar(&["d/a=1", "l->d", "h=>d/a"]);
        let mut archive = [gzip(&plain), zip(&[("d/a", "1"), ("b", "2")]), plain][format].clone();
        for (place, byte) in changes {
            *place.get_mut(&mut archive) = byte;
        }
        prop_assert!(!try_unpack(&archive, Limits::default()).is_err_and(|error| error.is_io()));
    }
}
