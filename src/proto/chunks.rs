//! Splits module files that are too large for one message.

use bytes::Bytes;
use sha2::{Digest, Sha256};

use super::messages::{ChunkPiece, DataUpload, DataUploadType};

const CHUNK: usize = 2 << 20;

/// The announcement of a file, and its pieces in order. They share the file's memory.
pub fn chunks(file: &Bytes) -> (DataUpload, Vec<ChunkPiece>) {
    let hash = Bytes::copy_from_slice(&Sha256::digest(file));
    let piece = |(piece_index, data)| ChunkPiece {
        data: file.slice_ref(data),
        full_data_hash: hash.clone(),
        piece_index,
    };
    let pieces: Vec<_> = (0..).zip(file.chunks(CHUNK)).map(piece).collect();
    let upload = DataUpload {
        upload_type: DataUploadType::UploadTypeModuleFiles.into(),
        data_hash: hash,
        file_size: file.len() as i64,
        chunks: pieces.len() as i32,
    };
    (upload, pieces)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_piece_is_short() {
        for (size, expected) in [(CHUNK, vec![CHUNK]), (CHUNK + 1, vec![CHUNK, 1])] {
            let (upload, pieces) = chunks(&vec![7; size].into());
            let sizes: Vec<_> = pieces.iter().map(|piece| piece.data.len()).collect();
            assert_eq!(sizes, expected);
            assert_eq!(upload.file_size, size as i64);
            assert_eq!(pieces.last().unwrap().piece_index, upload.chunks - 1);
        }
    }
}
