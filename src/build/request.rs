//! What every request does before its commands: its secrets, its engine and its variables.

use std::{sync::Arc, time::Instant};

use tokio_util::sync::CancellationToken;

use super::{
    directory::Build,
    engine::Engine,
    error::BuildError,
    options, select_engine,
    spec::BuildSpec,
    step::Step,
    variables::{Given, Variables},
};
use crate::{
    command::Phase,
    task::blocking,
    template::{self, VarFile},
    terraform::environment,
    workdir::NamedLock,
};

impl Build {
    /// Starts a Plan or Apply afresh, and tells the client which of the daemon's variables steer it.
    pub(super) fn begin_request(&self, phase: Phase) {
        self.commands.reporter.enter(phase);
        self.commands.take_timings();
        self.commands.take_diagnostics();
        for (name, value) in self.environment.inherited_settings() {
            self.commands
                .reporter
                .warn(environment::describe(&name, &value));
        }
    }

    pub(super) fn mask_variables(&self, given: &Given) {
        // A file that cannot be read fails the request before any command gets a variable.
        let files = self.read_variable_files(given).unwrap_or_default();
        let environment = self.environment.engine_settings();
        let texts = template::sensitive_texts(
            &self.root(),
            &self.outline,
            &files,
            &given.values,
            &environment,
        );
        self.commands.reporter.add_secrets(texts);
    }

    pub(super) fn read_variable_files(&self, given: &Given) -> Result<Vec<VarFile>, BuildError> {
        Ok(VarFile::of_request(
            &given.files,
            &self.root(),
            &self.source.dir,
        )?)
    }

    pub(super) fn write_variables(&self, given: &Given) -> Result<Variables, BuildError> {
        blocking(|| {
            let files = self.read_variable_files(given)?;
            Variables::write(
                &files,
                &given.values,
                &self.outline,
                &self.commands.dir.private,
            )
        })
    }

    pub(super) async fn choose_engine(
        &self,
        cancel: &CancellationToken,
    ) -> Result<Engine, BuildError> {
        select_engine::choose(&self.context, &self.commands, &self.root(), cancel).await
    }

    /// Reads the template as this engine will.
    pub(super) fn specify(&mut self, engine: Engine) -> Result<BuildSpec, BuildError> {
        let (root, dialect) = (self.root(), engine.dialect());
        if !self.outline.complete {
            // The engines may disagree about which files count.
            self.outline = blocking(|| template::outline_for(&root, dialect));
        }
        let children =
            blocking(|| template::local_modules(&self.source.dir, &root, &self.outline, dialect));
        self.outline.needs_variables_early |=
            children.values().any(|child| child.needs_variables_early);
        let modules = || std::iter::once(&self.outline).chain(children.values());
        if let Some(refused) = modules().find_map(|module| module.refused.clone()) {
            return Err(refused.into());
        }
        let files = self.commands.dir.private.join("backend-config");
        Ok(BuildSpec {
            source: self.source.clone(),
            environment: self.environment.clone(),
            options: Arc::clone(&self.options),
            backend_config: blocking(|| options::resolve(&self.options.backend_config, &files))?,
            downloads_modules: modules().any(|module| module.may_download_modules()),
            root,
            engine,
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
}
