//! How a request's variables reach the engine.

use std::{io, path::Path};

use super::error::BuildError;
use crate::{
    command::Invocation,
    fs,
    proto::{PlanRequest, VariableFile, VariableValue},
    template::{self, Outline, VarFile},
    terraform::{cli::Cli, features::Feature, layout},
};

/// The variables as a request gives them.
#[derive(Clone, Default)]
pub struct Given {
    pub files: Vec<VariableFile>,
    pub values: Vec<VariableValue>,
}

impl Given {
    pub fn of(request: &PlanRequest) -> Self {
        Self {
            files: request.variable_files.clone(),
            values: request.variable_values.clone(),
        }
    }
}

pub struct Variables {
    /// A `-var-file` for each of the request's files, and a last one for its values.
    pub flags: Vec<String>,
    /// Quoted `-var` flags for the values that cannot go in a file.
    quoted: Option<String>,
    environment: Vec<(String, String)>,
}

impl Variables {
    /// Writes them to files in `private`.
    pub fn write(
        files: &[VarFile],
        values: &[VariableValue],
        outline: &Outline,
        private: &Path,
    ) -> Result<Self, BuildError> {
        let encoded = template::encode_variables(values, outline)?;
        let dir = private.join(layout::REQUEST_VALUES);
        fs::remove_all(&dir)?;
        fs::create_private_dir(&dir)?;
        let write = |name: &str, text: &str| -> io::Result<String> {
            fs::write_private(&dir.join(name), text.as_bytes())?;
            Ok(format!("-var-file={}", dir.join(name).display()))
        };
        let mut flags = Vec::new();
        for (number, file) in (1..).zip(files) {
            flags.push(write(
                &format!("{number}-{}", file.file_name()),
                file.text(),
            )?);
        }
        if !encoded.file.is_empty() {
            flags.push(write("request-values.tfvars", &encoded.file)?);
        }
        Ok(Self {
            flags,
            quoted: encoded.cli_args,
            environment: template::as_environment(files, values, outline),
        })
    }

    /// Gives them to a command, in the way that its engine allows.
    ///
    /// Whether a command needs them cannot be told beforehand, as a module that is yet to be
    /// downloaded may put one in a source.
    pub fn pass(&self, command: &mut Invocation, cli: &Cli, outline: &Outline) {
        if cli.takes_variables(command.step) {
            return self.pass_as_flags(command);
        }
        // An apply has the plan's values once it can open the plan, and providers see its environment.
        let may_need_them = command.step != "apply"
            || outline.needs_variables_early
            || command.environment.get("TF_ENCRYPTION").is_some();
        if cli.has(Feature::EarlyVariables) && may_need_them {
            command.env.extend(self.environment.iter().cloned());
        }
    }

    fn pass_as_flags(&self, command: &mut Invocation) {
        let Some(quoted) = &self.quoted else {
            command.args.splice(1..1, self.flags.iter().cloned());
            return;
        };
        // No value may show in a command line. Flags from the environment come before all others, so
        // the files, which the values must override, go there too.
        let files = shlex::try_join(self.flags.iter().map(String::as_str));
        let files = files.expect("the path of a file that was written has no NUL");
        command.add_arguments(&format!("{files} {quoted}"));
    }
}
