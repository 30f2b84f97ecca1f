//! What keeps the code's layers and the manual from drifting. `UPDATE_REFERENCE=1` rewrites the reference.

mod flags;
mod imports;
mod limits;
mod modules;
mod structure;

use std::{
    fs,
    path::{Path, PathBuf},
};

use provisionerd::internals::cli;
use regex_lite::Regex;

use crate::support::*;

fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

fn read(relative: &str) -> String {
    fs::read_to_string(path(relative)).unwrap()
}

/// The first group of each match.
fn captures(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern)
        .unwrap()
        .captures_iter(text)
        .map(|found| found[1].to_owned())
        .collect()
}

/// The reference is generated from the first of these headings to the second.
const GENERATED: [&str; 2] = ["\n## Commands\n", "\n## Exit codes\n"];

#[test]
fn the_reference_lists_every_command_flag_and_limit() {
    let page = read("docs/reference.md");
    let [start, end] = GENERATED.map(|heading| page.find(heading).unwrap());
    let tables = flags::commands() + &flags::flags() + &limits::table();
    let text = [&page[..start], &tables, &page[end..]].concat();
    if std::env::var_os("UPDATE_REFERENCE").is_some() {
        fs::write(path("docs/reference.md"), &text).unwrap();
    }
    assert!(
        read("docs/reference.md") == text,
        "docs/reference.md is out of date; run this test with UPDATE_REFERENCE=1"
    );
}

#[test]
fn the_reference_lists_every_exit_code() {
    let codes = captures(r"(?m)^    \w+ = (\d+),", &read("src/cli/failure.rs"));
    assert_eq!(
        captures(r"(?m)^\| ([1-9]\d*) \|", &read("docs/reference.md")),
        codes
    );
}

#[test]
fn the_reference_lists_every_metric_with_its_type_and_labels() {
    let metrics = provisionerd::internals::telemetry::Metrics::default();
    provisionerd::internals::telemetry::FleetMetrics::register(&metrics);
    // A family without a sample is not rendered.
    metrics.request_finished("plan", "failed");
    metrics.stage_finished("plan", true, Default::default());
    metrics.cache_lookup("graph", true);
    metrics.text_file_busy(true);
    let (scrape, page) = (metrics.render(), read("docs/reference.md"));
    let families = captures(r"(?m)^# TYPE (provisionerd_.*)", &scrape);
    for family in &families {
        let (name, kind) = family.split_once(' ').unwrap();
        let sample = captures(&format!(r"(?m)^{name}(?:_sum)?(\S*) "), &scrape);
        let row = captures(&format!(r"(?mi)^\| `{name}` \| {kind} \|([^|]*)\|"), &page);
        assert_eq!(row.len(), 1, "the reference lacks {family}");
        let documented = captures(r"(?:^|;) `(\w+)`", &row[0]);
        assert_eq!(documented, captures(r"(\w+)=", &sample[0]), "{name}");
    }
    let rows = captures(r"(?m)^\| `(provisionerd_\w+)` \|", &page);
    assert_eq!(rows.len(), families.len());
}

fn long_flags(command: &clap::Command) -> Vec<String> {
    let own = command.get_arguments().filter_map(clap::Arg::get_long);
    let below = command.get_subcommands().flat_map(long_flags);
    own.map(String::from).chain(below).collect()
}

#[test]
fn the_manual_and_the_deployment_files_name_only_settings_that_exist() {
    let mut flags = long_flags(&cli::definition());
    // The first two are clap's own, and the rest belong to other programs.
    flags.extend(["help", "version", "git", "stop-timeout"].map(String::from));
    let reference = read("docs/reference.md");
    let files = ["docs", "deploy"]
        .map(|dir| files_under(&path(dir)))
        .concat();
    for file in files
        .into_iter()
        .chain(["README.md", "Dockerfile"].map(path))
    {
        let text = fs::read_to_string(&file).unwrap();
        for flag in captures(r"`--([a-z][a-z0-9-]+)", &text) {
            assert!(flags.contains(&flag), "{file:?} names --{flag}");
        }
        for variable in captures(r"\b(PROVISIONERD_\w+)", &text) {
            let known = reference.contains(&format!("| `{variable}`"));
            assert!(
                known || variable.ends_with('_'),
                "{file:?} names {variable}"
            );
        }
    }
}

#[test]
fn the_manual_has_no_dead_link() {
    for page in files_under(&path("docs"))
        .into_iter()
        .chain(["README.md", "CONTRIBUTING.md"].map(path))
    {
        for link in captures(r"\]\(([\w./#-]+)\)", &fs::read_to_string(&page).unwrap()) {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            assert!(target.exists(), "{page:?} links to {link}");
            let slug = |heading: &String| {
                heading
                    .to_lowercase()
                    .replace(' ', "-")
                    .replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
            };
            let has_anchor = || {
                captures(r"(?m)^#+ (.*)", &fs::read_to_string(&target).unwrap())
                    .iter()
                    .any(|it| slug(it) == anchor)
            };
            assert!(
                anchor.is_empty() || has_anchor(),
                "{page:?} links to {link}"
            );
        }
    }
}
