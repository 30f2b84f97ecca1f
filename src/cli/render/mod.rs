//! What the client subcommands show: results on stdout, everything else on stderr.

mod changes;
mod diff;
mod format;
mod json;
mod output;
mod outputs;
mod progress;
mod run;
mod summary;
mod table;
mod timeline;
mod tree;

pub(super) use self::{
    format::{age, cell, coarse, rfc3339, workspace},
    json::{each, members},
    output::{Output, confirm, log, note, print, warn, warn_of_unrecorded},
    outputs::{Outputs, output_value},
    progress::Progress,
    run::{run_json, run_table, run_text},
    summary::Summary,
    table::Table,
};
