//! `unlock`: releases a backend's stale state lock, by its id.

use serde_json::json;

use super::{
    build::{SettingFlags, TemplateArg, VariableFlags},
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

    #[command(flatten)]
    variables: VariableFlags,

    #[command(flatten)]
    settings: SettingFlags,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    server: ServerFlags,

    #[command(flatten)]
    session: SessionFlags,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let private = Vec::from_iter(args.settings.files().chain(args.session.data.path()));
    let archive = args.template.archive(&private)?;
    let config = args.settings.config(&archive)?;
    let asked = config.clone();
    let request = UnlockRequest {
        template_source_archive: config.template_source_archive,
        lock_id: args.id.clone(),
        variables: args.variables.flattened(&archive)?,
        root_directory: config.root_directory,
        env: config.env,
        backend_config: config.backend_config,
        terraform_workspace: config.terraform_workspace,
    };
    let release = async |client: &Client| {
        client.check_admin_understands(asked).await?;
        let reply = client.admin(async |admin| admin.unlock(request).await);
        Ok(reply.await?)
    };
    block_on(args.server.with_daemon(&args.session, release))?;
    render::note(&format!("Released lock {}.", args.id));
    args.output
        .print(|| json!({ "released": args.id }), String::new)
}
