//! `coder_parameter`. The provider validates the values.

use super::{
    attributes::Attributes,
    error::{ConvertError, require_unique},
    inventory::Inventory,
};
use crate::proto::{ParameterFormType, RichParameter, RichParameterOption};

const TYPE: &str = "coder_parameter";

pub fn all(inventory: &Inventory) -> Result<Vec<RichParameter>, ConvertError> {
    let parameters = inventory.as_listed(TYPE, convert)?;
    require_unique(TYPE, parameters.iter().map(|it| it.name.as_str()))?;
    Ok(parameters)
}

fn convert(parameter: &Attributes) -> Result<RichParameter, ConvertError> {
    // Validation counts only if there is exactly one block of it.
    let validation = <[_; 1]>::try_from(parameter.blocks("validation", validation)?);
    let [validation] = validation.unwrap_or_default();
    Ok(RichParameter {
        name: parameter.text("name")?,
        display_name: parameter.text("display_name")?,
        description: parameter.text("description")?,
        r#type: parameter.text("type")?,
        form_type: form_type(parameter)?.into(),
        mutable: parameter.flag("mutable")?,
        icon: parameter.text("icon")?,
        order: parameter.int32("order")?,
        ephemeral: parameter.flag("ephemeral")?,
        default_value: parameter.text("default")?,
        required: !parameter.flag("optional")?,
        options: parameter.blocks("option", option)?,
        ..validation
    })
}

fn option(block: &Attributes) -> Result<RichParameterOption, ConvertError> {
    Ok(RichParameterOption {
        name: block.text("name")?,
        description: block.text("description")?,
        value: block.text("value")?,
        icon: block.text("icon")?,
    })
}

/// A parameter with only its validation fields.
fn validation(block: &Attributes) -> Result<RichParameter, ConvertError> {
    let (min, max) = (block.int32("min")?, block.int32("max")?);
    let (has_min, has_max) = if block.has("min_disabled") {
        (!block.flag("min_disabled")?, !block.flag("max_disabled")?)
    } else {
        // Providers before 0.8.2 cannot tell a bound of zero from none.
        let bounded = min != 0 || max != 0;
        (bounded, bounded)
    };
    Ok(RichParameter {
        validation_regex: block.text("regex")?,
        validation_error: block.text("error")?,
        validation_monotonic: block.text("monotonic")?,
        validation_min: has_min.then_some(min),
        validation_max: has_max.then_some(max),
        ..RichParameter::default()
    })
}

fn form_type(parameter: &Attributes) -> Result<ParameterFormType, ConvertError> {
    let value = parameter.text("form_type")?;
    Ok(match value.as_str() {
        "" => ParameterFormType::Default,
        "error" => ParameterFormType::FormError,
        "radio" => ParameterFormType::Radio,
        "dropdown" => ParameterFormType::Dropdown,
        "input" => ParameterFormType::Input,
        "textarea" => ParameterFormType::Textarea,
        "slider" => ParameterFormType::Slider,
        "checkbox" => ParameterFormType::Checkbox,
        "switch" => ParameterFormType::Switch,
        "tag-select" => ParameterFormType::Tagselect,
        "multi-select" => ParameterFormType::Multiselect,
        _ => {
            let address = parameter.instance.address.clone();
            return Err(ConvertError::FormType { address, value });
        }
    })
}
