//! The variables for given requests.
