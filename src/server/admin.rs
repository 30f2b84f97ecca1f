//! The Admin service.

use tonic::{Request, Response, Status};

use crate::{proto::admin::*, session::Sessions};

pub struct AdminService(Sessions);

impl AdminService {
    pub fn new(sessions: Sessions) -> Self {
        Self(sessions)
    }
}

#[tonic::async_trait]
impl admin_server::Admin for AdminService {
    async fn list_sessions(
        &self,
        _: Request<ListSessionsRequest>,
    ) -> Result<Response<ListSessionsResponse>, Status> {
        Err(Status::unimplemented("not written yet"))
    }
    async fn cancel_session(
        &self,
        _: Request<CancelSessionRequest>,
    ) -> Result<Response<CancelSessionResponse>, Status> {
        Err(Status::unimplemented("not written yet"))
    }
    async fn dump_session(
        &self,
        _: Request<DumpSessionRequest>,
    ) -> Result<Response<DumpSessionResponse>, Status> {
        Err(Status::unimplemented("not written yet"))
    }
    async fn list_records(
        &self,
        _: Request<ListRecordsRequest>,
    ) -> Result<Response<ListRecordsResponse>, Status> {
        Err(Status::unimplemented("not written yet"))
    }
    async fn get_record(
        &self,
        _: Request<GetRecordRequest>,
    ) -> Result<Response<GetRecordResponse>, Status> {
        Err(Status::unimplemented("not written yet"))
    }
    async fn drop_record(
        &self,
        _: Request<DropRecordRequest>,
    ) -> Result<Response<DropRecordResponse>, Status> {
        Err(Status::unimplemented("not written yet"))
    }
}
