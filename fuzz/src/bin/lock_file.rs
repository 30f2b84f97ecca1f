//! Lock files: what they name is a harmless path, and reads back when written out.

#![no_main]

use std::path::{Component, Path};

use libfuzzer_sys::fuzz_target;
use provisionerd::internals::terraform::lock_file;

fuzz_target!(|text: &str| {
    let Some(providers) = lock_file::parse(text) else {
        return;
    };
    let mut written = String::new();
    for provider in &providers {
        let (address, version) = (&provider.address, &provider.version);
        let path = Path::new(address).join(version);
        let is_name = |part| matches!(part, Component::Normal(_));
        assert!(path.components().map(is_name).eq([true; 4]), "{path:?}");
        written += &provider.to_string();
    }
    assert_eq!(lock_file::parse(&written).unwrap(), providers);
});
