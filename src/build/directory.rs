//! One session's directory and what has been done in it.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio_util::sync::CancellationToken;

use super::{
    context::BuildContext,
    options::{self, Options},
    planned::Progress,
    select_engine,
    spec::Source,
};
use crate::{
    coder_provider::terms::Terms,
    command::{CommandRunner, Reporter},
    proto::{Config, ParseComplete},
    recovery::Workspace,
    saved_plan::Listing,
    task::blocking,
    template::{self, Outline, UnpackError},
    terraform::{environment::Environment, lock_file, plan::details::Details, values::FormatError},
};

pub struct Build {
    pub(super) context: Arc<BuildContext>,
    pub(super) commands: CommandRunner,
    pub(super) source: Source,
    pub(super) options: Arc<Options>,
    pub(super) environment: Environment,
    pub(super) terms: Terms,
    pub(super) outline: Outline,
    pub(super) progress: Progress,
    /// What the directory held before the first Plan; nothing, unless that Plan was to be saved.
    pub(super) unplanned: Option<Listing>,
}

impl Build {
    /// Makes the session's directory and unpacks the template into it.
    pub fn unpack(
        context: Arc<BuildContext>,
        reporter: Arc<Reporter>,
        id: &str,
        config: &Config,
        options: Arc<Options>,
        cancel: &CancellationToken,
    ) -> Result<Self, UnpackError> {
        let BuildContext {
            data,
            cache,
            metrics,
            settings,
            ..
        } = &*context;
        reporter.add_secrets(options.secrets());
        let commands = CommandRunner::create(
            context.rules(),
            data.clone(),
            cache.clone(),
            metrics.clone(),
            reporter,
            id,
        )?;
        let (dir, limits) = (&commands.dir.template, &settings.archive);
        let root = root_in(dir, &options);
        let cancelled = || cancel.is_cancelled();
        let unpack = || {
            let archive = &config.template_source_archive;
            let mut parts = vec![template::unpack(
                archive,
                options.root.as_deref(),
                dir,
                limits,
                &cancelled,
            )?];
            if !config.module_files.is_empty() {
                parts.push(template::unpack_modules(
                    &config.module_files,
                    &root,
                    limits,
                    &cancelled,
                )?);
            }
            let own = options::resolve(&options.env, &commands.dir.private.join("env"))?;
            let outline = template::outline(&root);
            let pins = match outline.refused {
                None => lock_file::read(&root)?,
                Some(_) => Vec::new(),
            };
            Ok((parts, own, outline, pins))
        };
        let (parts, mut own, outline, pins) =
            unpack().inspect_err(|_: &UnpackError| drop(commands.dir.remove()))?;
        for warning in parts.iter().flat_map(|part| &part.warnings) {
            commands.reporter.warn(warning);
        }
        if !options.terraform_workspace.is_empty() {
            own.push(("TF_WORKSPACE".into(), options.terraform_workspace.clone()));
        }
        Ok(Self {
            source: Source {
                dir: dir.clone(),
                digest: parts.iter().map(|part| hex::encode(part.digest)).collect(),
                pins,
            },
            environment: context.environment.with(own),
            terms: Terms::default(),
            progress: Progress::Unpacked,
            unplanned: None,
            options,
            outline,
            commands,
            context,
        })
    }

    /// The build as a Coder server needs it.
    pub fn on(self, terms: Terms) -> Self {
        Self { terms, ..self }
    }

    pub fn parse(&self) -> ParseComplete {
        blocking(|| {
            template::parse(
                &self.root(),
                select_engine::preferred_dialect(&self.context),
            )
        })
    }

    /// Moves to where every build of a workspace runs, so that `path.cwd` and `abspath()` stay the
    /// same. The session must hold the workspace, and every earlier apply of it be settled.
    pub fn move_to(&mut self, workspace: &Workspace) -> io::Result<()> {
        let place = self.context.data.workspace_dir(&workspace.key());
        self.commands.dir.move_template(place.clone())?;
        self.source.dir = place;
        // A link to the old place now leads to what may become another session's.
        self.commands.check_files()
    }

    pub fn terraform_workspace(&self) -> &str {
        self.options.workspace_name()
    }

    /// Whether the latest plan succeeded, and can still be applied.
    pub fn has_plan(&self) -> bool {
        matches!(
            self.progress,
            Progress::Planned(_) | Progress::NothingToDestroy
        )
    }

    pub fn has_remote_backend(&self) -> bool {
        self.outline.has_remote_backend()
    }

    /// Removes the session's directory.
    pub fn close(self) -> io::Result<()> {
        self.commands.dir.remove()
    }

    /// Whether a plan's changes hold the template's absolute path. One with nothing to destroy has no JSON.
    pub(super) fn is_path_in(&self, show_json: &[u8]) -> Result<bool, FormatError> {
        let path = self.source.dir.to_string_lossy();
        Ok(!show_json.is_empty() && Details::parse(show_json)?.mention(&path)?)
    }

    /// The root module's folder.
    pub(super) fn root(&self) -> PathBuf {
        root_in(&self.source.dir, &self.options)
    }
}

fn root_in(dir: &Path, options: &Options) -> PathBuf {
    match options.root.as_deref() {
        None | Some("") => dir.into(),
        Some(root) => dir.join(root),
    }
}
