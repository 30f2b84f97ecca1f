//! Variable files: reading a person's, and writing the engine's.

pub(super) mod read;
pub(super) mod write;
