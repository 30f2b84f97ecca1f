//! A set of bearer tokens.

use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

/// Digests, so that a comparison takes the same time whatever a token's length.
pub struct Tokens(Vec<[u8; 32]>);

impl Tokens {
    pub fn new<'a>(tokens: impl IntoIterator<Item = &'a str>) -> Self {
        let digests = tokens.into_iter().map(|it| Sha256::digest(it).into());
        Self(digests.collect())
    }

    pub fn contain(&self, token: &[u8]) -> bool {
        let digest = Sha256::digest(token);
        let matches = self.0.iter().map(|known| known[..].ct_eq(&digest));
        matches.fold(Choice::from(0), |any, one| any | one).into()
    }
}
