//! The template's graph, from the cache or from the engine.

use std::io;

use tokio::task::spawn_blocking;

use super::{error::BuildError, initialized::Initialized, step::Step};
use crate::{fs, terraform::layout};

/// A workspace of the engine's that has no state, in which a graph for the cache is drawn.
const STATELESS: &str = "provisionerd-graph";

/// The graph in DOT. State adds only nodes for what is about to be destroyed, so one graph serves
/// every workspace of a template, for Plan and Apply alike.
pub async fn draw(step: Step<'_>, ready: &Initialized) -> Result<String, BuildError> {
    let context = &step.context;
    let mut graph = step.with_providers(
        ready,
        "graph",
        step.spec.engine.cli.graph(),
        step.settings().plan_timeout,
    );
    if let Some(key) = &ready.graph_key {
        let (cache, key) = (context.cache.clone(), key.clone());
        let cached = spawn_blocking(move || cache.graph(&key))
            .await
            .unwrap_or_default();
        context.metrics.cache_lookup("graph", cached.is_some());
        if let Some(dot) = cached {
            return Ok(dot);
        }
        graph.env.push(("TF_WORKSPACE".into(), STATELESS.into()));
    }
    let dot = String::from_utf8_lossy(&step.succeed(graph, ready).await?.captured).into_owned();
    if let Some(key) = &ready.graph_key {
        let (cache, key, dot) = (context.cache.clone(), key.clone(), dot.clone());
        let workspaces = step.path(layout::WORKSPACES);
        let keep = move || {
            if let Err(error) = cache.add_graph(&key, &dot) {
                tracing::warn!(%error, "cannot cache a graph");
            }
            fs::remove_all(&workspaces.join(STATELESS))?;
            // It stays if the template's own state is in there.
            let _ = fs_err::remove_dir(workspaces);
            Ok::<_, io::Error>(())
        };
        spawn_blocking(keep).await.map_err(io::Error::from)??;
    }
    Ok(dot)
}
