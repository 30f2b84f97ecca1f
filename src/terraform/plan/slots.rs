//! Finds the places in a plan's JSON where a user's value stands, and rewrites them.

use std::{collections::BTreeMap, fmt::Write};

use serde_json::value::RawValue;

use crate::terraform::{
    json::Json,
    values::{self, FormatError},
};

/// Nothing marks a provider's settings, which are mostly credentials. These few are not.
const PUBLIC_SETTINGS: [&str; 4] = ["location", "project", "region", "zone"];

pub enum Slot<'a> {
    /// With the marks, each a tree of the value's shape that is `true` where it is sensitive.
    Value(&'a mut Json, &'a [Json]),
    /// A constant in a resource's block. Nothing says whether its provider calls it sensitive, so it
    /// stays only if the plan shows its like as a value.
    Argument(&'a mut Json),
    /// Of which only the keys are a user's.
    Address(&'a mut Json),
}

type Members<'a> = BTreeMap<String, &'a RawValue>;
type Copied = Result<(), FormatError>;

struct Copier<'a> {
    copy: String,
    edit: &'a mut dyn FnMut(Slot),
}

/// The plan with each slot as `edit` leaves it, and without its providers' settings.
pub fn rewrite(show_json: &[u8], edit: &mut dyn FnMut(Slot)) -> Result<String, FormatError> {
    let plan: &RawValue = values::from_json("plan", show_json)?;
    let member = |raw, name| {
        serde_json::from_str::<Members>(RawValue::get(raw))
            .ok()?
            .remove(name)
    };
    let declared = ["configuration", "root_module", "variables"]
        .into_iter()
        .try_fold(plan, member);
    let declared = Json::read(declared.unwrap_or(RawValue::NULL))?;
    let mut copier = Copier {
        copy: String::with_capacity(show_json.len()),
        edit,
    };
    copier.object(plan, |copier, name, content| {
        copier.section(name, content, &declared)
    })?;
    Ok(copier.copy)
}

/// The plan's outer levels stay text, so that only one resource at a time is a tree.
impl Copier<'_> {
    fn section(&mut self, name: &str, raw: &RawValue, declared: &Json) -> Copied {
        match name {
            "variables" => self.object(raw, |copier, name, variable| {
                let mark = declared.get(name).get("sensitive");
                copier.tree(variable, |copier, variable| {
                    members(variable, "value").for_each(|value| copier.value(value, mark));
                })
            }),
            "planned_values" => self.state_values(raw),
            "prior_state" => self.object(raw, |copier, name, part| match name {
                "values" => copier.state_values(part),
                _ => copier.tree(part, |_, _| ()),
            }),
            "resource_changes" | "resource_drift" | "action_invocations" => self.resources(raw),
            "deferred_changes" => self.array(raw, |copier, deferred| {
                copier.tree(deferred, |copier, deferred| {
                    members(deferred, "resource_change").for_each(|it| copier.resource(it));
                })
            }),
            "output_changes" => self.object(raw, |copier, _, it| copier.tree(it, Self::change)),
            "configuration" => self.tree(raw, Self::configuration),
            "format_version" | "terraform_version" | "timestamp" => self.tree(raw, |_, _| ()),
            _ => self.unmarked(raw),
        }
    }

    fn state_values(&mut self, values: &RawValue) -> Copied {
        self.object(values, |copier, name, part| match name {
            "outputs" => copier.object(part, |copier, _, output| {
                copier.tree(output, |copier, output| copier.declared(output, "value"))
            }),
            "root_module" => copier.state_values(part),
            "child_modules" => copier.array(part, Self::state_values),
            "resources" => copier.resources(part),
            "address" => copier.tree(part, |copier, it| (copier.edit)(Slot::Address(it))),
            _ => copier.unmarked(part),
        })
    }

    fn resources(&mut self, list: &RawValue) -> Copied {
        self.array(list, |copier, resource| {
            copier.tree(resource, Self::resource)
        })
    }

    fn object(
        &mut self,
        raw: &RawValue,
        each: impl Fn(&mut Self, &str, &RawValue) -> Copied,
    ) -> Copied {
        let Ok(members) = serde_json::from_str::<Members>(raw.get()) else {
            return self.unmarked(raw);
        };
        self.copy.push('{');
        for (index, (name, member)) in members.into_iter().enumerate() {
            if index > 0 {
                self.copy.push(',');
            }
            let _ = write!(self.copy, "{}:", Json::String(name.clone()));
            each(self, &name, member)?;
        }
        self.copy.push('}');
        Ok(())
    }

    fn array(&mut self, raw: &RawValue, each: impl Fn(&mut Self, &RawValue) -> Copied) -> Copied {
        let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(raw.get()) else {
            return self.unmarked(raw);
        };
        self.copy.push('[');
        for (index, item) in items.into_iter().enumerate() {
            if index > 0 {
                self.copy.push(',');
            }
            each(self, item)?;
        }
        self.copy.push(']');
        Ok(())
    }

    fn unmarked(&mut self, raw: &RawValue) -> Copied {
        self.tree(raw, |copier, value| copier.value(value, &Json::Null))
    }

    fn tree(&mut self, raw: &RawValue, visit: impl FnOnce(&mut Self, &mut Json)) -> Copied {
        let mut tree = Json::read(raw)?;
        visit(self, &mut tree);
        let _ = write!(self.copy, "{tree}");
        Ok(())
    }
}

/// The slots within a tree.
impl Copier<'_> {
    fn value(&mut self, value: &mut Json, marks: &Json) {
        (self.edit)(Slot::Value(value, std::slice::from_ref(marks)));
    }

    /// An output or a variable, which is sensitive as a whole or not at all.
    fn declared(&mut self, declaration: &mut Json, member: &str) {
        let mark = declaration.get("sensitive").clone();
        members(declaration, member).for_each(|value| self.value(value, &mark));
    }

    fn resource(&mut self, resource: &mut Json) {
        let marks = ["sensitive_values", "config_sensitive"].map(|it| resource.get(it).clone());
        for (name, part) in resource.children_mut() {
            match name.as_str() {
                "values" | "config_values" => (self.edit)(Slot::Value(part, &marks)),
                "change" => self.change(part),
                "address" | "module_address" | "previous_address" => {
                    (self.edit)(Slot::Address(part))
                }
                "action_reason" | "mode" | "name" | "provider_name" | "schema_version" | "type" => {
                }
                _ => self.value(part, &Json::Null),
            }
        }
    }

    fn change(&mut self, change: &mut Json) {
        // One side's mark hides both, since the old secret tells much about the new one.
        let marks = ["before_sensitive", "after_sensitive"].map(|it| change.get(it).clone());
        for (name, part) in change.children_mut() {
            match name.as_str() {
                "before" | "after" => (self.edit)(Slot::Value(part, &marks)),
                "actions" => {}
                _ => self.value(part, &Json::Null),
            }
        }
    }

    fn configuration(&mut self, module: &mut Json) {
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

    fn resource_block(&mut self, resource: &mut Json) {
        for (name, part) in resource.children_mut() {
            match name.as_str() {
                "expressions" => {
                    for constant in constants_in(part) {
                        (self.edit)(Slot::Argument(constant));
                    }
                }
                _ => self.constants(part, false),
            }
        }
    }

    fn output_block(&mut self, output: &mut Json) {
        let is_sensitive = output.get("sensitive").is_true();
        self.constants(output, is_sensitive);
    }

    fn module_call(&mut self, call: &mut Json) {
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

    fn provider_block(&mut self, provider: &mut Json) {
        for (name, setting) in members(provider, "expressions").flat_map(Json::children_mut) {
            if !PUBLIC_SETTINGS.contains(&name.as_str()) {
                // They are not known to be secrets, so their like is not masked elsewhere.
                constants_in(setting)
                    .into_iter()
                    .for_each(|it| *it = Json::Null);
            }
        }
    }

    fn constants(&mut self, block: &mut Json, is_sensitive: bool) {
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

pub fn items(json: &mut Json) -> impl Iterator<Item = &mut Json> {
    json.children_mut().into_iter().map(|(_, item)| item)
}

fn members<'a>(json: &'a mut Json, wanted: &str) -> impl Iterator<Item = &'a mut Json> + use<'a> {
    let found = json
        .children_mut()
        .into_iter()
        .find(|(name, _)| name == wanted);
    found.map(|(_, member)| member).into_iter()
}
