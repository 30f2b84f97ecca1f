//! Keeps a session's commands from all but their own files, and their files from misleading the daemon.
//!
//! A [`Sandbox`] is the operator's policy, and a [`Reach`] what that comes to for one session. The
//! monitor stays outside, and has the kernel confine each process that it starts. Whenever none of a
//! session's processes is left, [`links`] makes its folders safe for the daemon to work in.

pub mod links;

mod guard;
mod kernel;
mod places;
mod policy;
mod reach;
mod system_calls;

pub use guard::Guard;
pub use policy::{Sandbox, Settings};
pub use reach::Reach;
