//! `provisionerd.admin.v1.Admin`.

use std::collections::BTreeMap;

use tonic::{Request, Response, Status};

use super::scoped::Scoped;
use crate::{
    proto::{Config, VariableValue, admin::*, request, understood},
    recovery::RecordError,
    session::Caller,
};

type Reply<T> = Result<Response<T>, Status>;

pub struct AdminService(pub Scoped);

#[tonic::async_trait]
impl admin_server::Admin for AdminService {
    async fn list_sessions(
        &self,
        request: Request<ListSessionsRequest>,
    ) -> Reply<ListSessionsResponse> {
        Ok(understood::announced(ListSessionsResponse {
            sessions: self.0.of(&request)?.list().map_err(RecordError::Io)?,
        }))
    }

    async fn cancel_session(
        &self,
        request: Request<CancelSessionRequest>,
    ) -> Reply<CancelSessionResponse> {
        let id = &request.get_ref().id;
        if !self.0.of(&request)?.cancel(id).map_err(RecordError::Io)? {
            return Err(no_session(id));
        }
        Ok(Response::new(CancelSessionResponse {}))
    }

    async fn dump_session(
        &self,
        request: Request<DumpSessionRequest>,
    ) -> Reply<DumpSessionResponse> {
        let id = &request.get_ref().id;
        self.0
            .of(&request)?
            .dump(id)
            .await
            .map(Response::new)
            .ok_or_else(|| no_session(id))
    }

    async fn list_records(
        &self,
        request: Request<ListRecordsRequest>,
    ) -> Reply<ListRecordsResponse> {
        let records = self
            .0
            .of(&request)?
            .list_records(request.get_ref().all)
            .map_err(RecordError::Io)?;
        Ok(Response::new(ListRecordsResponse { records }))
    }

    async fn get_record(&self, request: Request<GetRecordRequest>) -> Reply<GetRecordResponse> {
        let (record, state) = self.0.of(&request)?.fetch_record(&request.get_ref().id)?;
        Ok(Response::new(GetRecordResponse {
            record: Some(record),
            state,
        }))
    }

    async fn drop_record(&self, request: Request<DropRecordRequest>) -> Reply<DropRecordResponse> {
        self.0.of(&request)?.drop_record(&request.get_ref().id)?;
        Ok(Response::new(DropRecordResponse {}))
    }

    async fn unlock(&self, request: Request<UnlockRequest>) -> Reply<UnlockResponse> {
        let (sessions, unlock) = (self.0.of(&request)?, request.into_inner());
        let variables = unlock.variables.into_iter();
        let variables = variables.map(|(name, value)| VariableValue {
            name,
            value,
            sensitive: false,
        });
        let (mut requests, mut responses) = sessions.open(Caller::Client, &BTreeMap::new())?;
        requests.send(request::Type::Config(Config {
            template_source_archive: unlock.template_source_archive,
            root_directory: unlock.root_directory,
            env: unlock.env,
            backend_config: unlock.backend_config,
            terraform_workspace: unlock.terraform_workspace,
            ..Config::default()
        }));
        requests.unlock(unlock.lock_id, variables.collect());
        requests.close();
        while responses.next().await.transpose()?.is_some() {}
        Ok(Response::new(UnlockResponse {}))
    }
}

fn no_session(id: &str) -> Status {
    Status::not_found(format!("there is no session {id:?}"))
}

impl From<RecordError> for Status {
    fn from(error: RecordError) -> Self {
        match error {
            RecordError::NotFound(_) => Self::not_found(error.to_string()),
            RecordError::Running(_) => Self::failed_precondition(error.to_string()),
            RecordError::Io(ref cause) if cause.kind() == std::io::ErrorKind::NotConnected => {
                Self::unavailable(error.to_string())
            }
            RecordError::Io(_) => Self::internal(error.to_string()),
        }
    }
}
