//! Tells the client and the operator what has gone wrong around a command.

use super::{invocation::Finished, reporter::Reporter};
use crate::{
    process::{Notice, Stop},
    telemetry::{CRITICAL, Metrics},
};

const MAX_NAMED_ORPHANS: usize = 20;

pub struct Notices<'a> {
    pub reporter: &'a Reporter,
    pub metrics: &'a Metrics,
}

impl Notices<'_> {
    pub fn announce(&self, step: &str, notice: Notice) {
        match notice {
            Notice::Started(_) | Notice::Stopping(Stop::Cancelled) => {}
            Notice::Stopping(stop) => {
                tracing::warn!(step, cause = %stop, "stopping the engine");
                self.reporter
                    .warn(format!("Stopping terraform {step} because {stop}"));
            }
            Notice::Stuck {
                process,
                frozen,
                stacks,
            } => {
                let fault = if frozen {
                    "is frozen"
                } else {
                    "outlasted the grace period"
                };
                let (provider, pid, stacks) =
                    (&process.name, process.id.pid, self.reporter.mask(&stacks));
                tracing::error!(target: CRITICAL, provider, pid, %stacks, "{step}: a provider {fault}");
                self.reporter.warn(format!(
                    "Provider {process} {fault} and was killed; its stacks are in the daemon's log"
                ));
                if frozen {
                    self.metrics.provider_frozen();
                }
            }
            Notice::Dropped(lines) => {
                self.metrics.logs_dropped(lines);
                self.reporter.warn(format!(
                    "{lines} lines of output were dropped while the daemon was stalled"
                ));
            }
        }
    }

    /// Reports what an operator should know of a command, however its step turns out.
    pub fn report_anomalies(
        &self,
        Finished {
            step,
            outcome,
            output,
            ..
        }: &Finished,
    ) {
        if outcome.forced {
            tracing::error!(target: CRITICAL, pid = outcome.command.pid, stacks = %output.errors, "{step}: the engine hung and was killed");
        } else if outcome.crashed() {
            tracing::error!(target: CRITICAL, stacks = %output.errors, "{step}: the engine crashed");
        }
        if !outcome.orphans.is_empty() {
            let count = outcome.orphans.len();
            let named: Vec<_> = outcome
                .orphans
                .iter()
                .take(MAX_NAMED_ORPHANS)
                .map(ToString::to_string)
                .collect();
            let processes = named.join(", ");
            tracing::warn!(
                step,
                count,
                processes,
                "reaped processes that the engine left running"
            );
            self.reporter.warn(format!(
                "Reaped {count} left running by terraform {step}: {processes}. The daemon's --keep-orphans would spare them"
            ));
            self.metrics.processes_reaped(count);
        }
    }
}
