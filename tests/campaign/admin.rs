//! What an operator asks of a daemon. A call that fails is repeated, as faults come and go.

use std::time::{Duration, Instant};

use tonic::{Code, Status, transport::Channel};

use crate::{
    DEADLINE,
    support::{
        Daemon, RUNTIME,
        admin::{admin_client::AdminClient, *},
        connect,
        runs::{CancelRunRequest, GetRunRequest, Run, runs_client::RunsClient},
    },
};

pub fn sessions(daemon: &Daemon, workspace: &str) -> Vec<Session> {
    let call = async |it| {
        AdminClient::new(it)
            .list_sessions(ListSessionsRequest {})
            .await
    };
    let mut all = ask(daemon, call).unwrap().sessions;
    all.retain(|session| session.workspace_id == workspace);
    all
}

/// Oldest first. With `all`, also those that are confirmed or have nothing to keep.
pub fn records(daemon: &Daemon, workspace: &str, all: bool) -> Vec<Record> {
    let call = async |it| {
        AdminClient::new(it)
            .list_records(ListRecordsRequest { all })
            .await
    };
    let mut records = ask(daemon, call).unwrap().records;
    records.retain(|record| record.workspace_id == workspace);
    records
}

pub fn state(daemon: &Daemon, id: &str) -> Vec<u8> {
    let call = async |it| {
        AdminClient::new(it)
            .get_record(GetRecordRequest { id: id.into() })
            .await
    };
    ask(daemon, call).map_or(Vec::new(), |reply| reply.state.into())
}

pub fn drop_record(daemon: &Daemon, id: &str) {
    let call = async |it| {
        AdminClient::new(it)
            .drop_record(DropRecordRequest { id: id.into() })
            .await
    };
    // It may have expired since it was listed.
    let failure = ask(daemon, call).err();
    assert!(
        failure
            .as_ref()
            .is_none_or(|it| it.code() == Code::NotFound),
        "{failure:?}"
    );
}

pub fn run(daemon: &Daemon, id: &str) -> Result<Run, Status> {
    let call = async |it| {
        RunsClient::new(it)
            .get_run(GetRunRequest { id: id.into() })
            .await
    };
    Ok(ask(daemon, call)?.run.unwrap())
}

pub fn cancel_run(daemon: &Daemon, id: &str) {
    let call = async |it| {
        RunsClient::new(it)
            .cancel_run(CancelRunRequest { id: id.into() })
            .await
    };
    // It may never have begun.
    let _ = ask(daemon, call);
}

fn ask<T>(
    daemon: &Daemon,
    call: impl AsyncFn(Channel) -> Result<tonic::Response<T>, Status>,
) -> Result<T, Status> {
    let deadline = Instant::now() + DEADLINE;
    loop {
        let channel = connect(&daemon.address).expect("the daemon died by itself");
        let answer =
            RUNTIME.block_on(async { tokio::time::timeout(DEADLINE, call(channel)).await });
        match answer.expect("the daemon hangs") {
            Err(status) if may_pass(&status) && Instant::now() < deadline => {}
            answer => return answer.map(tonic::Response::into_inner),
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}

fn may_pass(status: &Status) -> bool {
    let names = |words| status.message().contains(words);
    status.code() == Code::Unavailable || names("database") || names("open files")
}
