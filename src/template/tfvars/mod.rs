//! Values of variables: a person's files of them, the engine's, and which are secret.

pub(super) mod read;
pub(super) mod secrets;
pub(super) mod write;
