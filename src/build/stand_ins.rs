//! Puts stand-ins where the engine looks for providers, and takes them away again.
//!
//! The engine hashes every package for each command, so a stand-in's hash is added to the lock file
//! beside the real one, which the provider store has checked. A plan's copy of the lock file thus
//! allows both, and can be applied with either.

use std::{
    env,
    io::{self, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use fs_err::os::unix::fs::symlink;
use walkdir::WalkDir;

use super::step::Step;
use crate::{
    cache::{self, Provider},
    fs,
    provider_host::stand_in,
    terraform::{
        features::Feature,
        layout,
        lock_file::{self, LockedProvider},
    },
};

/// In the session's scratch folder, where a sandbox lets links lead.
const STAND_INS: &str = "stand-ins";

/// The levels of `HOST/NAMESPACE/TYPE/VERSION/PLATFORM`.
const PACKAGE_DEPTH: usize = 5;

/// Whether nothing about the daemon or the session speaks against them.
pub fn are_allowed(step: Step) -> bool {
    // These backends send the directory elsewhere to be planned.
    let backend = step.outline.backend.as_ref();
    let runs_elsewhere = backend.is_some_and(|it| ["cloud", "remote"].contains(&&*it.kind));
    step.settings().supervised_providers
        && step.spec.engine.cli.has(Feature::HostedProviders)
        && step.spec.environment.get("TF_REATTACH_PROVIDERS").is_none()
        && !runs_elsewhere
        && own_program().is_ok()
}

pub fn place(step: Step, provider: &Provider) -> io::Result<()> {
    let package = make(step, provider)?;
    let (real, added) = (&provider.hash, cache::h1(&package)?);
    if !is_locked(step, provider, &added)? {
        edit_lock_file(step, |text| {
            text.replace(&format!("\"{real}\""), &format!("\"{added}\",\"{real}\""))
        })?;
    }
    let link = place_under(&step.path(layout::PROVIDERS), provider);
    fs::remove_all(&link)?;
    link.parent().map_or(Ok(()), fs::create_private_dir)?;
    symlink(package, link)
}

/// Whether the engine will find the provider's stand-in, and accept it.
pub fn is_in_place(step: Step, provider: &Provider) -> bool {
    let link = place_under(&step.path(layout::PROVIDERS), provider);
    let package = package_at(step, &link);
    let is_allowed = |package| is_locked(step, provider, &cache::h1(package)?);
    package
        .as_deref()
        .is_some_and(|it| is_allowed(it).unwrap_or(false))
}

/// Leaves no stand-in, and no hash of one, for init to take for a provider.
pub fn withdraw(step: Step) -> io::Result<()> {
    let installed = WalkDir::new(step.path(layout::PROVIDERS));
    let installed = installed.min_depth(PACKAGE_DEPTH).max_depth(PACKAGE_DEPTH);
    for link in installed.into_iter().flatten() {
        if let Some(package) = package_at(step, link.path()) {
            let added = format!("\"{}\",", cache::h1(&package)?);
            // If init has written the file anew, each hash has a line of its own.
            edit_lock_file(step, |text| {
                (text.replace(&format!("    {added}\n"), "")).replace(&added, "")
            })?;
            fs_err::remove_file(link.path())?;
        }
    }
    Ok(())
}

/// A package like the provider's, but for its program.
fn make(step: Step, provider: &Provider) -> io::Result<PathBuf> {
    let unfit = || io::Error::other(format!("{} can have no stand-in", provider.address));
    let program = provider.executable().ok_or_else(unfit)?;
    let script = stand_in::script(&place_under(layout::PROVIDERS.as_ref(), provider));
    let root = step.commands.dir.scratch.join(STAND_INS);
    let package = place_under(&root, provider);
    package.parent().map_or(Ok(()), fs::remove_all)?;
    provider.link_into(&root)?;

    let path = package.join(fs::file_name(&program));
    fs_err::remove_file(&path)?;
    write_executable(&path, &script.ok_or_else(unfit)?)?;
    symlink(
        own_program()?,
        package.with_file_name(stand_in::INTERPRETER),
    )?;
    symlink(program, package.with_file_name(stand_in::PROGRAM))?;
    Ok(package)
}

/// A file is "busy" while it is open for writing, as it is in any child that another thread has just
/// forked. The lock lasts exactly as long.
fn write_executable(path: &Path, text: &str) -> io::Result<()> {
    let mut options = std::fs::File::options();
    let mut file = options
        .write(true)
        .create_new(true)
        .mode(0o555)
        .open(path)?;
    file.write_all(text.as_bytes())?;
    file.lock()?;
    drop(file);
    std::fs::File::open(path)?.lock_shared()
}

/// The path of this program, unless it has been replaced or removed since it started.
fn own_program() -> io::Result<PathBuf> {
    let path = env::current_exe()?;
    let inode = |path: &Path| path.metadata().map(|file| (file.dev(), file.ino()));
    let is_same = inode(&path)? == inode("/proc/self/exe".as_ref())?;
    is_same
        .then_some(path)
        .ok_or(io::ErrorKind::NotFound.into())
}

fn package_at(step: Step, link: &Path) -> Option<PathBuf> {
    let root = step.commands.dir.scratch.join(STAND_INS);
    let relative = link.strip_prefix(step.path(layout::PROVIDERS)).ok()?;
    Some(root.join(relative)).filter(|ours| link.read_link().is_ok_and(|it| it == *ours))
}

fn place_under(root: &Path, provider: &Provider) -> PathBuf {
    Provider::place(root, &provider.address, &provider.version)
}

fn is_locked(step: Step, provider: &Provider, hash: &String) -> io::Result<bool> {
    let locked = lock_file::read(&step.spec.root)?;
    let has_hash = |it: &LockedProvider| it.address == provider.address && it.hashes.contains(hash);
    Ok(locked.iter().any(has_hash))
}

fn edit_lock_file(step: Step, edit: impl Fn(&str) -> String) -> io::Result<()> {
    let path = step.path(layout::LOCK_FILE);
    fs::replace(&path, edit(&fs_err::read_to_string(&path)?).as_bytes())
}
