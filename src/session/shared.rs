//! What all sessions of a daemon share.

use std::sync::Arc;

use super::{admission::Admission, settings::Settings};
use crate::{build::BuildContext, recovery::Records};

pub struct Shared {
    pub settings: Settings,
    pub context: Arc<BuildContext>,
    pub records: Records,
    pub admission: Admission,
}
