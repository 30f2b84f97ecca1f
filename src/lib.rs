//! A daemon that runs Terraform or OpenTofu for a control plane.
//!
//! The stable interfaces are the gRPC services and the command line. `docs/architecture.md` maps
//! the modules; each imports only from the groups below its own.

mod cli;

mod daemon;

mod client;
mod coder;
mod server;

mod session;

mod build;

mod command;

mod monitor;

mod provider_host;
mod recovery;
mod runs;

mod cache;
mod coder_provider;
mod database;
mod events;
mod install;
mod saved_plan;

mod process;
mod template;
mod terraform;
mod workdir;

mod sandbox;
mod tenant;

mod address;
mod fs;
mod hcl;
mod limits;
mod proto;
mod secret;
mod segments;
mod task;
mod telemetry;
mod text;
mod tls;

pub use cli::main;

/// What this crate's own tests and benchmarks reach into. None of it is stable.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    macro_rules! expose {
        ($($name:ident),*) => {$(
            pub mod $name {
                pub use crate::$name::*;
            }
        )*};
    }
    expose!(
        address,
        cache,
        cli,
        client,
        coder,
        coder_provider,
        events,
        fs,
        install,
        limits,
        proto,
        provider_host,
        saved_plan,
        secret,
        segments,
        telemetry,
        template,
        terraform,
        workdir
    );
}
