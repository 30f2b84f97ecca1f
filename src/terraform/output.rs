//! Turns the lines that an engine prints into logs and events.

use std::time::SystemTime;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::diagnostic::Diagnostic;
use crate::proto::{LogLevel, TimingState};

/// One line of `-json` output.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Message {
    #[serde(rename = "@level")]
    level: Option<String>,
    #[serde(rename = "@message")]
    text: Option<String>,
    #[serde(rename = "@timestamp")]
    timestamp: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub message_code: String,
    pub diagnostic: Option<Diagnostic>,
    #[serde(deserialize_with = "if_understood")]
    pub hook: Option<Hook>,
    /// Of a `change_summary`.
    #[serde(deserialize_with = "if_understood")]
    pub changes: Option<Changes>,
}

/// Each type of message gives these members a shape of its own: the `hook.action` of an action is
/// an object. One that we have no use for must not cost the message its text.
fn if_understood<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    member: D,
) -> Result<Option<T>, D::Error> {
    Ok(serde_json::from_str(<&RawValue>::deserialize(member)?.get()).ok())
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Hook {
    pub resource: Resource,
    pub action: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Resource {
    pub addr: String,
    pub implied_provider: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Changes {
    pub operation: String,
}

/// The start or end of some work on a resource.
pub struct Activity<'a> {
    pub family: &'static str,
    pub action: &'a str,
    pub resource: &'a Resource,
    pub state: TimingState,
}

impl Message {
    /// `None` for anything but a JSON object with a message.
    pub fn parse(line: &str) -> Option<Self> {
        let message: Self = line
            .trim_start()
            .starts_with('{')
            .then(|| serde_json::from_str(line).ok())??;
        (message.text.is_some() || message.diagnostic.is_some()).then_some(message)
    }

    /// What to log for it: the message, then its diagnostic as the engine would print it.
    pub fn logs(&self) -> Vec<(LogLevel, String)> {
        let name = self.level.as_deref().unwrap_or("info");
        let mut logs = Vec::new();
        let level = level_named(name).unwrap_or_else(|| {
            logs.push((
                LogLevel::Warn,
                format!("the next line has the unknown log level {name:?}"),
            ));
            LogLevel::Info
        });
        logs.extend(self.text.clone().map(|text| (level, text)));
        if let Some(diagnostic) = &self.diagnostic {
            let level = level_named(&diagnostic.severity).unwrap_or(LogLevel::Info);
            logs.extend(diagnostic.lines().into_iter().map(|line| (level, line)));
        }
        logs
    }

    /// When it happened, if the engine says so to the microsecond. Init says whole seconds.
    pub fn time(&self) -> Option<SystemTime> {
        let (_, fraction) = self.timestamp.split_once('.')?;
        let precise = fraction.bytes().take_while(u8::is_ascii_digit).count() == 6;
        let time: prost_types::Timestamp = precise.then(|| self.timestamp.parse().ok())??;
        time.try_into().ok()
    }

    pub fn activity(&self) -> Option<Activity<'_>> {
        let (family, state) = match self.kind.as_str() {
            "apply_start" => ("apply", TimingState::Started),
            "apply_complete" => ("apply", TimingState::Completed),
            "apply_errored" => ("apply", TimingState::Failed),
            "provision_start" => ("provision", TimingState::Started),
            "provision_complete" => ("provision", TimingState::Completed),
            "provision_errored" => ("provision", TimingState::Failed),
            "refresh_start" => ("state refresh", TimingState::Started),
            "refresh_complete" => ("state refresh", TimingState::Completed),
            _ => return None,
        };
        let Hook { resource, action } = self.hook.as_ref()?;
        let action = if action.is_empty() { family } else { action };
        Some(Activity {
            family,
            action,
            resource,
            state,
        })
    }
}

/// Reads stderr, which carries the engine's own log as well as its errors.
#[derive(Debug, Default)]
pub struct Stderr {
    /// The level of the previous line if that belongs to a log entry, which indented lines continue.
    entry: Option<LogLevel>,
    /// The entry ended its first line with a colon, and what it introduces need not be indented.
    introduces: bool,
}

impl Stderr {
    /// What to log for a line.
    pub fn logs(&mut self, line: &str) -> Vec<(LogLevel, String)> {
        let alarming = ["Error", "╷", "!!!", "panic", "fatal", "SIG"]
            .iter()
            .any(|start| line.starts_with(start));
        if let Some(level) = level_prefix(line) {
            (self.entry, self.introduces) = (Some(level), line.ends_with(':'));
        } else if !line.starts_with([' ', '\t']) && (alarming || !self.introduces) {
            self.entry = None;
        }
        // These are nearly all of a trace log, and not worth parsing.
        if self.entry == Some(LogLevel::Trace) || line.starts_with(r#"{"@level":"trace""#) {
            return Vec::new();
        }
        let logs = match Message::parse(line) {
            Some(message) => message.logs(),
            None => vec![(self.entry.unwrap_or(LogLevel::Error), line.to_owned())],
        };
        let demoted = logs.into_iter().filter_map(|(level, text)| match level {
            LogLevel::Trace => None,
            LogLevel::Info => Some((LogLevel::Debug, text)),
            _ => Some((level, text)),
        });
        demoted.collect()
    }
}

/// The level in `[DEBUG] text`, with or without a date and time before it.
fn level_prefix(line: &str) -> Option<LogLevel> {
    let (before, rest) = line.split_once('[')?;
    let is_time = before
        .chars()
        .all(|c| c.is_ascii_digit() || "-+:./TZ ".contains(c));
    level_named(rest.split_once(']').filter(|_| is_time)?.0)
}

fn level_named(name: &str) -> Option<LogLevel> {
    match name.to_ascii_uppercase().as_str() {
        "WARNING" => Some(LogLevel::Warn),
        name => LogLevel::from_str_name(name),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::*;

    #[test]
    fn stderr_is_the_engines_log_or_else_an_error() {
        let mut stderr = Stderr::default();
        let mut level = |line| stderr.logs(line).pop().map(|(level, _)| level);
        assert_eq!(level("2026-01-02T03:04:05.678+0100 [TRACE] graph:"), None);
        assert_eq!(level("root"), None);
        assert_eq!(level("  continued"), None);
        assert_eq!(level("panic: oh [debug]"), Some(LogLevel::Error));
        assert_eq!(level("  main.go:1"), Some(LogLevel::Error));
        assert_eq!(level("[INFO] starting"), Some(LogLevel::Debug));
        assert_eq!(
            level(r#"{"@level":"WARNING","@message":"m"}"#),
            Some(LogLevel::Warn)
        );
        assert_eq!(level(r#"{"@message":"m","@level":"trace"}"#), None);
    }

    #[test]
    fn an_unknown_level_is_named_and_counts_as_info() {
        let logs = Message::parse(r#"{"@level":"loud","@message":"m"}"#)
            .unwrap()
            .logs();
        assert!(logs[0].0 == LogLevel::Warn && logs[0].1.contains("loud"));
        assert_eq!(logs[1], (LogLevel::Info, "m".into()));
    }

    #[test]
    fn only_a_precise_timestamp_counts() {
        let time = |stamp| {
            Message::parse(&format!(r#"{{"@message":"","@timestamp":"{stamp}"}}"#))
                .unwrap()
                .time()
        };
        assert_eq!(
            time("1970-01-01T01:00:00.000002+01:00"),
            Some(SystemTime::UNIX_EPOCH + std::time::Duration::from_micros(2))
        );
        assert_eq!(time("2026-01-01T00:00:00Z"), None);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(2), cases: 2000, ..Config::default() })]

        #[test]
        fn any_text_is_logged_unless_it_is_a_trace(line in r#"[ -~é│\x1b]{0,40}"#) {
            let logs = Stderr::default().logs(&line);
            prop_assert!(logs.len() == 1 || level_prefix(&line) == Some(LogLevel::Trace));
        }

        #[test]
        fn any_message_gives_logs(stamp in "[0-9T:.+Z-]{0,34}", start in any::<u64>(), code in "[a\\n\\r]{0,6}") {
            let line = serde_json::json!({"@message": "m", "@timestamp": stamp, "diagnostic": {
                "range": {"filename": "f", "start": {"line": start}},
                "snippet": {"code": code, "start_line": start},
            }});
            let message = Message::parse(&line.to_string()).unwrap();
            prop_assert!(message.logs().len() >= 4);
            prop_assert!(message.time().is_none() || stamp.contains('.'));
        }
    }
}
