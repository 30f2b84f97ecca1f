//! Fetches files over HTTP, within limits of size and time.

use std::{
    io::{self, Write},
    time::{Duration, Instant},
};

use bytesize::ByteSize;
use tokio::task::spawn_blocking;
use url::Url;

use crate::{limits, tls};

/// Receives a line for the user now and then.
pub type Progress<'a> = &'a (dyn Fn(String) + Sync);

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
#[error("cannot download {url}: {cause}")]
pub struct DownloadError {
    url: Url,
    cause: String,
}

/// Copies what is at `url` into `sink`, and says every few seconds how far it has come.
pub async fn download<W: Write + Send + 'static>(
    url: Url,
    limit: ByteSize,
    sink: W,
    progress: Progress<'_>,
) -> Result<W, DownloadError> {
    copy(url.clone(), limit, sink, progress)
        .await
        .map_err(|error| DownloadError {
            url: without_credentials(url),
            cause: error.to_string(),
        })
}

async fn copy<W: Write + Send + 'static>(
    url: Url,
    limit: ByteSize,
    mut sink: W,
    progress: Progress<'_>,
) -> io::Result<W> {
    let mut response = get(url).await.map_err(explain)?;
    let total = response.content_length().map(ByteSize);
    let of_total = total.map_or_else(String::new, |total| format!(" of {total}"));
    let (mut received, mut reported) = (ByteSize(0), Instant::now());
    while let Some(chunk) = response.chunk().await.map_err(explain)? {
        received += chunk.len() as u64;
        if received.max(total.unwrap_or_default()) > limit {
            return Err(io::Error::other(format!("it is larger than {limit}")));
        }
        sink = spawn_blocking(move || sink.write_all(&chunk).map(|()| sink)).await??;
        if reported.elapsed() >= PROGRESS_INTERVAL {
            progress(format!("Downloaded {received}{of_total}"));
            reported = Instant::now();
        }
    }
    Ok(sink)
}

async fn get(url: Url) -> reqwest::Result<reqwest::Response> {
    tls::provider();
    let client = reqwest::Client::builder()
        .user_agent(concat!("provisionerd/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(limits::ENGINE_DOWNLOAD_SILENCE)
        .timeout(limits::ENGINE_DOWNLOAD_TIME)
        .build()?;
    client.get(url).send().await?.error_for_status()
}

/// The outer layers of an HTTP error say little more than "error sending request".
fn explain(error: reqwest::Error) -> io::Error {
    let error = error.without_url();
    io::Error::other(match error.status() {
        Some(status) => format!("the server answered {status}"),
        None => tls::root_cause(&error).to_string(),
    })
}

pub fn without_credentials(mut url: Url) -> Url {
    // These fail only for a URL that cannot hold credentials.
    let _ = url.set_password(None);
    let _ = url.set_username("");
    url.set_query(None);
    url
}
