//! The Session service.

use tonic::{Request, Response, Status, Streaming};

use crate::{proto, session::Sessions};

pub struct SessionService(Sessions);

impl SessionService {
    pub fn new(sessions: Sessions) -> Self {
        Self(sessions)
    }
}

pub fn watch_reset(request: http::Request<tonic::body::Body>) -> http::Request<tonic::body::Body> {
    request
}

#[tonic::async_trait]
impl proto::provisioner_server::Provisioner for SessionService {
    type SessionStream = tokio_stream::Empty<Result<proto::Response, Status>>;

    async fn session(
        &self,
        _: Request<Streaming<proto::Request>>,
    ) -> Result<Response<Self::SessionStream>, Status> {
        Err(Status::unimplemented("not written yet"))
    }
}
