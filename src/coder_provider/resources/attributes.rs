//! Typed access to an instance's attributes. Absent, null and unknown ones are empty, zero or false.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::error::ConvertError;
use crate::terraform::values::Instance;

type Members<'a> = BTreeMap<String, &'a RawValue>;
type Result<T> = std::result::Result<T, ConvertError>;

/// The attributes of an instance, or of a block nested in it.
pub struct Attributes<'a> {
    pub instance: &'a Instance,
    members: Members<'a>,
}

impl<'a> Attributes<'a> {
    pub fn of(instance: &'a Instance) -> Result<Self> {
        let members = decode(instance, instance.values.as_deref(), "values", "an object")?;
        Ok(Self { instance, members })
    }

    /// Whether the provider's version has the attribute and its value is known, be it null.
    pub fn has(&self, name: &str) -> bool {
        self.members.contains_key(name)
    }

    pub fn text(&self, name: &str) -> Result<String> {
        self.get(name, "a string")
    }

    /// The text, or the fallback in place of an empty one.
    pub fn text_or(&self, name: &str, fallback: &str) -> Result<String> {
        let text = Some(self.text(name)?).filter(|text| !text.is_empty());
        Ok(text.unwrap_or_else(|| fallback.to_owned()))
    }

    pub fn known_text(&self, name: &str) -> Result<String> {
        let text: Option<String> = self.get(name, "a string")?;
        text.ok_or_else(|| wrong_type(self.instance, name, "a string that is known when planning"))
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        self.get(name, "a bool")
    }

    /// Numbers beyond the range are clamped.
    pub fn int64(&self, name: &str) -> Result<i64> {
        self.get::<i64>(name, "a number")
            .or_else(|_| Ok(self.get::<f64>(name, "a number")? as i64))
    }

    /// Numbers beyond the range are clamped.
    pub fn int32(&self, name: &str) -> Result<i32> {
        Ok(self.get::<f64>(name, "a number")? as i32)
    }

    pub fn map(&self, name: &str) -> Result<BTreeMap<String, String>> {
        let map: BTreeMap<String, Option<String>> = self.get(name, "a map of strings")?;
        let entries = map.into_iter();
        Ok(entries.map(|(k, v)| (k, v.unwrap_or_default())).collect())
    }

    /// Converts each nested block of this name, in order.
    pub fn blocks<T>(&self, name: &str, convert: impl Fn(&Self) -> Result<T>) -> Result<Vec<T>> {
        self.nested(name)?.map(|block| convert(&block)).collect()
    }

    /// The same for blocks that a Coder server tells apart by the attribute `key`. It would refuse
    /// two whose key is not yet known, so such blocks are left out.
    pub fn keyed_blocks<T>(
        &self,
        name: &str,
        key: &str,
        convert: impl Fn(&Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let keyed = self.nested(name)?.filter(|block| block.has(key));
        keyed.map(|block| convert(&block)).collect()
    }

    pub fn first_block<T>(
        &self,
        name: &str,
        convert: impl Fn(&Self) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.blocks(name, convert)?.into_iter().next())
    }

    fn nested(&self, name: &str) -> Result<impl Iterator<Item = Self>> {
        let blocks: Vec<Option<Members>> = self.get(name, "a list of blocks")?;
        Ok(blocks.into_iter().map(|members| Self {
            instance: self.instance,
            members: members.unwrap_or_default(),
        }))
    }

    fn get<T: Deserialize<'a> + Default>(&self, name: &str, expected: &'static str) -> Result<T> {
        let value = self.members.get(name).copied();
        decode(self.instance, value, name, expected)
    }
}

fn decode<'a, T: Deserialize<'a> + Default>(
    instance: &Instance,
    value: Option<&'a RawValue>,
    name: &str,
    expected: &'static str,
) -> Result<T> {
    // The parser's own message would quote the value, which may be a secret.
    serde_json::from_str(value.map_or("null", RawValue::get))
        .map(Option::unwrap_or_default)
        .map_err(|_| wrong_type(instance, name, expected))
}

fn wrong_type(instance: &Instance, attribute: &str, expected: &'static str) -> ConvertError {
    ConvertError::WrongType {
        address: instance.address.clone(),
        attribute: attribute.to_owned(),
        expected,
    }
}
