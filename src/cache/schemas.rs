//! Providers' replies to the requests for their schemas.

use std::io;

use bytes::Bytes;

use super::buckets::{Cache, SCHEMAS};
use crate::{fs, workdir::Lock};

/// One message as gRPC frames it, or nothing if the provider lacks the method.
const REPLY: &str = "reply.grpc";

impl Cache {
    pub fn schema(&self, key: &str) -> Option<Bytes> {
        let entry = self.0.join(SCHEMAS).join(key);
        let lock = Lock::shared(&entry).ok()??;
        let _ = lock.touch();
        fs_err::read(entry.join(REPLY)).ok().map(Bytes::from)
    }

    pub fn add_schema(&self, key: &str, name: String, reply: &[u8]) -> io::Result<()> {
        let (staged, entry) = (self.stage()?, self.0.join(SCHEMAS).join(key));
        fs::write_durably(&staged.entry().join(REPLY), reply)?;
        self.evict(&entry)?;
        staged.publish(name, &entry)
    }
}
