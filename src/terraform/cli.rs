//! An engine's command lines.

use std::{path::Path, time::Duration};

use super::version::Version;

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

    /// Whether our tests have this engine attach to providers that it did not start. They run the
    /// two ends of each range.
    pub fn attaches_providers(&self) -> bool {
        let tested = if self.is_tofu { 11..=11 } else { 5..=15 };
        self.version.major == 1 && tested.contains(&self.version.minor)
    }

    /// Ephemeral values are not in the plan file, and must be given again. Older engines refuse that.
    pub fn applies_with_variables(&self) -> bool {
        self.since(10)
    }

    /// With `mirror`, providers come from that directory alone.
    pub fn init(&self, early: Option<&Path>, mirror: Option<&Path>) -> Vec<String> {
        let mut args = words(["init", "-no-color", "-input=false"]);
        args.extend(self.since(9).then(|| "-json".into()));
        args.extend(mirror.map(|mirror| format!("-plugin-dir={}", mirror.display())));
        args.extend(self.early_variables(early));
        args
    }

    pub fn plan(
        &self,
        out: &str,
        destroy: bool,
        locking: Locking,
        variables: Option<&Path>,
    ) -> Vec<String> {
        let mut args = words([
            "plan",
            "-no-color",
            "-input=false",
            "-json",
            "-refresh=true",
        ]);
        args.extend([format!("-out={out}"), locking.flag()]);
        args.extend(destroy.then(|| "-destroy".into()));
        args.extend(variables.map(var_file));
        args
    }

    pub fn apply(&self, plan: &str, locking: Locking, variables: Option<&Path>) -> Vec<String> {
        let mut args = words([
            "apply",
            "-no-color",
            "-auto-approve",
            "-input=false",
            "-json",
        ]);
        args.push(locking.flag());
        args.extend(
            variables
                .filter(|_| self.applies_with_variables())
                .map(var_file),
        );
        args.push(plan.into());
        args
    }

    /// `what` follows the flags: a file for a plan, nothing for the state.
    pub fn show(&self, what: &[&str], early: Option<&Path>) -> Vec<String> {
        let mut args = words(["show", "-no-color"]);
        args.extend(self.early_variables(early.filter(|_| self.is_tofu)));
        args.extend(what.iter().map(|word| (*word).to_owned()));
        args
    }

    pub fn graph(&self, early: Option<&Path>) -> Vec<String> {
        let mut args = words(["graph", "-no-color"]);
        // Without it, newer engines leave out everything but resources.
        args.extend(self.since(7).then(|| "-type=plan".into()));
        args.extend(self.early_variables(early));
        args
    }

    pub fn state_pull(&self, early: Option<&Path>) -> Vec<String> {
        let mut args = words(["state", "pull"]);
        args.extend(self.early_variables(early.filter(|_| self.is_tofu)));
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

    /// For engines that let module sources and backends refer to variables.
    fn early_variables(&self, file: Option<&Path>) -> Option<String> {
        file.filter(|_| self.since(if self.is_tofu { 8 } else { 15 }))
            .map(var_file)
    }

    fn since(&self, minor: u64) -> bool {
        (self.version.major, self.version.minor) >= (1, minor)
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

fn var_file(path: &Path) -> String {
    format!("-var-file={}", path.display())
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
        assert_eq!(
            cli(5).init(None, None).join(" "),
            "init -no-color -input=false"
        );
        assert_eq!(
            cli(9).init(None, None).join(" "),
            "init -no-color -input=false -json"
        );
        assert_eq!((cli(6).graph(None).len(), cli(7).graph(None).len()), (2, 3));
        let passes_variables = |minor| {
            cli(minor)
                .apply("p", Locking::Off, Some("v".as_ref()))
                .contains(&"-var-file=v".into())
        };
        assert_eq!((passes_variables(9), passes_variables(11)), (false, true));
    }
}
