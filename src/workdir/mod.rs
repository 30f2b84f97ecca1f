//! The data directory: its layout, session directories and locks.
//!
//! Several daemons may share one. They coordinate through `flock` alone, which the kernel releases
//! when its holder dies, so nothing here can go stale. `docs/state.md` describes the layout.

mod data_dir;
mod lock;
mod session_dir;

pub use data_dir::DataDir;
pub use lock::{Lock, NamedLock};
pub use session_dir::SessionDir;
