//! One session's directory and what has been done in it.

use std::{io, path::PathBuf, sync::Arc};

use tokio_util::sync::CancellationToken;

use super::{
    Runner, blocking,
    failure::Failure,
    init::Initialized,
    plan::Planned,
    reporter::Reporter,
    select_engine::{self, Engine},
    site::Site,
    step::Step,
};
use crate::{
    coder_provider::env,
    fs,
    proto::{Config, ParseComplete, PlanRequest, VariableValue},
    recovery::Record,
    template::{self, Outline, UnpackError},
    terraform::environment,
    workdir::NamedLock,
};

/// The name of the file through which variables reach the engine.
pub const VARIABLES: &str = "request-values.tfvars";

pub struct Build {
    pub(super) site: Site,
    /// Of the template's files.
    pub(super) digest: String,
    /// Whether the client asked for the engine's own log.
    pub(super) debug: bool,
    pub(super) outline: Outline,
    pub(super) ready: Option<Initialized>,
    pub(super) planned: Option<Planned>,
    /// The record of an apply whose state may exist only in this session's directory.
    pub(super) unsettled: Option<Record>,
}

/// What the steps of a request are run with.
pub(super) struct Tools {
    pub engine: Engine,
    pub variables: Option<PathBuf>,
    /// The variables that cannot go in the file, as arguments.
    variable_args: Option<String>,
}

impl Tools {
    /// The variable that adds those arguments to the operator's own for a subcommand.
    pub fn extra_args(&self, subcommand: &str) -> Option<(String, String)> {
        let (name, ours) = (
            format!("TF_CLI_ARGS_{subcommand}"),
            self.variable_args.as_ref()?,
        );
        let all = format!("{} {ours}", environment::setting(&name).unwrap_or_default());
        Some((name, all))
    }

    pub fn step<'a>(
        &'a self,
        site: &'a Site,
        outline: &'a Outline,
        cancel: &'a CancellationToken,
    ) -> Step<'a> {
        Step {
            site,
            engine: &self.engine,
            outline,
            variables: self.variables.as_deref(),
            cancel,
        }
    }
}

impl Build {
    /// Makes the session's directory and unpacks the template into it.
    pub fn unpack(
        runner: Arc<Runner>,
        reporter: Arc<Reporter>,
        id: &str,
        config: &Config,
        cancel: &CancellationToken,
    ) -> Result<Self, UnpackError> {
        let site = Site::create(runner, reporter, id)?;
        let (dir, limits, cancelled) = (&site.dir.template, &site.runner.settings.archive, || {
            cancel.is_cancelled()
        });
        let unpack = || {
            let mut parts = vec![template::unpack(
                &config.template_source_archive,
                dir,
                limits,
                &cancelled,
            )?];
            if !config.module_files.is_empty() {
                parts.push(template::unpack_modules(
                    &config.module_files,
                    dir,
                    limits,
                    &cancelled,
                )?);
            }
            Ok(parts)
        };
        let parts = unpack().inspect_err(|_: &UnpackError| drop(site.dir.remove()))?;
        parts
            .iter()
            .flat_map(|part| &part.warnings)
            .for_each(|warning| site.reporter.warn(warning));
        Ok(Self {
            digest: parts.iter().map(|part| hex::encode(part.digest)).collect(),
            debug: !config.provisioner_log_level.is_empty(),
            outline: template::outline(dir),
            site,
            ready: None,
            planned: None,
            unsettled: None,
        })
    }

    pub fn parse(&self) -> ParseComplete {
        blocking(|| template::parse(&self.site.dir.template))
    }

    /// Masks the request's secrets from now on, and forgets the previous plan.
    pub fn expect_plan(&mut self, request: &PlanRequest) {
        self.planned = None;
        let declared = |value: &&VariableValue| {
            self.outline
                .variables
                .get(&value.name)
                .is_some_and(|it| it.sensitive)
        };
        let sensitive = request
            .variable_values
            .iter()
            .filter(declared)
            .map(|value| value.value.clone());
        blocking(|| {
            self.site
                .reporter
                .add_secrets(env::secrets_of_plan(request).into_iter().chain(sensitive))
        });
    }

    /// Whether the latest plan succeeded and has not been applied.
    pub fn has_plan(&self) -> bool {
        self.planned.is_some()
    }

    /// Whether the template is known, before init, to keep its state elsewhere.
    pub fn has_remote_backend(&self) -> bool {
        self.outline.complete
            && self
                .outline
                .backend
                .as_ref()
                .is_some_and(|backend| backend.kind != "local")
    }

    /// From now on every command shares the lock, so that it holds until the engine has exited.
    pub fn hold(&self, workspace_lock: NamedLock) {
        let _ = self.site.workspace_lock.set(workspace_lock);
    }

    /// Removes the session's directory, unless it may hold the only copy of a state.
    pub fn close(self) -> io::Result<()> {
        match &self.unsettled {
            Some(record) if record.exists() && record.settlement()?.is_none() => Ok(()),
            _ => self.site.dir.remove(),
        }
    }

    pub(super) async fn choose_engine(
        &mut self,
        cancel: &CancellationToken,
    ) -> Result<Engine, Failure> {
        let engine =
            select_engine::choose(&self.site, &self.outline.required_version, cancel).await?;
        if !self.outline.complete {
            // The engines may disagree about which files count.
            self.outline =
                blocking(|| template::outline_for(&self.site.dir.template, engine.dialect()));
        }
        let (root, dialect) = (&self.site.dir.template, engine.dialect());
        let children = blocking(|| template::local_modules(root, &self.outline, dialect));
        self.outline.needs_variables_early |=
            children.values().any(|child| child.needs_variables_early);
        blocking(|| template::check_encodings(root, children.keys(), dialect))?;
        Ok(engine)
    }

    pub(super) fn tools(&self, engine: Engine, values: &[VariableValue]) -> Result<Tools, Failure> {
        let encoded = blocking(|| template::encode_variables(values, &self.outline))?;
        let variables = (!encoded.file.is_empty()).then(|| self.site.dir.private.join(VARIABLES));
        if let Some(path) = &variables {
            fs::write_private(path, encoded.file.as_bytes())?;
        }
        Ok(Tools {
            engine,
            variables,
            variable_args: encoded.cli_args,
        })
    }

    /// What plan and apply get beside the `CODER_` variables.
    pub(super) fn log_setting(&self) -> Option<(String, String)> {
        self.debug.then(|| ("TF_LOG".into(), "JSON".into()))
    }

    /// Starts a Plan or Apply afresh, and tells the client which of the daemon's variables steer it.
    pub(super) fn begin_request(&self) {
        self.site.take_timings();
        for (name, value) in environment::engine_settings() {
            self.site
                .reporter
                .warn(environment::describe(&name, &value));
        }
    }
}
