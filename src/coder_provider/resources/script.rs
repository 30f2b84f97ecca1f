//! `coder_script`, and the two scripts that an agent can carry itself.

use super::{attributes::Attributes, error::ConvertError};
use crate::proto::Script;

pub fn convert(script: &Attributes) -> Result<Script, ConvertError> {
    Ok(Script {
        display_name: script.text("display_name")?,
        icon: script.text("icon")?,
        script: script.text("script")?,
        cron: script.text("cron")?,
        log_path: script.text("log_path")?,
        start_blocks_login: script.flag("start_blocks_login")?,
        run_on_start: script.flag("run_on_start")?,
        run_on_stop: script.flag("run_on_stop")?,
        timeout_seconds: script.int32("timeout")?,
    })
}

pub fn of_agent(agent: &Attributes) -> Result<Vec<Script>, ConvertError> {
    let startup = Script {
        script: agent.text("startup_script")?,
        display_name: "Startup Script".to_owned(),
        icon: "/emojis/25b6-fe0f.png".to_owned(),
        log_path: "coder-startup-script.log".to_owned(),
        run_on_start: true,
        start_blocks_login: blocks_login(agent)?,
        ..Script::default()
    };
    let shutdown = Script {
        script: agent.text("shutdown_script")?,
        display_name: "Shutdown Script".to_owned(),
        icon: "/emojis/25c0.png".to_owned(),
        log_path: "coder-shutdown-script.log".to_owned(),
        run_on_stop: true,
        ..Script::default()
    };
    let scripts = [startup, shutdown].into_iter();
    Ok(scripts.filter(|it| !it.script.is_empty()).collect())
}

fn blocks_login(agent: &Attributes) -> Result<bool, ConvertError> {
    Ok(match agent.text("startup_script_behavior")?.as_str() {
        // Old providers have only this attribute.
        "" => agent.has("login_before_ready") && !agent.flag("login_before_ready")?,
        behavior => behavior == "blocking",
    })
}
