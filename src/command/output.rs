//! Passes a command's output on to the client, and keeps what the step needs of it.

use std::sync::LazyLock;

use bytes::Bytes;
use memchr::memmem::Finder;

use super::{headlines::Headlines, reporter::Reporter};
use crate::{
    limits,
    process::{Line, Stream},
    proto::{Diagnostic, Log, LogLevel, ResourceProgress, Stage, Timing, TimingState},
    terraform::{
        busy, diagnostic,
        layout::REQUEST_VALUES,
        output::{Message, Stderr},
        timings::Timings,
    },
};

const MAX_ERRORS: usize = 256 << 10;
/// How much is shown of a line that the monitor had to cut.
const SHOWN_OF_CUT_LINE: usize = 32 << 10;

static OVERRIDES: LazyLock<Finder> =
    LazyLock::new(|| Finder::new("development overrides are in effect"));

/// What is kept of a command's output. The texts are masked.
#[derive(Debug, Default)]
pub struct Output {
    pub captured: Bytes,
    /// The end of its error output, from both streams.
    pub errors: String,
    /// The first few errors, a line each.
    pub headlines: Vec<String>,
    pub diagnostics: Vec<Diagnostic>,
    /// Whether the CLI configuration replaces a provider with a local build.
    pub has_overrides: bool,
}

pub struct Collector<'a> {
    reporter: &'a Reporter,
    /// `None` if the client is not to see the output.
    stage: Option<Stage>,
    stderr: Stderr,
    timings: Timings,
    output: Output,
    headlines: Headlines,
}

impl<'a> Collector<'a> {
    pub fn new(reporter: &'a Reporter, step: &'static str, stage: Option<Stage>) -> Self {
        Self {
            reporter,
            stage,
            stderr: Stderr::default(),
            timings: Timings::new(step),
            output: Output::default(),
            headlines: Headlines::default(),
        }
    }

    pub fn line(&mut self, line: &Line) {
        let logs = self.take(line);
        let number = (self.stage == Some(Stage::Apply)).then_some(line.number);
        self.reporter.relay(logs, number);
    }

    /// Keeps what is needed of a line, and returns what the client is to see of it.
    pub fn take(&mut self, line: &Line) -> Vec<Log> {
        let (stream, text) = (line.stream, String::from_utf8_lossy(&line.text));
        let mut text = text.trim_end_matches('\r');
        let shortened;
        if line.cut {
            let masked = self.reporter.mask(text);
            shortened = format!(
                "{} [cut: the line is over 4 MiB long]",
                &masked[..masked.floor_char_boundary(SHOWN_OF_CUT_LINE)]
            );
            text = &shortened;
        }
        if text.trim().is_empty() {
            return Vec::new();
        }
        let (logs, mut progress) = match stream {
            Stream::Stderr => (self.stderr.logs(text), None),
            Stream::Stdout => match Message::parse(text) {
                Some(message) => self.message(message),
                None => (vec![(LogLevel::Info, text.to_owned())], None),
            },
        };
        let mut shown = Vec::new();
        for (level, text) in logs {
            self.keep(stream, level, &text);
            shown.extend(self.stage.map(|stage| Log {
                stage: stage.into(),
                progress: progress.take(),
                ..Log::new(level, text)
            }));
        }
        shown
    }

    pub fn finish(mut self, captured: Bytes) -> (Output, Vec<Timing>) {
        self.output.captured = captured;
        if self.output.diagnostics.is_empty() {
            for error in diagnostic::errors_in(&self.output.errors) {
                self.keep_diagnostic(error);
            }
        }
        // A secret that the engine wrapped is whole only now.
        let headlines = self.headlines.iter().map(|text| self.reporter.mask(text));
        self.output.headlines = headlines.map(String::from).collect();
        let mut timings = self.timings.finish();
        for timing in &mut timings {
            timing.resource = self.reporter.mask(&timing.resource).into_owned();
        }
        (self.output, timings)
    }

    fn keep_diagnostic(&mut self, mut diagnostic: Diagnostic) {
        let kept = &mut self.output.diagnostics;
        // Warnings must not crowd out the errors.
        if kept
            .iter()
            .filter(|it| it.severity == diagnostic.severity)
            .count()
            < limits::DIAGNOSTICS
        {
            let Diagnostic {
                summary,
                detail,
                address,
                file,
                ..
            } = &mut diagnostic;
            for text in [summary, detail, address, file] {
                let masked = self.reporter.mask(text);
                *text = masked[..masked.floor_char_boundary(limits::DIAGNOSTIC_TEXT)]
                    .replace('\0', "\u{fffd}");
            }
            kept.push(diagnostic);
        }
    }

    fn message(
        &mut self,
        mut message: Message,
    ) -> (Vec<(LogLevel, String)>, Option<ResourceProgress>) {
        self.timings.note(&message);
        if let Some(diagnostic) = &mut message.diagnostic {
            diagnostic.hide_source_of(REQUEST_VALUES);
            self.keep_diagnostic(diagnostic.to_proto());
        }
        let activity = message.activity().filter(|it| it.family != "provision");
        let progress = activity.map(|activity| ResourceProgress {
            address: activity.resource.addr.clone(),
            action: activity.action.into(),
            state: activity.state.into(),
        });
        if let Some(progress) = &progress {
            let in_flight = &mut self.reporter.status().in_flight;
            match progress.state() {
                TimingState::Started => in_flight.insert(progress.address.clone()),
                _ => in_flight.remove(&progress.address),
            };
        }
        (message.logs(), progress)
    }

    fn keep(&mut self, stream: Stream, level: LogLevel, text: &str) {
        self.output.has_overrides |=
            level != LogLevel::Debug && OVERRIDES.find(text.as_bytes()).is_some();
        if level != LogLevel::Error && !(level == LogLevel::Info && text.contains(busy::PHRASE)) {
            return;
        }
        let text = self.reporter.mask(text);
        self.headlines.note(stream, &text);
        let errors = &mut self.output.errors;
        errors.extend([&*text, "\n"]);
        if errors.len() > 2 * MAX_ERRORS {
            errors.drain(..errors.floor_char_boundary(errors.len() - MAX_ERRORS));
        }
    }
}
