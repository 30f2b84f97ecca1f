//! Values of variables and files of them: no value reaches beyond its own assignment.

#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use provisionerd::internals::{
    proto::VariableValue,
    template::{self, Outline, VarFile},
};
use provisionerd_fuzz::{directory, outline};

static OUTLINE: LazyLock<Outline> = LazyLock::new(|| {
    let declared = b"variable \"any\" { type = any }\nvariable \"text\" {}\n";
    outline(directory(&[("main.tf", declared)]).path())
});

fn write(name: &str, value: &str) -> Option<String> {
    let value = VariableValue {
        name: name.into(),
        value: value.into(),
        sensitive: false,
    };
    Some(template::encode_variables(&[value], &OUTLINE).ok()?.file)
}

fn read(file: &str) -> Option<Vec<(String, String)>> {
    let file = VarFile::new("values", file.as_bytes()).ok()?;
    let all = file.assignments().map(|it| {
        let text = it.value.and_then(|value| value.to_text());
        (it.name.to_owned(), text.unwrap_or_default())
    });
    Some(all.collect())
}

fuzz_target!(|text: &str| {
    let as_text = read(&write("text", text).unwrap());
    assert_eq!(as_text.unwrap(), [("text".into(), text.into())]);

    // An expression that is accepted may still have no value, such as `!1`.
    if let Some(file) = write("any", text) {
        let dir = directory(&[("main.tf", file.as_bytes())]);
        let parsed = template::parse(dir.path(), template::Dialect::Terraform);
        assert!(parsed.error.is_empty() || parsed.error.contains("Nested too deeply"));
        assert!(parsed.template_variables.is_empty());
        assert!(read(&file).is_none_or(|values| values.len() == 1));
    }

    // Any text as a file.
    for (_, value) in read(text).unwrap_or_default() {
        assert!(write("text", &value).is_some(), "{value:?}");
    }
});
