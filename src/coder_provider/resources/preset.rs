//! `coder_workspace_preset`. Only a plan reports presets, so that a faulty one fails a build
//! before anything has changed.

use super::{
    attributes::Attributes,
    error::{ConvertError, require_unique},
    inventory::Inventory,
};
use crate::proto::{ExpirationPolicy, Prebuild, Preset, PresetParameter, Schedule, Scheduling};

const TYPE: &str = "coder_workspace_preset";

pub fn all(inventory: &Inventory) -> Result<Vec<Preset>, ConvertError> {
    let presets = inventory.as_listed(TYPE, convert)?;
    require_unique(TYPE, presets.iter().map(|preset| preset.name.as_str()))?;
    match presets.iter().filter(|preset| preset.default).count() {
        0 | 1 => Ok(presets),
        count => Err(ConvertError::DefaultPresets { count }),
    }
}

fn convert(preset: &Attributes) -> Result<Preset, ConvertError> {
    let parameters = preset.map("parameters")?.into_iter();
    let prebuild = preset.first_block("prebuilds", prebuild)?;
    Ok(Preset {
        name: preset.text("name")?,
        description: preset.text("description")?,
        icon: preset.text("icon")?,
        default: preset.flag("default")?,
        parameters: parameters
            .map(|(name, value)| PresetParameter { name, value })
            .collect(),
        prebuild: Some(prebuild.unwrap_or_default()),
    })
}

fn prebuild(block: &Attributes) -> Result<Prebuild, ConvertError> {
    Ok(Prebuild {
        instances: block.int32("instances")?,
        expiration_policy: block.first_block("expiration_policy", |policy| {
            let ttl = policy.int32("ttl")?;
            Ok(ExpirationPolicy { ttl })
        })?,
        scheduling: block.first_block("scheduling", scheduling)?,
    })
}

fn scheduling(block: &Attributes) -> Result<Scheduling, ConvertError> {
    Ok(Scheduling {
        timezone: block.text("timezone")?,
        schedule: block.blocks("schedule", |schedule| {
            Ok(Schedule {
                cron: schedule.text("cron")?,
                instances: schedule.int32("instances")?,
            })
        })?,
    })
}
