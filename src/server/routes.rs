//! The services, and which of them a call's path names.

use http::{Request, Response};
use tonic::{Status, body::Body};
use tonic_health::{ServingStatus, server::HealthReporter};
use tower::ServiceExt;

use super::{
    access::Right, admin::AdminService, inbound::Inbound, runs::RunsService, scoped::Scoped,
    session::SessionService,
};
use crate::{
    limits,
    proto::{
        self,
        admin::admin_server::{self, AdminServer},
        provisioner_server::{self, ProvisionerServer},
        runs::runs_server::{self, RunsServer},
    },
    session::Sessions,
};

/// Which services a listener has beside health and reflection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Offer {
    Everything,
    Sessions,
    Admin,
}

impl Offer {
    pub(super) fn check(self, right: Right) -> Result<(), Status> {
        match (self, right) {
            (Self::Sessions, Right::Administer) => Err(Status::permission_denied(
                "admin calls are served only at the daemon's --admin-listen address",
            )),
            (Self::Admin, Right::Build) => Err(Status::permission_denied(
                "this is the daemon's admin address; it opens no sessions",
            )),
            _ => Ok(()),
        }
    }
}

/// What a call to this path asks for; `None` if anyone may make it.
pub fn right_needed(path: &str) -> Result<Option<Right>, Status> {
    match path.split('/').nth(1).unwrap_or_default() {
        provisioner_server::SERVICE_NAME | runs_server::SERVICE_NAME => Ok(Some(Right::Build)),
        admin_server::SERVICE_NAME => Ok(Some(Right::Administer)),
        "grpc.reflection.v1.ServerReflection" | "grpc.reflection.v1alpha.ServerReflection" => {
            Ok(Some(Right::Describe))
        }
        "grpc.health.v1.Health" => Ok(None),
        _ => Err(Status::unimplemented("there is no such service")),
    }
}

pub struct Routes {
    services: tonic::service::Routes,
    health: HealthReporter,
}

impl Routes {
    pub async fn new(sessions: Sessions, max_message_size: usize) -> Self {
        let sessions = Scoped::new(sessions);
        let session = ProvisionerServer::new(SessionService(sessions.clone()));
        let runs = RunsServer::new(RunsService(sessions.clone()));
        let admin = AdminServer::new(AdminService(sessions));
        let (health, checks) = tonic_health::server::health_reporter();
        report(&health, ServingStatus::Serving).await;
        let valid = "the descriptors come from the compiler";
        let v1 = reflection().build_v1().expect(valid);
        let v1alpha = reflection().build_v1alpha().expect(valid);
        let services = tonic::service::Routes::default()
            .add_service(session.max_decoding_message_size(max_message_size))
            .add_service(runs.max_decoding_message_size(limits::HEALTH_REQUEST))
            .add_service(admin.max_decoding_message_size(max_message_size))
            .add_service(checks.max_decoding_message_size(limits::HEALTH_REQUEST))
            .add_service(v1.max_decoding_message_size(limits::HEALTH_REQUEST))
            .add_service(v1alpha.max_decoding_message_size(limits::HEALTH_REQUEST))
            .prepare();
        Self { services, health }
    }

    pub async fn call(&self, request: Request<Body>) -> Response<Body> {
        let request = Inbound::watch(request);
        let Ok(response) = self.services.clone().oneshot(request).await;
        response
    }

    pub async fn report_draining(&self) {
        report(&self.health, ServingStatus::NotServing).await;
    }
}

async fn report(health: &HealthReporter, status: ServingStatus) {
    for service in ["", provisioner_server::SERVICE_NAME] {
        health.set_service_status(service, status).await;
    }
}

fn reflection() -> tonic_reflection::server::Builder<'static> {
    tonic_reflection::server::Builder::configure()
        .register_encoded_file_descriptor_set(proto::DESCRIPTORS)
        .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
}
