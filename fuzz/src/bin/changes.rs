//! A plan's changes, and its redaction: a secret that is known shows in no value.

#![no_main]

use libfuzzer_sys::fuzz_target;
use provisionerd::internals::{
    secret::Masker,
    terraform::{
        json::Json,
        outputs,
        plan::{attributes, changes::Changes, former_secrets, redact},
    },
};

const SECRET: &str = "hunter-two";

fuzz_target!(|bytes: &[u8]| {
    let _ = (Changes::parse(bytes), outputs::read(bytes));
    former_secrets(bytes, |text| text.contains(SECRET));
    let Ok(raw) = serde_json::from_slice(bytes) else {
        return;
    };
    let (mut plan, mut masker) = (Json::read(raw), Masker::default());
    masker.add(SECRET);
    for (_, resource) in plan.get("resource_changes").children() {
        for change in attributes::of(resource.get("change"), &masker) {
            assert!(!format!("{change:?}").contains(SECRET));
        }
    }
    redact::redact(&mut plan, &mut masker);
    for (_, resource) in plan.get("resource_changes").children() {
        for (_, value) in resource.get("change").get("after").children() {
            assert!(!value.text().is_some_and(|text| text.contains(SECRET)));
        }
    }
});
