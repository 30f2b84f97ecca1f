//! Turns a plan or a state into Coder's resources, agents and parameters. Everything here is pure.

mod agent;
mod ai_task;
mod app;
mod attributes;
mod error;
mod external;
mod hosts;
mod inventory;
mod metadata;
mod named_hosts;
mod parameter;
mod parents;
mod preset;
mod replacements;
mod resource;
mod script;
#[cfg(test)]
mod tests;

pub use error::ConvertError;
use inventory::Inventory;
pub use replacements::{replacement_logs, replaces_anything};

use crate::{
    proto::{ApplyComplete, PlanComplete},
    terraform::{
        graph::Graph,
        plan::{Plan, References},
        values::Instances,
    },
};

/// Fills what follows from the plan. Timings, modules and the plan's JSON are the caller's.
pub fn from_plan(plan: &Plan, graph: &Graph) -> Result<PlanComplete, ConvertError> {
    let inventory = Inventory::new(&plan.instances);
    let ai_tasks = inventory.as_listed("coder_ai_task", ai_task::convert)?;
    Ok(PlanComplete {
        resources: resource::all(&inventory, graph, &plan.references)?,
        parameters: parameter::all(&inventory)?,
        presets: preset::all(&inventory)?,
        external_auth_providers: external::auth_providers(&inventory)?,
        has_external_agents: external::declares_agent(graph),
        has_ai_tasks: !ai_tasks.is_empty(),
        ai_tasks,
        resource_replacements: replacements::all(plan),
        daily_cost: metadata::daily_cost(&inventory)?,
        ..PlanComplete::default()
    })
}

/// Fills what follows from the state. Timings and the state's bytes are the caller's.
pub fn from_state(instances: &Instances, graph: &Graph) -> Result<ApplyComplete, ConvertError> {
    let inventory = Inventory::new(instances);
    Ok(ApplyComplete {
        resources: resource::all(&inventory, graph, &References::default())?,
        parameters: parameter::all(&inventory)?,
        external_auth_providers: external::auth_providers(&inventory)?,
        ai_tasks: inventory.as_listed("coder_ai_task", ai_task::convert)?,
        ..ApplyComplete::default()
    })
}
