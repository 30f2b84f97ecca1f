//! Generates the protobuf types with a compiler written in Rust, so that no `protoc` is needed.

use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;

const SERVED: [&str; 3] = [
    "provisioner/session.proto",
    "provisionerd/admin/v1/admin.proto",
    "provisionerd/runs/v1/runs.proto",
];

/// What `connect` calls. It is not gRPC, so it gets no service code and stays out of reflection.
const DIALLED: [&str; 1] = ["provisionerd/coderd.proto"];

/// Messages that carry secrets or state. `src/proto/` gives them a `Debug` that shows neither.
const CONFIDENTIAL: [&str; 18] = [
    ".provisioner.Config",
    ".provisioner.Setting",
    ".provisioner.ApplyRequest",
    ".provisioner.Output",
    ".provisioner.Metadata",
    ".provisioner.VariableValue",
    ".provisioner.VariableFile",
    ".provisioner.RichParameterValue",
    ".provisioner.ExternalAuthProvider",
    ".provisioner.RunningAgentAuthToken",
    ".provisioner.PlanComplete",
    ".provisioner.ApplyComplete",
    ".provisionerd.admin.v1.GetRecordResponse",
    // This covers the messages nested in it, too.
    ".provisionerd.AcquiredJob",
    ".provisionerd.CompletedJob.TemplateImport",
    ".provisionerd.CompletedJob.WorkspaceBuild",
    ".provisionerd.FailedJob.WorkspaceBuild",
    ".provisionerd.UpdateJobRequest",
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let out = PathBuf::from(env::var("OUT_DIR")?);

    let served = protox::compile(SERVED, ["proto"])?;
    fs::write(out.join("descriptors.bin"), served.encode_to_vec())?;
    generator().compile_fds(served.clone())?;
    // The other packages are included at another depth than their own, so they need its path.
    let services = out.join("services");
    fs::create_dir_all(&services)?;
    let apart = generator().extern_path(".provisioner", "crate::proto");
    apart.out_dir(services).compile_fds(served)?;

    let dialled = protox::compile(DIALLED, ["proto"])?;
    // The Go server of tests/coderd decodes messages by these descriptors.
    fs::write(out.join("coderd.bin"), dialled.encode_to_vec())?;
    generator()
        .build_client(false)
        .build_server(false)
        .extern_path(".provisioner", "crate::proto")
        .compile_fds(dialled)?;
    Ok(())
}

fn generator() -> tonic_prost_build::Builder {
    tonic_prost_build::configure()
        .btree_map(".")
        .bytes(".")
        .skip_debug(CONFIDENTIAL)
}
