//! `coder_env`.

use super::{
    error::ConvertError,
    inventory::{Inventory, Object},
};
use crate::proto::Env;

/// Repeated names are all kept: the server merges them in this order.
pub fn all<'a>(inventory: &'a Inventory) -> Result<Vec<(&'a Object<'a>, Env)>, ConvertError> {
    inventory.convert("coder_env", |_, env| {
        Ok(Env {
            name: env.text("name")?,
            value: env.text("value")?,
            merge_strategy: env.text("merge_strategy")?,
        })
    })
}
