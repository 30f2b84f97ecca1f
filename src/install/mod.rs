//! Finds or fetches an engine.
