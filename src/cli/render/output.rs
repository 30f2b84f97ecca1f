//! Writes to stdout and stderr.

use std::io::{self, IsTerminal, Write};

use anstyle::Style;
use clap::builder::BoolishValueParser;
use serde::Serialize;

use super::format::{DIM, RED, YELLOW};
use crate::{
    cli::failure::Failure,
    proto::{Log, LogLevel},
    secret::printable,
};

/// Raised only if a member of the JSON output is removed or changes its meaning.
const JSON_VERSION: u32 = 1;

#[derive(Serialize)]
struct Versioned<T> {
    #[serde(flatten)]
    members: T,
    version: u32,
}

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Output {
    /// Print the result as one JSON object
    #[arg(long, env = "PROVISIONERD_JSON", global = true, value_parser = BoolishValueParser::new())]
    pub json: bool,
}

impl Output {
    /// Prints a result in the form that was asked for.
    pub fn print<T: Serialize>(
        self,
        json: impl FnOnce() -> T,
        text: impl FnOnce() -> String,
    ) -> Result<(), Failure> {
        if !self.json {
            return written(anstream::stdout().write_all(text().as_bytes()));
        }
        let (members, version) = (json(), JSON_VERSION);
        let object = serde_json::to_string_pretty(&Versioned { members, version });
        print((object.map_err(Failure::failed)? + "\n").as_bytes())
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
pub fn say(line: &str) {
    let _ = anstream::stderr().write_all(format!("{line}\n").as_bytes());
}

pub fn note(text: &str) {
    say(&printable(text));
}

pub fn warn(text: &str) {
    say(&format!("{YELLOW}warning:{YELLOW:#} {}", printable(text)));
}

/// The answer of the person at the terminal. `None` if nobody is there to ask.
pub fn confirm(question: &str) -> Option<bool> {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return None;
    }
    let _ = write!(io::stderr(), "{question} [y/N] ");
    let answer = io::stdin().lines().next().and_then(Result::ok);
    Some(answer.is_some_and(|it| ["y", "yes"].contains(&&*it.trim().to_lowercase())))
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
