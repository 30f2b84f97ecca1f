//! Tests of reading and evaluating HCL.

use proptest::{prelude::*, test_runner::RngSeed};

use super::{tree::Result, *};
use crate::limits;

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(cases)
    }
}

fn json_of(text: &str) -> Result<String> {
    Ok(read_expression(text)?
        .evaluate(&mut Budget::default())?
        .to_json())
}

#[test]
fn evaluates_constants() {
    for (text, expected) in [
        ("1 + 2 * 3 - 8 / 4 % 3", "5"),
        ("10 - 3 - 2", "5"),
        ("-2 * -(1 + 1)", "4"),
        ("0.1 + 0.2", "0.3"),
        ("!true || 1 < 2 && \"a\" != \"b\"", "true"),
        ("false ? var.x : false ? 2 : 3", "3"),
        (
            "[1.0, 1e21, 1e20, 1e-7, 007]",
            "[1,1e+21,100000000000000000000,1e-7,7]",
        ),
        (
            "{b = 1, \"a\": null\n (1) = [], b = 2}",
            r#"{"1":[],"a":null,"b":2}"#,
        ),
        (
            r#""<&>\u2028\U0001F600\t""#,
            "\"\\u003c\\u0026\\u003e\\u2028😀\\t\"",
        ),
        (
            r#""$${a} %%{b} $ % ${1}${"x"}""#,
            r#""\u0024{a} \u0025{b} $ % 1x""#,
        ),
        (r#""${[1]}""#, "[1]"),
        (r#""a ${~ 1 ~} b""#, r#""a1b""#),
        (
            r#""%{ for i, v in ["a", "b"] }%{ if i > 0 },%{ else }=%{ endif }${v}%{ endfor }""#,
            r#""=a,b""#,
        ),
        ("<<E\n a\\n\"\nE2\n E\n", r#"" a\\n\"\nE2\n""#),
        ("<<-E\n    a\n\n      ${1}\n  E\n", r#""a\n\n  1\n""#),
        ("[for k, v in {a = 1, b = 2} : k if v > 1]", r#"["b"]"#),
        (
            "{for v in [1, 2, 3] : v % 2 => v...}",
            r#"{"0":[2],"1":[1,3]}"#,
        ),
        ("[{a = [1]}, {a = [2]}][*].a[0]", "[1,2]"),
        ("[{a = [1]}, {a = [2]}].*.a[0]", "[1]"),
        ("[[1, 2]].0.1 /* c */ # d", "2"),
    ] {
        assert_eq!(json_of(text).as_deref(), Ok(expected), "{text}");
    }
}

#[test]
fn reads_the_awkward_forms_that_terraform_accepts() {
    for text in [
        "a = { x = 1, x = 2 }",
        "a = {\n for k, v in m : k => v\n ? 1\n : 2\n}",
        "a = <<EOT\nEOT is not the end\nEOT\n",
        "a = <<EOT\n${ join(\"}\", [\n\"#\", // }\n]) }\nEOT\n",
        "a = f(<<X\nx\nX\n, b...)",
        "a = provider::p::f(1,)",
        "größe \"名前\" b { c-d = 1 } # end",
        "a /* \n */ = 1\r\nb {\r\n}\r\n",
    ] {
        assert_eq!(read_native(text, false).1, None, "{text}");
    }
}

#[test]
fn names_the_mistake_and_its_place() {
    for (text, at, summary) in [
        ("a {\n b = 1\n", 0, "Unclosed configuration block"),
        ("a = \"b\nc = 1", 4, "Unterminated string"),
        ("a = <<E\nb\n", 4, "Unterminated heredoc"),
        ("a = \"\\d\"", 5, "Invalid escape sequence"),
        ("a = 1\na = 2", 6, "Attribute redefined"),
        ("a = 1 b = 2", 6, "Missing newline"),
        ("a = [1 2]", 7, "Missing item separator"),
        ("a = 1 +\n2", 7, "Invalid expression"),
        ("a = “b”", 4, "Invalid expression"),
        ("a = 1.2.3", 4, "Invalid number"),
        ("a = \"%{ if b }\"", 4, "Unbalanced template directive"),
        ("a { b {} }", 6, "Invalid single-line block"),
        ("/* a", 0, "Argument or block definition required"),
        ("}", 0, "Argument or block definition required"),
    ] {
        let problem = read_native(text, false).1.expect(text);
        assert_eq!((problem.at, problem.summary), (at, summary), "{text}");
    }
}

#[test]
fn nesting_is_limited_and_the_limit_fits_a_small_stack() {
    let check = || {
        for (open, close) in [
            ("[", "]"),
            ("(", ")"),
            ("{a = ", "}"),
            ("-", ""),
            ("\"${", "}\""),
            ("<<E\n${", "}\nE\n"),
            ("true ? ", " + 1 : 0"),
            ("[for a in [] : ", "]"),
        ] {
            let nest = |depth: usize| format!("{}1{}", open.repeat(depth), close.repeat(depth));
            assert!(json_of(&nest(limits::HCL_DEPTH - 1)).is_ok(), "{open}");
            for depth in [limits::HCL_DEPTH, 100_000] {
                let problem = json_of(&nest(depth)).unwrap_err();
                assert_eq!(problem.summary, "Nested too deeply", "{open}");
            }
        }
        let blocks = read_native(&"a {\n".repeat(100_000), false).1;
        let json = read_json(&("[".repeat(100_000) + &"]".repeat(100_000))).err();
        let directives = json_of(&format!("\"{}\"", "%{ if true }".repeat(10_000))).err();
        for problem in [blocks, json, directives] {
            assert_eq!(problem.unwrap().summary, "Nested too deeply");
        }
    };
    let thread = std::thread::Builder::new().stack_size(3 << 19);
    thread.spawn(check).unwrap().join().unwrap();
}

#[test]
fn long_chains_are_not_nesting() {
    assert_eq!(json_of(&("1 + ".repeat(20_000) + "0")).unwrap(), "20000");
    assert_eq!(
        json_of(&("false ? 1 : ".repeat(20_000) + "2")).unwrap(),
        "2"
    );
    assert!(read_expression(&("a".to_owned() + &".b[0]".repeat(20_000))).is_ok());
}

#[test]
fn the_size_of_a_tree_is_limited() {
    // The name and the whole are two more.
    let steps = |count: usize| read_expression(&("a".to_owned() + &".*".repeat(count - 2))).err();
    assert_eq!(steps(2_000_000), None);
    assert_eq!(steps(2_000_001).unwrap().summary, "File too large");
}

#[test]
fn blocks_and_json_nest_exactly_to_the_limit() {
    let blocks = |depth| read_native(&("a {\n".repeat(depth) + &"}\n".repeat(depth)), false).1;
    let json =
        |depth| read_json_values(&(r#"{"a":"#.repeat(depth) + "1" + &"}".repeat(depth))).err();
    assert_eq!((blocks(128), json(128)), (None, None));
    for problem in [blocks(129), json(129)] {
        assert_eq!(problem.unwrap().summary, "Nested too deeply");
    }
}

#[test]
fn a_json_heading_cannot_be_copied_without_end() {
    let long = "x".repeat((1 << 20) - "datab".len());
    let blocks = |count| vec!["{}"; count].join(",");
    let labelled = |count| {
        read_json(&format!(
            r#"{{"data":{{"{long}":{{"b":[{}]}}}}}}"#,
            blocks(count)
        ))
    };
    assert_eq!(labelled(64).unwrap().blocks.len(), 64);
    let typed = read_json(&format!(r#"{{"{long}":[{}]}}"#, blocks(65)));
    for refused in [labelled(65), typed] {
        assert_eq!(refused.err().unwrap().summary, "File too large");
    }
}

#[test]
fn loops_may_make_16_mib() {
    let copies = |length| {
        let text = format!(
            "[for a in [{}] : \"{}\"]",
            "0,".repeat(16),
            "x".repeat(length)
        );
        read_expression(&text)?
            .evaluate(&mut Budget::default())
            .map(drop)
    };
    assert_eq!(copies((1 << 20) - 100), Ok(()));
    assert_eq!(copies(1 << 20).unwrap_err().summary, "Value too large");
}

#[test]
fn work_that_makes_nothing_counts_too() {
    let (long, many) = ("x".repeat(20_000), "[],".repeat(1000));
    for text in [
        format!("[for {long} in [{many}] : {long}]"),
        format!("[for a in [{many}] : a[*].{long}]"),
        format!("[{many}][*].*.{long}"),
        format!("[{many}]{}", ".*".repeat(1000)),
    ] {
        assert_eq!(json_of(&text).err().unwrap().summary, "Value too large");
    }
}

#[test]
fn loops_cannot_multiply_without_end() {
    let text = "[for a in [0,1,2,3,4,5,6,7,8,9] : ".repeat(30) + "1" + &"]".repeat(30);
    assert_eq!(json_of(&text).unwrap_err().summary, "Value too large");
}

fn values() -> impl Strategy<Value = Value> {
    let text = || "[a-c\"\\\\é😀\n <#$%{\x08]{0,6}";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::Bool),
        prop::num::f64::NORMAL.prop_map(|float| Value::Number(float.into())),
        text().prop_map(Value::String),
    ];
    leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::List),
            prop::collection::btree_map(text(), inner, 0..4).prop_map(Value::Map),
        ]
    })
}

fn token_soup() -> impl Strategy<Value = String> {
    const TOKENS: &str = "a|é|1|.|...|e|=|=>|:|::|?|,|*|-|!|\"|\\|\\u12|${|%{|~|$|{|}|[|]|(|)|for |\
                          in |if |endif|<<E\n|<<-E\n|E\n|\n|\r| |#|/*|*/|null|\u{feff}";
    let token = prop::sample::select(TOKENS.split('|').collect::<Vec<_>>());
    prop::collection::vec(token, 0..16).prop_map(|tokens| tokens.concat())
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn both_syntaxes_read_back_a_written_value(value in values()) {
        let json = value.to_json();
        prop_assert_eq!(&read_expression(&json).unwrap().evaluate(&mut Budget::default()).unwrap(), &value);
        let body = read_json(&format!(r#"{{"variable": {{"v": {{"default": {json}}}}}}}"#)).unwrap();
        prop_assert_eq!(body.blocks[0].body.get("default").unwrap().evaluate(&mut Budget::default()).unwrap(), value);
    }

    #[test]
    fn any_text_is_read_or_has_a_problem_inside_it(text in token_soup()) {
        let file = format!("a = {text}");
        let problems = [json_of(&text).err(), read_native(&file, false).1, read_json(&text).err()];
        prop_assert!(problems.into_iter().flatten().all(|problem| problem.at <= file.len()));
    }
}
