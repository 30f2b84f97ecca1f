//! The Plan request.

use bytes::Bytes;
use tokio_util::sync::CancellationToken;

use super::{
    blocking,
    directory::{Build, Tools},
    failure::Failure,
    init::{self, Initialized},
    site::Invocation,
    step::Step,
};
use crate::{
    coder_provider::{env, module_archive, resources},
    fs,
    proto::{
        Log, LogLevel, PlanComplete, PlanRequest, PrebuiltWorkspaceBuildStage, Stage,
        WorkspaceTransition,
    },
    terraform::{graph::Graph, layout, plan::Plan, state},
};

/// A workspace of the engine's that has no state, in which a graph for the cache is drawn.
const STATELESS: &str = "provisionerd-graph";

pub(super) const NOTHING_TO_DO: &str = "There is no state, so there is nothing to do";

/// What Apply needs of a successful Plan.
pub(super) enum Planned {
    /// A destroy without state.
    Nothing,
    Changes(Box<Changes>),
}

pub(super) struct Changes {
    pub tools: Tools,
    pub dot: String,
    pub graph: Graph,
    /// The action and the address of each.
    pub list: Vec<(String, String)>,
}

impl Build {
    pub async fn plan(
        &mut self,
        request: &PlanRequest,
        state: &Bytes,
        cancel: &CancellationToken,
    ) -> Result<PlanComplete, Failure> {
        self.site.reporter.enter("init");
        self.begin_request();
        let engine = self.choose_engine(cancel).await?;
        let metadata = request.metadata.clone().unwrap_or_default();
        let destroy = metadata.workspace_transition() == WorkspaceTransition::Destroy;
        if destroy && state::content(state).is_empty() && self.outline.backend.is_none() {
            self.site.reporter.info(NOTHING_TO_DO);
            self.planned = Some(Planned::Nothing);
            return Ok(PlanComplete::default());
        }

        let tools = self.tools(engine, &request.variable_values)?;
        let mut env = env::for_plan(request)?;
        env.extend(
            self.log_setting()
                .into_iter()
                .chain(tools.extra_args("plan")),
        );
        let ready = self.initialize(&tools, state, cancel).await?;

        self.site.reporter.enter("plan");
        let step = tools.step(&self.site, &self.outline, cancel);
        let drawn = plan_and_draw(step, &ready, destroy, env).await;
        let ready = self.ready.insert(ready);
        let (list, mut json, dot) = drawn?;

        let (plan, graph) =
            blocking(|| Ok::<_, Failure>((Plan::parse(&json)?, Graph::parse(&dot)?)))?;
        let mut complete = blocking(|| resources::from_plan(&plan, &graph))?;
        let claims =
            metadata.prebuilt_workspace_build_stage() == PrebuiltWorkspaceBuildStage::Claim;
        log_replacements(step, ready, &plan, claims && !destroy).await;
        complete.modules = module_archive::list(&self.site.dir.template);
        if !request.omit_module_files {
            complete.module_files = blocking(|| module_archive::archive(&self.site.dir.template));
        }
        self.planned = Some(Planned::Changes(Box::new(Changes {
            tools,
            dot,
            graph,
            list,
        })));
        json.truncate(json.trim_ascii_end().len());
        Ok(PlanComplete {
            plan: json.into(),
            timings: self.site.take_timings(),
            ..complete
        })
    }

    /// Initialises the directory unless an earlier request has, and puts the state in place.
    pub(super) async fn initialize(
        &mut self,
        tools: &Tools,
        state: &[u8],
        cancel: &CancellationToken,
    ) -> Result<Initialized, Failure> {
        let earlier = self
            .ready
            .take()
            .filter(|_| !self.outline.needs_variables_early);
        let step = tools.step(&self.site, &self.outline, cancel);
        step.stage("init", async {
            let mut ready = match earlier {
                Some(ready) => ready,
                None => init::initialize(step, &self.digest).await?,
            };
            ready.load_state(step, state).await?;
            ready.choose_supervised(step, self.debug);
            Ok(ready)
        })
        .await
    }
}

/// Returns the plan's changes, its JSON and the graph. The graph is drawn while the plan is made.
async fn plan_and_draw(
    step: Step<'_>,
    ready: &Initialized,
    destroy: bool,
    env: Vec<(String, String)>,
) -> Result<(Vec<(String, String)>, Vec<u8>, String), Failure> {
    let needless = step.cancel.child_token();
    let graph_step = Step {
        cancel: &needless,
        ..step
    };
    let file = step.plan_file();
    let args = step
        .engine
        .cli
        .plan(&file, destroy, step.settings().locking, step.variables);
    let plan = Invocation {
        env,
        stage: Some(Stage::Plan),
        ..step.with_providers(ready, "plan", args, step.settings().plan_timeout)
    };
    let planning = async {
        let planned = async {
            let changes = step.stage("plan", step.succeed(plan, ready)).await?.changes;
            Ok::<_, Failure>((changes, step.show(ready, &["-json", &file]).await?))
        };
        planned.await.inspect_err(|_| needless.cancel())
    };
    let drawing = step.stage("graph", draw(graph_step, ready));
    let (planned, dot) = match step.settings().shortcuts {
        true => tokio::join!(planning, drawing),
        false => (planning.await, drawing.await),
    };
    // Where both fail, the plan's error is the one that came with diagnostics.
    let (changes, json) = planned?;
    Ok((changes, json, dot?))
}

/// The graph in DOT. State adds only nodes for what is about to be destroyed, so one graph serves
/// every workspace of a template, for Plan and Apply alike.
async fn draw(step: Step<'_>, ready: &Initialized) -> Result<String, Failure> {
    let runner = &step.site.runner;
    let mut graph = step.with_providers(
        ready,
        "graph",
        step.engine.cli.graph(step.early_variables()),
        step.settings().plan_timeout,
    );
    if let Some(key) = &ready.graph_key {
        let cached = blocking(|| runner.cache.graph(key));
        runner.metrics.cache_lookup("graph", cached.is_some());
        if let Some(dot) = cached {
            return Ok(dot);
        }
        graph.env.push(("TF_WORKSPACE".into(), STATELESS.into()));
    }
    let dot = String::from_utf8_lossy(&step.succeed(graph, ready).await?.captured).into_owned();
    if let Some(key) = &ready.graph_key {
        fs::remove_all(&step.path(layout::WORKSPACES).join(STATELESS))?;
        let _ = fs_err::remove_dir(step.path(layout::WORKSPACES));
        if let Err(error) = blocking(|| runner.cache.add_graph(key, &dot)) {
            tracing::warn!(%error, "cannot cache a graph");
        }
    }
    Ok(dot)
}

/// Says what the plan replaces. For a claim that defeats the prebuild, so the whole plan is shown.
async fn log_replacements(step: Step<'_>, ready: &Initialized, plan: &Plan, claims: bool) {
    let mut logs = Vec::new();
    if !claims {
        logs = resources::replacement_logs(plan);
    } else if resources::replaces_anything(plan) {
        let shown = step.show(ready, &[&step.plan_file()]).await;
        let shown =
            shown.unwrap_or_else(|failure| format!("Cannot show the plan: {failure}").into_bytes());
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
        step.site.reporter.log(Log {
            stage: Stage::Plan.into(),
            ..log
        });
    }
}
