//! Runs a command so that it cannot hang on its output and nothing of it is left afterwards.
//!
//! Each command gets a *monitor*: this binary, re-executed in a process session of its own. The
//! monitor starts the command, reads its pipes, stops it in stages and kills what it leaves. The
//! daemon holds the other end, a [`Supervised`].

pub mod cgroup;
pub mod monitor;
pub mod stacks;
pub mod sweep;
pub mod tree;

mod allowance;
mod handle;
mod job;
mod line;
mod monitors;
mod reaper;
mod supervised;
mod transcript;
mod wire;

pub use allowance::Allowance;
pub use handle::Handle;
pub use job::{Exit, Job, Notice, Outcome, Stop, Stream};
pub use line::Line;
pub use monitors::{Monitor, may_be_supervised};
pub use reaper::adopt_orphans;
pub use supervised::{Event, Supervised};
pub use transcript::Transcript;
pub use wire::MARK_VARIABLE;
