//! The Plan request.

use std::{borrow::Cow, path::Path};

use bytes::Bytes;
use tokio_util::sync::CancellationToken;

use super::{
    describe,
    directory::Build,
    error::BuildError,
    graph, hosting,
    init::{self, Modules},
    initialized::{Command, Initialized},
    options,
    planned::{NOTHING_TO_DO, Planned, Progress},
    step::Step,
    variables::Given,
};
use crate::{
    coder_provider::{env, module_archive, resources, terms::Terms},
    command::{Invocation, Phase},
    fs,
    process::Exit,
    proto::{ErrorKind, Metadata, PlanComplete, PlanRequest, PrebuiltWorkspaceBuildStage, Stage},
    recovery::{Claim, Creation, Replaced},
    task::blocking,
    terraform::{
        graph::Graph,
        modules,
        plan::{self, NewObject, Plan},
        state,
    },
};

impl Build {
    /// Forgets the previous plan, masks the request's secrets from now on, and checks its options.
    pub fn expect_plan(&mut self, request: &PlanRequest) -> Result<(), BuildError> {
        self.progress.forget_plan();
        blocking(|| {
            self.commands
                .reporter
                .add_secrets(env::secrets_of_plan(request));
            self.mask_variables(&Given::of(request));
        });
        options::check_plan(request).map_err(BuildError::Request)?;
        if request.save {
            self.check_savable()?;
        }
        Ok(())
    }

    pub async fn plan(
        &mut self,
        request: &PlanRequest,
        claim: &Claim,
        cancel: &CancellationToken,
    ) -> PlanComplete {
        self.begin_request(Phase::Init);
        let planned = self.plan_with_any_engine(request, claim, cancel).await;
        if planned.is_err() || request.speculative {
            self.progress.forget_plan();
        }
        let mut complete = planned.unwrap_or_else(PlanComplete::from);
        complete.recovered_from = claim
            .recovered_from()
            .map(|it| it.id.clone())
            .unwrap_or_default();
        complete.diagnostics = self.commands.take_diagnostics();
        complete
    }

    async fn plan_with_any_engine(
        &mut self,
        request: &PlanRequest,
        claim: &Claim,
        cancel: &CancellationToken,
    ) -> Result<PlanComplete, BuildError> {
        let is_first = self.unplanned.is_none();
        blocking(|| self.note_unplanned(request))?;
        let root = self.root();
        let installed = || blocking(|| modules::directories(&root).len());
        let before = installed();
        let mut complete = match self.init_and_plan(request, claim, is_first, cancel).await {
            // What a module asks of the engine is known only once init has downloaded it.
            Err(error) if error.refuses_engine() && installed() > before => {
                self.commands.forget_errors();
                self.commands
                    .reporter
                    .info("Looking for an engine that the downloaded modules allow");
                self.init_and_plan(request, claim, is_first, cancel).await
            }
            result => result,
        }?;
        if request.speculative && blocking(|| self.is_path_in(&complete.plan))? {
            self.commands.reporter.warn(
                "A planned value holds the template's absolute path. A speculative plan runs at a path of its own, \
                 so it can show a change that an ordinary plan would not",
            );
        }
        if request.save {
            complete.saved_plan = blocking(|| self.save(request, &complete.plan, claim))?;
        }
        Ok(complete)
    }

    async fn init_and_plan(
        &mut self,
        request: &PlanRequest,
        claim: &Claim,
        is_first: bool,
        cancel: &CancellationToken,
    ) -> Result<PlanComplete, BuildError> {
        let (state, lock) = (claim.state(), claim.workspace_lock());
        let spec = self.specify(self.choose_engine(cancel).await?)?;
        if request.is_destroy()
            && state::content(state).is_empty()
            && self.outline.backend.is_none()
        {
            self.commands.reporter.info(NOTHING_TO_DO);
            self.progress = Progress::NothingToDestroy;
            return Ok(PlanComplete::default());
        }

        let given = Given::of(request);
        let variables = self.write_variables(&given)?;
        blocking(|| self.terms.scripts.read_state(state));
        let env = env::for_plan(request, &self.terms.scripts)?;
        let earlier = self.progress.take_initialized();
        let step = self.step(&spec, &variables, lock.as_deref(), cancel);
        let mut ready = init::initialize(step, earlier, state, Modules::for_plan(request)).await?;
        ready.is_untouched = is_first && step.commands.is_trusted();

        step.reporter().enter(Phase::Plan);
        match Box::pin(survey_and_make(step, &mut ready, request, &self.terms, env)).await {
            Ok(Made {
                complete,
                creations,
                dot,
                graph,
            }) => {
                self.progress = Progress::Planned(Box::new(Planned {
                    workspace_id: request.metadata.clone().unwrap_or_default().workspace_id,
                    parallelism: request.parallelism,
                    spec,
                    given,
                    variables,
                    ready,
                    dot,
                    graph,
                    creations,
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

impl From<BuildError> for PlanComplete {
    fn from(error: BuildError) -> Self {
        Self {
            error: error.to_string(),
            error_kind: error.kind().into(),
            state_lock: error.state_lock(),
            ..Self::default()
        }
    }
}

/// A plan's reply, and what its apply needs.
struct Made {
    complete: PlanComplete,
    creations: Vec<Creation>,
    dot: String,
    graph: Graph,
}

async fn survey_and_make(
    step: Step<'_>,
    ready: &mut Initialized,
    request: &PlanRequest,
    terms: &Terms,
    env: Vec<(String, String)>,
) -> Result<Made, BuildError> {
    hosting::survey(step, ready).await?;
    let made = make(step, ready, request, terms, env.clone()).await;
    let is_refused = made
        .as_ref()
        .is_err_and(|it| it.kind() == ErrorKind::Engine);
    if !is_refused || !hosting::was_overtaken(step, ready).await {
        return made;
    }
    step.commands.forget_errors();
    step.reporter()
        .info("The backend's state has changed meanwhile; planning again");
    ready.is_untouched = false;
    ready.launches.iter_mut().for_each(|it| it.types = None);
    make(step, ready, request, terms, env).await
}

async fn make(
    step: Step<'_>,
    ready: &Initialized,
    request: &PlanRequest,
    terms: &Terms,
    env: Vec<(String, String)>,
) -> Result<Made, BuildError> {
    let (has_changes, mut json, dot) = plan_and_draw(step, ready, request, env).await?;
    json.truncate(json.trim_ascii_end().len());
    let (plan, graph) =
        blocking(|| Ok::<_, BuildError>((Plan::parse(&json)?, Graph::parse(&dot)?)))?;
    let mut complete = blocking(|| resources::from_plan(&plan, &graph))?;
    if ready.home.file().is_some() && !request.is_destroy() {
        blocking(|| terms.check_size(&plan, &json))?;
    }
    for warning in terms.scripts.warnings(&complete.resources) {
        step.reporter().warn(warning);
    }
    if resources::replaces_anything(&plan) || request.describe {
        let reporter = step.reporter();
        let holds_secret = |text: &str| reporter.mask(text) != text;
        blocking(|| reporter.add_secrets(plan::former_secrets(&json, holds_secret)));
    }
    let stage = request
        .metadata
        .as_ref()
        .map(Metadata::prebuilt_workspace_build_stage);
    let claims = stage == Some(PrebuiltWorkspaceBuildStage::Claim);
    describe::log_replacements(step, ready, &plan, claims && !request.is_destroy()).await;
    (complete.plan, complete.has_changes) = (json, has_changes);
    describe::fill(step, ready, &mut complete, request.describe).await?;
    blocking(|| {
        complete.modules = module_archive::list(&step.spec.root);
        if !request.omit_module_files {
            complete.module_files = module_archive::archive(&step.spec.root);
        }
    });
    complete.timings = step.commands.take_timings();
    let creations = plan.new_objects.into_iter().map(|new| creation(step, new));
    Ok(Made {
        creations: creations.collect(),
        complete,
        dot,
        graph,
    })
}

fn creation(step: Step, new: NewObject) -> Creation {
    Creation {
        masked: match step.reporter().mask(&new.address) {
            Cow::Borrowed(_) => None,
            Cow::Owned(masked) => Some(masked),
        },
        replaces: new.predecessor.map(|old| Replaced {
            id: old.id,
            destroyed_first: old.destroyed_first,
        }),
        address: new.address,
    }
}

/// Returns whether the plan has changes, its JSON, and the graph.
///
/// Nothing runs beside the plan itself: of two commands that open a backend's new workspace, one
/// fails on the lock that the other takes to make it.
async fn plan_and_draw(
    step: Step<'_>,
    ready: &Initialized,
    request: &PlanRequest,
    env: Vec<(String, String)>,
) -> Result<(bool, Bytes, String), BuildError> {
    let planning = step.stage("plan", run(step, ready, request, env));
    let file = step.plan_file();
    let showing = async { step.show("plan", ready, &["-json", &file]).await };
    let drawing = step.stage("graph", graph::draw(step, ready));
    if step.commands.is_sandboxed() && ready.graph_key.is_some() {
        // A graph that others will get is drawn before the template's code can change it.
        let dot = drawing.await;
        // Where both fail, the plan's error is the one that came with diagnostics.
        return Ok((planning.await?, showing.await?, dot?));
    }
    let has_changes = planning.await?;
    let settings = step.settings();
    let (json, dot) = if settings.shortcuts && !settings.allowance.is_limited() {
        tokio::join!(showing, drawing)
    } else {
        // Each command has the session's whole allowance.
        (showing.await, drawing.await)
    };
    Ok((has_changes, json?, dot?))
}

/// Returns whether there are changes.
async fn run(
    step: Step<'_>,
    ready: &Initialized,
    request: &PlanRequest,
    mut env: Vec<(String, String)>,
) -> Result<bool, BuildError> {
    let file = step.plan_file();
    fs::remove_all(Path::new(&file))?;
    env.extend(step.log_setting());
    let args = step
        .spec
        .engine
        .cli
        .plan(&file, request, step.settings().locking);
    let plan = Invocation {
        env,
        stage: Some(Stage::Plan),
        ..step.with_providers(ready, Command::Plan, args, step.settings().plan_timeout)
    };
    let finished = step.run(plan).await?;
    // A Go program that dies of a fatal error exits with 2 as well, but leaves no plan.
    let outcome = &finished.outcome;
    if outcome.command.exit == Exit::Code(2) && !outcome.forced && Path::new(&file).exists() {
        return Ok(true);
    }
    step.check(&finished, &ready.home).map(|()| false)
}
