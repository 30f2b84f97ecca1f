//! A plan's JSON and its conversion: the same bytes give the same result.

#![no_main]

use libfuzzer_sys::fuzz_target;
use provisionerd::internals::{coder_provider::resources, terraform::plan::Plan};
use provisionerd_fuzz::{graph, without_app_ids};

fuzz_target!(|text: &str| {
    let convert = |text: &str| {
        let plan = Plan::parse(text.as_bytes()).ok()?;
        assert!(plan.replacements.is_sorted_by_key(|it| &it.address));
        let mut converted = resources::from_plan(&plan, &graph());
        if let Ok(result) = &mut converted {
            without_app_ids(&mut result.resources);
        }
        Some(converted.map_err(|error| error.to_string()))
    };
    assert!(convert(text) == convert(text));
});
