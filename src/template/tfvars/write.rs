//! Writes variable values so that the engine reads them as it would read `-var`, but from a file.

use std::{collections::BTreeMap, fmt};

use super::read::{Assignment, VarFile};
use crate::{
    hcl::{self, Budget, Value},
    limits,
    proto::VariableValue,
    template::outline::{Notation, Outline},
};

const LONGEST_ARGUMENTS: usize = limits::ENVIRONMENT_ENTRY - "TF_CLI_ARGS_plan=".len();

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Variables {
    /// The content of a `-var-file` in native syntax.
    pub file: String,
    /// Quoted `-var` flags for `TF_CLI_ARGS_plan`, for variables whose type could not be read.
    pub cli_args: Option<String>,
}

impl fmt::Debug for Variables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Variables").finish_non_exhaustive()
    }
}

/// No variant holds any part of a value.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum VariableError {
    #[error("{0:?} is not a valid name for a variable")]
    InvalidName(String),
    #[error("a value was given for the undeclared variable {0:?}")]
    Undeclared(String),
    #[error(
        "the value of variable {name:?} must be one constant HCL expression, such as [\"a\"] or \
         {{ a = 1 }}, because of its declared type: {reason}"
    )]
    NotAnExpression { name: String, reason: &'static str },
    #[error(
        "the declared type of variable {0:?} could not be read, so its value must fit in the \
         environment: under 128 KiB in all, and without NUL"
    )]
    UnfitForEnvironment(String),
}

/// Encodes the values of a request. Of several for one name, the last counts.
pub fn encode_variables(
    values: &[VariableValue],
    outline: &Outline,
) -> Result<Variables, VariableError> {
    let latest: BTreeMap<_, _> = values.iter().map(|v| (&v.name, &v.value)).collect();
    let (mut encoded, mut budget) = (Variables::default(), Budget::default());
    for (name, value) in latest {
        if !hcl::is_identifier(name) {
            return Err(VariableError::InvalidName(name.clone()));
        }
        match outline.notation(name) {
            Some(Notation::Text) => {
                encoded.file += &format!("{name} = {}\n", hcl::quoted(value, &[]))
            }
            // The line ends keep a trailing comment or heredoc from taking the bracket.
            Some(Notation::Expression) => {
                let value = expression(name, value, &mut budget)?;
                encoded.file += &format!("{name} = (\n{value}\n)\n");
            }
            None if outline.complete => return Err(VariableError::Undeclared(name.clone())),
            None | Some(Notation::Unknown) => {
                add_argument(encoded.cli_args.get_or_insert_default(), name, value)?;
            }
        }
    }
    Ok(encoded)
}

/// The values as `TF_VAR_` variables, for a command that needs some and takes no flags for them.
/// Those that it needs are short, so the longest are left out until the rest surely fit.
pub fn as_environment(
    files: &[VarFile],
    values: &[VariableValue],
    outline: &Outline,
) -> Vec<(String, String)> {
    let mut texts = BTreeMap::new();
    for Assignment { name, value, .. } in files.iter().flat_map(VarFile::assignments) {
        let text = match outline.notation(name) {
            Some(Notation::Expression) => value.map(Value::to_json),
            Some(_) => value.and_then(Value::to_text),
            None => None,
        };
        texts.insert(name, text);
    }
    texts.extend(
        values
            .iter()
            .map(|it| (it.name.as_str(), Some(it.value.clone()))),
    );
    let mut entries: Vec<_> = texts
        .into_iter()
        .filter_map(|(name, text)| Some((format!("TF_VAR_{name}"), text?)))
        .filter(|(_, text)| !text.contains('\0'))
        .collect();
    entries.sort_by_key(|(_, text)| text.len());
    let mut total = 0;
    entries.retain(|(name, text)| {
        total += name.len() + "=".len() + text.len();
        total <= limits::ENVIRONMENT_ENTRY
    });
    entries
}

/// Checks that text cannot reach beyond its own assignment, nor make the engine quote it in an error.
fn expression<'a>(
    name: &str,
    text: &'a str,
    budget: &mut Budget,
) -> Result<&'a str, VariableError> {
    // `-var` takes a value that begins with a byte-order mark, which the middle of a file may not.
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let problem = match hcl::read_expression(text) {
        // Whether a constant makes sense is left to the engine.
        Ok(expr) => {
            (expr.evaluate(budget).err()).filter(|problem| problem.summary == hcl::NOT_CONSTANT)
        }
        Err(problem) => Some(problem),
    };
    problem.map_or(Ok(text), |problem| {
        Err(VariableError::NotAnExpression {
            name: name.to_owned(),
            reason: problem.summary,
        })
    })
}

fn add_argument(arguments: &mut String, name: &str, value: &str) -> Result<(), VariableError> {
    if !arguments.is_empty() {
        arguments.push(' ');
    }
    let unfit = || VariableError::UnfitForEnvironment(name.to_owned());
    *arguments += &shlex::try_join(["-var", &format!("{name}={value}")]).map_err(|_| unfit())?;
    if arguments.len() > LONGEST_ARGUMENTS {
        return Err(unfit());
    }
    Ok(())
}
