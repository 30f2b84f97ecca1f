//! Keeps the default state file, which nobody chose, from being the wrong one.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::{archive::TemplateArg, state_file::StateFile, workspace::Action};
use crate::{
    cli::{failure::Failure, render},
    fs, template,
    terraform::layout::{self, StateHome},
    text,
};

/// Beside the default state file.
const ORIGIN: &str = ".terraform.tfstate.provisionerd-origin";
const ORIGIN_VERSION: u32 = 1;

/// What the default state file was last written for.
#[derive(Deserialize, Serialize)]
struct Origin {
    version: u32,
    /// From the current directory if it lies below, so that the two can be moved together.
    template: PathBuf,
}

/// Where the engine would keep the state of this workspace, from the current directory.
pub fn path(workspace: Option<&str>) -> PathBuf {
    match workspace {
        None | Some("default") => layout::STATE.into(),
        Some(name) => PathBuf::from_iter([layout::WORKSPACES, name, layout::STATE]),
    }
}

/// Refuses to create again what plain Terraform has recorded in the template's own folder.
pub fn refuse_beside_plain(
    file: &StateFile,
    template: &TemplateArg,
    workspace: Option<&str>,
) -> Result<(), Failure> {
    let plain = plain_state(template, workspace).and_then(|path| path.canonicalize().ok());
    let Some(plain) = plain.filter(|plain| plain != file.path()) else {
        return Ok(());
    };
    if !may_hold_resources(&fs_err::read(&plain).map_err(Failure::usage)?) {
        return Ok(());
    }
    let (plain, default) = (plain.display(), file.path().display());
    let problem = format!("the template has a state in `{plain}`, but the default is `{default}`");
    Err(Failure::usage(problem).hint("name the right one with --state"))
}

/// Where the engine would keep the state if it were run in the root module by hand.
fn plain_state(template: &TemplateArg, workspace: Option<&str>) -> Option<PathBuf> {
    let dir = template.root_module().filter(|dir| dir.is_dir())?;
    let read = |name| fs_err::read(dir.join(name)).ok();
    let selected = read(".terraform/environment").unwrap_or_default();
    let selected = text::decode(&selected);
    let workspace = workspace
        .or(Some(selected.trim()))
        .filter(|name| !name.is_empty());
    let home = StateHome::new(&dir, read(layout::BACKEND).as_deref(), workspace).ok()?;
    Some(dir.join(home.file()?))
}

/// Applying one template to the state of another destroys what that one made.
pub fn confirm_origin(
    state: &[u8],
    template: &TemplateArg,
    workspace: Option<&str>,
    action: Action,
) -> Result<(), Failure> {
    let default = path(workspace);
    let Some((last, this)) = last_template(&default).zip(place(template)) else {
        return Ok(());
    };
    if last == this || !may_hold_resources(state) {
        return Ok(());
    }
    render::warn(&format!(
        "{} was last written for `{}`. What that made and `{}` lacks is destroyed, unless \
         --state names another file",
        default.display(),
        last.display(),
        this.display()
    ));
    if action != Action::Plan && render::confirm("Go on with this file?") == Some(false) {
        return Err(Failure::usage("stopped; nothing was changed"));
    }
    Ok(())
}

/// Notes what `file` was written for, if it is the default one, named or not.
pub fn note_origin(file: &Path, template: &TemplateArg, workspace: Option<&str>) {
    let default = path(workspace);
    let is_default = default.canonicalize().is_ok_and(|it| it == file);
    let Some(template) = place(template).filter(|_| is_default) else {
        return;
    };
    let version = ORIGIN_VERSION;
    let note = || {
        let origin = serde_json::to_vec(&Origin { version, template })?;
        fs::write_durably(&default.with_file_name(ORIGIN), &origin)
    };
    if let Err(error) = note() {
        let name = default.display();
        render::warn(&format!("cannot note what {name} was written for: {error}"));
    }
}

fn last_template(default: &Path) -> Option<PathBuf> {
    let Ok(note) = fs_err::read(default.with_file_name(ORIGIN)) else {
        // Plain Terraform leaves no note, and keeps a folder's state in that folder.
        let files = fs::children(".".as_ref()).ok()?;
        let configures = |file: &PathBuf| template::is_configuration(&fs::file_name(file));
        return files.iter().any(configures).then(|| ".".into());
    };
    let origin: Origin = serde_json::from_slice(&note).ok()?;
    (origin.version == ORIGIN_VERSION).then_some(origin.template)
}

/// `None` for a pipe.
fn place(template: &TemplateArg) -> Option<PathBuf> {
    let real = template.root_module()?;
    Some(match real.strip_prefix(std::env::current_dir().ok()?) {
        Ok(below) if below.as_os_str().is_empty() => ".".into(),
        Ok(below) => below.to_owned(),
        Err(_) => real,
    })
}

/// An encrypted or damaged state may.
fn may_hold_resources(state: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct State {
        resources: Vec<IgnoredAny>,
    }
    let emptied = serde_json::from_slice(state).is_ok_and(|it: State| it.resources.is_empty());
    !emptied && !state.trim_ascii().is_empty()
}
