//! Decides which providers the monitor starts, for the engine to attach to.
//!
//! That saves most of a command's time, but is only safe where four hazards are ruled out:
//!
//! 1. The engine no longer checks the binary, so it must be an intact package of the store.
//! 2. The socket has no TLS, so it must be in a private directory. Every session's `TMPDIR` is.
//! 3. Two configurations of one provider would overwrite each other in the one process.
//! 4. Another engine, started by a descendant of ours, would inherit the attachment.

use std::collections::BTreeSet;

use super::{initialized::Initialized, installed, step::Step};
use crate::{
    template::Outline,
    terraform::{features::Feature, layout::provider_type},
};

/// Providers that start no programs, and so are harmless even when they inherit the attachment.
const START_NO_PROGRAMS: [&str; 8] = [
    "coder/coder",
    "hashicorp/archive",
    "hashicorp/cloudinit",
    "hashicorp/http",
    "hashicorp/null",
    "hashicorp/random",
    "hashicorp/time",
    "hashicorp/tls",
];

/// The addresses of the providers to supervise.
pub fn choose(step: Step, ready: &Initialized) -> BTreeSet<String> {
    if !ready.all_stored || ready.providers.is_empty() || !is_allowed(step) {
        return BTreeSet::new();
    }
    let addresses: Vec<_> = ready
        .providers
        .iter()
        .map(|it| it.address.as_str())
        .collect();
    eligible(&addresses, step.outline, &child_outlines(step))
}

/// Whether anything about the daemon or the session speaks against it.
fn is_allowed(step: Step) -> bool {
    // The engine relays the logs only of providers that it started.
    let interferes = |name: &str| name.starts_with("TF_LOG") || name == "TF_REATTACH_PROVIDERS";
    let settings = step.spec.environment.engine_settings();
    // It also takes a provider that it cannot signal for dead.
    step.settings().supervised_providers
        && !step.commands.is_sandboxed()
        && step.spec.engine.cli.has(Feature::AttachesProviders)
        && !step.spec.options.debug
        && !settings
            .iter()
            .any(|(name, value)| interferes(name) && !value.is_empty())
}

/// Those of `addresses`, which are all that the template uses, that can be supervised.
fn eligible(addresses: &[&str], root: &Outline, children: &[Outline]) -> BTreeSet<String> {
    if [root]
        .into_iter()
        .chain(children)
        .any(|module| !module.complete || module.runs_commands)
    {
        return BTreeSet::new();
    }
    let (single, several): (Vec<&str>, Vec<&str>) = addresses.iter().partition(|address| {
        configurations(address, root) <= 1
            && children
                .iter()
                .all(|child| configurations(address, child) == 0)
    });
    let harmless = |address: &&str| {
        address
            .split_once('/')
            .is_some_and(|(_, name)| START_NO_PROGRAMS.contains(&name))
    };
    if !several.iter().all(harmless) {
        return BTreeSet::new();
    }
    single.into_iter().map(str::to_owned).collect()
}

/// How many configurations a module may give a provider. Matching by type alone errs towards more.
///
/// The engine's graph could say too, but it omits a configuration that only the state still uses.
fn configurations(address: &str, module: &Outline) -> usize {
    let uses = module.providers.iter().filter(|(name, used)| {
        provider_type(used.source.as_ref().unwrap_or(name)) == provider_type(address)
    });
    uses.map(|(_, used)| if used.aliased { 2 } else { used.blocks })
        .sum()
}

/// The outline of each directory that holds a called module.
fn child_outlines(step: Step) -> Vec<Outline> {
    let dialect = step.spec.engine.dialect();
    let mut outlines: Vec<_> =
        installed::outlines(step.commands, &step.spec.root, dialect).collect();
    if outlines.is_empty() && !step.outline.module_sources.is_empty() {
        // Modules are called, but the manifest does not say where they are: an incomplete outline.
        outlines.push(Outline::default());
    }
    outlines
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::template::{Dialect, outline_for};

    const NULL: &str = "example.com/hashicorp/null";
    const AWS: &str = "example.com/hashicorp/aws";

    fn module(text: &str) -> Outline {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("main.tf"), text).unwrap();
        outline_for(dir.path(), Dialect::Terraform)
    }

    fn supervised(root: &str, child: &str) -> Vec<String> {
        eligible(&[AWS, NULL], &module(root), &[module(child)])
            .into_iter()
            .collect()
    }

    #[test]
    fn one_configuration_each_is_safe() {
        assert_eq!(supervised("provider \"aws\" {}", ""), [AWS, NULL]);
    }

    #[test]
    fn a_second_configuration_rules_that_provider_out() {
        assert_eq!(supervised("provider \"null\" { alias = \"b\" }", ""), [AWS]);
        assert_eq!(supervised("", "provider \"null\" {}"), [AWS]);
        let renamed = "terraform {\n required_providers {\n x = { source = \"hashicorp/null\" }\n }\n}\nprovider \"x\" {}\nprovider \"null\" {}";
        assert_eq!(supervised(renamed, ""), [AWS]);
    }

    #[test]
    fn anything_that_could_start_an_engine_rules_all_out() {
        assert!(supervised("provider \"aws\" { alias = \"b\" }", "").is_empty());
        assert!(
            supervised(
                "",
                "resource \"a\" \"b\" {\n provisioner \"local-exec\" {}\n}"
            )
            .is_empty()
        );
        assert!(supervised("", "resource {{{").is_empty());
    }
}
