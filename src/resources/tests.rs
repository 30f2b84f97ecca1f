//! The rules of conversion, on small plans and states.
