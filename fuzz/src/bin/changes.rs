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

fn read(bytes: &[u8]) -> Option<Json> {
    Json::read(serde_json::from_slice(bytes).ok()?).ok()
}

fuzz_target!(|bytes: &[u8]| {
    let _ = (Changes::parse(bytes), outputs::read(bytes));
    former_secrets(bytes, |text| text.contains(SECRET));
    let Some(plan) = read(bytes) else {
        return;
    };
    let mut masker = Masker::default();
    masker.add(SECRET);
    for (_, resource) in plan.get("resource_changes").children() {
        for change in attributes::of(resource.get("change"), &masker) {
            assert!(!format!("{change:?}").contains(SECRET));
        }
    }
    let Ok(redacted) = redact::redact(bytes, &mut masker) else {
        return;
    };
    let plan = read(redacted.as_bytes()).expect("a redacted plan is JSON");
    for (_, resource) in plan.get("resource_changes").children() {
        for (_, value) in resource.get("change").get("after").children() {
            assert!(!value.text().is_some_and(|text| text.contains(SECRET)));
        }
    }
});
