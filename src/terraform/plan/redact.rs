//! Takes every sensitive value out of a plan's JSON, and leaves its shape.
//!
//! What the engine marks as sensitive becomes null. The engine does not mark every copy of such a
//! value, so each one that is found is also masked wherever else a value stands. Types, names and
//! actions are never masked, or a template could hide them from a policy by calling them secrets.

use std::{borrow::Cow, collections::HashSet};

use crate::{secret::Masker, terraform::json::Json};

/// Nothing marks a provider's settings, which are mostly credentials. These few are not.
const PUBLIC_SETTINGS: [&str; 4] = ["location", "project", "region", "zone"];

/// A place in the plan where a user's value stands.
enum Slot<'a> {
    /// With the marks, each a tree of the value's shape that is `true` where it is sensitive.
    Value(&'a mut Json, Vec<Json>),
    /// A constant in a resource's block. Nothing says whether its provider calls it sensitive, so it
    /// stays only if the plan shows its like as a value.
    Argument(&'a mut Json),
    /// Of which only the keys are a user's.
    Address(&'a mut Json),
}

#[derive(Default)]
struct Slots<'a>(Vec<Slot<'a>>);

/// Adds the plan's sensitive values to those that `masker` knows.
pub fn redact(plan: &mut Json, masker: &mut Masker) {
    let declared = plan
        .get("configuration")
        .get("root_module")
        .get("variables")
        .clone();
    let mut slots = Slots::default();
    for (section, content) in plan.children_mut() {
        slots.section(&section, content, &declared);
    }
    let mut shown = HashSet::new();
    for slot in &mut slots.0 {
        if let Slot::Value(value, marks) = slot {
            marks.iter().for_each(|marks| hide(value, marks, masker));
            shown.extend(texts_in(value).into_iter().map(String::from));
        }
    }
    for slot in slots.0 {
        match slot {
            Slot::Argument(value) if texts_in(value).iter().any(|it| !shown.contains(*it)) => {
                *value = Json::Null
            }
            Slot::Value(value, _) | Slot::Argument(value) => mask(value, masker),
            Slot::Address(Json::String(address)) => *address = masked_address(address, masker),
            Slot::Address(_) => {}
        }
    }
}

impl<'a> Slots<'a> {
    fn section(&mut self, name: &str, content: &'a mut Json, declared: &Json) {
        match name {
            "variables" => {
                for (name, variable) in content.children_mut() {
                    let mark = declared.get(&name).get("sensitive");
                    members(variable, "value").for_each(|value| self.value(value, mark));
                }
            }
            "planned_values" => self.state_values(content),
            "prior_state" => members(content, "values").for_each(|it| self.state_values(it)),
            "resource_changes" | "resource_drift" => {
                items(content).for_each(|it| self.resource(it))
            }
            "deferred_changes" => {
                let changes = items(content).flat_map(|it| members(it, "resource_change"));
                changes.for_each(|change| self.resource(change));
            }
            "action_invocations" => items(content).for_each(|it| self.resource(it)),
            "output_changes" => items(content).for_each(|change| self.change(change)),
            "configuration" => self.configuration(content),
            "format_version" | "terraform_version" | "timestamp" => {}
            _ => self.value(content, &Json::Null),
        }
    }

    fn value(&mut self, value: &'a mut Json, marks: &Json) {
        self.0.push(Slot::Value(value, vec![marks.clone()]));
    }

    fn state_values(&mut self, values: &'a mut Json) {
        for (name, part) in values.children_mut() {
            match name.as_str() {
                "outputs" => items(part).for_each(|output| self.declared(output, "value")),
                "root_module" => self.state_values(part),
                "child_modules" => items(part).for_each(|module| self.state_values(module)),
                "resources" => items(part).for_each(|resource| self.resource(resource)),
                "address" => self.0.push(Slot::Address(part)),
                _ => self.value(part, &Json::Null),
            }
        }
    }

    /// An output or a variable, which is sensitive as a whole or not at all.
    fn declared(&mut self, declaration: &'a mut Json, member: &str) {
        let mark = declaration.get("sensitive").clone();
        members(declaration, member).for_each(|value| self.value(value, &mark));
    }

    fn resource(&mut self, resource: &'a mut Json) {
        let marks = ["sensitive_values", "config_sensitive"].map(|it| resource.get(it).clone());
        for (name, part) in resource.children_mut() {
            match name.as_str() {
                "values" | "config_values" => self.0.push(Slot::Value(part, marks.to_vec())),
                "change" => self.change(part),
                "address" | "module_address" | "previous_address" => {
                    self.0.push(Slot::Address(part))
                }
                "action_reason" | "mode" | "name" | "provider_name" | "schema_version" | "type" => {
                }
                _ => self.value(part, &Json::Null),
            }
        }
    }

    fn change(&mut self, change: &'a mut Json) {
        // One side's mark hides both, since the old secret tells much about the new one.
        let marks = ["before_sensitive", "after_sensitive"].map(|it| change.get(it).clone());
        for (name, part) in change.children_mut() {
            match name.as_str() {
                "before" | "after" => self.0.push(Slot::Value(part, marks.to_vec())),
                "actions" => {}
                _ => self.value(part, &Json::Null),
            }
        }
    }

    fn configuration(&mut self, module: &'a mut Json) {
        for (name, part) in module.children_mut() {
            match name.as_str() {
                "root_module" => self.configuration(part),
                "variables" => items(part).for_each(|it| self.declared(it, "default")),
                "outputs" => items(part).for_each(|it| self.output_block(it)),
                "resources" | "actions" => items(part).for_each(|it| self.resource_block(it)),
                "module_calls" => items(part).for_each(|it| self.module_call(it)),
                "provider_config" => items(part).for_each(|it| self.provider_block(it)),
                _ => self.constants(part, false),
            }
        }
    }

    fn resource_block(&mut self, resource: &'a mut Json) {
        for (name, part) in resource.children_mut() {
            match name.as_str() {
                "expressions" => self
                    .0
                    .extend(constants_in(part).into_iter().map(Slot::Argument)),
                _ => self.constants(part, false),
            }
        }
    }

    fn output_block(&mut self, output: &'a mut Json) {
        let is_sensitive = output.get("sensitive").is_true();
        self.constants(output, is_sensitive);
    }

    fn module_call(&mut self, call: &'a mut Json) {
        let declared = call.get("module").get("variables").clone();
        for (name, part) in call.children_mut() {
            match name.as_str() {
                "module" => self.configuration(part),
                "expressions" => {
                    for (name, argument) in part.children_mut() {
                        self.constants(argument, declared.get(&name).get("sensitive").is_true());
                    }
                }
                _ => self.value(part, &Json::Null),
            }
        }
    }

    fn provider_block(&mut self, provider: &'a mut Json) {
        for (name, setting) in members(provider, "expressions").flat_map(Json::children_mut) {
            if !PUBLIC_SETTINGS.contains(&name.as_str()) {
                // They are not known to be secrets, so their like is not masked elsewhere.
                constants_in(setting)
                    .into_iter()
                    .for_each(|it| *it = Json::Null);
            }
        }
    }

    fn constants(&mut self, block: &'a mut Json, is_sensitive: bool) {
        for constant in constants_in(block) {
            self.value(constant, &Json::Bool(is_sensitive));
        }
    }
}

fn constants_in(block: &mut Json) -> Vec<&mut Json> {
    let below = |(name, part): (String, _)| match name.as_str() {
        "constant_value" => vec![part],
        _ => constants_in(part),
    };
    block.children_mut().into_iter().flat_map(below).collect()
}

fn items(json: &mut Json) -> impl Iterator<Item = &mut Json> {
    json.children_mut().into_iter().map(|(_, item)| item)
}

fn members<'a>(json: &'a mut Json, wanted: &str) -> impl Iterator<Item = &'a mut Json> + use<'a> {
    let found = json
        .children_mut()
        .into_iter()
        .find(|(name, _)| name == wanted);
    found.map(|(_, member)| member).into_iter()
}

fn hide(value: &mut Json, marks: &Json, masker: &mut Masker) {
    if marks.is_true() {
        texts_in(&std::mem::take(value))
            .into_iter()
            .for_each(|text| masker.add(text));
    } else if matches!(marks, Json::Object(_) | Json::Array(_)) {
        for (step, part) in value.children_mut() {
            hide(part, marks.get(&step), masker);
        }
    }
}

/// The strings and numbers of a value.
fn texts_in(value: &Json) -> Vec<&str> {
    let parts = value.children().into_iter();
    let below = parts.flat_map(|(_, part)| texts_in(part));
    value.text().into_iter().chain(below).collect()
}

/// Masks the strings, numbers and keys of a value.
pub fn mask(value: &mut Json, masker: &Masker) {
    if let Some(Cow::Owned(masked)) = value.text().map(|text| masker.mask(text)) {
        *value = Json::String(masked);
    } else if let Json::Object(members) = value {
        let masked = std::mem::take(members)
            .into_iter()
            .map(|(key, it)| (masker.mask(&key).into_owned(), it));
        *members = masked.collect();
    }
    items(value).for_each(|part| mask(part, masker));
}

pub fn masked_address(address: &str, masker: &Masker) -> String {
    let (names, keys) = address.split_at(address.find('[').unwrap_or(address.len()));
    format!("{names}{}", masker.mask(keys))
}
