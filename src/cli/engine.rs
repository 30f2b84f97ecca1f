//! `engine`: lists the engines that builds choose from, and installs more.

use serde::Serialize;
use serde_json::json;

use super::{
    data_dir::DataDirFlag,
    engine_flags::EngineFlags,
    failure::{Exit, Failure},
    render::{self, Output, Table},
    startup::block_on,
};
use crate::{
    build::identify,
    install::{Digest, Engines, InstallError, Product},
    terraform::version::Constraints,
};

#[derive(Debug, clap::Subcommand)]
pub enum Action {
    /// List the engines that a build chooses from, in order of preference
    List(Flags),
    /// Download and verify an engine, and print its path
    Install(InstallArgs),
}

#[derive(Debug, clap::Args)]
pub struct InstallArgs {
    /// [default: the one in use, else terraform]
    #[arg(value_name = "terraform|tofu", value_parser = product)]
    product: Option<Product>,

    /// A version such as 1.9.8, or constraints such as "~> 1.9.0" [default: the newest tested]
    #[arg(value_name = "VERSION")]
    wanted: Option<Constraints>,

    /// Check the archive against this digest instead of the publisher's signed checksums
    #[arg(long, env = "PROVISIONERD_ENGINE_INSTALL_SHA256", value_name = "HEX")]
    sha256: Option<Digest>,

    #[command(flatten)]
    flags: Flags,
}

#[derive(Debug, clap::Args)]
pub struct Flags {
    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    data: DataDirFlag,

    #[command(flatten)]
    engines: EngineFlags,
}

impl Flags {
    fn open(&self) -> Result<Engines, Failure> {
        let settings = self.engines.settings();
        let settings = settings.map_err(|problems| Failure::usage(problems.join("\n")))?;
        let data_dir = self.data.for_upkeep()?;
        Ok(Engines::new(settings, data_dir.join("engines")))
    }
}

fn product(name: &str) -> Result<Product, &'static str> {
    let program = name.to_lowercase().replace("opentofu", "tofu");
    Product::named(&program).ok_or("expected `terraform` or `tofu`, and after it any version")
}

pub fn run(action: Action) -> Result<(), Failure> {
    match action {
        Action::List(flags) => block_on(list(flags)),
        Action::Install(args) => block_on(install(args)),
    }
}

/// One element of `engine list --json`.
#[derive(Serialize)]
struct Listed {
    product: Option<&'static str>,
    version: Option<String>,
    path: String,
    managed: bool,
    error: Option<String>,
}

async fn list(flags: Flags) -> Result<(), Failure> {
    let engines = flags.open()?;
    let mut listed = Vec::new();
    for path in engines.candidates() {
        let release = identify(&path).await;
        listed.push(Listed {
            product: release.as_ref().ok().map(|it| it.product.program()),
            version: release.as_ref().ok().map(|it| it.version.to_string()),
            path: path.display().to_string(),
            managed: engines.is_managed(&path),
            error: release.err().map(|error| error.to_string()),
        });
    }
    if listed.is_empty() {
        render::note("No engine was found. `provisionerd engine install` fetches one.");
    }
    (flags.output).print(|| json!({ "engines": listed }), || table(&listed))
}

fn table(engines: &[Listed]) -> String {
    let mut table = Table::new(["PRODUCT", "VERSION", "MANAGED", "PATH"]);
    for engine in engines {
        if let Some(error) = &engine.error {
            render::warn(&format!("{}: {error}", engine.path));
        }
        table.row([
            engine.product.unwrap_or_default().to_owned(),
            engine.version.clone().unwrap_or_default(),
            if engine.managed { "yes" } else { "no" }.to_owned(),
            engine.path.clone(),
        ]);
    }
    table.to_string()
}

async fn install(args: InstallArgs) -> Result<(), Failure> {
    let engines = args.flags.open()?;
    let product = args.product.unwrap_or_else(|| engines.preferred_product());
    let installing = async {
        let release = engines.resolve(product, args.wanted.as_slice()).await?;
        let progress = |line: String| render::note(&line);
        engines.install(&release, args.sha256, &progress).await
    };
    let program = installing.await.map_err(|error| {
        let exit = match error {
            InstallError::NoRelease { .. } | InstallError::Offline { .. } => Exit::Usage,
            InstallError::Download(_) => Exit::Unavailable,
            _ => Exit::Failed,
        };
        Failure::new(exit, error)
    })?;
    let path = program.display().to_string();
    (args.flags.output).print(|| json!({ "path": path }), || format!("{path}\n"))
}
