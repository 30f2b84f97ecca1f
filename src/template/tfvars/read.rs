//! Prepares a variable file for the engine, which alone decides what the file means.
//!
//! It is read here to mask its secrets, and to name a mistake without quoting one.

use std::{io, path::Path};

use crate::{
    hcl::{self, Budget, Problem, Value},
    limits,
    proto::VariableFile,
    template::source::{Source, Syntax},
    text::Decoded,
};

pub struct VarFile {
    source: Source,
    /// That of each of the source's attributes, where we can work it out.
    values: Vec<Option<Value>>,
}

pub struct Assignment<'a> {
    pub name: &'a str,
    /// The value's source text.
    pub written: &'a str,
    pub value: Option<&'a Value>,
}

#[derive(Debug, thiserror::Error)]
pub enum VarFileError {
    #[error("cannot read the variable file {0:?} of the template: {1}")]
    Unreadable(String, io::ErrorKind),
    #[error("the variable file {0:?} lies outside the template; send its content instead")]
    Outside(String),
    #[error(
        "with {0:?} the variable files exceed their limit of {limit} MiB in all",
        limit = limits::VARIABLE_FILES >> 20
    )]
    TooLarge(String),
    #[error("the variable file is not valid:\n{0}")]
    Invalid(String),
}

impl VarFile {
    /// The file is JSON if it begins with a brace, whatever its name: it may have been a pipe.
    pub fn new(name: &str, content: &[u8]) -> Result<Self, VarFileError> {
        if content.len() as u64 > limits::VARIABLE_FILES {
            return Err(VarFileError::TooLarge(name.into()));
        }
        // The engine gets the decoded text, so the file may be UTF-16.
        let file = Decoded {
            was_utf16: false,
            ..Decoded::new(content)
        };
        let syntax = match file.text.trim_ascii_start().as_bytes() {
            [b'{', ..] => Syntax::JsonValues,
            _ => Syntax::Native,
        };
        let source = Source::new(name.into(), &file, syntax);
        let values = values(&source).map_err(|it| VarFileError::Invalid(source.describe(&it)))?;
        Ok(Self { source, values })
    }

    /// A request's files, in order. Those without content are found from `root`, within `template`.
    pub fn of_request(
        files: &[VariableFile],
        root: &Path,
        template: &Path,
    ) -> Result<Vec<Self>, VarFileError> {
        let mut total = 0;
        let mut count = |name: &str, bytes| {
            total += bytes;
            if total > limits::VARIABLE_FILES {
                return Err(VarFileError::TooLarge(name.into()));
            }
            Ok(())
        };
        let read = |VariableFile { name, content }: &VariableFile| {
            if let Some(content) = content {
                count(name, content.len() as u64)?;
                return Self::new(name, content);
            }
            let unreadable =
                |error: io::Error| VarFileError::Unreadable(name.clone(), error.kind());
            let path = root.join(name).canonicalize().map_err(unreadable)?;
            if !path.starts_with(template.canonicalize().map_err(unreadable)?) {
                return Err(VarFileError::Outside(name.clone()));
            }
            count(name, path.metadata().map_err(unreadable)?.len())?;
            Self::new(name, &std::fs::read(path).map_err(unreadable)?)
        };
        files.iter().map(read).collect()
    }

    /// UTF-8, with line feeds for line ends.
    pub fn text(&self) -> &str {
        &self.source.text
    }

    /// A harmless name that resembles the user's, and by which the engine knows the syntax.
    pub fn file_name(&self) -> String {
        let name = self.source.name.rsplit('/').next().unwrap_or_default();
        let stem = name.trim_end_matches(".json").trim_end_matches(".tfvars");
        let harmless = |c: &char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.');
        let stem: String = stem.chars().filter(harmless).take(50).collect();
        let json = if self.source.is_json() { ".json" } else { "" };
        format!("{stem}.tfvars{json}")
    }

    /// The file as a request would send it, less the variables that are to be left out.
    pub fn without(&self, is_left_out: impl Fn(&str) -> bool) -> VariableFile {
        let kept = self.assignments().filter(|it| !is_left_out(it.name));
        let text = if self.source.is_json() {
            let members =
                kept.map(|it| format!("{}: {}", serde_json::Value::from(it.name), it.written));
            format!("{{{}}}", Vec::from_iter(members).join(",\n"))
        } else {
            kept.map(|it| format!("{} = {}\n", it.name, it.written))
                .collect()
        };
        VariableFile {
            name: self.source.name.clone(),
            content: Some(text.into()),
        }
    }

    pub fn assignments(&self) -> impl Iterator<Item = Assignment<'_>> {
        let attributes = self.source.body.attributes.iter();
        attributes
            .zip(&self.values)
            .map(|(attribute, value)| Assignment {
                name: &attribute.name,
                written: self.source.text_of(&attribute.value),
                value: value.as_ref(),
            })
    }
}

fn values(source: &Source) -> Result<Vec<Option<Value>>, Problem> {
    if let Some(block) = source.body.blocks.first() {
        let detail = "A variable file has only lines such as `name = \"value\"`.";
        return Err(Problem::new(block.at, "Unexpected block", detail));
    }
    if let Some(problem) = &source.problem {
        return Err(problem.clone());
    }
    let mut budget = Budget::default();
    let value = |attribute: &hcl::Attribute| match attribute.value.evaluate(&mut budget) {
        Ok(value) => Ok(Some(value)),
        Err(problem) => match problem.summary {
            // Whether a constant makes sense is left to the engine.
            hcl::UNSUITABLE => Ok(None),
            // That detail quotes a word, and a password without its quotes is one.
            hcl::NOT_CONSTANT => Err(Problem::new(
                problem.at,
                problem.summary,
                "Text needs quotes around it.",
            )),
            _ => Err(problem),
        },
    };
    source.body.attributes.iter().map(value).collect()
}
