//! What the operator lets all sessions have.

use std::{
    env,
    ffi::OsString,
    io,
    path::{Path, PathBuf},
};

use clap::ValueEnum;
use regex_lite::Regex;
use rustix::fs::{Access, access};

use super::{guard::Guard, kernel, places, reach::Reach};
use crate::fs;

/// The variables that every build inherits.
const INHERITED: [&str; 19] = [
    "ALL_PROXY",
    "HOME",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "LANG",
    "LC_*",
    "LOGNAME",
    "NO_PROXY",
    "PATH",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "TERRAFORM_CONFIG",
    "TF_CLI_CONFIG_FILE",
    "TZ",
    "USER",
    "all_proxy",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Names of variables, or prefixes that end in `*`.
    pub inherit: Vec<String>,
    pub without: Vec<Guard>,
    /// The daemon's own files and folders.
    pub secrets: Vec<PathBuf>,
    /// The engines that are named by their paths.
    pub engines: Vec<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Sandbox {
    settings: Settings,
    private_settings: Vec<PathBuf>,
}

impl Sandbox {
    /// The sandbox, or everything that keeps it from holding, by its flag.
    pub fn new(settings: Settings) -> Result<Self, Vec<String>> {
        let sandbox = Self {
            private_settings: places::private_settings(),
            settings,
        };
        let missing = sandbox.guards().filter(|guard| !guard.holds_here());
        let mut problems: Vec<_> = missing
            .map(|guard| {
                format!(
                    "--sandbox: the guard `{guard}` needs {}, and does not hold here, so a template could {}; \
                     --sandbox-without {guard} accepts that",
                    guard.needs(),
                    guard.risk()
                )
            })
            .collect();
        problems.extend(sandbox.wrong_paths());
        if problems.is_empty() {
            Ok(sandbox)
        } else {
            Err(problems)
        }
    }

    pub fn inherits(&self, name: &str) -> bool {
        let given = self.settings.inherit.iter().map(String::as_str);
        (INHERITED.into_iter().chain(given)).any(|pattern| match pattern.strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix),
            None => name == pattern,
        })
    }

    pub fn absent_guards(&self) -> &[Guard] {
        &self.settings.without
    }

    /// What any session may use. It is worked out for each, as files come, go and are replaced.
    pub fn reach(&self) -> io::Result<Reach> {
        let mut secrets = places::real(&self.settings.secrets);
        let mut read = places::without(places::real(self.opened_for_reading()?), &secrets)?;
        secrets.extend_from_slice(&self.private_settings);
        read.extend(places::without(places::real(places::SYSTEM), &secrets)?);
        read.extend(places::real(places::KERNEL));
        let mut write = places::real(&self.settings.write);
        write.extend(places::real(places::SINKS));
        Ok(Reach {
            guards: self.guards().collect(),
            read,
            run: places::real(env::current_exe()),
            listen: Vec::new(),
            write,
        })
    }

    /// The plugin cache that sessions are to share, if the operator insists on one.
    pub fn plugin_cache(&self) -> Option<PathBuf> {
        let name = Some("TF_PLUGIN_CACHE_DIR").filter(|name| self.inherits(name))?;
        places::real(env::var_os(name)).pop()
    }

    /// Makes a session's `HOME`, with a link to each thing that is opened in the daemon's.
    pub fn create_home(&self, home: &Path) -> io::Result<()> {
        fs::create_private_dir(home)?;
        let Some(own) = env::home_dir() else {
            return Ok(());
        };
        let mut opened = self.opened_for_reading()?;
        opened.extend_from_slice(&self.settings.write);
        opened.retain(|path| path.starts_with(&own) && *path != own && path.exists());
        // A folder comes right before what is in it.
        opened.sort();
        opened.dedup_by(|inner, outer| inner.starts_with(outer));
        for path in opened {
            let link = home.join(path.strip_prefix(&own).map_err(io::Error::other)?);
            link.parent().map_or(Ok(()), fs::create_private_dir)?;
            fs_err::os::unix::fs::symlink(path, link)?;
        }
        Ok(())
    }

    fn guards(&self) -> impl Iterator<Item = Guard> {
        let all = Guard::value_variants().iter().copied();
        all.filter(|guard| !self.settings.without.contains(guard))
    }

    /// The flag's paths, the engine's settings, and certificates.
    fn opened_for_reading(&self) -> io::Result<Vec<PathBuf>> {
        let mut opened = [self.settings.read.clone(), engine_settings()?].concat();
        for list in variables(["SSL_CERT_DIR", "SSL_CERT_FILE"]) {
            opened.extend(env::split_paths(&list));
        }
        Ok(opened)
    }

    fn wrong_paths(&self) -> Vec<String> {
        let Settings { read, write, .. } = &self.settings;
        let mut problems = Vec::new();
        for (flag, paths) in [("--sandbox-read", read), ("--sandbox-write", write)] {
            let unusable = paths.iter().filter_map(|path| fs_err::metadata(path).err());
            problems.extend(unusable.map(|error| format!("{flag}: {error}")));
        }
        let mut guarded = [&self.settings.secrets[..], &self.settings.engines].concat();
        match engine_settings() {
            Ok(settings) => guarded.extend(settings),
            Err(error) => problems.push(format!("--sandbox: {error}")),
        }
        guarded.extend(env::current_exe());
        for secret in guarded.iter().map(|it| real_once_made(it)) {
            let around = places::real(write).into_iter();
            problems.extend(around.filter(|it| secret.starts_with(it)).map(|place| {
                format!(
                    "--sandbox-write {} would let templates change {}",
                    place.display(),
                    secret.display()
                )
            }));
        }
        problems
    }
}

impl Guard {
    pub fn holds_here(self) -> bool {
        kernel::supports(self)
    }
}

fn variables(names: [&str; 2]) -> impl Iterator<Item = OsString> {
    names.into_iter().filter_map(env::var_os)
}

/// The engine's CLI configurations, and the mirrors that they name.
fn engine_settings() -> io::Result<Vec<PathBuf>> {
    let given = variables(["TERRAFORM_CONFIG", "TF_CLI_CONFIG_FILE"]);
    let mut files = Vec::from_iter(given.map(PathBuf::from));
    if let Some(home) = env::home_dir() {
        files.extend([home.join(".terraformrc"), home.join(".tofurc")]);
    }
    let mut named = Vec::new();
    // The engine goes on without one that is missing or closed to it.
    let is_open = |file: &&PathBuf| file.is_file() && access(*file, Access::READ_OK).is_ok();
    for file in files.iter().filter(is_open) {
        named.extend(mirrors(&String::from_utf8_lossy(&fs_err::read(file)?)));
    }
    Ok([named, files].concat())
}

/// The folders of the `filesystem_mirror` blocks in a CLI configuration.
fn mirrors(settings: &str) -> Vec<PathBuf> {
    let pattern = r#"(?m)^[^#/\n]*\bpath"?\s*[=:]\s*"(/[^"]+)""#;
    let pattern = Regex::new(pattern).expect("the pattern is valid");
    let paths = pattern.captures_iter(settings);
    paths.map(|found| found[1].into()).collect()
}

/// The real path of something that need not exist yet.
fn real_once_made(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let through = |folder: &Path| {
        let rest = path.strip_prefix(folder).ok()?;
        Some(folder.canonicalize().ok()?.iter().chain(rest).collect())
    };
    path.ancestors().find_map(through).unwrap_or_default()
}
