//! Reads a crate's modules: the names that each declares, and the paths that it mentions.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex_lite::Regex;
use syn::{
    Attribute, Expr, ExprLit, ImplItem, Item, ItemMod, ItemUse, Lit, Meta, UseTree, Visibility,
    visit::{self, Visit},
};

/// The segments of a path. That of a module starts below `crate`.
pub type Segments = Vec<String>;

#[derive(Default)]
pub struct Module {
    pub file: PathBuf,
    pub items: BTreeSet<String>,
    /// What each `use` binds, wherever in the module it stands.
    pub aliases: BTreeMap<String, Segments>,
    pub globs: Vec<Segments>,
    pub mentions: Vec<(Segments, Role)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Code,
    ReExport,
    Test,
}

/// Every module of the crate with this root file, whatever its `cfg`.
pub fn read_crate(root: &Path) -> BTreeMap<Segments, Module> {
    let mut reader = Reader {
        modules: BTreeMap::new(),
        current: Vec::new(),
        children: root.parent().unwrap().into(),
        role: Role::Code,
    };
    reader.read_file(root);
    reader.modules
}

struct Reader {
    modules: BTreeMap<Segments, Module>,
    current: Segments,
    /// Where the files of the current module's children lie.
    children: PathBuf,
    role: Role,
}

impl Reader {
    fn module(&mut self) -> &mut Module {
        self.modules.entry(self.current.clone()).or_default()
    }

    fn read_file(&mut self, file: &Path) {
        self.module().file = fs_err::canonicalize(file).unwrap();
        let syntax = syn::parse_file(&fs_err::read_to_string(file).unwrap());
        self.visit_file(&syntax.unwrap_or_else(|error| panic!("{file:?}: {error}")));
    }

    fn mention(&mut self, path: Segments) {
        let role = self.role;
        self.module().mentions.push((path, role));
    }

    /// The arguments of a macro or an attribute have no syntax tree, so they are searched as text.
    fn mention_tokens(&mut self, tokens: &str) {
        static LITERAL_OR_PATH: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?s)"(?:[^"\\]|\\.)*"|'\\?.'|(\w+(?: ?:: ?\w+)+|\b[A-Z]\w*)"#).unwrap()
        });
        for found in LITERAL_OR_PATH.captures_iter(tokens) {
            if let Some(path) = found.get(1) {
                let segments = path.as_str().split("::");
                self.mention(segments.map(|it| it.trim().into()).collect());
            }
        }
    }

    fn read_use(&mut self, mut path: Segments, tree: &UseTree) {
        let (name, alias) = match tree {
            UseTree::Path(next) => {
                path.push(next.ident.to_string());
                return self.read_use(path, &next.tree);
            }
            UseTree::Group(group) => {
                return (group.items.iter()).for_each(|it| self.read_use(path.clone(), it));
            }
            UseTree::Glob(_) => {
                self.mention(path.clone());
                return self.module().globs.push(path);
            }
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        if name != "self" {
            path.push(name.to_string());
        }
        let alias = alias.unwrap_or_else(|| path.last().unwrap().clone());
        self.mention(path.clone());
        self.module().aliases.entry(alias).or_insert(path);
    }

    fn within(&mut self, role: Option<Role>, read: impl FnOnce(&mut Self)) {
        let outer = self.role;
        if outer != Role::Test {
            self.role = role.unwrap_or(outer);
        }
        read(self);
        self.role = outer;
    }
}

impl Visit<'_> for Reader {
    fn visit_item(&mut self, item: &Item) {
        let (attributes, name): (&[_], _) = match item {
            Item::Const(it) => (&it.attrs, Some(&it.ident)),
            Item::Enum(it) => (&it.attrs, Some(&it.ident)),
            Item::Fn(it) => (&it.attrs, Some(&it.sig.ident)),
            Item::Static(it) => (&it.attrs, Some(&it.ident)),
            Item::Struct(it) => (&it.attrs, Some(&it.ident)),
            Item::Trait(it) => (&it.attrs, Some(&it.ident)),
            Item::Type(it) => (&it.attrs, Some(&it.ident)),
            Item::Macro(it) => (&it.attrs, it.ident.as_ref()),
            Item::Impl(it) => (&it.attrs, None),
            Item::Mod(it) => (&it.attrs, None),
            Item::Use(it) => (&it.attrs, None),
            _ => (&[], None),
        };
        self.module().items.extend(name.map(ToString::to_string));
        self.within(test_role(attributes), |it| visit::visit_item(it, item));
    }

    fn visit_impl_item(&mut self, item: &ImplItem) {
        let role = match item {
            ImplItem::Const(it) => test_role(&it.attrs),
            ImplItem::Fn(it) => test_role(&it.attrs),
            _ => None,
        };
        self.within(role, |it| visit::visit_impl_item(it, item));
    }

    fn visit_item_mod(&mut self, item: &ItemMod) {
        let (name, parent) = (item.ident.to_string(), self.module().file.clone());
        let children = self.children.join(&name);
        let outer = mem::replace(&mut self.children, children);
        self.current.push(name);
        if let Some((_, items)) = &item.content {
            self.module().file = parent;
            items.iter().for_each(|it| self.visit_item(it));
        } else if let Some(relative) = path_attribute(&item.attrs) {
            let file = parent.with_file_name(relative);
            self.children = file.parent().unwrap().into();
            self.read_file(&file);
        } else if self.children.join("mod.rs").exists() {
            self.read_file(&self.children.join("mod.rs"));
        } else {
            self.read_file(&self.children.with_extension("rs"));
        }
        self.current.pop();
        self.children = outer;
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        let role = match item.vis {
            Visibility::Inherited => None,
            _ => Some(Role::ReExport),
        };
        self.within(role, |it| it.read_use(Vec::new(), &item.tree));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let segments = path.segments.iter();
        self.mention(segments.map(|it| it.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.mention_tokens(&call.tokens.to_string());
    }

    fn visit_attribute(&mut self, attribute: &Attribute) {
        if let Meta::List(list) = &attribute.meta {
            self.mention_tokens(&list.tokens.to_string());
        }
    }

    /// The `super` of `pub(super)` imports nothing.
    fn visit_visibility(&mut self, _: &Visibility) {}
}

fn test_role(attributes: &[Attribute]) -> Option<Role> {
    let is_cfg_test = |attribute: &Attribute| match &attribute.meta {
        Meta::List(list) => list.path.is_ident("cfg") && list.tokens.to_string() == "test",
        _ => false,
    };
    attributes.iter().any(is_cfg_test).then_some(Role::Test)
}

fn path_attribute(attributes: &[Attribute]) -> Option<String> {
    let attribute = attributes.iter().find(|it| it.path().is_ident("path"))?;
    match &attribute.meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit {
            lit: Lit::Str(text),
            ..
        }) => Some(text.value()),
        _ => None,
    }
}
