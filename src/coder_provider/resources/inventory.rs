//! The instances of a plan or state, with their addresses parsed and in the orders that results use.

use std::iter;

use super::{attributes::Attributes, error::ConvertError};
use crate::terraform::{
    address::{self, Address, Mode, Step},
    values::{Instance, Instances},
};

/// An instance and what its address says.
pub struct Object<'a> {
    pub instance: &'a Instance,
    /// The address without keys. All instances of one block share it, and its node in the graph.
    pub label: String,
    pub address: Option<Address<'a>>,
}

impl<'a> Object<'a> {
    fn new(instance: &'a Instance) -> Self {
        let address = Address::parse(&instance.address);
        let label = address.as_ref().map(Address::label);
        Self {
            instance,
            label: label.unwrap_or_else(|| instance.address.clone()),
            address,
        }
    }

    pub fn attributes(&self) -> Result<Attributes<'a>, ConvertError> {
        Attributes::of(self.instance)
    }

    fn is(&self, type_name: &str) -> bool {
        self.instance.type_name == type_name
    }

    pub fn is_managed(&self) -> bool {
        self.instance.mode == Mode::Managed
    }

    pub fn key(&self) -> Option<&'a str> {
        self.address.as_ref()?.key
    }

    /// The keys of the modules with `count` or `for_each` around it, innermost first.
    pub fn module_keys(&self) -> impl Iterator<Item = &'a str> {
        self.modules().iter().rev().filter_map(|module| module.key)
    }

    pub fn in_repeated_module(&self) -> bool {
        self.module_keys().next().is_some()
    }

    /// The paths of the module instances around it, from the root's (which is empty) inward.
    pub fn scopes(&self) -> impl Iterator<Item = &'a str> {
        iter::once("").chain(self.modules().iter().map(|module| module.path))
    }

    /// The innermost of its scopes whose module also holds the block with this label. Instances of
    /// that block in other scopes belong to another copy of the module.
    pub fn scope_shared_with(&self, label: &str) -> &'a str {
        let mut words = address::steps(label).map(|step| step.name);
        let shared = self.modules().iter().take_while(|module| {
            words.next() == Some("module") && words.next() == Some(module.name)
        });
        shared.last().map_or("", |module| module.path)
    }

    fn modules(&self) -> &[Step<'a>] {
        self.address.as_ref().map_or(&[], |at| &at.modules)
    }
}

pub struct Inventory<'a> {
    objects: Vec<Object<'a>>,
    by_address: Vec<usize>,
}

impl<'a> Inventory<'a> {
    pub fn new(instances: &'a Instances) -> Self {
        let instances = instances.as_slice();
        let mut by_address: Vec<usize> = (0..instances.len()).collect();
        by_address.sort_by_key(|&at| &instances[at].address);
        Self {
            objects: instances.iter().map(Object::new).collect(),
            by_address,
        }
    }

    /// Everything, sorted by address.
    pub fn sorted(&self) -> impl Iterator<Item = &Object<'a>> {
        self.by_address.iter().map(|&at| &self.objects[at])
    }

    /// The instances of a type, sorted by address.
    pub fn of_type(&self, type_name: &str) -> impl Iterator<Item = &Object<'a>> {
        self.sorted().filter(move |it| it.is(type_name))
    }

    /// Converts the instances of a type, sorted by address.
    pub fn convert<T>(
        &self,
        type_name: &str,
        convert: impl Fn(&Attributes) -> Result<T, ConvertError>,
    ) -> Result<Vec<(&Object<'a>, T)>, ConvertError> {
        self.of_type(type_name)
            .map(|object| Ok((object, convert(&object.attributes()?)?)))
            .collect()
    }

    /// Converts the instances of a type as the engine lists them, those of child modules first.
    pub fn as_listed<T>(
        &self,
        type_name: &str,
        convert: impl Fn(&Attributes) -> Result<T, ConvertError>,
    ) -> Result<Vec<T>, ConvertError> {
        let listed = self.objects.iter().filter(|it| it.is(type_name));
        listed.map(|it| convert(&it.attributes()?)).collect()
    }
}
