//! `health`: asks a daemon whether it takes new sessions.

use std::time::Duration;

use serde_json::json;

use super::{
    data_dir::DataDirFlag,
    failure::{Exit, Failure},
    remote::ServerFlags,
    render::Output,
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
    output: Output,

    #[command(flatten)]
    data: DataDirFlag,

    #[command(flatten)]
    server: ServerFlags,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let serving = block_on(async {
        let ask = async { Ok(args.server.connect(&args.data).await?.is_serving().await?) };
        let limit = humantime::format_duration(args.timeout);
        let silent = Failure::new(Exit::Unavailable, format!("no answer within {limit}"));
        (tokio::time::timeout(args.timeout, ask).await).unwrap_or(Err(silent))
    })?;
    let text = if serving {
        "serving\n"
    } else {
        "not serving\n"
    };
    args.output
        .print(|| json!({ "serving": serving }), || text.to_owned())?;
    if !serving {
        return Err(Failure::failed("the daemon takes no new sessions"));
    }
    Ok(())
}
