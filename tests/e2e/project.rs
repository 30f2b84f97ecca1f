//! What keeps the code's layers and the manual from drifting. `UPDATE_DOCS=1` rewrites the reference.

use std::{
    collections::BTreeMap,
    fmt::Write,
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

/// The top-level modules that a source file names after `crate::`.
fn imports(source: &str) -> Vec<String> {
    let mut names = captures(r"\bcrate::(\w+)", source);
    for mut list in captures(r"\bcrate::\{([^;]*)\};", source) {
        let innermost = Regex::new(r"\{[^{}]*\}").unwrap();
        while innermost.is_match(&list) {
            list = innermost.replace_all(&list, "").into_owned();
        }
        names.extend(captures(r"(?:^|,)\s*(\w+)", &list));
    }
    names
}

#[test]
fn modules_import_only_from_the_layers_below() {
    let groups = read("src/lib.rs")
        .split("\n\n")
        .map(|group| captures(r"(?m)^mod (\w+);", group))
        .collect::<Vec<_>>();
    let layers: Vec<_> = groups
        .into_iter()
        .filter(|group| !group.is_empty())
        .collect();
    let layer_of = |module: &str| {
        layers
            .iter()
            .position(|layer| layer.iter().any(|name| name == module))
    };
    let mut checked = 0;
    for file in files_under(&path("src"))
        .iter()
        .filter(|file| file.extension().is_some_and(|it| it == "rs"))
    {
        let top = file
            .strip_prefix(path("src"))
            .unwrap()
            .iter()
            .next()
            .unwrap()
            .to_str()
            .unwrap()
            .trim_end_matches(".rs");
        let Some(own) = layer_of(top) else { continue };
        for imported in imports(&fs::read_to_string(file).unwrap())
            .iter()
            .filter(|name| *name != top)
        {
            let theirs = layer_of(imported).unwrap();
            assert!(
                theirs > own || theirs == layers.len() - 1,
                "{file:?} imports {imported}"
            );
            checked += 1;
        }
    }
    assert!(checked > 100);
}

/// Each flag's row, under its heading, with the commands that take it.
type Rows = BTreeMap<String, BTreeMap<String, Vec<String>>>;

fn collect_flags(command: &clap::Command, name: &str, rows: &mut Rows) {
    for flag in command.get_arguments().filter(|flag| !flag.is_hide_set()) {
        let Some(long) = flag.get_long() else {
            continue;
        };
        let code = |text: &std::ffi::OsStr| format!("`{}`", text.display());
        let value = flag
            .get_value_names()
            .filter(|_| flag.get_action().takes_values())
            .map(|names| format!(" {}", names[0]));
        let default: String = flag
            .get_default_values()
            .iter()
            .map(|value| code(value))
            .collect();
        let help = flag.get_help().map(ToString::to_string).unwrap_or_default();
        let cells = [
            format!("`--{long}{}`", value.unwrap_or_default()),
            flag.get_env().map(code).unwrap_or_default(),
            default,
            help,
        ];
        let row = cells.map(|cell| cell.replace('|', "\\|")).join(" | ");
        let heading = flag.get_help_heading().unwrap_or("General").to_owned();
        rows.entry(heading)
            .or_default()
            .entry(row)
            .or_default()
            .push(name.trim().to_owned());
    }
    for subcommand in command.get_subcommands() {
        collect_flags(
            subcommand,
            &format!("{name} {}", subcommand.get_name()),
            rows,
        );
    }
}

#[test]
fn the_reference_lists_every_flag() {
    let mut text = String::from(
        "# Reference\n\n\
         This page is generated from the program; `UPDATE_DOCS=1 scripts/test project` rewrites it. Tests hold the\n\
         [metrics](telemetry.md#metrics) and the [exit codes](cli.md#exit-codes) to the code as well.\n\n\
         A flag outranks its variable. Times read like `90s` or `3m`, and sizes like `10GiB`. An address is\n\
         `unix:PATH` or `HOST:PORT`. The limits that cannot be changed stand with their topics:\n\
         [protocol](protocol.md), [command line](cli.md), [templates](templates.md), [supervision](supervision.md).\n",
    );
    let mut rows = Rows::new();
    collect_flags(&cli::definition(), "", &mut rows);
    for (heading, rows) in rows {
        write!(text, "\n## {heading}\n\n| Flag | Variable | Default | Meaning | Commands |\n|---|---|---|---|---|\n").unwrap();
        rows.iter().for_each(|(row, commands)| {
            writeln!(text, "| {row} | {} |", commands.join(", ")).unwrap()
        });
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path("docs/reference.md"), &text).unwrap();
    }
    assert!(
        read("docs/reference.md") == text,
        "docs/reference.md is out of date; run this test with UPDATE_DOCS=1"
    );
}

#[test]
fn the_manual_lists_every_exit_code_and_metric() {
    let codes = captures(r"(?m)^    \w+ = (\d+),", &read("src/cli/failure.rs"));
    assert_eq!(
        captures(r"(?m)^\| ([1-9]\d*) \|", &read("docs/cli.md")),
        codes
    );

    let metrics = provisionerd::internals::telemetry::Metrics::default();
    // A family without a sample is not rendered.
    metrics.request_finished("plan", "failed");
    metrics.stage_finished("plan", true, Default::default());
    metrics.cache_lookup("graph", true);
    metrics.text_file_busy(true);
    let mut served = captures(
        r"(?m)^# TYPE provisionerd_(\w+?)(?:_total|_info)? ",
        &metrics.render(),
    );
    let first_cells = captures(
        r"(?m)^\| (`[^|]*) \| (?:Gauge|Counter|Histogram)",
        &read("docs/telemetry.md"),
    )
    .concat();
    let mut documented = captures(r"`(\w+?)(?:_total|_info)?`", &first_cells);
    served.sort();
    documented.sort();
    assert_eq!(documented, served);
}

#[test]
fn the_manual_has_no_dead_link() {
    for page in files_under(&path("docs"))
        .into_iter()
        .chain([path("README.md")])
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
                    .replace(|c: char| !c.is_alphanumeric() && c != '-', "")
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
