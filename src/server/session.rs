//! The Session service.
