//! `parse`: shows a template's variables and workspace tags.

use serde_json::{Value, json};

use super::{
    build::TemplateArg,
    failure::Failure,
    remote::CallFlags,
    render::{self, Table, each, members},
    startup::block_on,
};
use crate::{
    client::Client,
    proto::{Config, ParseComplete, ParseRequest, request, response},
    template,
};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    template: TemplateArg,

    #[command(flatten)]
    call: CallFlags,
}

pub fn run(Args { template, call }: Args) -> Result<(), Failure> {
    let archive = template.archive_to_parse(&Vec::from_iter(call.data.path()))?;
    // A daemon would add nothing here, and would need an engine to start.
    let parsed = if call.server.is_given() {
        block_on(async { ask(&call.server.connect(&call.data).await?, archive.config()).await })?
    } else {
        let unpacked = archive.unpack()?;
        unpacked
            .warnings
            .iter()
            .for_each(|warning| render::warn(warning));
        template::parse(&unpacked.root, template::Dialect::Terraform)
    };
    call.output
        .print(|| to_json(&parsed), || to_text(&parsed))?;
    if !parsed.error.is_empty() {
        let message = format!("the template does not parse:\n{}", parsed.error);
        return Err(Failure::failed(message));
    }
    Ok(())
}

async fn ask(client: &Client, config: Config) -> Result<ParseComplete, Failure> {
    let mut session = client.session(config).await?;
    session.send(request::Type::Parse(ParseRequest {}))?;
    session.close();
    let mut parsed = None;
    while let Some(reply) = session.next().await? {
        match reply {
            response::Type::Log(log) => render::log(&log),
            response::Type::Parse(complete) => parsed = Some(complete),
            _ => {}
        }
    }
    parsed.ok_or_else(|| Failure::failed("the daemon ended the session without a result"))
}

fn to_text(parsed: &ParseComplete) -> String {
    if !parsed.error.is_empty() {
        return String::new();
    }
    let one_line = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    let mut variables = Table::new(["VARIABLE", "TYPE", "DEFAULT", "DESCRIPTION"]);
    for variable in &parsed.template_variables {
        let default = match variable.default_value.as_str() {
            _ if variable.required => "(required)",
            _ if variable.sensitive => "(sensitive)",
            "" => "\"\"",
            value => value,
        };
        let (r#type, description) = (one_line(&variable.r#type), one_line(&variable.description));
        variables.row([
            variable.name.clone(),
            r#type,
            default.to_owned(),
            description,
        ]);
    }
    if parsed.workspace_tags.is_empty() {
        return variables.to_string();
    }
    let mut tags = Table::new(["TAG", "VALUE"]);
    for (key, value) in &parsed.workspace_tags {
        tags.row([key.clone(), one_line(value)]);
    }
    format!("{variables}\n{tags}")
}

fn to_json(parsed: &ParseComplete) -> Value {
    json!({
        "error": Some(&parsed.error).filter(|error| !error.is_empty()),
        "variables": each(&parsed.template_variables, |variable| {
            members!(variable: name, description, r#type, default_value, required, sensitive)
        }),
        "workspace_tags": parsed.workspace_tags,
        "readme": String::from_utf8_lossy(&parsed.readme),
    })
}
