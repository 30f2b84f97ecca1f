//! `unlock`: releases a backend's stale state lock, by its id.

use serde_json::json;

use super::{
    build::{TemplateArg, pairs},
    failure::Failure,
    remote::{ServerFlags, prefer_admin_token},
    render::{self, Output},
    session_flags::SessionFlags,
    startup::block_on,
};
use crate::{client::Client, proto::admin::UnlockRequest};

#[derive(Debug, clap::Args)]
#[command(mut_args(|flag| { let ours = flag.get_help_heading().is_none(); flag.hide_short_help(!ours) }))]
#[command(mut_arg("token_file", prefer_admin_token))]
pub struct Args {
    #[command(flatten)]
    template: TemplateArg,

    /// The lock's id, from the error of the build that met it. Be sure that its holder is gone
    #[arg(long, env = "PROVISIONERD_LOCK_ID", value_name = "ID")]
    id: String,

    /// A variable that the backend's settings refer to (repeatable)
    #[arg(
        long,
        env = "PROVISIONERD_VAR",
        hide_env_values = true,
        value_name = "NAME=VALUE"
    )]
    var: Vec<String>,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    server: ServerFlags,

    #[command(flatten)]
    session: SessionFlags,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let archive = args
        .template
        .archive(&Vec::from_iter(args.session.data.path()))?;
    let request = UnlockRequest {
        template_source_archive: archive.into(),
        lock_id: args.id.clone(),
        variables: pairs("--var", &args.var)?.into_iter().collect(),
    };
    let release = async |client: &Client| {
        let reply = client.admin(async |admin| admin.unlock(request).await);
        Ok(reply.await?)
    };
    block_on(args.server.with_daemon(&args.session, release))?;
    render::note(&format!("Released lock {}.", args.id));
    args.output
        .print(|| json!({ "released": args.id }), String::new)
}
