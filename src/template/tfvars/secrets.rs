//! The texts that give away the values of sensitive variables.

use std::{borrow::Cow, collections::BTreeSet, path::Path};

use super::read::VarFile;
use crate::{
    hcl::{self, Budget, Value},
    proto::VariableValue,
    template::{
        outline::{Notation, Outline},
        refusal::own_variable_files,
    },
};

/// Every value that a sensitive variable is given, whole and in its parts: by the request, by the
/// root module's own files, or by `TF_VAR_`. One that is overridden is no less a secret.
pub fn sensitive_texts(
    root: &Path,
    outline: &Outline,
    files: &[VarFile],
    values: &[VariableValue],
    environment: &[(Cow<str>, Cow<str>)],
) -> BTreeSet<String> {
    let mut found = Found {
        outline,
        texts: BTreeSet::new(),
        budget: Budget::default(),
    };
    for given in values {
        if given.sensitive || found.is_sensitive(&given.name) {
            found.add_text(&given.name, &given.value);
        }
    }
    if !outline.variables.values().any(|it| it.sensitive) {
        return found.texts;
    }
    for (name, text) in environment {
        if let Some(name) = name
            .strip_prefix("TF_VAR_")
            .filter(|it| found.is_sensitive(it))
        {
            found.add_text(name, text);
        }
    }
    for (name, content) in own_variable_files(root) {
        // What is wrong with one of these is for the engine to say.
        if let Ok(file) = VarFile::new(&name, &content) {
            found.add_file(&file);
        }
    }
    files.iter().for_each(|file| found.add_file(file));
    found.texts
}

struct Found<'a> {
    outline: &'a Outline,
    texts: BTreeSet<String>,
    budget: Budget,
}

impl Found<'_> {
    fn is_sensitive(&self, name: &str) -> bool {
        self.outline
            .variables
            .get(name)
            .is_some_and(|it| it.sensitive)
    }

    /// A value as `-var` takes it.
    fn add_text(&mut self, name: &str, text: &str) {
        self.texts.insert(text.to_owned());
        if self.outline.notation(name) != Some(Notation::Text)
            && let Ok(expr) = hcl::read_expression(text)
            && let Ok(value) = expr.evaluate(&mut self.budget)
        {
            self.add_parts(&value);
        }
    }

    fn add_file(&mut self, file: &VarFile) {
        for assignment in file.assignments() {
            let is_keyword = matches!(assignment.value, Some(Value::Null | Value::Bool(_)));
            if self.is_sensitive(assignment.name) && !is_keyword {
                // A diagnostic may quote the file.
                self.texts
                    .insert(assignment.written.trim_matches('"').to_owned());
                if let Some(value) = assignment.value {
                    self.add_parts(value);
                }
            }
        }
    }

    /// Keys are left out: most are the names in an object's type, which stand all over a log.
    fn add_parts(&mut self, value: &Value) {
        match value {
            Value::Null | Value::Bool(_) => {}
            Value::Number(_) | Value::String(_) => self.texts.extend(value.to_text()),
            Value::List(items) => items.iter().for_each(|item| self.add_parts(item)),
            Value::Map(items) => items.values().for_each(|item| self.add_parts(item)),
        }
    }
}
