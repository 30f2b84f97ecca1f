//! Draws when each stage of a build ran, with the slowest work inside it.

use std::{
    cmp::Reverse,
    time::{Duration, SystemTime},
};

use super::format::{DIM, RED, cell, precise, system_time};
use crate::proto::{Timing, TimingState};

const BAR_WIDTH: usize = 28;
const WIDEST_LABEL: usize = 40;
const SLOWEST_SHOWN: usize = 5;

pub struct Span<'a> {
    pub timing: &'a Timing,
    start: SystemTime,
    pub duration: Duration,
}

impl Span<'_> {
    pub fn is_stage(&self) -> bool {
        self.command() == Some(&self.timing.stage)
    }

    /// The engine's command, if this is the whole of one. `show` is a part of another's stage.
    fn command(&self) -> Option<&str> {
        self.timing.resource.strip_prefix("coder_stage_")
    }

    fn label(&self) -> String {
        match self.command() {
            Some(command) => command.into(),
            None => format!("{} {}", self.timing.resource, self.timing.action),
        }
    }
}

/// In the order of their starts.
pub fn spans<'a>(timings: &[&'a Timing]) -> Vec<Span<'a>> {
    let span = |&timing: &&'a Timing| {
        let (start, end) = (system_time(timing.start)?, system_time(timing.end)?);
        let duration = end.duration_since(start).unwrap_or_default();
        Some(Span {
            timing,
            start,
            duration,
        })
    };
    let mut spans: Vec<_> = timings.iter().filter_map(span).collect();
    spans.sort_by_key(|span| span.start);
    spans
}

pub fn lines(timings: &[&Timing]) -> Vec<String> {
    let spans = spans(timings);
    let mut rows = Vec::new();
    for stage in spans.iter().filter(|span| span.is_stage()) {
        rows.push((cell(&stage.timing.stage), stage));
        for span in slowest(&spans, &stage.timing.stage) {
            rows.push((format!("  {}", shortened(&cell(&span.label()))), span));
        }
    }
    let starts = rows.iter().map(|(_, span)| span.start);
    let ends = rows.iter().map(|(_, span)| span.start + span.duration);
    let Some((first, last)) = starts.min().zip(ends.max()) else {
        return Vec::new();
    };
    let labels = rows.iter().map(|(label, _)| label.chars().count());
    let width = labels.max().unwrap_or(0);
    let line = |(label, span): &(String, &Span)| {
        let style = match span.timing.state() {
            TimingState::Failed => RED,
            _ if span.is_stage() => anstyle::Style::new(),
            _ => DIM,
        };
        let (time, bar) = (precise(span.duration), bar(span, first, last));
        format!("{style}{label:width$} {time:>7}  {bar}{style:#}")
    };
    rows.iter().map(line).collect()
}

fn slowest<'a>(spans: &'a [Span<'a>], stage: &str) -> Vec<&'a Span<'a>> {
    let inside = |span: &&Span| !span.is_stage() && span.timing.stage == stage;
    let mut slowest: Vec<_> = spans.iter().filter(inside).collect();
    slowest.sort_by_key(|span| Reverse(span.duration));
    slowest.truncate(SLOWEST_SHOWN);
    slowest.sort_by_key(|span| span.start);
    slowest
}

/// Keeps the end, which is where addresses differ.
fn shortened(label: &str) -> String {
    match label.chars().count().checked_sub(WIDEST_LABEL) {
        Some(excess @ 1..) => "…".chars().chain(label.chars().skip(excess + 1)).collect(),
        _ => label.to_owned(),
    }
}

fn bar(span: &Span, first: SystemTime, last: SystemTime) -> String {
    let offset = |time: SystemTime| time.duration_since(first).unwrap_or_default().as_micros();
    let column = |time| (offset(time) * BAR_WIDTH as u128 / offset(last).max(1)) as usize;
    let from = column(span.start).min(BAR_WIDTH - 1);
    let length = column(span.start + span.duration)
        .saturating_sub(from)
        .max(1);
    " ".repeat(from) + &if span.is_stage() { "█" } else { "━" }.repeat(length)
}
