//! A saved plan's blob: what is read is written and read back the same.

#![no_main]

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use libfuzzer_sys::fuzz_target;
use provisionerd::internals::saved_plan::SavedPlan;

const LIMIT: u64 = 1 << 20;

fuzz_target!(|content: &[u8]| {
    let head = b"provisionerd saved plan 1\n".to_vec();
    // Hardly any input would get past gzip's checksum by itself.
    let mut packed = GzEncoder::new(head, Compression::none());
    packed.write_all(content).unwrap();
    for blob in [content, &packed.finish().unwrap()] {
        if let Ok(plan) = SavedPlan::from_blob(blob, LIMIT) {
            let written = plan.to_blob().unwrap();
            let read = SavedPlan::from_blob(&written, LIMIT).unwrap();
            assert_eq!(read.to_blob().unwrap(), written);
        }
    }
});
