//! WebSocket, yamux and dRPC against the Go libraries, without the daemon around them.

use std::time::Duration;

use http::HeaderValue;
use provisionerd::internals::{
    coder::{CallError, Connection, Credential, Deployment, Dialer, Link},
    limits::CODER_MESSAGE,
    proto::coderd::UpdateJobRequest,
};
use serde_json::json;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::harness::{Coderd, Job, KEY, assert_contains};
use crate::support::PATIENCE;

/// A `Vec<u8>` is a message with one field, whose tag and length take five bytes at this size.
const LARGEST_FIELD: usize = CODER_MESSAGE - 5;

fn link(coderd: &Coderd, silence_limit: Duration) -> Link {
    #[allow(deprecated, reason = "these connections use no TLS")]
    let provider = rustls::crypto::ring::default_provider().into();
    let tls = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(rustls::RootCertStore::empty());
    let deployment = Deployment {
        url: coderd.url().parse().unwrap(),
        credential: Credential::Key(HeaderValue::from_static(KEY)),
        name: "tested".into(),
        tags: Default::default(),
        headers: Default::default(),
        tls: tls.with_no_client_auth(),
    };
    Link::start(Dialer::new(deployment).unwrap(), silence_limit)
}

async fn call(server: &Connection, path: &str, request: &Vec<u8>) -> Result<Vec<u8>, CallError> {
    let mut call = server.call(path).await?;
    call.send(request).await?;
    call.close_send().await?;
    call.reply().await
}

async fn assert_works(server: &Connection) {
    let hello = b"hello".to_vec();
    assert_eq!(call(server, "/test/Echo", &hello).await.unwrap(), hello);
}

#[tokio::test(flavor = "multi_thread")]
async fn four_mebibytes_pass_each_way_and_one_byte_more_does_not() {
    let coderd = Coderd::start(&[]);
    let link = link(&coderd, PATIENCE);
    let server = link.connected().await;
    let mut largest: Vec<u8> = (0..LARGEST_FIELD).map(|at| (at % 251) as u8).collect();
    assert!(call(&server, "/test/Echo", &largest).await.unwrap() == largest);

    largest.push(0);
    let unsent = call(&server, "/test/Echo", &largest).await.unwrap_err();
    assert!(matches!(unsent, CallError::TooLarge(size) if size == CODER_MESSAGE + 1));
    let size = (CODER_MESSAGE + 1).to_string().into_bytes();
    let unread = call(&server, "/test/Produce", &size).await.unwrap_err();
    assert_contains(&unread.to_string(), "larger than 4194304 bytes");
    assert_works(&server).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_run_side_by_side_and_leave_no_streams_behind() {
    let coderd = Coderd::start(&[]);
    let link = link(&coderd, PATIENCE);
    let mut callers = tokio::task::JoinSet::new();
    // Together they open more streams than a session may have at once.
    for caller in 0..50 {
        let server = link.connected().await;
        callers.spawn(async move {
            for round in 0..90 {
                let request = vec![caller, round];
                let reply = call(&server, "/test/Echo", &request).await;
                assert_eq!(reply.unwrap(), request);
            }
        });
    }
    callers.join_all().await;
    assert_eq!(coderd.events("connected").len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_error_is_a_verdict_and_a_cut_is_not() {
    let coderd = Coderd::start(&[]);
    let link = link(&coderd, PATIENCE);
    let unknown = call(&link.connected().await, "/no/Such", &vec![]).await;
    assert!(matches!(unknown, Err(CallError::Refused(text)) if text.contains("unknown rpc")));

    let update = UpdateJobRequest::default();
    coderd.fault("UpdateJob", "cut-before");
    let lost = link.connected().await.update_job(&update).await;
    assert!(matches!(lost, Err(CallError::Lost(_))));

    coderd.fault("UpdateJob", "cut-after");
    let repeated = link.retry(|server| server.update_job(&update)).await;
    assert_eq!(repeated.unwrap_err().to_string(), "you don't own this job");
    coderd.nth("call", 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_idle_acquire_lasts_through_pings() {
    let coderd = Coderd::start(&["-ping", "500ms"]);
    let link = link(&coderd, Duration::from_secs(8));
    let server = link.connected().await;
    let waiting = tokio::spawn(async move { server.acquire(&CancellationToken::new()).await });
    // This is longer than the silence limit, and than the 10 seconds that yamux gives a ping.
    coderd.nth("pong", 23);
    let job = Job::build("");
    coderd.enqueue(&job);
    assert_eq!(waiting.await.unwrap().unwrap(), Some(job.message));
    assert_eq!(coderd.events("acquiring").len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancelled_acquire_still_gets_a_job_that_raced_it() {
    let coderd = Coderd::start(&[]);
    let link = link(&coderd, PATIENCE);
    for (round, racing) in [None, Some(Job::build(""))].into_iter().enumerate() {
        racing.iter().for_each(|job| coderd.offer("race", job));
        let (server, stop) = (link.connected().await, CancellationToken::new());
        let cancel = stop.clone();
        let waiting = tokio::spawn(async move { server.acquire(&stop).await });
        coderd.nth("acquiring", round);
        cancel.cancel();
        let acquired = waiting.await.unwrap().unwrap();
        assert_eq!(acquired, racing.map(|job| job.message));
        assert_eq!(coderd.nth("acquire-ended", round)["canceled"], true);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_silent_server_is_redialled() {
    // Without pings the server never notices, so only the daemon can end the connection.
    let coderd = Coderd::start(&["-ping", "1h"]);
    let link = link(&coderd, Duration::from_secs(4));
    let server = link.connected().await;
    coderd.nth("connected", 0);
    coderd.tell(json!({"do": "silence"}));
    // It is larger than a window, so the call is stuck in a write.
    let large = &vec![0; 1 << 20];
    let stuck = timeout(PATIENCE, call(&server, "/test/Echo", large)).await;
    assert!(matches!(stuck, Ok(Err(CallError::Lost(_)))));
    let again = link.retry(|server| async move { call(&server, "/test/Echo", large).await });
    assert!(again.await.unwrap() == *large);
}

#[tokio::test(flavor = "multi_thread")]
async fn every_close_is_followed_by_a_redial() {
    let coderd = Coderd::start(&[]);
    let link = link(&coderd, PATIENCE);
    for (round, code) in [1000, 1001, 1011].into_iter().enumerate() {
        coderd.nth("connected", round);
        coderd.tell(json!({"do": "close", "number": code}));
    }
    coderd.nth("connected", 3);
    assert_works(&link.connected().await).await;
}
