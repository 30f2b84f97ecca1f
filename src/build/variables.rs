//! How a request's variables reach the engine.

use std::path::{Path, PathBuf};

use super::error::BuildError;
use crate::{
    fs,
    proto::VariableValue,
    template::{self, Outline},
    terraform::{environment::Environment, layout},
};

pub struct Variables {
    pub file: Option<PathBuf>,
    /// Those that cannot go in the file, as arguments.
    args: Option<String>,
}

impl Variables {
    /// Writes them to a file in `dir`.
    pub fn write(
        values: &[VariableValue],
        outline: &Outline,
        dir: &Path,
    ) -> Result<Self, BuildError> {
        let encoded = template::encode_variables(values, outline)?;
        let file = (!encoded.file.is_empty()).then(|| dir.join(layout::REQUEST_VALUES));
        if let Some(path) = &file {
            fs::write_private(path, encoded.file.as_bytes())?;
        }
        Ok(Self {
            file,
            args: encoded.cli_args,
        })
    }

    /// The variable that adds the arguments to the operator's own for a subcommand.
    pub fn extra_args(
        &self,
        subcommand: &str,
        environment: &Environment,
    ) -> Option<(String, String)> {
        let (name, ours) = (format!("TF_CLI_ARGS_{subcommand}"), self.args.as_ref()?);
        let all = format!("{} {ours}", environment.get(&name).unwrap_or_default());
        Some((name, all))
    }
}
