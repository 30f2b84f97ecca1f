//! Passes a command's output on to the client, and keeps what the step needs of it.

use super::reporter::Reporter;
use crate::{
    process::Stream,
    proto::{Log, LogLevel, ResourceProgress, Stage, Timing, TimingState},
    terraform::{
        busy,
        layout::REQUEST_VALUES,
        output::{Message, Stderr},
        timings::Timings,
    },
};

const MAX_ERRORS: usize = 256 << 10;
const MAX_HEADLINES: usize = 3;
const MAX_HEADLINE: usize = 300;
/// How much is shown of a line that the monitor had to cut.
const SHOWN_OF_CUT_LINE: usize = 32 << 10;

/// What is kept of a command's output. The texts are masked.
#[derive(Debug, Default)]
pub struct Output {
    pub captured: Vec<u8>,
    /// The end of its error output, from both streams.
    pub errors: String,
    /// The first few errors, a line each.
    pub headlines: Vec<String>,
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
    awaits_detail: bool,
}

impl<'a> Collector<'a> {
    pub fn new(reporter: &'a Reporter, step: &'static str, stage: Option<Stage>) -> Self {
        Self {
            reporter,
            stage,
            stderr: Stderr::default(),
            timings: Timings::new(step),
            output: Output::default(),
            awaits_detail: false,
        }
    }

    pub fn capture(&mut self, bytes: &[u8]) -> usize {
        self.output.captured.extend_from_slice(bytes);
        self.output.captured.len()
    }

    pub fn line(&mut self, stream: Stream, bytes: &[u8], cut: bool) {
        let text = String::from_utf8_lossy(bytes);
        let mut text = text.trim_end_matches('\r');
        let shortened;
        if cut {
            let masked = self.reporter.mask(text);
            shortened = format!(
                "{} [cut: the line is over 4 MiB long]",
                &masked[..masked.floor_char_boundary(SHOWN_OF_CUT_LINE)]
            );
            text = &shortened;
        }
        if text.trim().is_empty() {
            return;
        }
        let (logs, mut progress) = match stream {
            Stream::Stderr => (self.stderr.logs(text), None),
            Stream::Stdout => match Message::parse(text) {
                Some(message) => self.message(message),
                None => (vec![(LogLevel::Info, text.to_owned())], None),
            },
        };
        for (level, text) in logs {
            self.keep(level, &text);
            if let Some(stage) = self.stage {
                self.reporter.log(Log {
                    stage: stage.into(),
                    progress: progress.take(),
                    ..Log::new(level, text)
                });
            }
        }
    }

    pub fn finish(self) -> (Output, Vec<Timing>) {
        let mut timings = self.timings.finish();
        for timing in &mut timings {
            timing.resource = self.reporter.mask(&timing.resource).into_owned();
        }
        (self.output, timings)
    }

    fn message(
        &mut self,
        mut message: Message,
    ) -> (Vec<(LogLevel, String)>, Option<ResourceProgress>) {
        self.timings.note(&message);
        if let Some(diagnostic) = &mut message.diagnostic {
            diagnostic.hide_source_of(REQUEST_VALUES);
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

    /// A headline is an error's summary and the first line of its detail.
    fn note_headline(&mut self, line: &str) {
        let line = line.strip_prefix("│ ").unwrap_or(line);
        let line = &line[..line.floor_char_boundary(MAX_HEADLINE)];
        let headlines = &mut self.output.headlines;
        let quotes_source =
            line.is_empty() || line.starts_with([' ', '│']) || line.starts_with("on ");
        if let Some(summary) = line.strip_prefix("Error: ") {
            self.awaits_detail = headlines.len() < MAX_HEADLINES
                && !headlines.iter().any(|known| known.starts_with(summary));
            if self.awaits_detail {
                headlines.push(summary.to_owned());
            }
        } else if self.awaits_detail
            && !quotes_source
            && let Some(headline) = headlines.last_mut()
        {
            self.awaits_detail = false;
            headline.extend([": ", line]);
        }
    }

    fn keep(&mut self, level: LogLevel, text: &str) {
        self.output.has_overrides |=
            level != LogLevel::Debug && text.contains("development overrides are in effect");
        if level != LogLevel::Error && !(level == LogLevel::Info && text.contains(busy::PHRASE)) {
            return;
        }
        let text = self.reporter.mask(text);
        self.note_headline(&text);
        let errors = &mut self.output.errors;
        errors.extend([&*text, "\n"]);
        if errors.len() > 2 * MAX_ERRORS {
            errors.drain(..errors.floor_char_boundary(errors.len() - MAX_ERRORS));
        }
    }
}
