//! A module that the engine downloads over HTTP, and whose files a test can change.

use std::{io::Write, sync::Arc};

use flate2::{Compression, write::GzEncoder};
use parking_lot::Mutex;

use crate::support::*;

pub struct Repository {
    port: u16,
    content: Arc<Mutex<Vec<u8>>>,
}

impl Repository {
    pub fn serving(files: &[(&str, &str)]) -> Self {
        let content = Arc::<Mutex<Vec<u8>>>::default();
        let served = content.clone();
        let port = web::serve(None, move |_| (200, served.lock().clone()));
        let repository = Self { port, content };
        repository.publish(files);
        repository
    }

    pub fn publish(&self, files: &[(&str, &str)]) {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(&archive(files)).unwrap();
        *self.content.lock() = gzip.finish().unwrap();
    }

    /// A call of the module, whose output `o` becomes the template's.
    pub fn call(&self, arguments: &str) -> String {
        let source = format!("http://127.0.0.1:{}/m.tar.gz", self.port);
        format!(
            "module \"m\" {{\n source = {source:?}\n {arguments}\n}}\noutput \"o\" {{ value = module.m.o }}\n"
        )
    }
}
