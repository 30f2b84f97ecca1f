//! Two configurations of one provider keep their own settings, with and without shortcuts.

use crate::support::*;

const MAIN: &str = r#"
    terraform {
      required_providers {
        coder = { source = "coder/coder" }
      }
    }
    provider "coder" { url = "http://one.example" }
    provider "coder" {
      alias = "two"
      url   = "http://two.example"
    }
    resource "time_static" "first" {}
    data "coder_workspace" "one" { depends_on = [time_static.first] }
    data "coder_workspace" "two" { provider = coder.two }
    data "coder_workspace" "one_again" { depends_on = [data.coder_workspace.two] }
    output "urls" {
      value = [for it in [data.coder_workspace.one, data.coder_workspace.two, data.coder_workspace.one_again] : it.access_url]
    }"#;

#[test]
fn each_alias_keeps_its_settings() {
    for engine in Engine::BOTH {
        let [quick, plain] = [&[][..], &["--no-shortcuts"]]
            .map(|flags| Setup::new().engine(engine).args(flags).start());
        for daemon in [&quick, &quick, &plain] {
            let state: serde_json::Value =
                serde_json::from_slice(&daemon.build(&template(MAIN), b"", start("")).apply.state)
                    .unwrap();
            let expected = serde_json::json!([
                "http://one.example",
                "http://two.example",
                "http://one.example"
            ]);
            assert_eq!(state["outputs"]["urls"]["value"], expected, "{engine:?}");
        }
    }
}
