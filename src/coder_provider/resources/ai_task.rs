//! `coder_ai_task`.

use super::{attributes::Attributes, error::ConvertError};
use crate::proto::{AiTask, AiTaskSidebarApp};

/// Refusing more than one task is the client's job.
pub fn convert(task: &Attributes) -> Result<AiTask, ConvertError> {
    let sidebar_app = task.first_block("sidebar_app", |app| app.text("id"))?;
    let app_id = task.text_or("app_id", &sidebar_app.unwrap_or_default())?;
    Ok(AiTask {
        id: task.text("id")?,
        sidebar_app: Some(AiTaskSidebarApp { id: app_id.clone() }),
        app_id,
    })
}
