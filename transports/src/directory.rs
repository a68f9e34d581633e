//! A map for ranks and communicators, of which a program tends to use one many times in a row.

use std::cell::Cell;
use std::hash::Hash;

use rustc_hash::FxHashMap;

/// A hash map of small values that answers for the last key without hashing.
#[derive(Debug)]
pub struct Directory<K: Copy, V: Copy> {
    last: Cell<Option<(K, V)>>,
    all: FxHashMap<K, V>,
}

impl<K: Copy, V: Copy> Default for Directory<K, V> {
    fn default() -> Self {
        Self { last: Cell::new(None), all: FxHashMap::default() }
    }
}

impl<K: Copy + Eq + Hash, V: Copy> Directory<K, V> {
    /// The value of `key`.
    #[inline(always)]
    pub fn get(&self, key: K) -> Option<V> {
        match self.last.get() {
            Some((last, value)) if last == key => Some(value),
            _ => self.look_up(key),
        }
    }

    #[inline(never)]
    fn look_up(&self, key: K) -> Option<V> {
        let &value = self.all.get(&key)?;
        self.last.set(Some((key, value)));
        Some(value)
    }

    /// Sets the value of `key`.
    pub fn insert(&mut self, key: K, value: V) {
        self.last.set(None);
        self.all.insert(key, value);
    }

    /// Forgets `key`.
    pub fn remove(&mut self, key: K) {
        self.last.set(None);
        self.all.remove(&key);
    }

    /// Every value, in no particular order.
    pub fn values(&self) -> impl Iterator<Item = V> {
        self.all.values().copied()
    }
}
