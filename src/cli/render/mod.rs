//! What the client subcommands show: results on stdout, everything else on stderr.

mod json;
mod progress;
mod summary;
mod table;
mod timeline;
mod tree;

use std::{
    io::{self, Write},
    time::{Duration, SystemTime},
};

use anstyle::{AnsiColor, Style};
use clap::builder::BoolishValueParser;
use prost_types::Timestamp;
use serde_json::Value;

pub use self::{progress::Progress, summary::Summary, table::Table};
use super::failure::Failure;
use crate::{
    proto::{Log, LogLevel},
    secret::printable,
};

/// Raised only if a member of the JSON output is removed or changes its meaning.
const JSON_VERSION: u32 = 1;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const RED: Style = AnsiColor::Red.on_default();
const GREEN: Style = AnsiColor::Green.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default();

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Output {
    /// Print the result as one JSON object
    #[arg(long, env = "PROVISIONERD_JSON", global = true, value_parser = BoolishValueParser::new())]
    pub json: bool,
}

impl Output {
    /// Prints a result in the form that was asked for.
    pub fn print(
        self,
        json: impl FnOnce() -> Value,
        text: impl FnOnce() -> String,
    ) -> Result<(), Failure> {
        if !self.json {
            return written(anstream::stdout().write_all(text().as_bytes()));
        }
        let mut object = json();
        object["version"] = JSON_VERSION.into();
        print(format!("{object:#}\n").as_bytes())
    }
}

/// Writes bytes to stdout as they are.
pub fn print(bytes: &[u8]) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    written(stdout.write_all(bytes).and_then(|()| stdout.flush()))
}

/// A reader that has left, as `head` does, wanted no more.
fn written(result: io::Result<()>) -> Result<(), Failure> {
    match result {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::failed(format!("cannot write to stdout: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes a styled line to stderr. Losing stderr must not stop a build.
fn say(line: &str) {
    let _ = anstream::stderr().write_all(format!("{line}\n").as_bytes());
}

pub fn note(text: &str) {
    say(&printable(text));
}

pub fn warn(text: &str) {
    say(&format!("{YELLOW}warning:{YELLOW:#} {}", printable(text)));
}

pub fn log(log: &Log) {
    let style = match log.level() {
        LogLevel::Error => RED,
        LogLevel::Warn => YELLOW,
        LogLevel::Info => Style::new(),
        LogLevel::Debug | LogLevel::Trace => DIM,
    };
    say(&format!("{style}{}{style:#}", printable(&log.output)));
}

pub fn warn_of_unrecorded(addresses: &[String]) {
    for address in addresses {
        warn(&format!("{address} may exist outside the state"));
    }
}

/// Someone else's text, made safe and kept to one line.
pub fn cell(text: &str) -> String {
    printable(text).replace('\n', "\\n").replace('\t', " ")
}

pub fn workspace(name: &str, id: &str) -> String {
    if name.is_empty() { id } else { name }.to_owned()
}

fn system_time(time: Option<Timestamp>) -> Option<SystemTime> {
    // The formatter knows the years from 1970 to 9999.
    let time = time.filter(|time| (1..250_000_000_000).contains(&time.seconds));
    time?.try_into().ok()
}

pub fn rfc3339(time: Option<Timestamp>) -> Option<String> {
    system_time(time).map(|time| humantime::format_rfc3339_micros(time).to_string())
}

pub fn age(since: Option<Timestamp>) -> String {
    let elapsed = system_time(since).map(|since| since.elapsed().unwrap_or_default());
    elapsed.map_or_else(String::new, |elapsed| coarse(elapsed.as_secs()))
}

/// A duration in its two largest units.
pub fn coarse(seconds: u64) -> String {
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        3600..86_400 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        _ => format!("{}d{:02}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

fn precise(duration: Duration) -> String {
    match duration.as_millis() {
        millis @ 0..1000 => format!("{millis}ms"),
        1000..60_000 => format!("{:.1}s", duration.as_secs_f64()),
        _ => coarse(duration.as_secs()),
    }
}
