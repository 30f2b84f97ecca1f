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
    let mut text = String::from("\n## Flags\n");
    for (heading, rows) in sections() {
        write!(text, "\n### {heading}\n\n").unwrap();
        // What holds for every row is said once.
        let shared = rows.iter().all(|row| row.commands == rows[0].commands);
        if shared {
            writeln!(text, "For {}.\n", rows[0].commands.join(", ")).unwrap();
            text += "| Flag | Variable | Default | Meaning |\n|---|---|---|---|\n";
        } else {
            text += "| Flag | Variable | Default | Meaning | For |\n|---|---|---|---|---|\n";
        }
        for Row { cells, commands } in rows {
            match shared {
                true => writeln!(text, "| {cells} |").unwrap(),
                false => writeln!(text, "| {cells} | {} |", commands.join(", ")).unwrap(),
            }
        }
    }
    text
}

struct Row {
    cells: String,
    commands: Vec<String>,
}

/// The flags under each heading, in the order of `--help`.
fn sections() -> Vec<(String, Vec<Row>)> {
    const MAIN: &str = "Main flags";
    let mut sections = vec![(MAIN.to_owned(), Vec::<Row>::new())];
    let mut headings = BTreeMap::new();
    for (name, command) in leaves(&cli::definition(), "", &[]) {
        let flags = command.get_arguments();
        for flag in flags.filter(|flag| !flag.is_hide_set() && !flag.is_positional()) {
            let (cells, heading) = (describe(flag), flag.get_help_heading().unwrap_or(MAIN));
            let first = headings.entry(cells.clone()).or_insert(heading.to_owned());
            assert_eq!(first, heading, "{cells} stands under two headings");
            let section = (heading.to_owned(), Vec::new());
            let (_, rows) = find_or_add(&mut sections, section, |it| &it.0);
            let commands = Vec::new();
            let row = find_or_add(rows, Row { cells, commands }, |it| &it.cells);
            row.commands.push(name.clone());
        }
    }
    let rows = sections.iter_mut().flat_map(|(_, rows)| rows);
    rows.for_each(|row| shorten(&mut row.commands));
    sections
}

fn find_or_add<T>(list: &mut Vec<T>, item: T, key: fn(&T) -> &String) -> &mut T {
    let index = list.iter().position(|it| key(it) == key(&item));
    let index = index.unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    });
    &mut list[index]
}

/// Names a command in place of all its subcommands.
fn shorten(names: &mut Vec<String>) {
    for command in cli::definition().get_subcommands() {
        let below = leaves(command, command.get_name(), &[]);
        let below = Vec::from_iter(below.into_iter().map(|(name, _)| name));
        if let Some(start) = names.windows(below.len()).position(|it| it == below) {
            names.splice(start..start + below.len(), [command.get_name().to_owned()]);
        }
    }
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
