//! The reference's table of limits that have no flag, with the values of their constants.

use std::{fmt::Write, fs, time::Duration};

use bytesize::ByteSize;

use super::{captures, path};
use crate::support::files_under;

/// Each line has a place in `src/`, a constant in it, its unit (bytes, seconds or none), and what
/// it bounds.
const LIMITS: &str = "
server SMALL_MESSAGE B A health or reflection request
server OPEN_CALLS - Calls at a time on a connection that need no token
server SEATS - Connections of one listener that have made no authorised call
server STREAMS - Calls at a time on one connection
server HANDSHAKE_TIMEOUT s A TLS handshake
server INLINE_LIMIT B A `PlanComplete` whose module files are not sent ahead
address.rs LONGEST_SOCKET_PATH B A unix socket's path, for most clients
tls.rs LONGEST_TOKEN B A token
tls.rs LARGEST_FILE B A file of tokens, keys or certificates
session MAX_AHEAD - Requests that a client sends ahead
session SURELY_ACCEPTED B A result that closing the call confirms
session MAX_SPILL B Output kept on disk for a slow client
build/reporter.rs MAX_LOG B One log message; a longer one is split
process/monitor/pipes.rs MAX_LINE B One line of the engine's output; a longer one is cut
build MAX_CAPTURED B The output of `show` or `graph`
coder_provider LONGEST_ENTRY B One variable of the engine's environment, such as a parameter
build PROBE_DEADLINE s An engine's answer to `version`
template LONGEST_NAME B A name in an archive
template LONGEST_PART B One part of such a name
hcl DEEPEST - Levels of nesting in HCL and JSON that Parse reads
hcl MOST_NODES - Expressions in one file that Parse reads
hcl MOST_HEADINGS B Types and labels of the blocks in one JSON file that Parse reads
hcl LOOP_BUDGET B Data that `for` loops and splats make or read in a template's constants
secret.rs SHORTEST_SECRET B The shortest secret that is masked
install ARCHIVE_LIMIT B An engine's download
install SILENCE_TIMEOUT s Silence during that download
install TOTAL_TIMEOUT s The whole of that download
telemetry/sink.rs BACKLOG B Records that wait for a stuck log
telemetry/sink.rs CRITICAL_BACKLOG B The same, for critical records
daemon CONNECTIONS - Connections to `--metrics-listen`
daemon SCRAPE_TIMEOUT s One scrape
client CONNECT_TIMEOUT s The command line's attempt to connect
client CALL_TIMEOUT s The command line's wait for an admin call
coder MAX_MESSAGE B A message to or from a Coder server
coder LARGEST_FILE B A file that is sent to or from it in pieces
coder SILENCE_LIMIT s Silence of a Coder server before `connect` dials again
cli/connect COMMAND_DEADLINE s `--header-command`
";

pub fn table() -> String {
    let mut text = String::from("\n## Limits without a flag\n\n| What | Limit |\n|---|---|\n");
    for line in LIMITS.trim().lines() {
        let [place, name, unit, what] = Vec::from_iter(line.splitn(4, ' '))[..] else {
            panic!("{line:?} lacks a column");
        };
        let limit = match (unit, value_of(place, name)) {
            ("s", seconds) => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
            ("B", bytes) if bytes % 1024 == 0 => ByteSize(bytes).to_string().replace(".0", ""),
            ("B", bytes) => format!("{bytes} bytes"),
            (_, count) => count.to_string(),
        };
        writeln!(text, "| {what} | {limit} |").unwrap();
    }
    text
}

fn value_of(place: &str, name: &str) -> u64 {
    let place = path("src").join(place);
    let files = files_under(&place).into_iter().chain([place.clone()]);
    let sources: String = files.flat_map(fs::read_to_string).collect();
    match &captures(&format!(r"const {name}: \w+ = ([^;]+);"), &sources)[..] {
        [expression] => evaluate(expression),
        found => panic!("{place:?} defines {name} {} times", found.len()),
    }
}

fn evaluate(expression: &str) -> u64 {
    if let Some((function, argument)) = expression.split_once('(') {
        let unit = match function {
            "Duration::from_secs" => 1,
            "ByteSize::mib" => 1 << 20,
            _ => panic!("cannot evaluate {expression}"),
        };
        unit * evaluate(argument.trim_end_matches(')'))
    } else if let Some((left, right)) = expression.split_once(" << ") {
        evaluate(left) << evaluate(right)
    } else if let Some((left, right)) = expression.split_once(" * ") {
        evaluate(left) * evaluate(right)
    } else {
        expression.replace('_', "").parse().expect(expression)
    }
}
