//! An `http` state backend on loopback.

use std::sync::{Arc, Mutex, MutexGuard};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::web::{self, HttpReply, HttpRequest};

pub struct Backend {
    store: Arc<Mutex<Store>>,
    /// The `terraform` block that selects it.
    pub block: String,
    /// A template that keeps its state here.
    pub main: String,
}

#[derive(Default)]
pub struct Store {
    pub state: Vec<u8>,
    pub lock: Option<Vec<u8>>,
    /// The method that is answered with an error.
    pub refuses: &'static str,
    /// The `USER:PASSWORD` that it demands.
    pub login: Option<String>,
}

impl Store {
    fn answer(&mut self, request: HttpRequest) -> HttpReply {
        let header = |login| format!("Authorization: Basic {}", BASE64_STANDARD.encode(login));
        if self
            .login
            .as_ref()
            .is_some_and(|login| !request.headers.contains(&header(login)))
        {
            return (401, Vec::new());
        }
        match (request.method.as_str(), &self.lock) {
            (method, _) if method == self.refuses => return (403, Vec::new()),
            ("GET", _) if self.state.is_empty() => return (404, Vec::new()),
            ("GET", _) => return (200, self.state.clone()),
            ("LOCK", Some(held)) => return (423, held.clone()),
            ("LOCK", None) => self.lock = Some(request.body),
            ("UNLOCK", _) => self.lock = None,
            _ => self.state = request.body,
        }
        (200, Vec::new())
    }
}

impl Backend {
    pub fn start() -> Self {
        let store = Arc::<Mutex<Store>>::default();
        let served = Arc::clone(&store);
        let url = format!(
            "http://127.0.0.1:{}/",
            web::serve(None, move |request| served.lock().unwrap().answer(request))
        );
        let settings =
            format!("address = \"{url}\"\n lock_address = \"{url}\"\n unlock_address = \"{url}\"");
        let block = format!("terraform {{\n backend \"http\" {{\n {settings}\n }}\n}}\n");
        let main = format!("{block}resource \"terraform_data\" \"x\" {{ input = \"canary\" }}");
        Self { store, block, main }
    }

    pub fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock().unwrap()
    }

    pub fn hold_lock(&self) {
        let lock = json!({"ID": "held-1", "Who": "ci@runner", "Operation": "OperationTypeApply", "Created": "2020-01-01T00:00:00Z"});
        self.store().lock = Some(lock.to_string().into_bytes());
    }
}
