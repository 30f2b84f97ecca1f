//! Configuration, native or JSON: it reads the same as Windows saves it, and both readings agree.

#![no_main]

use libfuzzer_sys::fuzz_target;
use provisionerd::internals::template;
use provisionerd_fuzz::{directory, outline};

fuzz_target!(|bytes: &[u8]| {
    let name = match bytes {
        [b'{' | b'[', ..] => "main.tf.json",
        _ => "main.tf",
    };
    let read = |bytes: &[u8]| {
        let dir = directory(&[(name, bytes)]);
        (
            template::parse(dir.path(), template::Dialect::Terraform),
            outline(dir.path()),
        )
    };
    let plain = read(bytes);
    let (parsed, outline) = &plain;
    assert!(parsed.error.is_empty() || parsed.error.starts_with(name));
    for variable in &parsed.template_variables {
        assert!(outline.variables[&variable.name].sensitive || !variable.sensitive);
    }
    if let Ok(text) = str::from_utf8(bytes)
        && !text.contains(['\r', '\u{feff}'])
    {
        let from_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(read(from_windows.as_bytes()), plain);
    }
});
