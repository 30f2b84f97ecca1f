//! An engine's output: no span ends before it starts, and no complaint is made up.

#![no_main]

use libfuzzer_sys::fuzz_target;
use provisionerd::internals::{
    proto::LogLevel,
    terraform::{
        busy,
        output::{Message, Stderr},
        state_lock::Conflict,
        timings::Timings,
    },
};

fuzz_target!(|text: &str| {
    let (mut stderr, mut timings) = (Stderr::default(), Timings::new("apply"));
    for line in text.lines() {
        for (level, _) in stderr.logs(line) {
            assert!(!matches!(level, LogLevel::Trace | LogLevel::Info));
        }
        if let Some(message) = Message::parse(line) {
            assert!(!message.logs().is_empty());
            timings.note(&message);
        }
    }
    for span in timings.finish() {
        let (start, end) = (span.start.unwrap(), span.end.unwrap());
        assert!((start.seconds, start.nanos) <= (end.seconds, end.nanos));
    }
    assert!(busy::find(text).is_some() || !text.contains(busy::PHRASE) || text.contains('\x1b'));
    let id = Conflict::find(text, "s3").and_then(|conflict| conflict.id);
    assert!(id.is_none_or(|id| text.contains(&id)));
});
