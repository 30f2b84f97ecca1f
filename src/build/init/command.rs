//! The engine's init command, and what it leaves on disk.

use std::{
    io,
    path::{Path, PathBuf},
};

use tokio::time::timeout;

use crate::{
    build::{error::BuildError, step::Step},
    command::Invocation,
    fs,
    proto::Stage,
    terraform::{
        layout::{self, StateHome},
        lock_file::{self, LockedProvider},
    },
    workdir::NamedLock,
};

/// A plugin cache for this session alone. Naming one also overrides the CLI configuration's.
pub fn private_cache(step: Step) -> std::io::Result<PathBuf> {
    let cache = step.commands.dir.scratch.join("plugins");
    fs::create_private_dir(&cache).map(|()| cache)
}

pub fn invocation<'a>(step: Step<'a>, cache: &Path) -> Invocation<'a> {
    let args = step.spec.engine.cli.init(None);
    let mut init = Invocation {
        stage: Some(Stage::Init),
        env: vec![("TF_PLUGIN_CACHE_DIR".into(), cache.display().to_string())],
        ..step.invocation("init", args, step.init_time_left())
    };
    for (name, value) in &step.spec.backend_config {
        let flag = format!("-backend-config={name}={value}");
        let quoted = shlex::try_quote(&flag).expect("a setting has no NUL");
        if !quoted.contains(value) && step.reporter().mask(value) != *value {
            step.reporter().add_secrets([quoted.to_string()]);
        }
        init.add_arguments(&quoted);
    }
    init
}

/// Takes a lock that all daemons of the data directory share.
pub async fn take_turn(step: Step<'_>, name: &str, purpose: &str) -> Result<NamedLock, BuildError> {
    let path = step.context.data.locks().join(name);
    let wait = step
        .reporter()
        .waiting_for(|| purpose.into(), NamedLock::acquire(&path));
    match step
        .unless_cancelled(timeout(step.init_time_left(), wait))
        .await?
    {
        Ok(turn) => Ok(turn?),
        Err(_) => Err(BuildError::Overdue {
            deadline: step.settings().init_timeout,
            awaited: purpose.into(),
        }),
    }
}

pub fn state_home(step: Step) -> Result<StateHome, BuildError> {
    let settings = fs::read_optional(&step.path(layout::BACKEND))?;
    Ok(StateHome::new(
        &step.spec.root,
        settings.as_deref(),
        step.spec.environment.get("TF_WORKSPACE"),
    )?)
}

/// What the lock file now says. If it is malformed, init is the one to complain.
pub fn locked(step: Step) -> io::Result<Vec<LockedProvider>> {
    lock_file::read(&step.spec.root)
}
