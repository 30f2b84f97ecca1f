//! `doctor`: checks that this machine can run builds, and says how to mend what is wrong.

mod checks;

use anstyle::AnsiColor;
use serde_json::json;

use self::checks::{Finding, Status};
use super::{
    data_dir::{AS_THE_SERVICE, DataDirFlag},
    engine_flags::EngineFlags,
    failure::Failure,
    render::Output,
    startup::block_on,
};
use crate::{address::Address, secret::printable};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// An address that the daemon will listen on [default: that of `serve`]
    #[arg(
        long,
        env = "PROVISIONERD_LISTEN",
        value_name = "ADDR",
        value_delimiter = ','
    )]
    listen: Vec<Address>,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    data: DataDirFlag,

    #[command(flatten)]
    engines: EngineFlags,
}

pub fn run(args: Args) -> Result<(), Failure> {
    // A data directory that cannot be used should not hide the other faults.
    let (checked, doubt) = (args.data.path(), args.data.doubt());
    let data_dir = (checked.clone().ok().or(args.data.data_dir)).unwrap_or_default();
    let mut findings = block_on(async { Ok(checks::engines(&args.engines, &data_dir).await) })?;
    findings.extend(checks::data_directory(checked));
    findings.extend(doubt.map(|doubt| checks::warning("service", doubt, AS_THE_SERVICE)));
    findings.extend(checks::sockets(&args.listen, &data_dir));
    findings.extend(checks::machine());

    args.output.print(
        || json!({ "checks": findings }),
        || findings.iter().map(render).collect(),
    )?;
    let failed = findings.iter().filter(|it| it.status == Status::Failed);
    match failed.count() {
        0 => Ok(()),
        count => Err(Failure::failed(format!("{count} of the checks failed"))),
    }
}

fn render(finding: &Finding) -> String {
    let (label, colour) = match finding.status {
        Status::Ok => ("ok", AnsiColor::Green),
        Status::Warning => ("warning", AnsiColor::Yellow),
        Status::Failed => ("FAILED", AnsiColor::Red),
    };
    let style = colour.on_default();
    let (check, detail) = (finding.check, printable(&finding.detail));
    let line = format!("{style}{label:<7}{style:#}  {check:<12}  {detail}");
    match finding.hint {
        Some(hint) => format!("{line}\n{:23}hint: {hint}\n", ""),
        None => format!("{line}\n"),
    }
}
