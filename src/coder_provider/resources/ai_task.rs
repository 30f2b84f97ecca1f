//! `coder_ai_task`.

use super::{
    error::ConvertError,
    inventory::{Inventory, Object},
};
use crate::proto::{AiTask, AiTaskSidebarApp};

/// Refusing more than one task is the client's job.
pub fn all(inventory: &Inventory) -> Result<Vec<AiTask>, ConvertError> {
    inventory.as_listed("coder_ai_task").map(convert).collect()
}

fn convert(object: &Object) -> Result<AiTask, ConvertError> {
    let task = object.attributes()?;
    let sidebar_app = task.first_block("sidebar_app", |app| app.text("id"))?;
    let app_id = task.text_or("app_id", &sidebar_app.unwrap_or_default())?;
    Ok(AiTask {
        id: task.text("id")?,
        sidebar_app: Some(AiTaskSidebarApp { id: app_id.clone() }),
        app_id,
    })
}
