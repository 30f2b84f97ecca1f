//! Generates the protobuf types with a compiler written in Rust, so that no `protoc` is needed.

use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;

const SERVED: [&str; 2] = [
    "provisioner/session.proto",
    "provisionerd/admin/v1/admin.proto",
];

/// Messages that carry secrets or state. `src/proto.rs` gives them a `Debug` that shows neither.
const CONFIDENTIAL: [&str; 9] = [
    ".provisioner.Config",
    ".provisioner.Metadata",
    ".provisioner.VariableValue",
    ".provisioner.RichParameterValue",
    ".provisioner.ExternalAuthProvider",
    ".provisioner.RunningAgentAuthToken",
    ".provisioner.PlanComplete",
    ".provisioner.ApplyComplete",
    ".provisionerd.admin.v1.GetRecordResponse",
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let out = PathBuf::from(env::var("OUT_DIR")?);

    let served = protox::compile(SERVED, ["proto"])?;
    fs::write(out.join("descriptors.bin"), served.encode_to_vec())?;
    tonic_prost_build::configure()
        .btree_map(".")
        .bytes(".")
        .skip_debug(CONFIDENTIAL)
        .compile_fds(served)?;
    Ok(())
}
