//! What all ranks of a collective must agree on.

use std::fmt;
use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;
use twinrail_actors::Element;

use crate::op::Operator;

/// A call, as far as it must be the same on every rank.
#[derive(Clone, Copy)]
pub(crate) struct Signature {
    /// Forms that work together, such as `reduce` and `reduce_into`, have one name.
    operation: &'static str,
    pub root: Option<usize>,
    pub element: Element,
    /// In bytes.
    len: Option<usize>,
    /// Its name, its width and whether it is commutative.
    operator: Option<(&'static str, usize, bool)>,
    /// The name and digest of a list that every rank passes.
    list: Option<(&'static str, u64)>,
}

/// A number that differs for differing values, and is the same in every process.
#[inline]
pub(crate) fn digest(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}

impl Signature {
    const NO_ELEMENT: Element = Element { name: "", ..Element::BYTES };

    /// A call without data.
    #[inline]
    pub fn new(operation: &'static str) -> Self {
        Self { operation, root: None, element: Self::NO_ELEMENT, len: None, operator: None, list: None }
    }

    /// A call with elements of type `T`.
    #[inline]
    pub fn of<T>(operation: &'static str) -> Self {
        Self::new(operation).element(Element::of::<T>())
    }

    #[inline]
    pub fn element(self, element: Element) -> Self {
        Self { element, ..self }
    }

    #[inline]
    pub fn root(self, root: usize) -> Self {
        Self { root: Some(root), ..self }
    }

    #[inline]
    pub fn len(self, len: usize) -> Self {
        Self { len: Some(len), ..self }
    }

    #[inline]
    pub fn operator<T>(self, operator: &impl Operator<T>) -> Self {
        Self { operator: Some((operator.name(), operator.width(), operator.is_commutative())), ..self }
    }

    pub fn list(self, name: &'static str, list: impl Hash) -> Self {
        Self { list: Some((name, digest(list))), ..self }
    }

    /// The root, if it is not one of so many ranks.
    #[inline]
    pub fn stray_root(&self, ranks: usize) -> Option<usize> {
        self.root.filter(|&root| root >= ranks)
    }

    /// What the first messages of the call carry. Never 0.
    #[inline]
    pub fn stamp(&self) -> u64 {
        digest((self.operation, self.root, self.element.name, self.len, self.operator, self.list)).max(1)
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Element { name, size, .. } = self.element;
        let arguments = [
            self.root.map(|root| format!("root {root}")),
            match self.len {
                Some(len) => Some(format!("{} × {name}", len / size as usize)),
                None => (!name.is_empty()).then(|| name.to_owned()),
            },
            self.list.map(|(name, digest)| format!("{name} with hash {:08x}", digest as u32)),
            self.operator.map(|(name, width, commutative)| {
                let width = if width > 1 { format!(" over {width} at a time") } else { String::new() };
                format!("{name}{width}{}", if commutative { "" } else { ", not commutative" })
            }),
        ];
        write!(f, "{}({})", self.operation, arguments.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}
