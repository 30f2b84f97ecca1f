//! The Plan request.

use std::io;

use bytes::Bytes;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::{
    directory::Build,
    error::BuildError,
    init::{self, Modules},
    initialized::Initialized,
    planned::{NOTHING_TO_DO, Planned, Progress},
    step::Step,
};
use crate::{
    coder_provider::{env, module_archive, resources, terms::Terms},
    command::{Invocation, Phase},
    fs,
    proto::{
        Log, LogLevel, Metadata, PlanComplete, PlanRequest, PrebuiltWorkspaceBuildStage, Stage,
        WorkspaceTransition,
    },
    recovery::Claim,
    task::blocking,
    terraform::{
        graph::Graph,
        layout, modules,
        plan::{self, NewObject, Plan},
        state,
    },
};

/// A workspace of the engine's that has no state, in which a graph for the cache is drawn.
const STATELESS: &str = "provisionerd-graph";

impl Build {
    pub async fn plan(
        &mut self,
        request: &PlanRequest,
        claim: &Claim,
        cancel: &CancellationToken,
    ) -> Result<PlanComplete, BuildError> {
        self.commands.reporter.enter(Phase::Init);
        self.begin_request();
        let root = self.source.dir.clone();
        let installed = || blocking(|| modules::directories(&root).len());
        let before = installed();
        match self.init_and_plan(request, claim, cancel).await {
            // What a module asks of the engine is known only once init has downloaded it.
            Err(error) if error.refuses_engine() && installed() > before => {
                self.commands
                    .reporter
                    .info("Looking for an engine that the downloaded modules allow");
                self.init_and_plan(request, claim, cancel).await
            }
            result => result,
        }
    }

    async fn init_and_plan(
        &mut self,
        request: &PlanRequest,
        claim: &Claim,
        cancel: &CancellationToken,
    ) -> Result<PlanComplete, BuildError> {
        let (state, lock) = (claim.state(), claim.workspace_lock());
        let spec = self.specify(cancel).await?;
        if is_destroy(request) && state::content(state).is_empty() && self.outline.backend.is_none()
        {
            self.commands.reporter.info(NOTHING_TO_DO);
            self.progress = Progress::NothingToDestroy;
            return Ok(PlanComplete::default());
        }

        let variables = self.write_variables(&request.variable_files, &request.variable_values)?;
        blocking(|| self.terms.scripts.read_state(state));
        let mut env = env::for_plan(request, &self.terms.scripts)?;
        env.extend(self.log_setting());
        let earlier = self.progress.take_initialized();
        let step = self.step(&spec, &variables, lock.as_deref(), cancel);
        let ready =
            init::initialize(step, earlier, state, Modules::for_plan(request), self.debug).await?;

        step.reporter().enter(Phase::Plan);
        match make(step, &ready, request, &self.terms, env).await {
            Ok((complete, new_objects, dot, graph)) => {
                self.progress = Progress::Planned(Box::new(Planned {
                    workspace_id: request.metadata.clone().unwrap_or_default().workspace_id,
                    spec,
                    variables,
                    ready,
                    dot,
                    graph,
                    new_objects,
                }));
                Ok(complete)
            }
            Err(error) => {
                self.progress = Progress::Initialized(ready);
                Err(error)
            }
        }
    }
}

fn is_destroy(request: &PlanRequest) -> bool {
    let metadata = request.metadata.as_ref();
    metadata.is_some_and(|it| it.workspace_transition() == WorkspaceTransition::Destroy)
}

/// Returns the reply, what the plan creates, and the graph as text and as read.
async fn make(
    step: Step<'_>,
    ready: &Initialized,
    request: &PlanRequest,
    terms: &Terms,
    env: Vec<(String, String)>,
) -> Result<(PlanComplete, Vec<NewObject>, String, Graph), BuildError> {
    let destroy = is_destroy(request);
    let (mut json, dot) = plan_and_draw(step, ready, destroy, env).await?;
    let (plan, graph) =
        blocking(|| Ok::<_, BuildError>((Plan::parse(&json)?, Graph::parse(&dot)?)))?;
    let mut complete = blocking(|| resources::from_plan(&plan, &graph))?;
    if ready.home.file().is_some() && !destroy {
        blocking(|| terms.check_size(&plan, &json))?;
    }
    for warning in terms.scripts.warnings(&complete.resources) {
        step.reporter().warn(warning);
    }
    let stage = request
        .metadata
        .as_ref()
        .map(Metadata::prebuilt_workspace_build_stage);
    let claims = stage == Some(PrebuiltWorkspaceBuildStage::Claim);
    if resources::replaces_anything(&plan) {
        let reporter = step.reporter();
        let holds_secret = |text: &str| reporter.mask(text) != text;
        blocking(|| reporter.add_secrets(plan::former_secrets(&json, holds_secret)));
    }
    log_replacements(step, ready, &plan, claims && !destroy).await;
    blocking(|| {
        complete.modules = module_archive::list(&step.spec.root);
        if !request.omit_module_files {
            complete.module_files = module_archive::archive(&step.spec.root);
        }
    });
    json.truncate(json.trim_ascii_end().len());
    (complete.plan, complete.timings) = (json, step.commands.take_timings());
    Ok((complete, plan.new_objects, dot, graph))
}

/// Returns the plan's JSON and the graph. The graph is drawn while the plan is made.
async fn plan_and_draw(
    step: Step<'_>,
    ready: &Initialized,
    destroy: bool,
    env: Vec<(String, String)>,
) -> Result<(Bytes, String), BuildError> {
    let needless = step.cancel.child_token();
    let graph_step = Step {
        cancel: &needless,
        ..step
    };
    let file = step.plan_file();
    let args = step
        .spec
        .engine
        .cli
        .plan(&file, destroy, step.settings().locking);
    let plan = Invocation {
        env,
        stage: Some(Stage::Plan),
        ..step.with_providers(ready, "plan", args, step.settings().plan_timeout)
    };
    let planning = async {
        let planned = async {
            step.stage("plan", step.succeed(plan, ready)).await?;
            step.show("plan", ready, &["-json", &file]).await
        };
        planned.await.inspect_err(|_| needless.cancel())
    };
    let drawing = step.stage("graph", draw(graph_step, ready));
    let (planned, dot) = match step.settings().shortcuts {
        true => tokio::join!(planning, drawing),
        false => (planning.await, drawing.await),
    };
    // Where both fail, the plan's error is the one that came with diagnostics.
    Ok((planned?, dot?))
}

/// The graph in DOT. State adds only nodes for what is about to be destroyed, so one graph serves
/// every workspace of a template, for Plan and Apply alike.
async fn draw(step: Step<'_>, ready: &Initialized) -> Result<String, BuildError> {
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

/// Says what the plan replaces. For a claim that defeats the prebuild, so the whole plan is shown.
async fn log_replacements(step: Step<'_>, ready: &Initialized, plan: &Plan, claims: bool) {
    let mut logs = Vec::new();
    if !claims {
        logs = resources::replacement_logs(plan);
    } else if resources::replaces_anything(plan) {
        let shown = step.show("plan", ready, &[&step.plan_file()]).await;
        let shown =
            shown.unwrap_or_else(|failure| format!("Cannot show the plan: {failure}").into());
        logs.extend(
            String::from_utf8_lossy(&shown)
                .lines()
                .filter(|line| !line.trim().is_empty())
                .map(|line| {
                    Log::new(
                        if line.contains("# forces replacement") {
                            LogLevel::Warn
                        } else {
                            LogLevel::Info
                        },
                        line,
                    )
                }),
        );
    }
    for log in logs {
        step.reporter().log(Log {
            stage: Stage::Plan.into(),
            ..log
        });
    }
}
