//! Pairs an engine's events into spans of time.

use std::{collections::BTreeMap, time::SystemTime};

use super::output::Message;
use crate::proto::{Timing, TimingState};

/// The spans of one command.
#[derive(Debug)]
pub struct Timings {
    stage: &'static str,
    /// By family, action, address and provider.
    resources: BTreeMap<[String; 4], Span>,
    phase: Option<(&'static str, SystemTime)>,
    phases: Vec<Timing>,
}

#[derive(Debug, Default)]
struct Span {
    start: Option<SystemTime>,
    end: Option<(SystemTime, TimingState)>,
}

impl Timings {
    pub fn new(stage: &'static str) -> Self {
        Self {
            stage,
            resources: BTreeMap::new(),
            phase: None,
            phases: Vec::new(),
        }
    }

    pub fn note(&mut self, message: &Message) {
        let time = || message.time().unwrap_or_else(SystemTime::now);
        if let Some(activity) = message.activity() {
            let key = [
                activity.family,
                activity.action,
                &activity.resource.addr,
                &activity.resource.implied_provider,
            ];
            let span = self.resources.entry(key.map(str::to_owned)).or_default();
            match activity.state {
                TimingState::Started => span.start = Some(time()),
                state => span.end = Some((time(), state)),
            }
        } else if message.kind == "init_output" {
            self.note_init(&message.message_code, time());
        }
    }

    /// The spans that have both ends.
    pub fn finish(self) -> Vec<Timing> {
        let mut timings = self.phases;
        for ([_, action, resource, source], span) in self.resources {
            if let Some((start, (end, state))) = span.start.zip(span.end) {
                timings.push(Timing {
                    action,
                    source,
                    resource,
                    ..timing(self.stage, start, end, state)
                });
            }
        }
        timings
    }

    fn note_init(&mut self, code: &str, time: SystemTime) {
        let next = match code {
            "initializing_backend_message" | "initializing_state_store_message" => Some("backend"),
            "initializing_modules_message" | "upgrading_modules_message" => Some("modules"),
            "initializing_provider_plugin_message"
            | "initializing_provider_plugin_from_config_message" => Some("provider plugins"),
            "initializing_provider_plugin_from_state_message"
            | "output_init_success_message"
            | "output_init_success_cloud_message" => None,
            _ => return,
        };
        if next == self.phase.map(|(name, _)| name) {
            return;
        }
        if let Some((name, start)) =
            std::mem::replace(&mut self.phase, next.map(|name| (name, time)))
        {
            let span = timing(self.stage, start, time, TimingState::Completed);
            self.phases.push(Timing {
                action: "load".into(),
                resource: name.into(),
                ..span
            });
        }
    }
}

/// The span of a whole step that ends now.
pub fn of_step(stage: &str, step: &str, start: SystemTime, succeeded: bool) -> Timing {
    let state = if succeeded {
        TimingState::Completed
    } else {
        TimingState::Failed
    };
    Timing {
        action: "terraform".into(),
        source: "coder".into(),
        resource: format!("coder_stage_{step}"),
        ..timing(stage, start, SystemTime::now(), state)
    }
}

/// Orders spans by their start.
pub fn sort(timings: &mut [Timing]) {
    timings.sort_by_key(|timing| timing.start.map(|start| (start.seconds, start.nanos)));
}

fn timing(stage: &str, start: SystemTime, end: SystemTime, state: TimingState) -> Timing {
    let in_microseconds = |time: SystemTime| {
        let mut stamp = prost_types::Timestamp::from(time);
        stamp.nanos -= stamp.nanos % 1000;
        Some(stamp)
    };
    Timing {
        start: in_microseconds(start.min(end)),
        end: in_microseconds(end),
        stage: stage.into(),
        state: state.into(),
        ..Timing::default()
    }
}
