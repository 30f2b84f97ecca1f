//! `output`: prints the outputs of the last apply.

use std::{
    collections::BTreeMap,
    io::{self, IsTerminal},
    path::PathBuf,
};

use clap::builder::BoolishValueParser;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::{
    archive::{RootFlag, TemplateArg},
    exchange::Exchange,
    plan_flags::exclude,
    prepare::{Build, BuildFlags},
    state_file::StateFile,
    steps,
    workspace::Action,
};
use crate::{
    cli::{
        failure::Failure,
        render::{self, Outputs},
    },
    proto::{Output, PlanRequest},
    secret::printable,
    terraform::outputs,
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The one output to print. Its value is shown even if it is sensitive
    #[arg(value_name = "NAME")]
    name: Option<String>,

    /// Print the named string, number or bool without quotes or a line break
    #[arg(long, env = "PROVISIONERD_RAW", value_parser = BoolishValueParser::new())]
    raw: bool,

    /// Have the engine read the state for this template: one in a backend, or an encrypted one
    #[arg(long, env = "PROVISIONERD_TEMPLATE", value_name = "TEMPLATE")]
    template: Option<PathBuf>,

    #[command(flatten)]
    root: RootFlag,

    #[command(flatten)]
    build: BuildFlags,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let form = args.build.output;
    exclude(("--raw", args.raw), [("--json", form.json)])?;
    if args.raw && args.name.is_none() {
        return Err(Failure::usage("--raw needs the name of an output"));
    }
    let (file, root) = (args.build.state_file()?, args.root.clone());
    let all = match args.template.clone() {
        Some(path) => from_engine(&args.build, &TemplateArg { path, root }, &file)?,
        None => from_file(&file)?,
    };
    let Some(name) = &args.name else {
        let shown = Outputs::without_secrets(&all);
        return form.print(|| &shown, || shown.to_text());
    };
    let output = find(&all, name)?;
    if args.raw {
        return print_raw(output);
    }
    form.print(
        || Outputs::revealing(output),
        || render::output_value(output) + "\n",
    )
}

fn from_file(file: &StateFile) -> Result<Vec<Output>, Failure> {
    #[derive(Deserialize)]
    struct State {
        encrypted_data: Option<IgnoredAny>,
    }
    let is_encrypted = |state: &[u8]| {
        serde_json::from_slice(state).is_ok_and(|it: State| it.encrypted_data.is_some())
    };
    let problem = match file.read()? {
        None => "does not exist",
        Some(state) if state.is_empty() => "is empty",
        Some(state) if is_encrypted(&state) => "is encrypted",
        Some(state) => return outputs::read(&state).map_err(Failure::usage),
    };
    let message = format!("the state file `{}` {problem}", file.path().display());
    Err(Failure::usage(message)
        .hint("name another with --state; for a backend or encrypted state, add --template"))
}

/// A plan has each output's stored value as the one before its change.
fn from_engine(
    flags: &BuildFlags,
    template: &TemplateArg,
    file: &StateFile,
) -> Result<Vec<Output>, Failure> {
    let request = PlanRequest {
        speculative: true,
        skip_refresh: true,
        ..flags.request(Action::Plan, file)?
    };
    let Build {
        config,
        mut summary,
        ..
    } = flags.prepare(template, Action::Plan, file)?;
    flags.in_session(config, async |exchange: &mut Exchange| {
        steps::plan(exchange, &request, &mut summary).await
    })?;
    stored_in(&summary.plan.unwrap_or_default().plan).map_err(Failure::failed)
}

fn stored_in(plan: &[u8]) -> serde_json::Result<Vec<Output>> {
    #[derive(Deserialize)]
    struct Plan {
        #[serde(default)]
        output_changes: BTreeMap<String, Change>,
    }
    #[derive(Deserialize)]
    struct Change {
        before: Option<Box<RawValue>>,
        before_sensitive: Option<Box<RawValue>>,
    }
    let output = |(name, change): (String, Change)| {
        Some(Output {
            name,
            value_json: change.before?.get().into(),
            type_json: String::new(),
            sensitive: change
                .before_sensitive
                .is_some_and(|it| it.get() != "false"),
        })
    };
    let Plan { output_changes } = serde_json::from_slice(plan)?;
    Ok(output_changes.into_iter().filter_map(output).collect())
}

fn find<'a>(all: &'a [Output], name: &str) -> Result<&'a Output, Failure> {
    all.iter()
        .find(|output| output.name == name)
        .ok_or_else(|| {
            let names = Vec::from_iter(all.iter().map(|output| &*output.name)).join(", ");
            let names = if all.is_empty() { "none" } else { &names };
            Failure::failed(format!(
                "there is no output `{name}`; the state has {names}"
            ))
        })
}

fn print_raw(
    Output {
        name, value_json, ..
    }: &Output,
) -> Result<(), Failure> {
    if value_json.starts_with(['[', '{', 'n']) {
        let failure = Failure::failed(format!("`{name}` is not a string, number or bool"));
        return Err(failure.hint("leave out --raw to get it as JSON"));
    }
    let text: String = serde_json::from_str(value_json).unwrap_or_else(|_| value_json.clone());
    match io::stdout().is_terminal() {
        true => render::print(printable(&text).as_bytes()),
        false => render::print(text.as_bytes()),
    }
}
