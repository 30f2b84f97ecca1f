//! The request fields that an older daemon would ignore in silence.
//!
//! A daemon names those that it understands in a response header, and a client sends no others.

use super::messages::request::Type as Request;

/// Of the Session and ListSessions calls. Its value is names, separated by commas.
pub const HEADER: &str = "provisionerd-understands";

type IsUsed = fn(&Request) -> bool;

/// Lists each field that was added after the first release, and whether a request sets it.
macro_rules! fields {
    ($($member:ident $message:ident { $($field:ident),* })*) => {
        &[$($((concat!(stringify!($message), ".", stringify!($field)), |request| {
            matches!(request, Request::$member(it) if is_set(&it.$field))
        }),)*)*]
    };
}

const FIELDS: &[(&str, IsUsed)] = fields! {
    Config Config { root_directory, env, backend_config, terraform_workspace, run_id }
    Attach AttachRequest { run_id }
    Plan PlanRequest {
        variable_files, refresh_only, targets, replace, skip_refresh, parallelism, speculative, save, describe
    }
    Apply ApplyRequest { saved_plan, variable_values }
};

fn is_set<T: Default + PartialEq>(field: &T) -> bool {
    *field != T::default()
}

/// A response with this daemon's header.
pub fn announced<T>(message: T) -> tonic::Response<T> {
    let names = Vec::from_iter(FIELDS.iter().map(|(name, _)| *name)).join(",");
    let names = names.parse().expect("field names are ASCII");
    let mut response = tonic::Response::new(message);
    response.metadata_mut().insert(HEADER, names);
    response
}

pub fn used_by(request: &Request) -> Vec<&'static str> {
    let used = FIELDS.iter().filter(|(_, is_used)| is_used(request));
    used.map(|(name, _)| *name).collect()
}
