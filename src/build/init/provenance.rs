//! Decides which other sessions may rely on what an init in a sandbox has made.
//!
//! Init's result is only as good as all that could run before it ended: an earlier plan, a backend's
//! credential helper, a key provider, or whatever a session's variables make `git` start.

use sha2::{Digest, Sha256};

use crate::{build::step::Step, fs, terraform::layout};

/// Whether every session with this one's key for prepared templates would get the same result.
pub fn follows_from_init_key(step: Step) -> bool {
    step.commands.is_trusted() && !(step.commands.is_sandboxed() && step.encrypts())
}

/// `None` if the providers that an init is about to fetch are certain to be their registries'.
/// Otherwise a name for the inits that could be made to fetch the same, which alone are offered them.
pub fn audience(step: Step) -> Option<String> {
    let (spec, outline) = (step.spec, step.outline);
    if !step.commands.is_sandboxed() {
        return None;
    }
    if !step.commands.is_trusted() || outline.needs_variables_early || !outline.complete {
        return Some(step.commands.dir.id.clone());
    }
    let may_be_steered = outline.backend.is_some()
        || step.encrypts()
        || spec.downloads_modules && !spec.options.env.is_empty()
        || has_engine_files(step);
    let inputs = (&spec.options.env, &spec.options.backend_config);
    may_be_steered.then(|| hex::encode(Sha256::digest(format!("{} {inputs:?}", spec.init_key()))))
}

/// Whether `.terraform` has more than modules, such as a note of where to get providers.
fn has_engine_files(step: Step) -> bool {
    let modules = step.path(layout::MODULES);
    let found = fs::children(&step.path(".terraform"));
    !found.is_ok_and(|all| all.iter().all(|path| *path == modules))
}
