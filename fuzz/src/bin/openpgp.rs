//! OpenPGP keys and signatures: no bytes pass as the signature of a document that nobody signed.

#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use provisionerd::internals::install::Keyring;

static TRUSTED: LazyLock<Keyring> =
    LazyLock::new(|| Keyring::parse(include_bytes!("../../../testdata/engines/key.asc")).unwrap());

const SIGNATURE: &[u8] =
    include_bytes!("../../../testdata/engines/terraform/1.5.7/terraform_1.5.7_SHA256SUMS.sig");

fuzz_target!(|bytes: &[u8]| {
    assert!(!TRUSTED.signed(b"forged", bytes));
    if let Ok(keyring) = Keyring::parse(bytes) {
        assert!(keyring.fingerprints().iter().all(|it| it.len() >= 32));
        assert!(!keyring.signed(b"forged", SIGNATURE));
    }
});
