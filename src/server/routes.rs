//! The services, and which of them a call's path names.

use std::convert::Infallible;

use http::{Request, Response};
use tonic::{Status, body::Body};
use tonic_health::{ServingStatus, server::HealthReporter};
use tower::{ServiceExt, util::BoxCloneSyncService};

use super::{
    access::Right,
    admin::AdminService,
    session::{SessionService, watch_reset},
};
use crate::{
    limits,
    proto::{
        self,
        admin::admin_server::{self, AdminServer},
        provisioner_server::{self, ProvisionerServer},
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

pub struct Route {
    name: &'static str,
    /// `None` if anyone may call it.
    pub needs: Option<Right>,
    service: BoxCloneSyncService<Request<Body>, Response<Body>, Infallible>,
}

impl Route {
    fn new<S>(name: &'static str, needs: Option<Right>, service: S) -> Self
    where
        S: tower::Service<
                Request<Body>,
                Response = Response<Body>,
                Error = Infallible,
                Future: Send,
            >,
        S: Clone + Send + Sync + 'static,
    {
        Self {
            name,
            needs,
            service: BoxCloneSyncService::new(service),
        }
    }

    pub async fn call(&self, request: Request<Body>) -> Response<Body> {
        let Ok(response) = self.service.clone().oneshot(request).await;
        response
    }
}

pub struct Routes {
    routes: [Route; 5],
    health: HealthReporter,
}

impl Routes {
    pub async fn new(sessions: Sessions, max_message_size: usize) -> Self {
        let session = ProvisionerServer::new(SessionService::new(sessions.clone()))
            .max_decoding_message_size(max_message_size);
        let session = ServiceExt::<Request<Body>>::map_request(session, watch_reset);
        let admin =
            AdminServer::new(AdminService(sessions)).max_decoding_message_size(max_message_size);
        let (health, checks) = tonic_health::server::health_reporter();
        let checks = checks.max_decoding_message_size(limits::HEALTH_REQUEST);
        report(&health, ServingStatus::Serving).await;

        let valid = "the descriptors come from the compiler";
        let v1 = reflection()
            .build_v1()
            .expect(valid)
            .max_decoding_message_size(limits::HEALTH_REQUEST);
        let v1alpha = reflection()
            .build_v1alpha()
            .expect(valid)
            .max_decoding_message_size(limits::HEALTH_REQUEST);
        let routes = [
            Route::new(
                provisioner_server::SERVICE_NAME,
                Some(Right::Build),
                session,
            ),
            Route::new(admin_server::SERVICE_NAME, Some(Right::Administer), admin),
            Route::new("grpc.health.v1.Health", None, checks),
            Route::new(
                "grpc.reflection.v1.ServerReflection",
                Some(Right::Describe),
                v1,
            ),
            Route::new(
                "grpc.reflection.v1alpha.ServerReflection",
                Some(Right::Describe),
                v1alpha,
            ),
        ];
        Self { routes, health }
    }

    pub fn find(&self, path: &str) -> Result<&Route, Status> {
        let name = path.split('/').nth(1);
        let route = self.routes.iter().find(|route| Some(route.name) == name);
        route.ok_or_else(|| Status::unimplemented("there is no such service"))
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
