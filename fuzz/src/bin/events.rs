//! A run's files of events: whatever they hold, a reader ends, and its numbers only grow.

#![no_main]

use libfuzzer_sys::fuzz_target;
use provisionerd::internals::{
    events::{Cursor, StoredEvents},
    segments::Segments,
    telemetry::Metrics,
};

fuzz_target!(|bytes: &[u8]| {
    let names = ["1.output", "3.reply", "4.output", "9.result"];
    let files = Vec::from_iter(names.into_iter().zip(bytes.split(|byte| *byte == b'|')));
    let dir = provisionerd_fuzz::directory(&files);
    let events = StoredEvents(Segments(dir.path().into()));
    let _ = (events.0.last(), events.last_reply(), events.last_result(5));
    let (mut cursor, mut last) = (Cursor::new(0, Metrics::default()), 0);
    while let Ok(Some(event)) = cursor.read(|after| events.0.after(after)) {
        assert!(event.sequence() > last);
        last = event.sequence();
    }
});
