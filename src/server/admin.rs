//! The Admin service.
