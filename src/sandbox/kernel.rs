//! Has the kernel confine a process: with Landlock, a seccomp filter and no capabilities.

use std::{
    error::Error,
    io, iter,
    os::{fd::OwnedFd, unix::process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
    thread,
};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope,
};
use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
    thread::{CapabilitySet, CapabilitySets, set_capabilities, set_no_new_privs},
};
use seccompiler::BpfProgram;

use super::{guard::Guard, reach::Reach, system_calls};

/// All that is prepared before the fork, so that nothing need be allocated after it.
struct Restrictions {
    ruleset: Option<RulesetCreated>,
    filter: Option<BpfProgram>,
}

impl Reach {
    /// If the command cannot be confined, it does not start.
    #[allow(unsafe_code)]
    pub fn confine(&self, command: &mut Command) {
        let mut restrictions = Restrictions::of(self).map_err(|error| errno(&*error));
        let enforce = move || restrictions.as_mut().map_err(|errno| *errno)?.enforce();
        // SAFETY: `enforce` only makes system calls. It neither allocates, frees nor takes a lock.
        unsafe { command.pre_exec(enforce) };
    }
}

/// Tries the guard on a thread that is started for it.
pub fn supports(guard: Guard) -> bool {
    let reach = Reach {
        guards: vec![guard],
        ..Reach::default()
    };
    let attempt = move || Restrictions::of(&reach).is_ok_and(|mut it| it.enforce().is_ok());
    thread::spawn(attempt).join().unwrap_or(false)
}

impl Restrictions {
    fn of(reach: &Reach) -> Result<Self, Box<dyn Error>> {
        let has_filter = reach.guards.contains(&Guard::SystemCalls);
        Ok(Self {
            ruleset: ruleset(reach)?,
            filter: has_filter.then(system_calls::filter).transpose()?,
        })
    }

    /// Confines the calling thread, and all that it starts.
    fn enforce(&mut self) -> io::Result<()> {
        // With this, not even root gets its capabilities back by running a program.
        set_no_new_privs(true)?;
        let none = CapabilitySet::empty();
        let sets = CapabilitySets {
            effective: none,
            permitted: none,
            inheritable: none,
        };
        set_capabilities(None, sets)?;
        if let Some(ruleset) = self.ruleset.take() {
            ruleset.restrict_self().map_err(|_| Errno::NOTSUP)?;
        }
        if let Some(filter) = &self.filter {
            seccompiler::apply_filter(filter).map_err(|_| Errno::NOTSUP)?;
        }
        Ok(())
    }
}

fn ruleset(reach: &Reach) -> Result<Option<RulesetCreated>, Box<dyn Error>> {
    let governed: BitFlags<_> = reach.guards.iter().flat_map(|it| rights(*it)).collect();
    let is_scoped = reach.guards.contains(&Guard::Signals);
    let mut ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    if is_scoped {
        ruleset = ruleset.scope(Scope::Signal | Scope::AbstractUnixSocket)?;
    }
    if governed.is_empty() {
        return Ok(is_scoped.then(|| ruleset.create()).transpose()?);
    }
    let mut ruleset = ruleset.handle_access(governed)?.create()?;
    let grants: [(&[PathBuf], _); 4] = [
        (&reach.read, AccessFs::from_read(ABI::V1)),
        (&reach.run, AccessFs::ReadFile | AccessFs::Execute),
        (&reach.listen, AccessFs::MakeSock | AccessFs::RemoveFile),
        (&reach.write, governed),
    ];
    for (paths, allowed) in grants {
        for path in paths {
            if let Some(rule) = rule(path, allowed & governed)? {
                ruleset = ruleset.add_rule(rule)?;
            }
        }
    }
    Ok(Some(ruleset))
}

/// The rights to files that a guard withholds. Any ruleset forbids moving a file to another folder,
/// unless it governs that too.
fn rights(guard: Guard) -> BitFlags<AccessFs> {
    match guard {
        Guard::Files => AccessFs::from_all(ABI::V2),
        Guard::Truncation => AccessFs::Truncate | AccessFs::Refer,
        Guard::Sockets => AccessFs::ResolveUnix | AccessFs::Refer,
        Guard::Signals | Guard::SystemCalls => BitFlags::EMPTY,
    }
}

/// A path that cannot be opened stays closed, unless all that lacks is a descriptor.
fn rule(path: &Path, mut allowed: BitFlags<AccessFs>) -> io::Result<Option<PathBeneath<OwnedFd>>> {
    if !path.is_dir() {
        allowed &= AccessFs::from_file(ABI::V9);
    }
    match rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) {
        Ok(file) if !allowed.is_empty() => Ok(Some(PathBeneath::new(file, allowed))),
        Err(error @ (Errno::MFILE | Errno::NFILE)) => Err(error.into()),
        _ => Ok(None),
    }
}

/// Only a number can travel from a child that has failed to start.
fn errno(error: &(dyn Error + 'static)) -> Errno {
    iter::successors(Some(error), |&it| it.source())
        .find_map(|it| Errno::from_io_error(it.downcast_ref()?))
        .unwrap_or(Errno::NOTSUP)
}
