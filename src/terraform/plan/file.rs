//! The engine's own plan file: a zip whose entry `tfplan` is a protocol buffer.

use std::io::{self, Cursor, Write};

use prost::Message;
use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

const PLAN: &str = "tfplan";

#[derive(Message)]
struct Plan {
    #[prost(message, optional, tag = "13")]
    backend: Option<Backend>,
}

#[derive(Message)]
struct Backend {
    #[prost(message, optional, tag = "2")]
    config: Option<DynamicValue>,
}

#[derive(Message)]
struct DynamicValue {
    #[prost(bytes = "vec", tag = "1")]
    msgpack: Vec<u8>,
}

/// OpenTofu wraps an encrypted plan in JSON.
pub fn is_encrypted(plan_file: &[u8]) -> bool {
    !plan_file.starts_with(b"PK")
}

/// The plan with other settings for its backend. An apply takes them from the plan and from nowhere
/// else, so this is the only way to give it fresh credentials.
pub fn with_backend_config(plan_file: &[u8], config: &serde_json::Value) -> io::Result<Vec<u8>> {
    let config = Some(DynamicValue {
        msgpack: rmp_serde::to_vec(config).map_err(io::Error::other)?,
    });
    // Of a field that a message has twice, the later one counts.
    let addition = Plan {
        backend: Some(Backend { config }),
    }
    .encode_to_vec();
    let mut old = ZipArchive::new(Cursor::new(plan_file))?;
    let mut new = ZipWriter::new(Cursor::new(Vec::new()));
    for index in 0..old.len() {
        if old.index_for_name(PLAN) != Some(index) {
            new.raw_copy_file(old.by_index_raw(index)?)?;
        }
    }
    new.start_file(
        PLAN,
        SimpleFileOptions::default().compression_method(CompressionMethod::Deflated),
    )?;
    io::copy(&mut old.by_name(PLAN)?, &mut new)?;
    new.write_all(&addition)?;
    Ok(new.finish()?.into_inner())
}
