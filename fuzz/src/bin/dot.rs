//! The graph reader: edges go both ways, and what follows a graph changes nothing.

#![no_main]

use libfuzzer_sys::fuzz_target;
use provisionerd::internals::terraform::graph::{Graph, Toward};

fuzz_target!(|text: &str| {
    let Ok(graph) = Graph::parse(text) else {
        return;
    };
    let followed = Graph::parse(&format!("{text}\nWarning: \"x\" -> }}")).unwrap();
    assert_eq!(graph.labels().count(), followed.labels().count());

    let target = graph.labels().min();
    let nearest = graph.nearest(target, Toward::Dependencies);
    for label in graph.labels() {
        let node = graph.find(label).unwrap();
        assert_eq!(graph.label(node), label);
        assert!(nearest.to(label).is_none_or(|found| Some(found) == target));
        for &next in graph.neighbours(node, Toward::Dependencies) {
            assert!(graph.neighbours(next, Toward::Dependents).contains(&node));
            assert!(nearest.to(label).is_some() || graph.find(target.unwrap()) != Some(next));
        }
    }
});
