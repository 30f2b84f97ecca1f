//! `provisionerd.runs.v1.Runs`.

use clap::ValueEnum;
use tonic::{Request, Response, Status};

use super::scoped::Scoped;
use crate::{
    limits,
    proto::runs::*,
    runs::{self, Filter, RunError},
    session::SessionError,
};

const DEFAULT_PAGE: usize = 100;

type Reply<T> = Result<Response<T>, Status>;

pub struct RunsService(pub Scoped);

#[tonic::async_trait]
impl runs_server::Runs for RunsService {
    async fn list_runs(&self, request: Request<ListRunsRequest>) -> Reply<ListRunsResponse> {
        let (sessions, request) = (self.0.of(&request)?, request.into_inner());
        let size = match usize::try_from(request.page_size) {
            Ok(0) => DEFAULT_PAGE,
            Ok(size) => size.min(limits::RUNS_PAGE),
            Err(_) => return Err(Status::invalid_argument("page_size must not be negative")),
        };
        // One more shows whether another page follows.
        let listed = sessions.list_runs(filter(request)?, size + 1);
        let (mut runs, mut places): (Vec<_>, Vec<_>) =
            listed.map_err(RunError::Io)?.into_iter().unzip();
        let next_page_token = match runs.len() > size {
            true => places.swap_remove(size - 1),
            false => String::new(),
        };
        runs.truncate(size);
        Ok(Response::new(ListRunsResponse {
            runs,
            next_page_token,
        }))
    }

    async fn get_run(&self, request: Request<GetRunRequest>) -> Reply<GetRunResponse> {
        let run = Some(self.0.of(&request)?.get_run(&request.get_ref().id)?);
        Ok(Response::new(GetRunResponse { run }))
    }

    async fn cancel_run(&self, request: Request<CancelRunRequest>) -> Reply<CancelRunResponse> {
        self.0.of(&request)?.cancel_run(&request.get_ref().id)?;
        Ok(Response::new(CancelRunResponse {}))
    }
}

fn filter(request: ListRunsRequest) -> Result<Filter, Status> {
    let given = |text: String| Some(text).filter(|text| !text.is_empty());
    let status = given(request.status).map(|name| runs::Status::from_str(&name, false));
    let unknown = "status must be running, succeeded, failed or canceled";
    let filter = Filter {
        workspace_id: given(request.workspace_id),
        status: (status.transpose()).map_err(|_| Status::invalid_argument(unknown))?,
        behind: given(request.page_token),
        ..Filter::default()
    };
    let foreign = || Status::invalid_argument("page_token is not one that ListRuns has given");
    Some(filter).filter(Filter::is_valid).ok_or_else(foreign)
}

impl From<RunError> for Status {
    fn from(error: RunError) -> Self {
        SessionError::from(error).into()
    }
}
