//! `coder_devcontainer`.

use super::{
    error::ConvertError,
    inventory::{Inventory, Object},
};
use crate::proto::Devcontainer;

pub fn all<'a>(
    inventory: &'a Inventory,
) -> Result<Vec<(&'a Object<'a>, Devcontainer)>, ConvertError> {
    inventory.convert("coder_devcontainer", |object, attributes| {
        Ok(Devcontainer {
            name: object.instance.name.clone(),
            id: attributes.text("id")?,
            workspace_folder: attributes.text("workspace_folder")?,
            config_path: attributes.text("config_path")?,
            subagent_id: attributes.text("subagent_id")?,
            ..Devcontainer::default()
        })
    })
}
