//! Versions and constraints, one a line: they read back as printed, and agree with the order.

#![no_main]

use libfuzzer_sys::fuzz_target;
use provisionerd::internals::terraform::version::{Constraints, Version};

fuzz_target!(|text: &str| {
    let lines = || text.lines().take(4);
    let versions: Vec<Version> = lines().flat_map(str::parse).collect();
    for a in &versions {
        assert_eq!(&a.to_string().parse::<Version>().unwrap(), a);
        for b in &versions {
            assert_eq!(a.cmp(b), b.cmp(a).reverse());
            assert_eq!(a.cmp(b).is_eq(), a == b);
            if let Ok(at_least) = format!(">= {b}").parse::<Constraints>() {
                assert!(a.is_prerelease() || at_least.allows(a) == (a >= b));
            }
        }
    }
    for constraints in lines().flat_map(str::parse::<Constraints>) {
        let printed = constraints.to_string();
        assert_eq!(printed.parse::<Constraints>().unwrap(), constraints);
        for version in versions.iter().filter(|it| constraints.allows(it)) {
            let release = Version::new(version.major, version.minor, version.patch);
            assert!(constraints.exact().is_none_or(|exact| exact == release));
        }
    }
});
