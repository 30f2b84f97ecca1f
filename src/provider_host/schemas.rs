//! Answers for one provider's schemas: from memory, from the cache, or by asking a process.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tonic::Code;

use super::{
    grpc::{self, Reply},
    launch::Launch,
    schema::Question,
    transport::Link,
};
use crate::cache::Cache;

pub struct Schemas {
    cache: Cache,
    /// The answers that may be given again, as the engine gets them, with their protocol.
    known: Mutex<BTreeMap<Question, (u32, Reply)>>,
}

impl Schemas {
    pub fn new(cache: Cache) -> Self {
        let known = Mutex::default();
        Self { cache, known }
    }

    pub fn load(&self, launch: &Launch) {
        for question in [Question::Schema, Question::Identities] {
            let stored = |protocol| {
                let body = self.cache.schema(&key(launch, question, protocol))?;
                let code = match body.is_empty() {
                    true => Code::Unimplemented,
                    false => Code::Ok,
                };
                Some((protocol, Reply::new(code, body)))
            };
            if let Some((protocol, reply)) = [5, 6].into_iter().find_map(stored) {
                self.learn(launch, question, protocol, &reply);
            }
        }
    }

    /// The protocol that the provider speaks, if no process is needed to tell.
    pub fn protocol(&self) -> Option<u32> {
        Some(self.known.lock().get(&Question::Schema)?.0)
    }

    pub fn known(&self, question: Question) -> Option<Reply> {
        Some(self.known.lock().get(&question)?.1.clone())
    }

    /// With `keep`, an answer that may be given again goes into the cache.
    pub async fn ask(&self, launch: &Launch, question: Question, link: &Link, keep: bool) -> Reply {
        let path = question.path(link.protocol);
        let whole = grpc::call(&link.client, &path, &[]).await;
        let Some(reply) = self.learn(launch, question, link.protocol, &whole) else {
            return cut(launch, question, &whole);
        };
        if keep {
            let (cache, key) = (self.cache.clone(), key(launch, question, link.protocol));
            let name = format!("{} {}", launch.address, &path[1..]);
            // If it cannot be stored, the next command asks again.
            tokio::task::spawn_blocking(move || cache.add_schema(&key, name, &whole.body));
        }
        reply
    }

    /// Remembers an answer that may be given again, and returns it as the engine gets it.
    fn learn(
        &self,
        launch: &Launch,
        question: Question,
        protocol: u32,
        whole: &Reply,
    ) -> Option<Reply> {
        let is_sound = whole.message().is_some_and(|it| question.is_reusable(it));
        let is_reusable = match question {
            Question::Schema => is_sound,
            Question::Identities => {
                self.protocol() == Some(protocol)
                    && (is_sound || whole.code() == Code::Unimplemented)
            }
        };
        let reply = is_reusable.then(|| cut(launch, question, whole))?;
        let mut known = self.known.lock();
        known.insert(question, (protocol, reply.clone()));
        Some(reply)
    }
}

fn cut(launch: &Launch, question: Question, whole: &Reply) -> Reply {
    let cut = || question.cut(whole.message()?, launch.types.as_ref()?);
    cut().map_or_else(
        || whole.clone(),
        |it| Reply::new(Code::Ok, grpc::frame(&it)),
    )
}

fn key(launch: &Launch, question: Question, protocol: u32) -> String {
    let key = format!("{} {}", launch.schema_key, question.path(protocol));
    hex::encode(&Sha256::digest(key)[..16])
}
