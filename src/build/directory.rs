//! One session's directory and what has been done in it.

use std::{io, sync::Arc, time::Instant};

use tokio_util::sync::CancellationToken;

use super::{
    context::BuildContext,
    error::BuildError,
    planned::Progress,
    select_engine,
    spec::{BuildSpec, Source},
    step::Step,
    variables::Variables,
};
use crate::{
    coder_provider::{env, terms::Terms},
    command::{CommandRunner, Reporter},
    proto::{Config, ParseComplete, PlanRequest, VariableFile, VariableValue},
    task::blocking,
    template::{self, Outline, UnpackError, VarFile},
    terraform::{environment, lock_file},
    workdir::NamedLock,
};

pub struct Build {
    pub(super) context: Arc<BuildContext>,
    pub(super) commands: CommandRunner,
    pub(super) source: Source,
    pub(super) terms: Terms,
    /// Whether the client asked for the engine's own log.
    pub(super) debug: bool,
    pub(super) outline: Outline,
    pub(super) progress: Progress,
}

impl Build {
    /// Makes the session's directory and unpacks the template into it.
    pub fn unpack(
        context: Arc<BuildContext>,
        reporter: Arc<Reporter>,
        id: &str,
        config: &Config,
        cancel: &CancellationToken,
    ) -> Result<Self, UnpackError> {
        let BuildContext {
            data,
            cache,
            metrics,
            settings,
            ..
        } = &*context;
        let commands = CommandRunner::create(
            context.rules(),
            data.clone(),
            cache.clone(),
            metrics.clone(),
            reporter,
            id,
        )?;
        let (dir, limits) = (&commands.dir.template, &settings.archive);
        let cancelled = || cancel.is_cancelled();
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
        let parts = unpack().inspect_err(|_: &UnpackError| drop(commands.dir.remove()))?;
        for warning in parts.iter().flat_map(|part| &part.warnings) {
            commands.reporter.warn(warning);
        }
        let outline = template::outline(dir);
        Ok(Self {
            source: Source {
                dir: dir.clone(),
                digest: parts.iter().map(|part| hex::encode(part.digest)).collect(),
                pins: match outline.refused {
                    None => lock_file::read(dir),
                    Some(_) => Vec::new(),
                },
            },
            debug: !config.provisioner_log_level.is_empty(),
            outline,
            progress: Progress::Unpacked,
            commands,
            context,
            terms: Terms::default(),
        })
    }

    /// The build as a Coder server needs it.
    pub fn on(self, terms: Terms) -> Self {
        Self { terms, ..self }
    }

    pub fn parse(&self) -> ParseComplete {
        blocking(|| {
            template::parse(
                &self.source.dir,
                select_engine::preferred_dialect(&self.context),
            )
        })
    }

    /// Masks the request's secrets from now on, and forgets the previous plan.
    pub fn expect_plan(&mut self, request: &PlanRequest) {
        self.progress = self
            .progress
            .take_initialized()
            .map_or(Progress::Unpacked, Progress::Initialized);
        blocking(|| {
            self.commands
                .reporter
                .add_secrets(env::secrets_of_plan(request));
            // A file that cannot be read fails the request before any command gets a variable.
            let files = self.read_variable_files(&request.variable_files);
            self.mask_variables(&files.unwrap_or_default(), &request.variable_values);
        });
    }

    pub(super) fn mask_variables(&self, files: &[VarFile], values: &[VariableValue]) {
        let (root, environment) = (&self.source.dir, self.context.environment.engine_settings());
        let texts = template::sensitive_texts(root, &self.outline, files, values, &environment);
        self.commands.reporter.add_secrets(texts);
    }

    fn read_variable_files(&self, files: &[VariableFile]) -> Result<Vec<VarFile>, BuildError> {
        Ok(VarFile::of_request(
            files,
            &self.source.dir,
            &self.source.dir,
        )?)
    }

    /// Whether the latest plan succeeded and has not been applied.
    pub fn has_plan(&self) -> bool {
        matches!(
            self.progress,
            Progress::Planned(_) | Progress::NothingToDestroy
        )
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

    /// Removes the session's directory.
    pub fn close(self) -> io::Result<()> {
        self.commands.dir.remove()
    }

    /// Chooses the engine, and reads the template as that engine will.
    pub(super) async fn specify(
        &mut self,
        cancel: &CancellationToken,
    ) -> Result<BuildSpec, BuildError> {
        let root = self.source.dir.clone();
        let engine = select_engine::choose(&self.context, &self.commands, &root, cancel).await?;
        let dialect = engine.dialect();
        if !self.outline.complete {
            // The engines may disagree about which files count.
            self.outline = blocking(|| template::outline_for(&root, dialect));
        }
        let children = blocking(|| template::local_modules(&root, &self.outline, dialect));
        self.outline.needs_variables_early |=
            children.values().any(|child| child.needs_variables_early);
        let mut modules = std::iter::once(&self.outline).chain(children.values());
        if let Some(refused) = modules.find_map(|module| module.refused.clone()) {
            return Err(refused.into());
        }
        Ok(BuildSpec {
            source: self.source.clone(),
            environment: self.context.environment.clone(),
            root,
            engine,
        })
    }

    pub(super) fn write_variables(
        &self,
        files: &[VariableFile],
        values: &[VariableValue],
    ) -> Result<Variables, BuildError> {
        blocking(|| {
            let files = self.read_variable_files(files)?;
            Variables::write(&files, values, &self.outline, &self.commands.dir.private)
        })
    }

    pub(super) fn step<'a>(
        &'a self,
        spec: &'a BuildSpec,
        variables: &'a Variables,
        workspace_lock: Option<&'a NamedLock>,
        cancel: &'a CancellationToken,
    ) -> Step<'a> {
        Step {
            context: &self.context,
            commands: &self.commands,
            outline: &self.outline,
            began: Instant::now(),
            variables,
            spec,
            workspace_lock,
            cancel,
        }
    }

    /// What plan and apply get beside the `CODER_` variables.
    pub(super) fn log_setting(&self) -> Option<(String, String)> {
        self.debug.then(|| ("TF_LOG".into(), "JSON".into()))
    }

    /// Starts a Plan or Apply afresh, and tells the client which of the daemon's variables steer it.
    pub(super) fn begin_request(&self) {
        self.commands.take_timings();
        for (name, value) in self.context.environment.engine_settings() {
            self.commands
                .reporter
                .warn(environment::describe(&name, &value));
        }
    }
}
