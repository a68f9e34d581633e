//! Type signatures: which basic elements a datatype holds, in order.

use std::sync::Arc;

use super::predefined::Basic;

/// Repeats of a unit. A datatype made of one predefined datatype, however deeply, has that one's unit.
#[derive(Clone)]
pub struct Signature {
    pub unit: Arc<Unit>,
    pub repeats: usize,
}

pub struct Unit {
    pub kind: UnitKind,
    /// Its packed bytes.
    pub size: usize,
    elements: usize,
}

pub enum UnitKind {
    Basic(&'static Basic),
    /// A value and its index, which reduce as one.
    Pair([&'static Basic; 2], Vec<Signature>),
    Sequence(Vec<Signature>),
}

impl Signature {
    pub fn basic(basic: &'static Basic) -> Self {
        Self::once(Unit { kind: UnitKind::Basic(basic), size: basic.scalar.size(), elements: 1 })
    }

    pub fn pair(members: [&'static Basic; 2]) -> Self {
        let parts = members.map(Self::basic).to_vec();
        let size = parts.iter().map(Self::size).sum();
        Self::once(Unit { kind: UnitKind::Pair(members, parts), size, elements: 2 })
    }

    /// The parts in order. Their sizes must have a sum that fits.
    pub fn concat<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut merged = Vec::<Self>::new();
        for part in parts.into_iter().filter(|part| part.size() > 0) {
            match merged.last_mut() {
                Some(last) if Arc::ptr_eq(&last.unit, &part.unit) => last.repeats += part.repeats,
                _ => merged.push(part.clone()),
            }
        }
        match <[Self; 1]>::try_from(merged) {
            Ok([only]) => only,
            Err(parts) => {
                let (size, elements) = (parts.iter().map(Self::size).sum(), parts.iter().map(Self::elements).sum());
                Self::once(Unit { kind: UnitKind::Sequence(parts), size, elements })
            }
        }
    }

    fn once(unit: Unit) -> Self {
        Self { repeats: usize::from(unit.size > 0), unit: Arc::new(unit) }
    }

    pub fn size(&self) -> usize {
        self.unit.size * self.repeats
    }

    fn elements(&self) -> usize {
        self.unit.elements * self.repeats
    }

    /// The basic elements in `bytes` of an array of this signature, unless the last is cut.
    pub fn elements_in(&self, bytes: usize) -> Option<usize> {
        self.unit.convert(bytes, |unit| (unit.size, unit.elements))
    }

    /// The bytes that so many basic elements of an array of this signature take.
    pub fn bytes_of(&self, elements: usize) -> Option<usize> {
        self.unit.convert(elements, |unit| (unit.elements, unit.size))
    }

    /// Calls `visit(datatype, count)` for each run of basic elements in an array of `count` of this signature.
    pub fn for_each_run(&self, count: usize, visit: &mut dyn FnMut(&Basic, usize)) {
        let units = count * self.repeats;
        match &self.unit.kind {
            UnitKind::Basic(basic) => visit(basic, units),
            _ => (0..units).flat_map(|_| self.unit.parts()).for_each(|part| part.for_each_run(1, visit)),
        }
    }
}

impl Unit {
    pub fn parts(&self) -> &[Signature] {
        match &self.kind {
            UnitKind::Basic(_) => &[],
            UnitKind::Pair(_, parts) | UnitKind::Sequence(parts) => parts,
        }
    }

    /// Turns an amount of repeats of this unit from one measure to another. `measures` gives both for any unit.
    fn convert(&self, amount: usize, measures: fn(&Self) -> (usize, usize)) -> Option<usize> {
        if amount == 0 {
            return Some(0);
        }
        let (from, to) = measures(self);
        let (mut converted, mut rest) = (amount.checked_div(from)?.checked_mul(to)?, amount % from);
        for part in self.parts() {
            let taken = rest.min(measures(&part.unit).0 * part.repeats);
            (converted, rest) = (converted.checked_add(part.unit.convert(taken, measures)?)?, rest - taken);
        }
        (rest == 0).then_some(converted)
    }
}
