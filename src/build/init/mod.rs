//! Makes the template's directory ready for plan, from the cache where that is possible.

mod prepared;
mod store;
mod text_file_busy;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    blocking, collector::Output, failure::Failure, site::Invocation, step::Step,
    supervised_providers,
};
use crate::{
    cache::Provider,
    coder_provider::module_archive,
    fs,
    proto::Stage,
    template::{self, Outline},
    terraform::{
        environment,
        layout::{self, StateHome},
        lock_file::{self, LockedProvider},
        state,
    },
    workdir::NamedLock,
};

/// A wait for a lock that is shorter than this is not worth a word.
const BRIEF: Duration = Duration::from_millis(100);

/// A directory in which init has run, or that looks as if it had.
pub struct Initialized {
    pub home: StateHome,
    /// The packages of the store that the directory links to.
    pub providers: Vec<Provider>,
    /// The addresses of those that the monitor starts.
    pub supervised: BTreeSet<String>,
    /// Set if the graph can be cached.
    pub graph_key: Option<String>,
    /// Whether `providers` are all that the engine will run.
    all_stored: bool,
}

/// The plugin cache that the operator insists on.
pub fn operator_cache() -> Option<PathBuf> {
    environment::setting("TF_PLUGIN_CACHE_DIR").map(PathBuf::from)
}

/// Initialises the directory, which holds no state yet: there is none to migrate to a backend by
/// accident, and none to end up in the cache.
pub async fn initialize(step: Step<'_>, digest: &str) -> Result<Initialized, Failure> {
    if uses_store(step)
        && step.outline.complete
        && step.outline.backend.is_none()
        && !step.outline.needs_variables_early
    {
        prepared::restore_or_run(step, digest).await
    } else {
        run(step).await
    }
}

impl Initialized {
    /// Puts the state where the engine looks for it, and installs the providers that only it needs.
    pub async fn load_state(&mut self, step: Step<'_>, content: &[u8]) -> Result<(), Failure> {
        let file = match &self.home {
            StateHome::File(file) => step.path(file),
            StateHome::Backend(_) if content.is_empty() => return Ok(()),
            StateHome::Backend(kind) => {
                step.site.reporter.warn(format!(
                    "The template keeps its state in its own {kind} backend, so the state that came with this session \
                     is not used. It is returned unchanged, and nothing is migrated or overwritten"
                ));
                return Ok(());
            }
        };
        if !blocking(|| place_state(step, &file, content))? {
            let again = run(step).await?;
            (self.providers, self.all_stored) = (again.providers, again.all_stored);
        }
        Ok(())
    }

    pub fn choose_supervised(&mut self, step: Step, debug: bool) {
        if self.all_stored
            && !self.providers.is_empty()
            && supervised_providers::is_allowed(step, debug)
        {
            let addresses: Vec<_> = self
                .providers
                .iter()
                .map(|provider| provider.address.as_str())
                .collect();
            self.supervised = supervised_providers::eligible(
                &addresses,
                step.outline,
                &blocking(|| child_outlines(step)),
            );
        }
    }
}

/// Returns whether the providers that the state needs are installed.
fn place_state(step: Step, file: &Path, content: &[u8]) -> Result<bool, Failure> {
    for stale in [
        file,
        &file.with_added_extension("backup"),
        &step.path(layout::ERRORED_STATE),
    ] {
        fs::remove_all(stale)?;
    }
    file.parent().map_or(Ok(()), fs::create_private_dir)?;
    if state::content(content).is_empty() {
        // Without a file to start from, OpenTofu's snapshots lack all but the latest resource.
        let encrypts =
            step.outline.encrypts_state || environment::setting("TF_ENCRYPTION").is_some();
        if step.engine.cli.is_tofu && !encrypts {
            let blank = state::blank(
                &step.engine.cli.version.to_string(),
                &uuid::Uuid::new_v4().to_string(),
            );
            fs::write_private(file, blank.as_bytes())?;
        }
        return Ok(true);
    }
    fs::write_private(file, fs::without_bom(content))?;
    let installed: BTreeSet<_> = locked(step)
        .into_iter()
        .map(|provider| provider.address)
        .collect();
    Ok(state::providers(content).is_some_and(|needed| needed.is_subset(&installed)))
}

fn uses_store(step: Step) -> bool {
    // A bundled provider may differ from the public one of the same name and version.
    step.settings().shortcuts
        && operator_cache().is_none()
        && !step.path(layout::BUNDLED_PROVIDERS).exists()
}

/// Runs the engine's init.
async fn run(step: Step<'_>) -> Result<Initialized, Failure> {
    let lock_file = fs::read_optional(&step.path(layout::LOCK_FILE))?;
    let (output, providers) = if uses_store(step) {
        store::init(step).await?
    } else {
        (without_store(step).await?, Vec::new())
    };
    if lock_file.is_some() && lock_file != fs::read_optional(&step.path(layout::LOCK_FILE))? {
        tracing::warn!(
            "init changed the template's .terraform.lock.hcl, which may lack hashes for this platform"
        );
    }
    let all_stored =
        uses_store(step) && !output.has_overrides && providers.len() == locked(step).len();
    Ok(Initialized {
        home: state_home(step)?,
        providers,
        supervised: BTreeSet::new(),
        graph_key: None,
        all_stored,
    })
}

async fn without_store(step: Step<'_>) -> Result<Output, Failure> {
    let (cache, _turn) = match operator_cache() {
        Some(cache) => (
            cache,
            Some(take_turn(step, "plugin-cache", "its turn at the shared plugin cache").await?),
        ),
        None => (private_cache(step)?, None),
    };
    let ran = text_file_busy::run_and_cure(step, &cache, || invocation(step, &cache)).await?;
    step.site.verdict(&ran, "").map(|()| ran.output)
}

/// A plugin cache for this session alone. Naming one also overrides the CLI configuration's.
fn private_cache(step: Step) -> std::io::Result<PathBuf> {
    let cache = step.site.dir.private.join("plugins");
    fs::create_private_dir(&cache).map(|()| cache)
}

fn invocation<'a>(step: Step<'a>, cache: &Path) -> Invocation<'a> {
    Invocation {
        stage: Some(Stage::Init),
        env: vec![("TF_PLUGIN_CACHE_DIR".into(), cache.display().to_string())],
        ..step.invocation(
            "init",
            step.engine.cli.init(step.early_variables(), None),
            step.settings().init_timeout,
        )
    }
}

/// Takes a lock that all daemons of the data directory share. Its holder's init has a deadline.
async fn take_turn(step: Step<'_>, name: &str, purpose: &str) -> Result<NamedLock, Failure> {
    let path = step.site.runner.data.locks().join(name);
    let wait = async {
        match tokio::time::timeout(BRIEF, NamedLock::acquire(&path)).await {
            Ok(lock) => lock,
            Err(_) => {
                step.site
                    .reporter
                    .waiting_for(purpose.into(), NamedLock::acquire(&path))
                    .await
            }
        }
    };
    Ok(step.unless_cancelled(wait).await??)
}

fn state_home(step: Step) -> Result<StateHome, Failure> {
    let settings = fs::read_optional(&step.path(layout::BACKEND))?;
    Ok(StateHome::new(
        &step.site.dir.template,
        settings.as_deref(),
        environment::setting("TF_WORKSPACE").as_deref(),
    )?)
}

/// What the lock file now says. If it is malformed, init is the one to complain.
fn locked(step: Step) -> Vec<LockedProvider> {
    let text = fs_err::read_to_string(step.path(layout::LOCK_FILE)).unwrap_or_default();
    lock_file::parse(&text).unwrap_or_default()
}

/// The outline of each directory that holds a called module.
fn child_outlines(step: Step) -> Vec<Outline> {
    let manifest = module_archive::manifest(&step.site.dir.template);
    let dirs: BTreeSet<_> = manifest.iter().map(|module| &module.dir).collect();
    let mut outlines: Vec<_> = dirs
        .iter()
        .map(|dir| template::outline_for(&step.path(dir), step.engine.dialect()))
        .collect();
    if manifest.is_empty() && !step.outline.module_sources.is_empty() {
        // Modules are called, but the manifest does not say where they are: an incomplete outline.
        outlines.push(Outline::default());
    }
    outlines
}
