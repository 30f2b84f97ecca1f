//! Parses flags so that every bad value is found, where clap alone stops at the first.
//!
//! The command line is first read with parsers that accept anything. Each value is then tried
//! alone with its real parser, and the good ones are parsed together.

use std::{
    any::TypeId,
    ffi::{OsStr, OsString},
};

use clap::{
    Arg, ArgMatches, Args, Command, Error, FromArgMatches,
    builder::{PossibleValue, TypedValueParser},
    parser::ValueSource,
};

#[derive(Debug)]
pub struct Lenient<T> {
    /// With defaults in place of the bad values. `None` if it cannot do without them.
    pub flags: Option<T>,
    pub problems: Vec<String>,
}

impl<T: Args> Args for Lenient<T> {
    fn augment_args(command: Command) -> Command {
        T::augment_args(command).mut_args(|arg| {
            // Help and completions are made from these two.
            let (choices, hint) = (arg.get_possible_values(), arg.get_value_hint());
            arg.value_parser(Anything(choices)).value_hint(hint)
        })
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<T: Args> FromArgMatches for Lenient<T> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let strict = T::augment_args(Command::new("flags").no_binary_name(true));
        let (mut words, mut problems) = (Vec::new(), Vec::new());
        for arg in strict.get_arguments() {
            for word in given(arg, matches) {
                match word {
                    Ok(word) => words.push(word),
                    Err(problem) => problems.push(problem),
                }
            }
        }
        let parsed = strict
            .mut_args(|arg| arg.env(None))
            .try_get_matches_from(words);
        let flags = match parsed.and_then(|matches| T::from_arg_matches(&matches)) {
            Err(error) if problems.is_empty() => return Err(error),
            flags => flags.ok(),
        };
        Ok(Self { flags, problems })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

/// Each use of a flag or its variable, as a word for the command line or as a problem.
fn given(arg: &Arg, matches: &ArgMatches) -> Vec<Result<OsString, String>> {
    let id = arg.get_id().as_str();
    let flag = format!("--{}", arg.get_long().unwrap_or(id));
    let source = match (matches.value_source(id), arg.get_env()) {
        (None | Some(ValueSource::DefaultValue), _) => return Vec::new(),
        (Some(ValueSource::EnvVariable), Some(name)) => format!("{} ({flag})", name.display()),
        _ => flag.clone(),
    };
    let word = |value: &OsStr| {
        let word = [flag.as_ref(), value].join("=".as_ref());
        let alone = Arg::new("value")
            .long(flag[2..].to_owned())
            .value_parser(arg.get_value_parser().clone());
        match Command::new("flag")
            .no_binary_name(true)
            .arg(alone)
            .try_get_matches_from([&word])
        {
            Ok(_) if arg.get_action().takes_values() => Some(Ok(word)),
            // A switch has a value only in its variable.
            Ok(switch) => switch.get_flag("value").then(|| Ok(flag.clone().into())),
            Err(error) => Some(Err(format!("{source}: {}", explain(arg, value, &error)))),
        }
    };
    matches
        .get_raw(id)
        .into_iter()
        .flatten()
        .filter_map(word)
        .collect()
}

fn explain(arg: &Arg, value: &OsStr, error: &Error) -> String {
    let choices = arg.get_possible_values();
    let choices: Vec<_> = choices.iter().map(PossibleValue::get_name).collect();
    let cause = match std::error::Error::source(error) {
        _ if value.is_empty() => return "the value is empty".to_owned(),
        _ if arg.get_value_parser().type_id() == TypeId::of::<bool>() => {
            "write true or false".to_owned()
        }
        Some(cause) => cause.to_string(),
        None if choices.is_empty() => error.kind().to_string(),
        None => format!("write one of {}", choices.join(", ")),
    };
    let quoted = format!("`{}`", value.display());
    if arg.is_hide_env_values_set() || cause.contains(&quoted) {
        cause
    } else {
        format!("{quoted} is not valid: {cause}")
    }
}

#[derive(Clone)]
struct Anything(Vec<PossibleValue>);

impl TypedValueParser for Anything {
    type Value = OsString;

    fn parse_ref(&self, _: &Command, _: Option<&Arg>, value: &OsStr) -> Result<OsString, Error> {
        Ok(value.to_owned())
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        (!self.0.is_empty()).then(|| Box::new(self.0.iter().cloned()) as _)
    }
}
