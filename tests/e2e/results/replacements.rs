//! Replacements, their logs, and the timings of the work.

use std::collections::BTreeSet;

use crate::support::*;

const MAIN: &str = r#"
variable "size" {}
resource "terraform_data" "disk" { triggers_replace = var.size }
resource "terraform_data" "key" { triggers_replace = sensitive("hidden-${var.size}") }
resource "terraform_data" "kept" { input = var.size }
"#;

fn sized(size: &str, stage: PrebuiltWorkspaceBuildStage) -> PlanRequest {
    let mut request = start("");
    request.variable_values = vec![variable("size", size)];
    request
        .metadata
        .as_mut()
        .unwrap()
        .prebuilt_workspace_build_stage = stage.into();
    request
}

fn warnings(logs: &[Log]) -> Vec<&str> {
    let warnings = logs.iter().filter(|log| log.level() == LogLevel::Warn);
    let texts = warnings.map(|log| log.output.as_str());
    texts.filter(|text| !text.contains("TF_")).collect()
}

/// Stage, action, source and resource of each timing, all of which must be complete.
fn spans(timings: &[Timing]) -> BTreeSet<String> {
    let span = |timing: &Timing| {
        let [start, end] = [timing.start, timing.end].map(|it| it.map(|at| (at.seconds, at.nanos)));
        assert!(start.is_some() && start <= end, "{timing:?}");
        assert_eq!(timing.state(), TimingState::Completed);
        [
            &*timing.stage,
            &timing.action,
            &timing.source,
            &timing.resource,
        ]
        .join("|")
    };
    timings.iter().map(span).collect()
}

#[test]
fn a_replacement_is_reported_explained_and_timed() {
    use PrebuiltWorkspaceBuildStage::{Claim, None};
    for engine in Engine::BOTH {
        let (daemon, archive) = (Setup::new().engine(engine).start(), template(MAIN));
        let first = daemon.build(&archive, b"", sized("small", None));
        assert_eq!(warnings(&first.logs), [""; 0]);

        let mut claim = daemon.configured(&archive, &first.apply.state);
        assert_eq!(
            claim
                .plan(sized("large", Claim))
                .resource_replacements
                .len(),
            2
        );
        assert_contains(
            &claim.text(),
            "terraform_data.kept will be updated in-place",
        );
        let forcing = warnings(&claim.logs);
        assert!(
            forcing
                .iter()
                .all(|line| line.contains("# forces replacement"))
        );
        assert_contains(&forcing.concat(), "triggers_replace");
        claim.close().unwrap();

        let second = daemon.build(&archive, &first.apply.state, sized("large", None));
        let replaced = ["disk", "key"].map(|name| ResourceReplacement {
            resource: format!("terraform_data.{name}"),
            paths: vec!["triggers_replace".into()],
        });
        assert_eq!(second.plan.resource_replacements, replaced);
        let explanation = [
            "These resources will be replaced:",
            "  terraform_data.disk",
            r#"    triggers_replace: "small" -> "large""#,
            "  terraform_data.key",
            "    triggers_replace: (sensitive value) -> (sensitive value)",
        ];
        assert_eq!(warnings(&second.logs), explanation);
        assert!(!(claim.text() + &second.text()).contains("hidden-"));

        let spans = &spans(&second.plan.timings) | &spans(&second.apply.timings);
        for expected in [
            "init|terraform|coder|coder_stage_init",
            "plan|terraform|coder|coder_stage_plan",
            "graph|terraform|coder|coder_stage_graph",
            "apply|terraform|coder|coder_stage_apply",
            "plan|state refresh|terraform|terraform_data.disk",
            "apply|delete|terraform|terraform_data.disk",
            "apply|create|terraform|terraform_data.disk",
            "apply|update|terraform|terraform_data.kept",
        ] {
            assert!(spans.contains(expected), "{expected} is not in {spans:#?}");
        }
    }
}
