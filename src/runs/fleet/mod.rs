//! A fleet's copy of the runs, in its database.
//!
//! A run is written to its directory first, and uploaded from there. The directory goes once the
//! database has the run's end. When a replica is lost, another makes a directory from the copy.

mod row;
mod table;
mod takeover;
mod upload;

pub use table::RunTable;
pub use upload::Upload;
