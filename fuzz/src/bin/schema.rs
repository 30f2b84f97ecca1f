//! A provider's schema: cutting it only drops fields, and a second cut drops no more.

#![no_main]

use libfuzzer_sys::fuzz_target;
use provisionerd::internals::provider_host::{Question, Types};

fuzz_target!(|answer: &[u8]| {
    let types = Types {
        named: ["a".into(), "b".into()].into(),
        declared: [("resource".into(), "a".into())].into(),
    };
    for question in [Question::Schema, Question::Identities] {
        let is_reusable = question.is_reusable(answer);
        let Some(cut) = question.cut(answer, &types) else {
            continue;
        };
        let mut whole = answer.iter();
        assert!(cut.iter().all(|byte| whole.any(|it| it == byte)));
        assert_eq!(question.is_reusable(&cut), is_reusable);
        assert_eq!(question.cut(&cut, &types), Some(cut));
    }
});
