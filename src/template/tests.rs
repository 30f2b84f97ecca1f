//! Tests of Parse, outlines and variable files.

use proptest::prelude::*;
use tempfile::TempDir;

use super::{outline::ProviderUse, tfvars::write::Variables, *};
use crate::hcl::{self, tests::seeded};
use crate::{
    hcl::Value,
    proto::{TemplateVariable, VariableValue},
};

fn module<T: AsRef<[u8]>>(files: &[(&str, T)]) -> TempDir {
    let dir = TempDir::new().unwrap();
    for (name, content) in files {
        std::fs::write(dir.path().join(name), content).unwrap();
    }
    dir
}

fn parse(dir: &std::path::Path) -> crate::proto::ParseComplete {
    super::parse(dir, Dialect::Terraform)
}

fn outline_of(text: &str) -> Outline {
    outline(module(&[("main.tf", text)]).path())
}

fn encode(outline: &Outline, values: &[(&str, &str)]) -> Result<Variables, VariableError> {
    let value = |(name, value): &(&str, &str)| VariableValue {
        name: name.to_string(),
        value: value.to_string(),
        sensitive: false,
    };
    encode_variables(&values.iter().map(value).collect::<Vec<_>>(), outline)
}

const VARIABLES: &str = r#"
variable "z" {
  type = object({
    a = number # why
  })
  description = <<-EOT
    Größe
  EOT
  default = { b = "<", a = 1.0 }
}
variable "null" { default = null }
variable empty { default = "" }
data "coder_workspace_tags" "t" {
  tags = { "zone" = "eu", os = var.os }
}
"#;

#[test]
fn parse_reports_variables_tags_and_readme() {
    let json = r#"{"variable": {"j": {"type": "list(string)", "default": ["${a}"]}},
        "data": {"coder_workspace_tags": {"t": {"tags": {"ignored": "x"}}}}}"#;
    let dir = module(&[
        ("b.tf", VARIABLES),
        ("a.tf.json", json),
        ("a_override.tf", "variable \"z\" { sensitive = true }"),
        (".hidden.tf", "}"),
        ("README.md", "# Hi\r\n"),
    ]);
    let parsed = parse(dir.path());
    assert_eq!((&*parsed.error, &*parsed.readme), ("", &b"# Hi\r\n"[..]));
    let brief = |v: &TemplateVariable| format!("{} {} {}", v.name, v.default_value, v.required);
    let variables: Vec<_> = parsed.template_variables.iter().map(brief).collect();
    let z = r#"z {"a":1,"b":"\u003c"} false"#;
    assert_eq!(
        variables,
        [r#"j ["\u0024{a}"] false"#, z, "null  false", "empty  false"]
    );
    let z = &parsed.template_variables[1];
    assert_eq!(z.r#type, "object({\n    a = number # why\n  })");
    assert_eq!((&*z.description, z.sensitive), ("Größe\n", true));
    assert_eq!(
        format!("{:?}", parsed.workspace_tags),
        r#"{"os": "var.os", "zone": "\"eu\""}"#
    );
}

#[test]
fn parse_reads_a_file_as_windows_saves_it() {
    let saved = [
        b"\xef\xbb\xbf# caf\xe9",
        VARIABLES.replace('\n', "\r\n").as_bytes(),
    ]
    .concat();
    let clean = parse(module(&[("main.tf", VARIABLES)]).path());
    assert_eq!(parse(module(&[("main.tf", saved)]).path()), clean);
}

#[test]
fn parse_errors_give_file_line_and_cause() {
    let tags =
        |body: &str| format!("\ndata \"coder_workspace_tags\" \"t\" {{ {body} }}").into_bytes();
    for (name, content, expected) in [
        (
            "a.tf",
            b"\nvariable \"v\" { default = f() }".to_vec(),
            "uses `f`",
        ),
        (
            "a.tf",
            b"variable v {}\nvariable v {}".to_vec(),
            "already declared in a.tf",
        ),
        ("a.tf", b"\nvariable {}".to_vec(), "one label"),
        (
            "a.tf",
            b"\na = \"caf\xe9\"".to_vec(),
            "save the file as UTF-8",
        ),
        (
            "override.tf",
            b"\nvariable v {}".to_vec(),
            "No other file declares `v`",
        ),
        ("a.tf.json", b"{\n\"a\" 1}".to_vec(), "Invalid JSON"),
        (
            "a.tf",
            tags(""),
            "\"tags\" attribute is required by coder_workspace_tags",
        ),
        ("a.tf", tags("tags = var.t"), "expected to be a map"),
        (
            "a.tf",
            tags("tags = { k = 1, \"k\" = 2 }"),
            "\"k\" is set more than once",
        ),
    ] {
        let parsed = parse(module(&[(name, content), ("README.md", b"r".to_vec())]).path());
        let error = &parsed.error;
        assert!(error.starts_with(&format!("{name}:2: error: ")), "{error}");
        assert!(error.contains(expected), "{error}");
        assert_eq!(parsed.readme, "r");
    }
    assert!(
        parse(module(&[("a.tf", b"\xff\xfea\0")]).path())
            .error
            .contains("UTF-16")
    );
}

#[test]
fn a_comment_does_not_swallow_a_file_with_cr_line_ends() {
    let parsed = parse(module(&[("a.tf", "# note\rvariable v {}\r")]).path());
    assert!(parsed.error.contains("CR alone"), "{}", parsed.error);
}

#[test]
fn both_syntaxes_give_the_same_outline() {
    let native = outline_of(
        r#"terraform {
          required_version = ">= 1.5"
          required_providers {
            a = { source = "x/a", version = "~> 1" }
            b = { configuration_aliases = [b.one] }
          }
          backend "local" { path = "s.tfstate" }
        }
        provider "a" {}
        variable "v" { sensitive = true }
        resource "c_thing" "r" {
          provisioner "local-exec" { command = "true" }
        }
        data "c_thing" "d" { provider = d.west }
        module "m" { source = "./m" }
        module "n" { source = var.v }"#,
    );
    let json = r#"{"terraform": {"required_version": ">= 1.5", "//": "note",
          "required_providers": {"a": {"source": "x/a", "version": "~> 1"},
                                 "b": {"configuration_aliases": ["b.one"]}},
          "backend": {"local": {"path": "s.tfstate"}}},
        "provider": {"a": [{}]}, "variable": {"v": {"sensitive": true}},
        "resource": {"c_thing": {"r": {"provisioner": [{"local-exec": {"command": "true"}}]}}},
        "data": {"c_thing": {"d": {"provider": "d.west"}}},
        "module": {"m": {"source": "./m"}, "n": {"source": "${var.v}"}}}"#;
    assert_eq!(outline(module(&[("main.tf.json", json)]).path()), native);

    assert!(native.complete && native.needs_variables_early);
    assert!(native.variables["v"].sensitive);
    assert_eq!(Vec::from_iter(&native.types), ["c_thing"]);
    assert_eq!(native.required_version, [">= 1.5"]);
    assert_eq!(native.backend.unwrap().kind, "local");
    assert_eq!(native.module_sources, [Some("./m".to_owned()), None]);
    assert_eq!(
        Vec::from_iter(native.providers.keys()),
        ["a", "b", "c", "d"]
    );
    let a = ProviderUse {
        source: Some("x/a".into()),
        constraints: vec!["~> 1".into()],
        blocks: 1,
        declared: Default::default(),
    };
    assert_eq!(native.providers["a"], a);
}

#[test]
fn null_is_also_a_provider() {
    let outline = outline_of("resource a_thing r { provider = null.b }");
    assert!(outline.complete);
    assert_eq!(Vec::from_iter(outline.providers.keys()), ["null"]);
}

#[test]
fn a_backend_is_found_in_a_broken_file() {
    let outline = outline_of("terraform {\n  a = ??\n  backend \"s3\" {\n");
    assert!(!outline.complete);
    assert_eq!(outline.backend.unwrap().kind, "s3");
}

#[test]
fn tofu_files_count_for_tofu_alone() {
    let dir = module(&[
        ("a.tf", "terraform {\n cloud {}\n}"),
        ("a.tofu", "variable v {}"),
    ]);
    let [terraform, tofu] =
        [Dialect::Terraform, Dialect::OpenTofu].map(|d| outline_for(dir.path(), d));
    assert!(terraform.backend.is_some() && terraform.variables.is_empty());
    assert!(tofu.backend.is_none() && tofu.variables.len() == 1);
}

const TYPED: &str = "variable text {}\nvariable list { type = any }\n";

#[test]
fn the_last_value_counts_and_undeclared_names_are_errors() {
    let outline = outline_of(TYPED);
    let encoded = encode(
        &outline,
        &[("list", "["), ("text", "${a}\n"), ("list", "[1]")],
    )
    .unwrap();
    assert_eq!(encoded.file, "list = (\n[1]\n)\ntext = \"\\u0024{a}\\n\"\n");
    assert_eq!(
        encode(&outline, &[("x", "")]),
        Err(VariableError::Undeclared("x".into()))
    );
    assert_eq!(
        encode(&outline, &[("a=b", "")]),
        Err(VariableError::InvalidName("a=b".into()))
    );
}

#[test]
fn a_bad_expression_is_named_and_not_shown() {
    for value in [
        "canary",
        "[canary()]",
        "1)\ntext = (\"canary\"",
        "\"canary",
        "1 /* canary",
        "",
    ] {
        let error = encode(&outline_of(TYPED), &[("list", value)])
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("\"list\"") && !error.contains("canary"),
            "{error}"
        );
    }
}

#[test]
fn values_of_unknown_type_travel_in_the_environment_up_to_its_limit() {
    let outline = outline_of("??");
    let arguments =
        |value: &str| encode(&outline, &[("v", value)]).map(|all| all.cli_args.unwrap());
    assert_eq!(arguments("it's").unwrap(), r#"-var "v=it's""#);
    let room = 131_071 - "TF_CLI_ARGS_plan=-var 'v='".len();
    assert!(arguments(&"x".repeat(room)).is_ok());
    assert_eq!(
        arguments(&"x".repeat(room + 1)),
        Err(VariableError::UnfitForEnvironment("v".into()))
    );
}

#[test]
fn the_constants_of_one_input_share_the_limit_on_loops() {
    // Each makes 10 MiB.
    let large = format!(
        "[for a in [{}] : \"{}\"][0]",
        "0,".repeat(1024),
        "x".repeat(10 << 10)
    );
    let declared = |name| format!("variable {name} {{ default = {large} }}\n");
    let dir = module(&[("a.tf", declared("a")), ("b.tf", declared("b"))]);
    assert!(
        parse(dir.path())
            .error
            .starts_with("b.tf:1: error: Value too large")
    );

    let refused = VarFile::new(
        "values",
        format!("text = {large}\nlist = {large}\n").as_bytes(),
    )
    .err();
    assert!(
        refused
            .unwrap()
            .to_string()
            .contains(":2: error: Value too large")
    );

    let calls = format!("module a {{ version = {large} }}\nmodule b {{ source = {large} }}\n");
    assert_eq!(outline_of(&calls).module_sources, [None, None]);
}

#[test]
fn a_local_module_is_read_once_however_it_is_spelled() {
    let calls = |sources: &[&str]| -> String {
        let call = |(n, source)| format!("module m{n} {{ source = {source:?} }}\n");
        sources.iter().enumerate().map(call).collect()
    };
    let dir = module(&[("main.tf", calls(&["./", "./a/.", ".//a", "./link", "../"]))]);
    std::os::unix::fs::symlink("a", dir.path().join("link")).unwrap();
    for (name, sources) in [("a", ["../b", "../"]), ("b", ["../a", "./"])] {
        std::fs::create_dir(dir.path().join(name)).unwrap();
        std::fs::write(dir.path().join(name).join("main.tf"), calls(&sources)).unwrap();
    }
    let found = local_modules(
        dir.path(),
        dir.path(),
        &outline(dir.path()),
        Dialect::Terraform,
    );
    assert!(found.keys().eq(["a", "b"]));
}

#[test]
fn a_template_of_ten_times_the_usual_size_is_read_whole() {
    let block = |n| {
        let default = "{ for i, k in [{ a = 1 }, { a = 2 }][*].a : i => k }";
        format!("variable v{n} {{ default = {default} }}\nresource p{n}_r r {{ a = var.v{n} }}\n")
    };
    let dir = module(&[("main.tf", (0..2000).map(block).collect::<String>())]);
    let parsed = parse(dir.path());
    assert_eq!(
        parsed.template_variables[1999].default_value,
        r#"{"0":1,"1":2}"#
    );
    let outline = outline(dir.path());
    assert!(outline.complete && outline.providers.len() == 2000);
}

#[test]
fn a_language_block_and_tofu_files_say_what_opentofu_must_be() {
    let dir = module(&[
        ("a.tf", "terraform { required_version = \"< 1.6\" }"),
        ("b.tofu", "terraform { required_version = \"< 2\" }"),
        (
            "c.tf",
            "language {\n compatible_with { opentofu = \">= 1.12\" }\n}",
        ),
        (
            "d.tf.json",
            r#"{"language": {"compatible_with": {"opentofu": "!= 1.13"}}}"#,
        ),
    ]);
    let outline = outline_for(dir.path(), Dialect::OpenTofu);
    assert!(outline.complete && outline.has_language_block);
    assert_eq!(outline.tofu_version, ["< 2", ">= 1.12", "!= 1.13"]);
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn a_value_sets_its_own_variable_and_no_other(
        text in r#"[$%{}"\\nu\r\n\x00 é😀]{0,12}"#,
        raw in r##"(1|\(|\)|\n|"|#|/\*|\*/|<<E\n|E|text = |\[|\]){1,6}"##,
    ) {
        static OUTLINE: std::sync::LazyLock<Outline> = std::sync::LazyLock::new(|| outline_of(TYPED));
        let encoded = encode(&OUTLINE, &[("text", &text), ("list", &raw)])
            .or_else(|_| encode(&OUTLINE, &[("text", &text), ("list", "1")]));
        let (body, problem) = hcl::read_native(&encoded.unwrap().file, false);
        prop_assert_eq!((problem, body.attributes.len()), (None, 2));
        prop_assert_eq!(body.get("text").unwrap().evaluate(&mut hcl::Budget::default()), Ok(Value::String(text)));
    }
}
