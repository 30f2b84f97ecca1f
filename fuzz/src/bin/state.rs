//! State files: what an editor adds changes nothing, and a torn file is never taken as whole.

#![no_main]

use libfuzzer_sys::fuzz_target;
use provisionerd::internals::{
    coder_provider::resources,
    terraform::{state, values::Instances},
};
use provisionerd_fuzz::{graph, without_app_ids};

fuzz_target!(|bytes: &[u8]| {
    let bytes = state::content(bytes);
    if !bytes.starts_with(b"{") {
        return;
    }
    let read = |bytes: &[u8]| {
        let converted = Instances::from_state(bytes).ok().map(|instances| {
            let addresses: Vec<_> = instances
                .as_slice()
                .iter()
                .map(|it| it.address.clone())
                .collect();
            let mut result = resources::from_state(&instances, &graph());
            if let Ok(result) = &mut result {
                without_app_ids(&mut result.resources);
            }
            (addresses, result.map_err(|error| error.to_string()))
        });
        let header = state::Header::parse(bytes).map(|it| (it.lineage, it.serial));
        (converted, header, state::providers(bytes))
    };
    let plain = read(bytes);
    let saved = ["\u{feff}".as_bytes(), bytes, b"\r\n"].concat();
    assert!(plain == read(state::content(&saved)));
    if plain.1.is_some() {
        assert!(state::Header::parse(&bytes[..bytes.len() - 1]).is_none());
    }
});
