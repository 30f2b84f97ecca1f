//! Reads the values that the command line gives a template's variables.

use std::{
    collections::BTreeMap,
    io::Read,
    path::{Path, PathBuf},
};

use super::archive::Archive;
use crate::{
    cli::failure::Failure,
    hcl::Value,
    limits,
    proto::{VariableFile, VariableValue},
    template::VarFile,
};

#[derive(Debug, clap::Args)]
pub struct VariableFlags {
    /// Set a variable, as Terraform's -var does. Repeatable; outranks --var-file
    #[arg(
        long,
        env = "PROVISIONERD_VAR",
        value_name = "NAME=VALUE",
        hide_env_values = true
    )]
    var: Vec<String>,

    /// Set variables from a .tfvars or .tfvars.json file. Repeatable; the last one wins
    #[arg(long, env = "PROVISIONERD_VAR_FILE", value_name = "FILE")]
    var_file: Vec<PathBuf>,
}

impl VariableFlags {
    pub fn values(&self) -> Result<Vec<VariableValue>, Failure> {
        let values = pairs("--var", &self.var)?;
        // The daemon masks those that the template declares sensitive.
        let value = |(name, value)| VariableValue {
            name,
            value,
            sensitive: false,
        };
        Ok(values.into_iter().map(value).collect())
    }

    pub fn files(&self) -> Result<Vec<VariableFile>, Failure> {
        let file = |path: &PathBuf| {
            let (name, content) = (path.display().to_string(), read_limited(path)?);
            // The daemon would refuse the same, but only once the build has begun.
            VarFile::new(&name, &content).map_err(Failure::usage)?;
            let content = Some(content.into());
            Ok(VariableFile { name, content })
        };
        self.var_file.iter().map(file).collect()
    }

    pub fn has_files(&self) -> bool {
        !self.var_file.is_empty()
    }

    /// Every value as `--var` would give it, for a request that takes no files.
    pub fn flattened(&self, archive: &Archive) -> Result<BTreeMap<String, String>, Failure> {
        let mut values = BTreeMap::new();
        for path in &self.var_file {
            let file = VarFile::new(&path.display().to_string(), &read_limited(path)?);
            values.extend(as_pairs(&file.map_err(Failure::usage)?));
        }
        if self.has_files() {
            // A file may set a variable that is not declared, and a flag may not.
            let declared = archive.outline()?.variables;
            values.retain(|name, _| declared.contains_key(name));
        }
        values.extend(pairs("--var", &self.var)?);
        Ok(values)
    }
}

/// Stops just past the limit of variable files, as a pipe may have no end.
pub fn read_limited(path: &Path) -> Result<Vec<u8>, Failure> {
    let (file, mut content) = (
        fs_err::File::open(path).map_err(Failure::usage)?,
        Vec::new(),
    );
    let mut limited = file.take(limits::VARIABLE_FILES + 1);
    limited.read_to_end(&mut content).map_err(Failure::usage)?;
    Ok(content)
}

/// A file's settings as the engine's `NAME=VALUE` flags take them. A null sets nothing.
pub fn as_pairs(file: &VarFile) -> impl Iterator<Item = (String, String)> {
    let set = file
        .assignments()
        .filter(|it| it.value != Some(&Value::Null));
    set.map(|it| {
        let text = it
            .value
            .map(|value| value.to_text().unwrap_or_else(|| value.to_json()));
        (it.name.into(), text.unwrap_or_else(|| it.written.into()))
    })
}

/// Splits each `NAME=VALUE`. The error does not quote a mistake, which may be a secret.
pub fn pairs(flag: &str, given: &[String]) -> Result<Vec<(String, String)>, Failure> {
    let split = |pair: &String| match pair.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
        _ => Err(Failure::usage(format!("each {flag} is written NAME=VALUE"))),
    };
    given.iter().map(split).collect()
}
