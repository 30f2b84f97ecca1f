//! Keeps a service from the sessions until it says whose call it answers.

use std::sync::Arc;

use tonic::{Request, Status};

use crate::session::Sessions;

#[derive(Clone)]
pub struct Scoped(Sessions);

impl Scoped {
    pub fn new(sessions: Sessions) -> Self {
        Self(sessions)
    }

    /// The sessions as the caller sees them. Its connection has noted in the call who that is.
    pub fn of<T>(&self, call: &Request<T>) -> Result<Sessions, Status> {
        let unknown = || Status::internal("the call's tenant is not known");
        let tenant = call.extensions().get().ok_or_else(unknown)?;
        Ok(self.0.for_tenant(Arc::clone(tenant)))
    }
}
