//! The stored format: a line with its name and version, then a gzipped protocol buffer.
//!
//! A field may be added if a plan without it is still applied rightly, and so is one with it by a
//! daemon that ignores it. Any other change takes a new version.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};

use bytes::Bytes;
use flate2::{Compression, bufread::GzDecoder, write::GzEncoder};
use prost::Message;

use crate::proto::{VariableFile, VariableValue};

pub const NAME: &str = "provisionerd saved plan ";
const VERSION: &str = "1";

#[derive(Message)]
#[prost(skip_debug)]
pub struct SavedPlan {
    #[prost(string, tag = "1")]
    pub engine_version: String,
    #[prost(bool, tag = "2")]
    pub is_tofu: bool,
    /// Of the template's files, as they were unpacked.
    #[prost(string, tag = "3")]
    pub template_digest: String,
    #[prost(string, tag = "4")]
    pub root_directory: String,
    #[prost(string, tag = "5")]
    pub workspace_id: String,
    #[prost(string, tag = "6")]
    pub template_id: String,
    #[prost(string, tag = "7")]
    pub terraform_workspace: String,
    /// Of the state that was planned against. Empty with a backend, where the engine checks that.
    #[prost(string, tag = "8")]
    pub state_digest: String,
    /// The engine's own. Empty for a destroy that had no state.
    #[prost(bytes = "bytes", tag = "9")]
    pub plan_file: Bytes,
    /// What init and the plan made of the template's folder, but for providers and state.
    #[prost(message, repeated, tag = "10")]
    pub files: Vec<File>,
    /// What the engine was given in place of no state. The plan refers to its lineage.
    #[prost(bytes = "bytes", tag = "11")]
    pub blank_state: Bytes,
    #[prost(string, tag = "12")]
    pub backend_config_digest: String,
    /// Some engines need the variables again. The ephemeral ones are not among these.
    #[prost(message, repeated, tag = "13")]
    pub variable_files: Vec<VariableFile>,
    #[prost(message, repeated, tag = "14")]
    pub variable_values: Vec<VariableValue>,
    #[prost(string, tag = "15")]
    pub graph: String,
    /// The `creations` of the apply's entry in the ledger, as JSON.
    #[prost(string, tag = "16")]
    pub creations: String,
    /// What the apply's log must not show, beside the variables.
    #[prost(string, repeated, tag = "17")]
    pub secrets: Vec<String>,
    #[prost(int32, tag = "18")]
    pub parallelism: i32,
    /// Whether the lock file names every provider that ran. One that is overridden is not in it.
    #[prost(bool, tag = "19")]
    pub all_providers_locked: bool,
    /// Where the template lay, if a planned value holds that path.
    #[prost(string, optional, tag = "20")]
    pub needed_path: Option<String>,
    /// Empty for the operator.
    #[prost(string, tag = "21")]
    pub tenant: String,
    /// The settings of `backend_config` that say where the state is.
    #[prost(btree_map = "string, string", tag = "22")]
    pub state_place: BTreeMap<String, String>,
}

#[derive(Message)]
pub struct File {
    /// From the template's top folder.
    #[prost(bytes = "vec", tag = "1")]
    pub path: Vec<u8>,
    /// With the bits that say whether it is a file, a folder or a link. Zero if it was removed.
    #[prost(uint32, tag = "2")]
    pub mode: u32,
    /// Of a link, its target.
    #[prost(bytes = "bytes", tag = "3")]
    pub content: Bytes,
}

#[derive(Debug, thiserror::Error)]
pub enum BlobError {
    #[error("saved_plan is not a plan that provisionerd saved")]
    Foreign,
    #[error(
        "saved_plan has version {0:?} of the format, and this provisionerd reads only {VERSION}"
    )]
    Version(String),
    #[error("saved_plan is damaged: {0}")]
    Damaged(String),
    #[error("the saved plan's content is larger than the {} that --max-archive-size allows", bytesize::ByteSize(*.0))]
    TooLarge(u64),
}

impl SavedPlan {
    pub fn to_blob(&self) -> io::Result<Bytes> {
        let head = format!("{NAME}{VERSION}\n").into_bytes();
        let mut packed = GzEncoder::new(head, Compression::fast());
        packed.write_all(&self.encode_to_vec())?;
        Ok(packed.finish()?.into())
    }

    /// `max_bytes` bounds what it expands to.
    pub fn from_blob(blob: &[u8], max_bytes: u64) -> Result<Self, BlobError> {
        let rest = blob
            .strip_prefix(NAME.as_bytes())
            .ok_or(BlobError::Foreign)?;
        let end = rest
            .iter()
            .take(16)
            .position(|byte| *byte == b'\n')
            .ok_or(BlobError::Foreign)?;
        if rest[..end] != *VERSION.as_bytes() {
            return Err(BlobError::Version(
                String::from_utf8_lossy(&rest[..end]).into(),
            ));
        }
        // Measured first, so that a blob which is too large takes no memory. This also checks its CRC.
        let unpacked = || GzDecoder::new(&rest[end + 1..]).take(max_bytes.saturating_add(1));
        let length = io::copy(&mut unpacked(), &mut io::sink()).map_err(BlobError::damaged)?;
        if length > max_bytes {
            return Err(BlobError::TooLarge(max_bytes));
        }
        let mut content = Vec::with_capacity(length as usize);
        unpacked()
            .read_to_end(&mut content)
            .map_err(BlobError::damaged)?;
        Self::decode(Bytes::from(content)).map_err(BlobError::damaged)
    }
}

impl BlobError {
    pub fn damaged(cause: impl ToString) -> Self {
        Self::Damaged(cause.to_string())
    }
}
