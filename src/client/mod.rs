//! The gRPC client of a daemon.

mod bearer;
mod call;
mod run;
mod session;
mod transport;
mod understood;

use std::io;

use tonic::{Status, service::interceptor::InterceptedService};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use self::{
    bearer::{Bearer, Service},
    understood::Understood,
};
pub use self::{
    run::is_lost,
    session::Session,
    transport::{Settings, Tls},
};
use crate::{
    address::Address,
    limits,
    proto::{
        AttachRequest, Config,
        admin::{ListSessionsRequest, admin_client::AdminClient},
        request,
        runs::runs_client::RunsClient,
        understood::used_by,
    },
    tls::{self, root_cause},
};

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("the token has characters that an HTTP header cannot carry")]
    InvalidToken,
    #[error(
        "cannot reach a daemon at {address}: {}",
        tls::explain(root_cause(cause))
    )]
    Unreachable {
        address: Address,
        cause: tonic::transport::Error,
    },
}

impl ConnectError {
    /// The socket is absent or refuses, as opposed to a daemon that may be there but out of reach.
    pub fn nobody_listens(&self) -> bool {
        let Self::Unreachable { cause, .. } = self else {
            return false;
        };
        matches!(
            root_cause(cause).downcast_ref().map(io::Error::kind),
            Some(io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused)
        )
    }
}

/// One connection. Replies may have any size: refusing one could mean refusing state.
#[derive(Clone, Debug)]
pub struct Client(Service);

impl Client {
    pub async fn connect(settings: &Settings) -> Result<Self, ConnectError> {
        let bearer =
            Bearer::new(settings.token.as_ref()).map_err(|_| ConnectError::InvalidToken)?;
        let channel = transport::connect(settings).await.map_err(|cause| {
            let address = settings.address.clone();
            ConnectError::Unreachable { address, cause }
        })?;
        Ok(Self(InterceptedService::new(channel, bearer)))
    }

    pub async fn session(&self, config: Config) -> Result<Session, Status> {
        Session::open(self.0.clone(), config).await
    }

    /// Reads a run's responses after this number, through any loss of the connection.
    pub async fn follow(&self, run_id: String, after_sequence: i64) -> Result<Session, Status> {
        let attach = AttachRequest {
            run_id,
            after_sequence,
        };
        Session::follow(self.0.clone(), attach).await
    }

    /// Makes one call to the service for runs.
    pub async fn runs<T>(
        &self,
        call: impl AsyncFnOnce(&mut RunsClient<Service>) -> Result<tonic::Response<T>, Status>,
    ) -> Result<T, Status> {
        in_time(call(&mut RunsClient::new(self.0.clone()))).await
    }

    /// Makes one call to the admin service.
    pub async fn admin<T>(
        &self,
        call: impl AsyncFnOnce(&mut AdminClient<Service>) -> Result<tonic::Response<T>, Status>,
    ) -> Result<T, Status> {
        let mut client = AdminClient::new(self.0.clone()).max_decoding_message_size(usize::MAX);
        in_time(call(&mut client)).await
    }

    /// Fails if an admin call would ignore one of these settings. It takes no session's slot.
    pub async fn check_admin_understands(&self, config: Config) -> Result<(), Status> {
        let needed = used_by(&request::Type::Config(config));
        let check = async |admin: &mut AdminClient<Service>| {
            let reply = admin.list_sessions(ListSessionsRequest {}).await?;
            Understood::of(reply.metadata()).require(&needed)?;
            Ok(reply)
        };
        self.admin(check).await.map(drop)
    }

    pub async fn is_serving(&self) -> Result<bool, Status> {
        let mut health = HealthClient::new(self.0.clone());
        let reply = health.check(HealthCheckRequest::default()).await?;
        Ok(reply.get_ref().status() == ServingStatus::Serving)
    }
}

async fn in_time<T>(
    call: impl Future<Output = Result<tonic::Response<T>, Status>>,
) -> Result<T, Status> {
    let reply = tokio::time::timeout(limits::CLIENT_ADMIN_CALL, call).await;
    let reply = reply.map_err(|_| Status::deadline_exceeded("the daemon did not answer"))?;
    Ok(reply?.into_inner())
}
