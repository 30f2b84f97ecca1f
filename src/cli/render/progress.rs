//! Shows a running build: a live line per resource on a terminal, plain lines elsewhere.

use std::{
    collections::{HashMap, HashSet},
    io::{self, IsTerminal},
    time::Instant,
};

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::{
    format::{DIM, GREEN, RED, cell, precise},
    output,
};
use crate::proto::{Log, LogLevel, ResourceProgress, Stage, TimingState};

/// Resources beyond these get no live line, only the one that says how they ended.
const MOST_LINES: usize = 16;

pub struct Progress {
    verbose: bool,
    live: Option<Live>,
}

impl Progress {
    pub fn new(verbose: bool) -> Self {
        let terminal = io::stderr().is_terminal() && !ProgressDrawTarget::stderr().is_hidden();
        Self {
            verbose,
            live: (terminal && !verbose).then(Live::new),
        }
    }

    pub fn log(&mut self, log: &Log) {
        match &mut self.live {
            _ if log.level() < LogLevel::Info && !self.verbose => {}
            Some(live) => live.log(log),
            None => output::log(log),
        }
    }

    /// Moves the spinners and clocks on.
    pub fn tick(&self) {
        if let Some(live) = &self.live {
            let lines = live.running.values().filter_map(|(_, line)| line.as_ref());
            lines.chain([&live.status]).for_each(ProgressBar::tick);
        }
    }
}

struct Live {
    screen: MultiProgress,
    /// The stage, and its latest message.
    status: ProgressBar,
    running: HashMap<String, (Instant, Option<ProgressBar>)>,
    notices: HashSet<String>,
}

impl Live {
    fn new() -> Self {
        let screen = MultiProgress::new();
        let status = screen.add(spinner(
            "{spinner:.cyan} {prefix:.bold} {elapsed:.dim} {wide_msg:.dim}",
        ));
        status.set_prefix("starting");
        Self {
            screen,
            status,
            running: HashMap::new(),
            notices: HashSet::new(),
        }
    }

    fn log(&mut self, log: &Log) {
        if log.stage() != Stage::Unspecified {
            let stage = log.stage().as_str_name().trim_start_matches("STAGE_");
            self.status.set_prefix(stage.to_lowercase());
        }
        if let Some(progress) = &log.progress {
            self.resource(progress, log.stage() == Stage::Apply);
        } else if self.deserves_a_line(log) {
            self.screen.suspend(|| output::log(log));
        } else {
            self.status.set_message(cell(&log.output));
        }
    }

    fn deserves_a_line(&mut self, log: &Log) -> bool {
        match log.stage() {
            // Plan and apply begin with the same notices.
            Stage::Unspecified => self.notices.insert(log.output.clone()),
            _ if log.level() > LogLevel::Info => true,
            // `ADDRESS: (local-exec): ...` is what a provisioner prints.
            _ => log.output.contains("-exec): "),
        }
    }

    fn resource(&mut self, progress: &ResourceProgress, lasting: bool) {
        let (address, action) = (cell(&progress.address), cell(&progress.action));
        let (style, mark, failed) = match progress.state() {
            TimingState::Started => return self.start(address, &action),
            TimingState::Completed => (GREEN, "✓", ""),
            TimingState::Failed => (RED, "✗", " failed"),
        };
        let (started, line) = self
            .running
            .remove(&address)
            .unwrap_or((Instant::now(), None));
        if let Some(line) = line {
            self.screen.remove(&line);
        }
        if lasting || !failed.is_empty() {
            let time = precise(started.elapsed());
            let line =
                format!("{style}{mark}{style:#} {address} {DIM}{action}{failed} {time}{DIM:#}");
            self.screen.suspend(|| output::say(&line));
        }
    }

    fn start(&mut self, address: String, action: &str) {
        self.status.set_message("");
        if self.running.contains_key(&address) {
            return;
        }
        let mut line = None;
        if self.running.len() < MOST_LINES {
            let new = spinner("{spinner:.cyan} {prefix} {msg:.dim} {elapsed:.dim}")
                .with_prefix(address.clone())
                .with_message(action.to_owned());
            line = Some(self.screen.insert_before(&self.status, new));
        }
        self.running.insert(address, (Instant::now(), line));
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.running.clear();
        self.status.finish_and_clear();
    }
}

fn spinner(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    ProgressBar::hidden().with_style(style)
}
