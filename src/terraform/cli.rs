//! An engine's command lines.

use std::{path::Path, time::Duration};

use super::{features::Feature, version::Version};
use crate::proto::PlanRequest;

/// Terraform or OpenTofu, of one version. It says which flags there are.
#[derive(Clone, Debug)]
pub struct Cli {
    pub version: Version,
    pub is_tofu: bool,
}

/// How plan and apply take the backend's state lock.
#[derive(Clone, Copy, Debug)]
pub enum Locking {
    Off,
    Wait(Duration),
}

impl Cli {
    pub const OLDEST: Version = Version::new(1, 1, 0);

    pub fn has(&self, feature: Feature) -> bool {
        feature.is_in(&self.version, self.is_tofu)
    }

    /// Whether this subcommand has `-var` and `-var-file`.
    pub fn takes_variables(&self, subcommand: &str) -> bool {
        match subcommand {
            "plan" => true,
            "apply" => self.has(Feature::VariablesForApply),
            "init" | "show" | "graph" => self.has(Feature::EarlyVariables),
            _ => self.has(Feature::VariablesForLocks),
        }
    }

    /// With `mirror`, providers come from that directory alone.
    pub fn init(&self, mirror: Option<&Path>) -> Vec<String> {
        let mut args = words(["init", "-no-color", "-input=false"]);
        args.extend(self.has(Feature::JsonInit).then(|| "-json".into()));
        args.extend(mirror.map(|mirror| format!("-plugin-dir={}", mirror.display())));
        args
    }

    /// It exits with 2 if there are changes.
    pub fn plan(&self, out: &str, request: &PlanRequest, locking: Locking) -> Vec<String> {
        let mut args = words([
            "plan",
            "-no-color",
            "-input=false",
            "-json",
            "-detailed-exitcode",
        ]);
        let locking = if request.speculative {
            Locking::Off
        } else {
            locking
        };
        args.extend([
            format!("-refresh={}", !request.skip_refresh),
            format!("-out={out}"),
            locking.flag(),
        ]);
        args.extend(request.is_destroy().then(|| "-destroy".into()));
        args.extend(request.refresh_only.then(|| "-refresh-only".into()));
        args.extend(
            request
                .targets
                .iter()
                .map(|address| format!("-target={address}")),
        );
        args.extend(
            request
                .replace
                .iter()
                .map(|address| format!("-replace={address}")),
        );
        args.extend(parallelism(request.parallelism));
        args
    }

    pub fn apply(&self, plan: &str, at_once: i32, locking: Locking) -> Vec<String> {
        let mut args = words([
            "apply",
            "-no-color",
            "-auto-approve",
            "-input=false",
            "-json",
        ]);
        args.extend(parallelism(at_once));
        args.extend([locking.flag(), plan.into()]);
        args
    }

    /// `what` follows the flags: a file for a plan, nothing for the state.
    pub fn show(&self, what: &[&str]) -> Vec<String> {
        let mut args = words(["show", "-no-color"]);
        args.extend(what.iter().map(|word| (*word).to_owned()));
        args
    }

    pub fn graph(&self) -> Vec<String> {
        let mut args = words(["graph", "-no-color"]);
        args.extend(self.has(Feature::GraphType).then(|| "-type=plan".into()));
        args
    }

    pub fn state_pull(&self, variable_flags: &[String]) -> Vec<String> {
        let mut args = words(["state", "pull"]);
        if self.has(Feature::EarlyVariables) {
            args.extend_from_slice(variable_flags);
        }
        args
    }

    /// Takes the state lock without waiting, changes nothing, and gives it back.
    pub fn probe_lock(&self) -> Vec<String> {
        words([
            "untaint",
            "-no-color",
            "-allow-missing",
            "-lock-timeout=0s",
            "provisionerd_probe.absent",
        ])
    }

    pub fn force_unlock(&self, id: &str) -> Vec<String> {
        words(["force-unlock", "-no-color", "-force", "--", id])
    }
}

impl Locking {
    fn flag(self) -> String {
        match self {
            Self::Off => "-lock=false".into(),
            Self::Wait(time) => format!("-lock-timeout={}ms", time.as_millis()),
        }
    }
}

fn parallelism(at_once: i32) -> Option<String> {
    (at_once > 0).then(|| format!("-parallelism={at_once}"))
}

fn words<const N: usize>(words: [&str; N]) -> Vec<String> {
    words.map(str::to_owned).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_follow_the_version() {
        let cli = |minor| Cli {
            version: Version::new(1, minor, 0),
            is_tofu: false,
        };
        assert_eq!(cli(5).init(None).join(" "), "init -no-color -input=false");
        assert_eq!(
            cli(9).init(None).join(" "),
            "init -no-color -input=false -json"
        );
        assert_eq!((cli(6).graph().len(), cli(7).graph().len()), (2, 3));
        let passes_variables = |minor, is_tofu| {
            Cli {
                is_tofu,
                ..cli(minor)
            }
            .takes_variables("apply")
        };
        assert!(!passes_variables(9, false) && passes_variables(10, false));
        assert!(!passes_variables(10, true) && passes_variables(11, true));
    }
}
