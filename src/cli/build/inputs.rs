//! Reads what the command line gives a build: the template and values for its variables.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use crate::{
    cli::failure::Failure,
    limits,
    proto::{VariableFile, VariableValue},
    template::{self, Limits, VarFile},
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
    match template::unpack(archive, None, dir.path(), &Limits::default(), &|| false) {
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
        self.var_file.iter().map(|path| read_file(path)).collect()
    }
}

fn read_file(path: &Path) -> Result<VariableFile, Failure> {
    let (name, mut content) = (path.display().to_string(), Vec::new());
    let file = fs_err::File::open(path).map_err(Failure::usage)?;
    let read = file
        .take(limits::VARIABLE_FILES + 1)
        .read_to_end(&mut content);
    read.map_err(Failure::usage)?;
    // The daemon would refuse the same, but only once the build has begun.
    VarFile::new(&name, &content).map_err(Failure::usage)?;
    let content = Some(content.into());
    Ok(VariableFile { name, content })
}

/// Splits each `NAME=VALUE`. The error does not quote a mistake, which may be a secret.
pub fn pairs(flag: &str, given: &[String]) -> Result<Vec<(String, String)>, Failure> {
    let split = |pair: &String| match pair.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
        _ => Err(Failure::usage(format!("each {flag} is written NAME=VALUE"))),
    };
    given.iter().map(split).collect()
}
