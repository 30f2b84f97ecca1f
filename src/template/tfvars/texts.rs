//! Reads a variable file into the `-var` texts that mean the same.

use std::{io, path::Path};

use crate::{
    hcl::{self, Budget, Expr, Kind, Problem, Value},
    template::{
        outline::{Notation, Outline},
        source::{Source, Syntax},
    },
    text::Decoded,
};

#[derive(Default)]
pub struct VarFile {
    pub values: Vec<(String, String)>,
    /// Names that are left out of `values`. In a file, Terraform only warns of them.
    pub undeclared: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum VarFileError {
    #[error(transparent)]
    Read(#[from] io::Error),
    #[error("the variable file is not valid:\n{0}")]
    Invalid(String),
}

/// The file is JSON if it begins with a brace, whatever its name: it may be a pipe.
pub fn read_var_file(path: &Path, outline: &Outline) -> Result<VarFile, VarFileError> {
    let content = fs_err::read(path)?;
    // The engine never sees this file, so it may be UTF-16.
    let file = Decoded {
        was_utf16: false,
        ..Decoded::new(&content)
    };
    let syntax = match file.text.trim_ascii_start().as_bytes() {
        [b'{', ..] => Syntax::JsonValues,
        _ => Syntax::Native,
    };
    let source = Source::new(path.display().to_string(), &file, syntax);
    assignments(&source, outline).map_err(|mut problem| {
        // That detail quotes a word, and a password without its quotes is one.
        if problem.summary == hcl::NOT_CONSTANT {
            problem.detail = "Text needs quotes around it.".to_owned();
        }
        VarFileError::Invalid(source.describe(&problem))
    })
}

fn assignments(source: &Source, outline: &Outline) -> Result<VarFile, Problem> {
    if let Some(block) = source.body.blocks.first() {
        let detail = "A variable file has only lines such as `name = \"value\"`.";
        return Err(Problem::new(block.at, "Unexpected block", detail));
    }
    source.problem.clone().map_or(Ok(()), Err)?;
    let (mut file, mut budget) = (VarFile::default(), Budget::default());
    for hcl::Attribute { name, value } in &source.body.attributes {
        let constant = value.evaluate(&mut budget)?;
        let text = match outline.variables.get(name).map(|it| it.notation) {
            None if outline.complete => {
                file.undeclared.push(name.clone());
                continue;
            }
            Some(Notation::Expression) => as_expression(source, value),
            Some(Notation::Text) => as_text(source, name, value, &constant)?,
            _ => as_text(source, name, value, &constant)
                .unwrap_or_else(|_| as_expression(source, value)),
        };
        file.values.push((name.clone(), text));
    }
    Ok(file)
}

fn as_text(source: &Source, name: &str, expr: &Expr, value: &Value) -> Result<String, Problem> {
    // A long integer would lose digits as a float.
    let written = source.text_of(expr);
    if matches!(value, Value::Number(number) if number.float.abs() > 9e15)
        && written
            .bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b'-')
    {
        return Ok(written.to_owned());
    }
    value.to_text().ok_or_else(|| {
        let detail = format!(
            "`{name}` is sent as text, which cannot be null, a list or a map. Leave it out, or \
             declare it with a type that fits."
        );
        Problem::new(expr.span.start, "Unsuitable value", detail)
    })
}

fn as_expression(source: &Source, expr: &Expr) -> String {
    let convert = |expr| as_expression(source, expr);
    match &expr.kind {
        Kind::JsonString(text) => hcl::quoted(text, &[]),
        Kind::Tuple(items) if source.is_json() => {
            format!("[{}]", Vec::from_iter(items.iter().map(convert)).join(", "))
        }
        Kind::Object(items) if source.is_json() => {
            let items = items
                .iter()
                .map(|(key, item)| convert(key) + " = " + &convert(item));
            format!("{{{}}}", Vec::from_iter(items).join(", "))
        }
        _ if source.is_json() => source.text_of(expr).to_owned(),
        // A heredoc needs the end of its last line.
        _ => format!("{}\n", source.text_of(expr)),
    }
}
