//! Who can call the daemon, and what its own children can see of it.

mod certificates;
mod isolation;
mod strangers;
mod tenants;
mod tokens;

use std::{
    fs,
    path::{Path, PathBuf},
};

use prost::Message;
use tonic::{Code, Status, client::Grpc, transport::Channel};
use tonic_prost::ProstCodec;

use crate::support::*;

const SESSION: &str = "/provisioner.Provisioner/Session";
const HEALTH: [&str; 2] = [
    "/grpc.health.v1.Health/Check",
    "/grpc.health.v1.Health/Watch",
];
const REFLECTION: [&str; 2] = [
    "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
];

/// The admin service's paths, from its descriptor, so that a new call is covered too.
fn admin_calls() -> Vec<String> {
    let descriptors = prost_types::FileDescriptorSet::decode(DESCRIPTORS).unwrap();
    let services = descriptors.file.iter().flat_map(|file| &file.service);
    let methods = services
        .filter(|service| service.name() == "Admin")
        .flat_map(|admin| &admin.method);
    let calls: Vec<_> = methods
        .map(|method| format!("/provisionerd.admin.v1.Admin/{}", method.name()))
        .collect();
    assert!(calls.len() >= 6);
    calls
}

fn guarded_calls() -> Vec<String> {
    let others = REFLECTION.into_iter().chain([SESSION]).map(String::from);
    others.chain(admin_calls()).collect()
}

/// Sends one message to any kind of call, and reads no more than the reply's headers.
fn call(
    channel: &Channel,
    path: &str,
    authorization: Option<&str>,
    message: impl Message + 'static,
) -> Result<tonic::Streaming<()>, Status> {
    let mut request = tonic::Request::new(message);
    if let Some(value) = authorization {
        request
            .metadata_mut()
            .insert("authorization", value.parse().unwrap());
    }
    RUNTIME.block_on(async {
        let mut client = Grpc::new(channel.clone());
        client
            .ready()
            .await
            .map_err(|error| Status::from_error(error.into()))?;
        let reply = client.server_streaming(request, path.parse().unwrap(), ProstCodec::default());
        Ok(reply.await?.into_inner())
    })
}

/// `Ok` if the call reached its service. The message has the wrong type, so that no work starts.
fn verdict(channel: &Channel, path: &str, authorization: Option<&str>) -> Code {
    match call(channel, path, authorization, 1_u32) {
        Ok(_) => Code::Ok,
        Err(status) if std::error::Error::source(&status).is_some() => Code::Unavailable,
        Err(status) if status.message().contains("failed to decode") => Code::Ok,
        Err(status) => status.code(),
    }
}

#[track_caller]
fn assert_verdicts(
    channel: &Channel,
    paths: &[impl AsRef<str>],
    authorization: Option<&str>,
    expected: Code,
) {
    for path in paths.iter().map(AsRef::as_ref) {
        let found = verdict(channel, path, authorization);
        assert_eq!(found, expected, "{path} with {authorization:?}");
    }
}

/// Puts a file in place in one step, as a secret manager would.
fn install(directory: &Path, name: &str, content: &str) -> PathBuf {
    let (staged, path) = (directory.join("staged"), directory.join(name));
    fs::write(&staged, content).unwrap();
    fs::rename(staged, &path).unwrap();
    path
}
