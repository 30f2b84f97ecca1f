//! Keeps the default state file, which nobody chose, from being the wrong one.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::{state_file::StateFile, workspace::Action};
use crate::{
    cli::{failure::Failure, render},
    fs, template,
    terraform::layout::{self, StateHome},
    text,
};

pub const NAME: &str = layout::STATE;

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

/// Refuses to create again what plain Terraform has recorded in the template's own folder.
pub fn refuse_beside_plain(file: &StateFile, template: &Path) -> Result<(), Failure> {
    let plain = plain_state(template).and_then(|path| path.canonicalize().ok());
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

/// Where the engine would keep the state if it were run in `dir` by hand.
fn plain_state(dir: &Path) -> Option<PathBuf> {
    let dir = dir.canonicalize().ok()?;
    let read = |name| fs_err::read(dir.join(name)).ok();
    let selected = read(".terraform/environment").unwrap_or_default();
    let selected = text::decode(&selected);
    let workspace = Some(selected.trim()).filter(|name| !name.is_empty());
    let home = StateHome::new(&dir, read(layout::BACKEND).as_deref(), workspace).ok()?;
    Some(dir.join(home.file()?))
}

/// Applying one template to the state of another destroys what that one made.
pub fn confirm_origin(state: &[u8], template: &Path, action: Action) -> Result<(), Failure> {
    let Some((last, this)) = last_template().zip(place(template)) else {
        return Ok(());
    };
    if last == this || !may_hold_resources(state) {
        return Ok(());
    }
    render::warn(&format!(
        "{NAME} was last written for `{}`. What that made and `{}` lacks is destroyed, unless \
         --state names another file",
        last.display(),
        this.display()
    ));
    if action != Action::Plan && render::confirm("Go on with this file?") == Some(false) {
        return Err(Failure::usage("stopped; nothing was changed"));
    }
    Ok(())
}

/// Notes what `file` was written for, if it is the default one, named or not.
pub fn note_origin(file: &Path, template: &Path) {
    let is_default = Path::new(NAME).canonicalize().is_ok_and(|it| it == file);
    let Some(template) = place(template).filter(|_| is_default) else {
        return;
    };
    let version = ORIGIN_VERSION;
    let note = || {
        fs::write_durably(
            ORIGIN.as_ref(),
            &serde_json::to_vec(&Origin { version, template })?,
        )
    };
    if let Err(error) = note() {
        render::warn(&format!("cannot note what {NAME} was written for: {error}"));
    }
}

fn last_template() -> Option<PathBuf> {
    let Ok(note) = fs_err::read(ORIGIN) else {
        // Plain Terraform leaves no note, and keeps a folder's state in that folder.
        let files = fs::children(".".as_ref()).ok()?;
        let configures = |file: &PathBuf| template::is_configuration(&fs::file_name(file));
        return files.iter().any(configures).then(|| ".".into());
    };
    let origin: Origin = serde_json::from_slice(&note).ok()?;
    (origin.version == ORIGIN_VERSION).then_some(origin.template)
}

/// `None` for a pipe.
fn place(template: &Path) -> Option<PathBuf> {
    let real = template.canonicalize().ok()?;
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
