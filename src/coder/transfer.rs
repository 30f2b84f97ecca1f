//! A module archive as an announcement and its chunks, in both directions.

use bytes::{Bytes, BytesMut};
use sha2::{Digest, Sha256};

use crate::{
    limits,
    proto::{DataUpload, FileUpload, chunks, file_upload::Type},
};

pub struct Upload {
    pub hash: Bytes,
    pub parts: Vec<FileUpload>,
}

impl Upload {
    pub fn new(file: Bytes) -> Self {
        let (announcement, pieces) = chunks(&file);
        let hash = announcement.data_hash.clone();
        let pieces = pieces.into_iter().map(Type::ChunkPiece);
        let parts = [Type::DataUpload(announcement)].into_iter().chain(pieces);
        let parts = Vec::from_iter(parts.map(|part| FileUpload { r#type: Some(part) }));
        Self { hash, parts }
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DownloadError {
    #[error("{0}")]
    Failed(String),
    #[error("the file's size of {0} bytes is not between 0 and {most}", most = limits::CODER_FILE)]
    Size(i64),
    #[error("the parts of the file came out of order")]
    Order,
    #[error("the transfer ended before the last chunk")]
    Incomplete,
    #[error("the file does not have the announced size and SHA-256")]
    Corrupt,
}

#[derive(Default)]
pub struct Download {
    announced: Option<DataUpload>,
    chunks: i32,
    file: BytesMut,
}

impl Download {
    /// Takes the next part, or `None` at the end of the stream. Gives the file once it is whole.
    pub fn add(&mut self, part: Option<FileUpload>) -> Result<Option<Bytes>, DownloadError> {
        let part = part.ok_or(DownloadError::Incomplete)?.r#type;
        let announced = match (part, &mut self.announced) {
            (Some(Type::Error(failed)), _) => return Err(DownloadError::Failed(failed.error)),
            (Some(Type::DataUpload(announced)), slot @ None) => {
                if !(0..=limits::CODER_FILE as i64).contains(&announced.file_size) {
                    return Err(DownloadError::Size(announced.file_size));
                }
                slot.insert(announced)
            }
            (Some(Type::ChunkPiece(chunk)), Some(announced))
                if chunk.piece_index == self.chunks
                    && chunk.full_data_hash == announced.data_hash =>
            {
                self.chunks += 1;
                self.file.extend_from_slice(&chunk.data);
                announced
            }
            _ => return Err(DownloadError::Order),
        };
        let missing = announced.file_size - self.file.len() as i64;
        if self.chunks < announced.chunks && missing >= 0 {
            return Ok(None);
        }
        if missing != 0 || Sha256::digest(&self.file)[..] != announced.data_hash {
            return Err(DownloadError::Corrupt);
        }
        Ok(Some(self.file.split().freeze()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHUNK: usize = 2 << 20;

    fn parts(size: usize) -> Vec<FileUpload> {
        Upload::new(vec![7; size].into()).parts
    }

    fn download(parts: Vec<FileUpload>) -> Result<usize, DownloadError> {
        let (mut download, mut parts) = (Download::default(), parts.into_iter());
        loop {
            if let Some(file) = download.add(parts.next())? {
                return Ok(file.len());
            }
        }
    }

    fn announcing(change: impl Fn(&mut DataUpload)) -> Vec<FileUpload> {
        let mut parts = parts(10);
        if let Some(Type::DataUpload(announced)) = &mut parts[0].r#type {
            change(announced);
        }
        parts
    }

    #[test]
    fn a_file_survives_the_trip_in_as_few_chunks_as_possible() {
        for (size, chunks) in [(0, 0), (1, 1), (CHUNK, 1), (CHUNK + 1, 2)] {
            assert_eq!(parts(size).len(), 1 + chunks);
            assert_eq!(download(parts(size)), Ok(size));
        }
    }

    #[test]
    fn a_faulty_transfer_is_refused() {
        let whole = parts(CHUNK + 1);
        let pick = |order: &[usize]| order.iter().map(|&at| whole[at].clone()).collect();
        for (parts, error) in [
            (pick(&[0, 1]), DownloadError::Incomplete),
            (pick(&[0, 2, 1]), DownloadError::Order),
            (pick(&[1]), DownloadError::Order),
            (pick(&[0, 0]), DownloadError::Order),
            (announcing(|it| it.file_size = 9), DownloadError::Corrupt),
            (announcing(|it| it.file_size = -1), DownloadError::Size(-1)),
            (announcing(|it| it.chunks = 0), DownloadError::Corrupt),
        ] {
            assert_eq!(download(parts), Err(error));
        }
        let mut flipped = parts(1);
        if let Some(Type::ChunkPiece(chunk)) = &mut flipped[1].r#type {
            chunk.data = Bytes::from_static(b"x");
        }
        assert_eq!(download(flipped), Err(DownloadError::Corrupt));
    }
}
