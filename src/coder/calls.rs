//! The methods of Coder's `ProvisionerDaemon` service. Each function makes one attempt.

use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{
    transfer::{Download, Upload},
    transport::{Call, CallError, Connection},
};
use crate::proto::{
    DataUploadType,
    coderd::{
        AcquiredJob, CancelAcquire, CommitQuotaRequest, CommitQuotaResponse, CompletedJob, Empty,
        FailedJob, FileRequest, UpdateJobRequest, UpdateJobResponse,
    },
};

type Answer<T> = Result<T, CallError>;

/// The deadline of a call that the server answers at once.
const SHORT: Duration = Duration::from_secs(30);

/// The deadline of a call that moves a file or stores a whole result.
const LONG: Duration = Duration::from_secs(300);

impl Connection {
    /// Waits for a job. After `stop` it gives `None`, or a job that the server had just locked.
    pub async fn acquire(&self, stop: &CancellationToken) -> Answer<Option<AcquiredJob>> {
        let begin = self.method("AcquireJobWithCancel");
        let Some(call) = stop.run_until_cancelled(begin).await else {
            return Ok(None);
        };
        let mut call = call?;
        let job: AcquiredJob = match stop.run_until_cancelled(call.receive()).await {
            Some(received) => {
                call.close().await;
                received?.ok_or_else(CallError::ended)?
            }
            // Dropping the call would make the server fail a job that it locked at this moment.
            None => {
                within(SHORT, async {
                    // A job may be waiting to be read even if the stream no longer takes writes.
                    let _ = call.send(&CancelAcquire {}).await;
                    call.reply().await
                })
                .await?
            }
        };
        Ok(Some(job).filter(|job| !job.job_id.is_empty()))
    }

    pub async fn update_job(self, update: &UpdateJobRequest) -> Answer<UpdateJobResponse> {
        within(SHORT, self.unary("UpdateJob", update)).await
    }

    pub async fn commit_quota(self, request: &CommitQuotaRequest) -> Answer<CommitQuotaResponse> {
        within(LONG, self.unary("CommitQuota", request)).await
    }

    pub async fn complete_job(self, job: &CompletedJob) -> Answer<Empty> {
        within(LONG, self.unary("CompleteJob", job)).await
    }

    /// Only the loss of the connection ends this wait. The server closes the job first and saves the
    /// state second, so giving up in between would lose the state.
    pub async fn fail_job(self, job: &FailedJob) -> Answer<Empty> {
        self.unary("FailJob", job).await
    }

    pub async fn upload_modules(self, upload: &Upload) -> Answer<Empty> {
        within(LONG, async {
            let mut call = self.method("UploadFile").await?;
            for part in &upload.parts {
                call.send(part).await?;
            }
            call.close_send().await?;
            call.reply().await
        })
        .await
    }

    pub async fn download_modules(self, file_id: &str) -> Answer<Bytes> {
        let request = FileRequest {
            file_id: file_id.to_owned(),
            upload_type: DataUploadType::UploadTypeModuleFiles.into(),
        };
        within(LONG, async {
            let mut call = self.request("DownloadFile", &request).await?;
            let mut download = Download::default();
            let file = loop {
                let part = call.receive().await?;
                if let Some(file) = download.add(part).transpose() {
                    break file;
                }
            };
            call.close().await;
            file.map_err(|error| CallError::Refused(error.to_string()))
        })
        .await
    }

    async fn unary<R: Message + Default>(&self, method: &str, request: &impl Message) -> Answer<R> {
        self.request(method, request).await?.reply().await
    }

    async fn request(&self, method: &str, request: &impl Message) -> Answer<Call> {
        let mut call = self.method(method).await?;
        call.send(request).await?;
        call.close_send().await?;
        Ok(call)
    }

    async fn method(&self, name: &str) -> Answer<Call> {
        let path = format!("/provisionerd.ProvisionerDaemon/{name}");
        self.call(&path).await
    }
}

async fn within<T>(limit: Duration, call: impl Future<Output = Answer<T>>) -> Answer<T> {
    let late = |_| CallError::Lost(format!("no reply within {limit:?}"));
    timeout(limit, call).await.map_err(late)?
}
