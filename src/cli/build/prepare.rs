//! The flags that every build has, and the build that they describe.

use std::path::PathBuf;

use clap::builder::BoolishValueParser;

use super::{
    archive::{Archive, TemplateArg},
    default_state,
    exchange::Exchange,
    settings::SettingFlags,
    state_file::{Claim, StateFile},
    variables::VariableFlags,
    workspace::{Action, WorkspaceFlags},
};
use crate::{
    cli::{
        failure::Failure,
        remote::ServerFlags,
        render::{Output, Summary},
        session_flags::SessionFlags,
        startup::block_on,
    },
    client::Client,
    proto::{Config, PlanRequest},
};

#[derive(Debug, clap::Args)]
#[command(mut_args(brief_help), mut_arg("data_dir", |flag| flag.help_heading(None)))]
pub struct BuildFlags {
    /// The state file, which `apply` and `destroy` also write [default: terraform.tfstate]
    #[arg(long, env = "PROVISIONERD_STATE", value_name = "FILE")]
    state: Option<PathBuf>,

    #[command(flatten)]
    pub variables: VariableFlags,

    #[command(flatten)]
    settings: SettingFlags,

    #[command(flatten)]
    pub output: Output,

    /// Show every line, with the engine's debug log
    #[arg(long, short, env = "PROVISIONERD_VERBOSE", value_parser = BoolishValueParser::new())]
    verbose: bool,

    #[command(flatten)]
    pub workspace: WorkspaceFlags,

    #[command(flatten)]
    server: ServerFlags,

    #[command(flatten)]
    session: SessionFlags,
}

/// Keeps `-h` to one screen. `--help` has every flag.
fn brief_help(flag: clap::Arg) -> clap::Arg {
    const COMMON: &str = "template root state var var_file env backend_config json verbose \
                          target out plan detach name raw workspace transition param server \
                          token_file tls_ca data_dir engines";
    let common = COMMON.split(' ').any(|id| flag.get_id() == id);
    flag.hide_short_help(!common)
}

/// A build whose inputs have all been read and checked.
pub struct Build {
    pub config: Config,
    /// Absent if the build only plans.
    pub claim: Option<Claim>,
    pub summary: Summary,
}

impl BuildFlags {
    pub fn state_file(&self) -> Result<StateFile, Failure> {
        match &self.state {
            Some(named) => StateFile::named(named),
            None => StateFile::locate(&default_state::path(self.terraform_workspace())),
        }
    }

    pub fn terraform_workspace(&self) -> Option<&str> {
        self.settings.terraform_workspace.as_deref()
    }

    pub fn request(&self, action: Action, file: &StateFile) -> Result<PlanRequest, Failure> {
        Ok(PlanRequest {
            variable_values: self.variables.values()?,
            variable_files: self.variables.files()?,
            ..self.workspace.request(action, file)?
        })
    }

    /// It may wait for another run, so other input is checked first.
    pub fn prepare(
        &self,
        template: &TemplateArg,
        action: Action,
        file: &StateFile,
    ) -> Result<Build, Failure> {
        let mut private = Vec::from_iter(self.settings.files());
        private.push(file.path().to_owned());
        private.extend(self.session.data.path());
        let archive = template.archive(&private)?;
        let config = self.settings.config(&archive)?;

        let claim = (action != Action::Plan).then(|| file.claim()).transpose()?;
        let config = Config {
            state: self
                .starting_state(template, action, file, &archive)?
                .into(),
            provisioner_log_level: if self.verbose { "debug" } else { "" }.to_owned(),
            explicit_acknowledge: true,
            ..config
        };
        let summary = Summary {
            command: format!("{action:?}").to_lowercase(),
            workspace_id: self.workspace.id(file),
            state_file: file.path().to_owned(),
            ..Summary::default()
        };
        Ok(Build {
            config,
            claim,
            summary,
        })
    }

    /// Does `work` in a session of the daemon that the flags name.
    pub fn in_session(
        &self,
        config: Config,
        work: impl AsyncFnOnce(&mut Exchange) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let is_run = !config.run_id.is_empty();
        let session = async |client: &Client| {
            let mut exchange = Exchange::open(client, config, self.verbose).await?;
            let outcome = work(&mut exchange).await;
            exchange.close().await;
            outcome
        };
        block_on(async {
            match is_run {
                // An embedded daemon would end with this process.
                true => session(&self.server.connect(&self.session.data).await?).await,
                false => self.server.with_daemon(&self.session, session).await,
            }
        })
    }

    /// Prints what the build came to, if the daemon has answered.
    pub fn report(&self, summary: &Summary) -> Result<(), Failure> {
        if summary.plan.is_none() && summary.apply.is_none() {
            return Ok(());
        }
        self.output
            .print(|| summary.to_json(), || summary.to_text())
    }

    fn starting_state(
        &self,
        template: &TemplateArg,
        action: Action,
        file: &StateFile,
        archive: &Archive,
    ) -> Result<Vec<u8>, Failure> {
        let (state, workspace) = (file.read()?, self.terraform_workspace());
        if self.state.is_none() {
            let state = state.as_deref().unwrap_or_default();
            default_state::refuse_beside_plain(file, template, workspace)?;
            default_state::confirm_origin(state, template, workspace, action)?;
        }
        if state.is_none() && action == Action::Destroy && !archive.outline()?.has_remote_backend()
        {
            let missing = format!("there is no state file at `{}`", file.path().display());
            return Err(Failure::usage(missing).hint(
                "name it with --state; after a crash, `provisionerd recover list` may have it",
            ));
        }
        Ok(state.unwrap_or_default())
    }
}
