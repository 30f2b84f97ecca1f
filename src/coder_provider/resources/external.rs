//! What a template needs from outside: `coder_external_auth` and `coder_external_agent`.

use std::collections::BTreeMap;

use super::{error::ConvertError, inventory::Inventory};
use crate::{
    proto::ExternalAuthProviderResource,
    terraform::{
        address::{Address, Mode},
        graph::Graph,
    },
};

pub fn auth_providers(
    inventory: &Inventory,
) -> Result<Vec<ExternalAuthProviderResource>, ConvertError> {
    let mut optional_by_id = BTreeMap::new();
    // The old name comes first, so that the new one overrides it.
    for type_name in ["coder_git_auth", "coder_external_auth"] {
        for object in inventory.of_type(type_name) {
            let auth = object.attributes()?;
            optional_by_id.insert(auth.known_text("id")?, auth.flag("optional")?);
        }
    }
    let provider = |(id, optional)| ExternalAuthProviderResource { id, optional };
    Ok(optional_by_id.into_iter().map(provider).collect())
}

/// A block without instances counts too: the server asks once, when it imports the template.
pub fn declares_agent(graph: &Graph) -> bool {
    let mut blocks = graph.labels().filter_map(Address::parse);
    blocks.any(|block| block.mode == Mode::Managed && block.type_name == "coder_external_agent")
}
