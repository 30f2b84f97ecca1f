//! Addresses: any key can be written and found again, and a label is an address without keys.

#![no_main]

use libfuzzer_sys::fuzz_target;
use provisionerd::internals::terraform::address::{Address, Key};

fuzz_target!(|text: &str| {
    let mut module = "module.m".to_owned();
    Key::Name(text.to_owned()).append_to(&mut module);
    let written = format!("{module}.a.b[0]");
    let read = Address::parse(&written).unwrap();
    assert_eq!((read.module_path(), read.key), (&*module, Some("0")));

    if let Some(address) = Address::parse(text) {
        assert!(text.starts_with(address.module_path()));
        let label = address.label();
        let block = Address::parse(&label).unwrap();
        assert_eq!((block.mode, block.name), (address.mode, address.name));
        assert_eq!((block.key, &block.label()), (None, &label));
    }
});
