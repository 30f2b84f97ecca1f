//! Reads and cuts a provider's schemas, without decoding more than their outermost fields.

use prost::{
    Message,
    encoding::{DecodeContext, decode_key, skip_field},
};

use super::launch::Types;

/// The two questions that the engine asks of a provider's schema.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Question {
    Schema,
    Identities,
}

/// The start of an entry in a map.
#[derive(Message)]
struct Entry {
    #[prost(string, tag = "1")]
    name: String,
}

#[derive(Message)]
struct Capabilities {
    #[prost(bool, tag = "2")]
    get_provider_schema_optional: bool,
}

const CAPABILITIES: u32 = 6;

struct Field<'a> {
    number: u32,
    whole: &'a [u8],
    /// Without the number and the type.
    value: &'a [u8],
}

impl Question {
    pub fn of(path: &str) -> Option<Self> {
        let asks = |it: &Self| [5, 6].iter().any(|&protocol| it.path(protocol) == path);
        [Self::Schema, Self::Identities].into_iter().find(asks)
    }

    pub fn path(self, protocol: u32) -> String {
        let method = match self {
            Self::Schema if protocol == 5 => "GetSchema",
            Self::Schema => "GetProviderSchema",
            Self::Identities => "GetResourceIdentitySchemas",
        };
        format!("/tfplugin{protocol}.Provider/{method}")
    }

    /// The fields of the answer that map types to schemas, with the kind of block that each is for.
    fn maps(self) -> &'static [(u32, &'static str)] {
        match self {
            Self::Schema => &[
                (2, "resource"),
                (3, "data"),
                (8, "ephemeral"),
                (9, "list"),
                (11, "action"),
            ],
            Self::Identities => &[(1, "")],
        }
    }

    /// Whether the answer has no diagnostics and, for a schema, declares that the provider works
    /// without being asked for it. Engines rely on that within one command.
    pub fn is_reusable(self, answer: &[u8]) -> bool {
        let Some(fields) = fields(answer) else {
            return false;
        };
        let find = |number| fields.iter().rfind(|field| field.number == number);
        match self {
            Self::Identities => find(2).is_none(),
            Self::Schema => {
                let declared = find(CAPABILITIES)
                    .and_then(|field| Capabilities::decode_length_delimited(field.value).ok());
                find(4).is_none() && declared.is_some_and(|it| it.get_provider_schema_optional)
            }
        }
    }

    /// The answer without the types that are not in use. `None` if it cannot be read, or lacks a
    /// declared type, for which the engine will suggest one of the others.
    pub fn cut(self, answer: &[u8], types: &Types) -> Option<Vec<u8>> {
        let (mut kept, mut missing) = (Vec::new(), types.declared.clone());
        for field in fields(answer)? {
            let map = self.maps().iter().find(|map| map.0 == field.number);
            if let Some(&(_, kind)) = map {
                let Entry { name } = Entry::decode_length_delimited(field.value).ok()?;
                if !types.named.contains(&name) {
                    continue;
                }
                missing.remove(&(kind.into(), name));
            }
            kept.extend_from_slice(field.whole);
        }
        (self == Self::Identities || missing.is_empty()).then_some(kept)
    }
}

fn fields(mut rest: &[u8]) -> Option<Vec<Field<'_>>> {
    let mut fields = Vec::new();
    while !rest.is_empty() {
        let from_key = rest;
        let (number, wire_type) = decode_key(&mut rest).ok()?;
        let from_value = rest;
        skip_field(wire_type, number, &mut rest, DecodeContext::default()).ok()?;
        fields.push(Field {
            number,
            whole: &from_key[..from_key.len() - rest.len()],
            value: &from_value[..from_value.len() - rest.len()],
        });
    }
    Some(fields)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[derive(Clone, PartialEq, Message)]
    struct Schema {
        #[prost(string, tag = "1")]
        provider: String,
        #[prost(btree_map = "string, string", tag = "2")]
        resources: BTreeMap<String, String>,
        #[prost(btree_map = "string, string", tag = "3")]
        data: BTreeMap<String, String>,
        #[prost(btree_map = "string, string", tag = "7")]
        functions: BTreeMap<String, String>,
        #[prost(uint32, tag = "99")]
        from_a_later_protocol: u32,
    }

    fn schema(resources: &[&str], data: &[&str]) -> Vec<u8> {
        let map = |names: &[&str]| names.iter().map(|&it| (it.into(), it.repeat(99))).collect();
        let schema = Schema {
            provider: "its block".into(),
            resources: map(resources),
            data: map(data),
            functions: map(&["f"]),
            from_a_later_protocol: 1,
        };
        schema.encode_to_vec()
    }

    fn using(kind: &str, name: &str) -> Types {
        Types {
            named: [name.into(), "c".into(), "no type".into()].into(),
            declared: [(kind.into(), name.into())].into(),
        }
    }

    #[test]
    fn only_types_that_are_not_named_are_dropped() {
        let whole = schema(&["a", "b", "c"], &["a", "d"]);
        let cut = Question::Schema.cut(&whole, &using("resource", "a"));
        assert_eq!(cut, Some(schema(&["a", "c"], &["a"])));
    }

    #[test]
    fn nothing_is_cut_in_doubt() {
        let whole = schema(&["a", "b"], &["d"]);
        let cut = |answer, kind, name| Question::Schema.cut(answer, &using(kind, name));
        assert_eq!(cut(&whole, "resource", "misspelt"), None);
        assert_eq!(cut(&whole, "resource", "d"), None);
        assert_eq!(cut(&whole[..whole.len() - 1], "resource", "a"), None);
    }
}
