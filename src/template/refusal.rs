//! Finds files for which a build is refused.
//!
//! Some are too large to read. Others the engine would misread: it complains of every character of
//! UTF-16 without naming the cause, and can take a file with CR line ends for one comment and
//! destroy its resources.

use std::path::{Path, PathBuf};

use super::source::{Syntax, is_configuration};
use crate::{fs, limits, text::Decoded};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {reason}", file.display())]
pub struct RefusedFile {
    pub(super) file: PathBuf,
    reason: Reason,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
enum Reason {
    #[error("Invalid encoding. {0}")]
    Encoding(&'static str),
    #[error(
        "Too much configuration. A template's configuration, variable and lock files may take {} MiB in all.",
        limits::CONFIGURATION >> 20
    )]
    Size,
}

impl RefusedFile {
    pub(super) fn misread(file: impl Into<PathBuf>, detail: &'static str) -> Self {
        let (file, reason) = (file.into(), Reason::Encoding(detail));
        Self { file, reason }
    }
}

/// The bytes of one template's files that are to be read.
#[derive(Default)]
pub struct Weight(u64);

impl Weight {
    /// Counts a module's files, without opening any.
    pub fn add(&mut self, dir: &Path) -> Result<(), RefusedFile> {
        for path in fs::children(dir).unwrap_or_default() {
            let name = fs::file_name(&path);
            if is_configuration(&name) || is_loaded_for_values(&name) || name.ends_with(".lock.hcl")
            {
                self.0 += path.metadata().map_or(0, |file| file.len());
            }
            if self.0 > limits::CONFIGURATION {
                let (file, reason) = (name.into(), Reason::Size);
                return Err(RefusedFile { file, reason });
            }
        }
        Ok(())
    }
}

/// The name and content of each file that gives a root module its values unasked.
pub fn own_variable_files(root: &Path) -> impl Iterator<Item = (String, Vec<u8>)> {
    let readable = Weight::default().add(root).is_ok();
    let paths = fs::children(root).unwrap_or_default().into_iter();
    paths
        .filter(move |path| readable && is_loaded_for_values(&fs::file_name(path)))
        .filter_map(|path| Some((fs::file_name(&path), std::fs::read(path).ok()?)))
}

/// The first of those that the engine would misread.
pub fn misread_variable_file(root: &Path) -> Option<RefusedFile> {
    own_variable_files(root).find_map(|(name, content)| {
        let detail = Syntax::of(name.as_ref()).misreading(&Decoded::new(&content))?;
        Some(RefusedFile::misread(name, detail))
    })
}

fn is_loaded_for_values(name: &str) -> bool {
    let name = name.strip_suffix(".json").unwrap_or(name);
    name == "terraform.tfvars" || name.ends_with(".auto.tfvars")
}
