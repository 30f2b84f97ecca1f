//! The reference's table of limits that have no flag.

use std::{fmt::Write, time::Duration};

use bytesize::ByteSize;
use provisionerd::internals::limits;

pub fn table() -> String {
    let mut text = String::from("\n## Limits without a flag\n\n| What | Limit |\n|---|---|\n");
    for &(what, unit, value) in limits::ALL {
        let limit = match unit {
            "time" => humantime::format_duration(Duration::from_secs(value)).to_string(),
            "bytes" if value % 1024 == 0 => ByteSize(value).to_string().replace(".0", ""),
            "bytes" => format!("{value} bytes"),
            _ => value.to_string(),
        };
        writeln!(text, "| {what} | {limit} |").unwrap();
    }
    text
}
