//! The template that the command line names, as the archive to send.

use std::path::{Path, PathBuf};

use bytes::Bytes;
use tempfile::TempDir;

use super::plan_file;
use crate::{
    cli::{failure::Failure, render},
    proto::Config,
    template::{self, Folders, Limits, Outline},
};

#[derive(Debug, clap::Args)]
pub struct TemplateArg {
    /// A directory, or a tar, gzipped tar or zip of one
    #[arg(id = "template", value_name = "TEMPLATE")]
    pub path: PathBuf,

    #[command(flatten)]
    pub root: RootFlag,
}

#[derive(Clone, Debug, clap::Args)]
pub struct RootFlag {
    /// The root module's folder within TEMPLATE
    #[arg(long, env = "PROVISIONERD_ROOT", value_name = "DIR")]
    #[arg(value_parser = template::root_folder)]
    root: Option<String>,
}

impl TemplateArg {
    /// The archive to build from. A directory is packed without the paths in `private`.
    pub fn archive(&self, private: &[PathBuf]) -> Result<Archive, Failure> {
        self.read(private, Folders::with_modules)
    }

    /// Without the modules that lie outside the directory, which only a build reads.
    pub fn archive_to_parse(&self, private: &[PathBuf]) -> Result<Archive, Failure> {
        self.read(private, |folders| folders)
    }

    /// Where the root module is on this machine. `None` for a pipe.
    pub fn root_module(&self) -> Option<PathBuf> {
        let mut real = self.path.canonicalize().ok()?;
        real.extend(self.root.root.iter().filter(|root| !root.is_empty()));
        Some(real)
    }

    fn read(&self, private: &[PathBuf], widen: fn(Folders) -> Folders) -> Result<Archive, Failure> {
        let (path, root) = (&self.path, self.root.root.clone());
        if path.is_dir() {
            let folders = Folders::of(path, &root.unwrap_or_default()).map_err(Failure::usage)?;
            return Archive::pack(&widen(folders), private);
        }
        let content = fs_err::read(path).map_err(Failure::usage)?.into();
        if template::is_configuration(&path.file_name().unwrap_or_default().to_string_lossy()) {
            let failure = Failure::usage(format!("`{}` is one file of a template", path.display()));
            return Err(failure.hint("name the directory that holds it"));
        }
        Ok(Archive { content, root })
    }
}

pub struct Archive {
    content: Bytes,
    /// As [`template::unpack`] takes it.
    root: Option<String>,
}

pub struct Unpacked {
    pub root: PathBuf,
    pub warnings: Vec<String>,
    _dir: TempDir,
}

impl Archive {
    fn pack(folders: &Folders, private: &[PathBuf]) -> Result<Self, Failure> {
        for module in folders.outside() {
            render::note(&format!("Also sending the module in {}", module.display()));
        }
        let private = Vec::from_iter(private.iter().flat_map(|path| path.canonicalize()));
        // A saved plan holds secrets, and would make the template differ from the planned one.
        let is_private = |path: &Path| {
            path.canonicalize()
                .is_ok_and(|real| private.contains(&real))
                || plan_file::is_one(path)
        };
        let content = template::pack(folders, &is_private).map_err(Failure::usage)?;
        let root = folders.root().to_string_lossy();
        Ok(Self {
            content: content.into(),
            root: (!root.is_empty()).then(|| root.into()),
        })
    }

    /// A Config with nothing but the template.
    pub fn config(&self) -> Config {
        let root = match self.root.as_deref() {
            Some("") => ".",
            root => root.unwrap_or_default(),
        };
        Config {
            template_source_archive: self.content.clone(),
            root_directory: root.into(),
            ..Config::default()
        }
    }

    /// The template as a daemon with the default limits would see it.
    pub fn unpack(&self) -> Result<Unpacked, Failure> {
        let (dir, root) = (TempDir::new()?, self.root.as_deref());
        match template::unpack(&self.content, root, dir.path(), &Limits::default(), &|| {
            false
        }) {
            Ok(unpacked) => Ok(Unpacked {
                root: dir.path().join(root.unwrap_or_default()),
                warnings: unpacked.warnings,
                _dir: dir,
            }),
            Err(error) if error.is_io() => Err(Failure::failed(error)),
            Err(error) => Err(Failure::usage(error)),
        }
    }

    pub fn outline(&self) -> Result<Outline, Failure> {
        Ok(template::outline(&self.unpack()?.root))
    }
}
