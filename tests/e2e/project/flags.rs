//! The reference's tables of commands and flags, from the command line's definition.

use std::{collections::BTreeMap, ffi::OsStr, fmt::Write};

use clap::{Arg, Command};
use provisionerd::internals::cli;

/// The commands that can be run, each with its whole name and the flags that it inherits.
fn leaves(command: &Command, name: &str, inherited: &[Arg]) -> Vec<(String, Command)> {
    if !command.has_subcommands() {
        return vec![(name.trim().to_owned(), command.clone().args(inherited))];
    }
    let global = command.get_arguments().filter(|flag| flag.is_global_set());
    let global = Vec::from_iter(global.cloned());
    let below = |sub: &Command| leaves(sub, &format!("{name} {}", sub.get_name()), &global);
    command.get_subcommands().flat_map(below).collect()
}

fn row(cells: &[String]) -> String {
    Vec::from_iter(cells.iter().map(|cell| cell.replace('|', "\\|"))).join(" | ")
}

pub fn commands() -> String {
    let mut text = String::from("\n## Commands\n\n| Command | Job |\n|---|---|\n");
    for (mut usage, command) in leaves(&cli::definition(), "", &[]) {
        for operand in command.get_positionals() {
            let name = &operand.get_value_names().unwrap()[0];
            usage += &match operand.is_required_set() {
                true => format!(" {name}"),
                false => format!(" [{name}]"),
            };
        }
        let about = command.get_about().unwrap().to_string();
        writeln!(text, "| {} |", row(&[format!("`{usage}`"), about])).unwrap();
    }
    text
}

pub fn flags() -> String {
    // Under each heading, each flag's row with the commands that take it.
    let mut sections = BTreeMap::<String, BTreeMap<String, Vec<String>>>::new();
    let mut headings = BTreeMap::new();
    for (name, command) in leaves(&cli::definition(), "", &[]) {
        for flag in command.get_arguments() {
            if flag.is_hide_set() || flag.is_positional() {
                continue;
            }
            let (row, heading) = (describe(flag), flag.get_help_heading().unwrap_or("General"));
            let first = headings.entry(row.clone()).or_insert(heading.to_owned());
            assert_eq!(first, heading, "{row} stands under two headings");
            let rows = sections.entry(heading.to_owned()).or_default();
            rows.entry(row).or_default().push(name.clone());
        }
    }
    let mut text = String::from("\n## Flags\n");
    for (heading, rows) in sections {
        write!(text, "\n### {heading}\n\n| Flag | Variable | Default | Meaning | Commands |\n|---|---|---|---|---|\n").unwrap();
        for (row, commands) in rows {
            writeln!(text, "| {row} | {} |", commands.join(", ")).unwrap();
        }
    }
    text
}

fn describe(flag: &Arg) -> String {
    let code = |text: &OsStr| format!("`{}`", text.display());
    let mut usage = format!("--{}", flag.get_long().unwrap());
    if let Some(short) = flag.get_short() {
        usage = format!("{usage}`, `-{short}");
    }
    if flag.get_action().takes_values() {
        let choices = flag.get_possible_values();
        let shown = choices.iter().filter(|choice| !choice.is_hide_set());
        let value = match Vec::from_iter(shown.map(|choice| choice.get_name())).join("|") {
            none if none.is_empty() => flag.get_value_names().unwrap()[0].to_string(),
            choices => choices,
        };
        usage += &match flag.is_require_equals_set() {
            true => format!("[={value}]"),
            false => format!(" {value}"),
        };
    }
    let mut help = flag.get_help().unwrap().to_string();
    let mut take_note = |label: &str| {
        let (before, rest) = help.split_once(&format!(" [{label}: "))?;
        let (note, after) = rest.split_once(']')?;
        let note = note.to_owned();
        help = format!("{before}{after}");
        Some(note)
    };
    let (default, coders) = (take_note("default"), take_note("Coder"));
    let fixed = flag.get_default_values().iter().map(|value| code(value));
    let own = flag.get_env().expect("every flag has a variable");
    let variables = [own].into_iter().chain(coders.as_deref().map(OsStr::new));
    row(&[
        format!("`{usage}`"),
        Vec::from_iter(variables.map(code)).join(", "),
        default.unwrap_or_else(|| fixed.collect()),
        help,
    ])
}
