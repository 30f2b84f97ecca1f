//! Saves a plan as a blob, and takes one up again in another session.

use std::{
    io,
    path::{Path, PathBuf},
};

use bytes::Bytes;
use prost::Message;
use tokio_util::sync::CancellationToken;

use super::{
    directory::Build,
    error::BuildError,
    init,
    planned::{Planned, Progress},
    select_engine,
    variables::Given,
};
use crate::{
    coder_provider::env,
    command::Phase,
    fs,
    install::{Product, Release},
    proto::{ApplyRequest, Metadata, PlanRequest},
    recovery::Claim,
    saved_plan::{self, BlobError, Listing, SavedPlan},
    task::blocking,
    terraform::{graph::Graph, layout, lock_file, plan, state},
};

impl Build {
    /// A setting's file goes with its session, so a plan that holds its path could never be applied.
    pub(super) fn check_savable(&self) -> Result<(), BuildError> {
        let mut files = self.options.env.iter().filter(|it| it.as_file);
        match files.find(|it| self.outline.planned_variable(&it.name).is_some()) {
            Some(file) => Err(BuildError::Request(format!(
                "env {:?} is sent as_file, and a saved plan would keep a path that ends with this session; \
                 send the content itself, or declare the variable ephemeral",
                file.name
            ))),
            None => Ok(()),
        }
    }

    /// Before a Plan: notes what is in the directory, so that a blob need hold only what is new.
    pub(super) fn note_unplanned(&mut self, request: &PlanRequest) -> io::Result<()> {
        if self.unplanned.is_none() {
            let listing = request
                .save
                .then(|| Listing::of(&self.source.dir, &[]))
                .transpose()?;
            self.unplanned = Some(listing.unwrap_or_default());
        }
        Ok(())
    }

    /// The blob of the plan that has just been made.
    pub(super) fn save(
        &self,
        request: &PlanRequest,
        show_json: &[u8],
        claim: &Claim,
    ) -> Result<Bytes, BuildError> {
        let metadata = request.metadata.clone().unwrap_or_default();
        let mut saved = SavedPlan {
            template_digest: self.source.digest.clone(),
            root_directory: self.options.root.clone().unwrap_or_default(),
            tenant: self.options.tenant.clone(),
            workspace_id: metadata.workspace_id,
            template_id: metadata.template_id,
            terraform_workspace: self.options.workspace_name().into(),
            state_digest: state::digest(claim.state()),
            state_place: self.options.state_place(),
            secrets: env::secrets_of_plan(&PlanRequest {
                variable_values: Vec::new(),
                ..request.clone()
            }),
            ..SavedPlan::default()
        };
        if let Progress::Planned(planned) = &self.progress {
            saved.needed_path = self.needed_path(show_json, claim)?;
            self.save_engines_part(planned, claim, &mut saved)?;
        }
        let limit = self.context.settings.archive.expanded_bytes;
        if saved.encoded_len() as u64 > limit {
            return Err(BlobError::TooLarge(limit).into());
        }
        Ok(saved.to_blob()?)
    }

    /// At another path the engine would give up on such a plan only in the middle of its apply.
    fn needed_path(&self, show_json: &[u8], claim: &Claim) -> Result<Option<String>, BuildError> {
        match (self.is_path_in(show_json)?, claim.workspace()) {
            (false, _) => Ok(None),
            (true, Some(_)) => Ok(Some(self.source.dir.display().to_string())),
            (true, None) => Err(BuildError::Request(
                "this plan holds the template's absolute path, so it can be saved only with a workspace_id, \
                 which gives its apply the same path".into(),
            )),
        }
    }

    fn save_engines_part(
        &self,
        planned: &Planned,
        claim: &Claim,
        saved: &mut SavedPlan,
    ) -> Result<(), BuildError> {
        let Planned {
            spec, ready, given, ..
        } = planned;
        let state_file = ready.home.file().map(|file| spec.root.join(file));
        match &state_file {
            None => saved.state_digest.clear(),
            Some(file) if state::content(claim.state()).is_empty() => {
                saved.blank_state = fs::read_optional(file)?.unwrap_or_default().into();
            }
            Some(_) => {}
        }
        saved.engine_version = spec.engine.cli.version.to_string();
        saved.is_tofu = spec.engine.cli.is_tofu;
        saved.plan_file = fs_err::read(self.commands.dir.scratch.join(layout::PLAN))?.into();
        if !plan::file::is_encrypted(&saved.plan_file) {
            saved.secrets.extend(self.planned_secrets());
        }
        saved.files = self.written_files(state_file)?;
        saved.backend_config_digest = spec.backend_config_digest();
        let is_ephemeral = |name: &str| self.outline.is_ephemeral(name);
        saved.variable_files = self
            .read_variable_files(given)?
            .iter()
            .map(|file| file.without(is_ephemeral))
            .collect();
        saved.variable_values = given
            .values
            .iter()
            .filter(|it| !is_ephemeral(&it.name))
            .cloned()
            .collect();
        saved.graph = planned.dot.clone();
        saved.creations = serde_json::to_string(&planned.creations).map_err(io::Error::from)?;
        saved.parallelism = planned.parallelism;
        saved.all_providers_locked = ready.all_stored;
        Ok(())
    }

    /// The secrets that `TF_VAR_` has put into the plan, which its apply need not be given again.
    fn planned_secrets(&self) -> impl Iterator<Item = String> {
        let settings = self.environment.engine_settings().into_iter();
        settings.filter_map(|(name, value)| {
            let is_declared = self.outline.planned_variable(&name)?.sensitive;
            let is_sent = self.options.secrets().any(|secret| secret == value);
            (is_declared || is_sent).then(|| value.into())
        })
    }

    fn written_files(
        &self,
        state_file: Option<PathBuf>,
    ) -> Result<Vec<saved_plan::File>, BuildError> {
        let mut left_out = vec![self.root().join(layout::PROVIDERS)];
        if let Some(file) = state_file {
            left_out.extend([file.with_added_extension("backup"), file]);
        }
        let now = Listing::of(&self.source.dir, &left_out)?;
        let nothing = Listing::default();
        let before = self.unplanned.as_ref().unwrap_or(&nothing);
        let limit = self.context.settings.archive.expanded_bytes;
        if now.bytes_since(before) > limit {
            return Err(BlobError::TooLarge(limit).into());
        }
        Ok(now.files_since(before, &self.source.dir)?)
    }

    /// Reads an Apply's blob, and checks that it is for this template and workspace. A request that
    /// names no workspace gets the plan's.
    pub fn expect_saved(&mut self, request: &mut ApplyRequest) -> Result<SavedPlan, BuildError> {
        self.progress = Progress::Unpacked;
        let limit = self.context.settings.archive.expanded_bytes;
        let saved = blocking(|| SavedPlan::from_blob(&request.saved_plan, limit))?;
        if saved.tenant != self.options.tenant {
            return Err(BuildError::Stale("it was not saved by this tenant".into()));
        }
        self.commands
            .reporter
            .add_secrets(saved.secrets.iter().cloned());
        let Metadata {
            workspace_id,
            template_id,
            ..
        } = request.metadata.get_or_insert_default();
        if workspace_id.is_empty() {
            (*workspace_id, *template_id) = (saved.workspace_id.clone(), saved.template_id.clone());
        }
        let root = self.options.root.as_deref().unwrap_or_default();
        for (what, planned, given) in [
            ("workspace", &saved.workspace_id, workspace_id.as_str()),
            ("template_id", &saved.template_id, template_id),
            (
                "terraform_workspace",
                &saved.terraform_workspace,
                self.options.workspace_name(),
            ),
            ("root_directory", &saved.root_directory, root),
        ] {
            if planned != given {
                return Err(BuildError::Stale(format!(
                    "its {what} is {planned:?}, and this session's is {given:?}"
                )));
            }
        }
        // The engine would notice only if that state had another lineage.
        let place = self.options.state_place();
        let mut names = place.keys().chain(saved.state_place.keys());
        if let Some(name) = names.find(|it| place.get(*it) != saved.state_place.get(*it)) {
            return Err(BuildError::Stale(format!(
                "its backend_config has another {name} than this session's, and so another state"
            )));
        }
        if saved.template_digest != self.source.digest {
            return Err(BuildError::Stale(
                "the template's files are not those that were planned".into(),
            ));
        }
        Ok(saved)
    }

    /// Leaves the build as the saved plan's own session had it.
    pub(super) async fn restore(
        &mut self,
        saved: SavedPlan,
        claim: &Claim,
        cancel: &CancellationToken,
    ) -> Result<(), BuildError> {
        check_state(&saved, claim)?;
        check_path(&saved, &self.source.dir)?;
        if saved.plan_file.is_empty() {
            self.progress = Progress::NothingToDestroy;
            return Ok(());
        }
        self.commands.reporter.enter(Phase::Init);
        let release = release_of(&saved)?;
        let engine =
            select_engine::exactly(&self.context, &self.commands, &release, cancel).await?;
        let given = Given {
            files: saved.variable_files.clone(),
            values: saved.variable_values.clone(),
        };
        blocking(|| {
            self.unplanned.get_or_insert_default();
            let restored = saved_plan::restore(&saved.files, &self.source.dir);
            self.commands.distrust();
            self.commands.check_files().and(restored)?;
            self.source.pins = lock_file::read(&self.root())?;
            self.mask_variables(&given);
            Ok::<_, io::Error>(())
        })?;
        let spec = self.specify(engine)?;
        let (variables, lock) = (self.write_variables(&given)?, claim.workspace_lock());
        let step = self.step(&spec, &variables, lock.as_deref(), cancel);
        let ready = init::resume(step, &saved, claim.state()).await?;
        self.progress = Progress::Planned(Box::new(Planned {
            graph: blocking(|| Graph::parse(&saved.graph))?,
            creations: serde_json::from_str(&saved.creations).map_err(BlobError::damaged)?,
            workspace_id: saved.workspace_id,
            parallelism: saved.parallelism,
            dot: saved.graph,
            spec,
            given,
            variables,
            ready,
        }));
        Ok(())
    }
}

fn release_of(saved: &SavedPlan) -> Result<Release, BlobError> {
    Ok(Release {
        product: match saved.is_tofu {
            true => Product::Tofu,
            false => Product::Terraform,
        },
        version: saved.engine_version.parse().map_err(BlobError::damaged)?,
    })
}

fn check_path(saved: &SavedPlan, here: &Path) -> Result<(), BuildError> {
    match &saved.needed_path {
        Some(path) if Path::new(path) != here => Err(BuildError::Stale(format!(
            "its values hold the path {path:?}, and with this daemon's --data-dir the template is at {here:?}"
        ))),
        _ => Ok(()),
    }
}

fn check_state(saved: &SavedPlan, claim: &Claim) -> Result<(), BuildError> {
    let current = blocking(|| state::digest(claim.state()));
    // An apply that fails before it has changed anything returns the blank state as its result.
    let is_blank = !saved.blank_state.is_empty() && current == state::digest(&saved.blank_state);
    if saved.state_digest.is_empty() || saved.state_digest == current || is_blank {
        return Ok(());
    }
    Err(BuildError::Stale(match claim.recovered_from() {
        Some(entry) => format!(
            "the state has been changed since by {}, whose result is in this reply",
            entry.name()
        ),
        None => "the state is not the one that was planned against".into(),
    }))
}
