//! The request fields that an older daemon would ignore in silence.
//!
//! A daemon names those that it understands in a response header, and a client sends no others.

use super::messages::request::Type as Request;

/// Of the Session call. Its value is names, separated by commas.
pub const HEADER: &str = "provisionerd-understands";

type IsUsed = fn(&Request) -> bool;

/// Each field that was added after the first release, and whether a request sets it.
const FIELDS: &[(&str, IsUsed)] = &[(
    "PlanRequest.variable_files",
    |request| matches!(request, Request::Plan(it) if !it.variable_files.is_empty()),
)];

/// The header's value for this daemon.
pub fn all() -> String {
    Vec::from_iter(FIELDS.iter().map(|(name, _)| *name)).join(",")
}

pub fn used_by(request: &Request) -> Vec<&'static str> {
    let used = FIELDS.iter().filter(|(_, is_used)| is_used(request));
    used.map(|(name, _)| *name).collect()
}
