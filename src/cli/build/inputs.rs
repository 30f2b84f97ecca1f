//! Reads what the command line gives a build: the template and values for its variables.

use std::path::PathBuf;

use tempfile::TempDir;

use crate::{
    cli::{failure::Failure, render},
    proto::VariableValue,
    template::{self, Limits},
};

#[derive(Debug, clap::Args)]
pub struct TemplateArg {
    /// A directory, or a tar, gzipped tar or zip of one
    #[arg(id = "template", value_name = "TEMPLATE")]
    pub path: PathBuf,
}

impl TemplateArg {
    /// The archive to send. A directory is packed without the paths in `private`.
    pub fn archive(&self, private: &[PathBuf]) -> Result<Vec<u8>, Failure> {
        let path = &self.path;
        if path.is_dir() {
            return template::pack(path, private).map_err(Failure::usage);
        }
        let archive = fs_err::read(path).map_err(Failure::usage)?;
        if template::is_configuration(&path.file_name().unwrap_or_default().to_string_lossy()) {
            let failure = Failure::usage(format!("`{}` is one file of a template", path.display()));
            return Err(failure.hint("name the directory that holds it"));
        }
        Ok(archive)
    }
}

/// The template as a daemon with the default limits would see it, and the warnings it would give.
pub fn unpacked(archive: &[u8]) -> Result<(TempDir, Vec<String>), Failure> {
    let dir = TempDir::new()?;
    match template::unpack(archive, dir.path(), &Limits::default(), &|| false) {
        Ok(unpacked) => Ok((dir, unpacked.warnings)),
        Err(error) if error.is_io() => Err(Failure::failed(error)),
        Err(error) => Err(Failure::usage(error)),
    }
}

pub fn has_remote_backend(archive: &[u8]) -> Result<bool, Failure> {
    let outline = template::outline(unpacked(archive)?.0.path());
    Ok(outline.complete && outline.backend.is_some_and(|it| it.kind != "local"))
}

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
    pub fn values(&self, archive: &[u8]) -> Result<Vec<VariableValue>, Failure> {
        let mut values = self.values_in_files(archive)?;
        values.extend(pairs("--var", &self.var)?);
        // The daemon masks those that the template declares sensitive.
        let value = |(name, value)| VariableValue {
            name,
            value,
            sensitive: false,
        };
        Ok(values.into_iter().map(value).collect())
    }

    /// The protocol carries `-var` text, and how to write that depends on the declared types.
    fn values_in_files(&self, archive: &[u8]) -> Result<Vec<(String, String)>, Failure> {
        if self.var_file.is_empty() {
            return Ok(Vec::new());
        }
        let outline = template::outline(unpacked(archive)?.0.path());
        let mut values = Vec::new();
        for path in &self.var_file {
            let read = template::read_var_file(path, &outline).map_err(Failure::usage)?;
            for name in read.undeclared {
                let path = path.display();
                render::warn(&format!(
                    "{path} sets `{name}`, which the template does not declare"
                ));
            }
            values.extend(read.values);
        }
        Ok(values)
    }
}

/// Splits each `NAME=VALUE`. The error does not quote a mistake, which may be a secret.
pub fn pairs(flag: &str, given: &[String]) -> Result<Vec<(String, String)>, Failure> {
    let split = |pair: &String| match pair.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
        _ => Err(Failure::usage(format!("each {flag} is written NAME=VALUE"))),
    };
    given.iter().map(split).collect()
}
