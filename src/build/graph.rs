//! The template's graph, from the cache or from the engine.

use std::{
    io,
    path::{Path, PathBuf},
};

use tokio::task::spawn_blocking;

use super::{
    error::BuildError,
    initialized::{Command, Initialized},
    step::Step,
};
use crate::{command::Invocation, fs, terraform::layout};

/// The graph in DOT. State adds only nodes for what is about to be destroyed, so one graph serves
/// every workspace of a template, for Plan and Apply alike.
pub async fn draw(step: Step<'_>, ready: &Initialized) -> Result<String, BuildError> {
    let (context, cli) = (&step.context, &step.spec.engine.cli);
    let graph = step.with_providers(
        ready,
        Command::Graph,
        cli.graph(),
        step.settings().plan_timeout,
    );
    let text = |captured: &[u8]| String::from_utf8_lossy(captured).into_owned();
    let Some(key) = ready.graph_key.clone() else {
        return Ok(text(&step.succeed(graph, ready).await?.captured));
    };
    // `show` runs beside this in the same task, so nothing here may block.
    let (cache, wanted) = (context.cache.clone(), key.clone());
    let cached = spawn_blocking(move || cache.graph(&wanted))
        .await
        .unwrap_or_default();
    context.metrics.cache_lookup("graph", cached.is_some());
    if let Some(dot) = cached {
        return Ok(dot);
    }
    let (top, root) = (step.spec.source.dir.clone(), step.spec.root.clone());
    let place = step.commands.dir.scratch.join("graph");
    let linked = spawn_blocking(move || link_without_state(&top, &root, place));
    let dir = &linked.await.map_err(io::Error::from)??;
    let dot = text(
        &step
            .succeed(Invocation { dir, ..graph }, ready)
            .await?
            .captured,
    );
    if !step.commands.is_trusted() {
        return Ok(dot);
    }
    let (cache, kept) = (context.cache.clone(), dot.clone());
    if let Ok(Err(error)) = spawn_blocking(move || cache.add_graph(&key, &kept)).await {
        tracing::warn!(%error, "cannot cache a graph");
    }
    Ok(dot)
}

/// Makes the folders from `top` to `root` again in `place`, with links to all in them but the state.
/// What the engine writes there, no other command can see. Returns the new root.
fn link_without_state(top: &Path, root: &Path, mut place: PathBuf) -> io::Result<PathBuf> {
    fs::remove_all(&place)?;
    let mut folders: Vec<_> = root
        .ancestors()
        .take_while(|it| it.starts_with(top))
        .collect();
    while let Some(folder) = folders.pop() {
        place.push(fs::file_name(folder));
        fs::create_private_dir(&place)?;
        for child in fs::children(folder)? {
            let name = child.file_name().unwrap_or_default();
            let is_state = name == layout::STATE || name == layout::WORKSPACES;
            if !is_state && folders.last() != Some(&child.as_path()) {
                fs_err::os::unix::fs::symlink(&child, place.join(name))?;
            }
        }
    }
    Ok(place)
}
