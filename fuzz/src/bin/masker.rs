//! Masking: a secret is found between any two texts, as it is and as JSON quotes it.

#![no_main]

use libfuzzer_sys::fuzz_target;
use provisionerd::internals::secret::Masker;

fuzz_target!(|text: &str| {
    let mut parts = text.splitn(3, '|');
    let [middle, before, after] = [(); 3].map(|()| parts.next().unwrap_or_default());
    // Its ends are in no other text, so they show if any of it does.
    let (secret, mut masker) = (format!("QQQQ{middle}ZZZZ"), Masker::default());
    masker.add(&secret);
    for form in [secret.clone(), serde_json::to_string(&secret).unwrap()] {
        let line = format!("{before} {form} {after}");
        let masked = masker.mask(&line);
        assert_eq!(masker.mask_bytes(line.as_bytes()), masked.as_bytes());
        assert!(
            text.contains(['Q', 'Z']) || !masked.contains(['Q', 'Z']),
            "{masked}"
        );
    }
});
