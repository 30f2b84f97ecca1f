//! `health`: asks a daemon whether it takes new sessions.

use std::time::Duration;

use serde_json::json;

use super::{
    failure::{Exit, Failure},
    remote::CallFlags,
    session_flags,
    startup::block_on,
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// How long to wait for an answer
    #[arg(long, env = "PROVISIONERD_HEALTH_TIMEOUT", value_name = "TIME")]
    #[arg(default_value = "5s", value_parser = session_flags::time)]
    timeout: Duration,

    #[command(flatten)]
    call: CallFlags,
}

pub fn run(Args { timeout, call }: Args) -> Result<(), Failure> {
    let serving = block_on(async {
        let ask = async { Ok(call.server.connect(&call.data).await?.is_serving().await?) };
        let limit = humantime::format_duration(timeout);
        let silent = Failure::new(Exit::Unavailable, format!("no answer within {limit}"));
        (tokio::time::timeout(timeout, ask).await).unwrap_or(Err(silent))
    })?;
    let not = if serving { "" } else { "not " };
    (call.output).print(
        || json!({ "serving": serving }),
        || format!("{not}serving\n"),
    )?;
    if !serving {
        return Err(Failure::failed("the daemon takes no new sessions"));
    }
    Ok(())
}
