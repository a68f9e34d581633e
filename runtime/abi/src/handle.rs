//! Handles: the numbers by which a C program names the library's objects.

use std::borrow::Cow;
use std::ffi::c_int;
use std::marker::PhantomData;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::arguments::Pointer;
use crate::error::{Class, Error, Result};

/// A kind of object that has handles.
pub trait Kind: Sized + 'static {
    /// The value of its null handle.
    const NULL: usize;
    /// What a bad handle raises.
    const CLASS: Class;
    /// What the standard calls it.
    const NAME: &str;

    /// Why a handle names nothing, where there is more to say than that.
    fn unknown(_: Handle<Self>) -> Option<Error> {
        None
    }
}

/// A kind of object that calls share, and that lives on after its handle for as long as an operation uses it.
pub trait Shared: Kind {
    /// The objects that the program has made.
    fn table() -> &'static Mutex<Table<Self, Arc<Self>>>;

    /// The object behind one of the standard's constants.
    fn predefined(handle: usize) -> Option<&'static Arc<Self>>;
}

/// A reference to a shared object. A predefined one needs no lock and no reference count.
pub type Ref<T> = Cow<'static, Arc<T>>;

/// C's handle for a `T`. Any value is safe to look up, and every valid one fits an `int`.
#[repr(transparent)]
pub struct Handle<T>(pub usize, PhantomData<fn() -> T>);

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> PartialEq for Handle<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T: Kind> Handle<T> {
    pub const NULL: Self = Self::new(T::NULL);

    pub const fn new(value: usize) -> Self {
        Self(value, PhantomData)
    }

    /// The error for using this handle, which names nothing.
    #[cold]
    pub fn invalid(self) -> Error {
        let (name, value) = (T::NAME, self.0);
        if let Some(error) = T::unknown(self) {
            error
        } else if self == Self::NULL {
            Error::new(T::CLASS as c_int, format_args!("the {name} is null"))
        } else {
            Error::new(T::CLASS as c_int, format_args!("{value:#x} names no {name}; it may have been freed"))
        }
    }
}

impl<T: Shared> Handle<T> {
    #[inline(always)]
    pub fn get(self) -> Result<Ref<T>> {
        Ok(match T::predefined(self.0) {
            Some(object) => Cow::Borrowed(object),
            None => Cow::Owned(self.look_up()?),
        })
    }

    #[inline(never)]
    fn look_up(self) -> Result<Arc<T>> {
        T::table().lock().get(self).cloned()
    }

    /// The object, which must be one that the program made and so may free.
    pub fn owned(self) -> Result<Arc<T>> {
        match self.get()? {
            Cow::Owned(object) => Ok(object),
            Cow::Borrowed(_) => Err(Error::new(T::CLASS as c_int, format_args!("the {} is predefined", T::NAME))),
        }
    }
}

impl<T: Shared> Pointer<Handle<T>> {
    /// Stores a new handle for the object.
    pub fn create(self, object: impl Into<Arc<T>>) -> Result<()> {
        self.required()?.set(T::table().lock().insert(object.into())?)
    }

    /// Voids the stored handle and sets it to null.
    pub fn free(self) -> Result<()> {
        // This reference outlives the lock, so that the object is dropped outside it.
        let _object = self.get()?.owned()?;
        T::table().lock().remove(self.get()?)?;
        self.set(Handle::NULL)
    }
}

/// The low bits of a handle are its place in the table.
const INDEX_BITS: u32 = 24;
/// The bits above count from 1 to this, so that a stale handle is nearly always told from its place's next one.
const STAMPS: usize = 127;

/// The live handles of kind `K`, each with its value.
///
/// Unlike a slab, it can drop a value where it lies. A request is large, and moving it shows in the message rate.
pub struct Table<K, V = K> {
    entries: Vec<(Handle<K>, Option<V>)>,
    vacant: Vec<usize>,
    stamp: usize,
}

impl<K: Kind, V> Table<K, V> {
    pub const fn new() -> Self {
        Self { entries: Vec::new(), vacant: Vec::new(), stamp: 0 }
    }

    /// Makes room for another handle, and returns its place.
    #[inline(always)]
    pub fn reserve(&mut self) -> Result<usize> {
        self.vacant.last().copied().map_or_else(|| self.grow(), Ok)
    }

    #[cold]
    fn grow(&mut self) -> Result<usize> {
        let index = self.entries.len();
        ensure!(index < 1 << INDEX_BITS, NO_MEM, "{index} {} handles are in use, which is the limit", K::NAME);
        self.entries.push((Handle::NULL, None));
        self.vacant.push(index);
        Ok(index)
    }

    /// Stores the value that `make` gives, which is made in its place.
    #[inline(always)]
    pub fn insert_with(&mut self, make: impl FnOnce() -> Result<V>) -> Result<(Handle<K>, &mut V)> {
        let index = self.reserve()?;
        let (handle, place) = &mut self.entries[index];
        let value = place.insert(make()?);
        self.vacant.pop();
        self.stamp = if self.stamp == STAMPS { 1 } else { self.stamp + 1 };
        *handle = Handle::new(self.stamp << INDEX_BITS | index);
        Ok((*handle, value))
    }

    pub fn insert(&mut self, value: V) -> Result<Handle<K>> {
        Ok(self.insert_with(|| Ok(value))?.0)
    }

    #[inline(always)]
    pub fn get(&mut self, handle: Handle<K>) -> Result<&mut V> {
        match self.entries.get_mut(Self::index(handle)) {
            Some((current, Some(value))) if *current == handle => Ok(value),
            _ => Err(handle.invalid()),
        }
    }

    pub fn remove(&mut self, handle: Handle<K>) -> Result<V> {
        self.vacate(handle)?.take().ok_or_else(|| handle.invalid())
    }

    /// Drops the value where it lies.
    #[inline(always)]
    pub fn discard(&mut self, handle: Handle<K>) -> Result<()> {
        *self.vacate(handle)? = None;
        Ok(())
    }

    #[inline(always)]
    fn vacate(&mut self, handle: Handle<K>) -> Result<&mut Option<V>> {
        self.get(handle)?;
        self.vacant.push(Self::index(handle));
        Ok(&mut self.entries[Self::index(handle)].1)
    }

    fn index(handle: Handle<K>) -> usize {
        handle.0 % (1 << INDEX_BITS)
    }
}

macro_rules! conversions {
    ($($kind:literal)*) => {$(
        symbols!(concat!($kind, "_toint"), fn(handle: usize) -> c_int { handle as c_int });
        symbols!(concat!($kind, "_fromint"), fn(number: c_int) -> usize { number as usize });
    )*};
}

conversions!("Comm" "Errhandler" "File" "Group" "Info" "Message" "Op" "Request" "Session" "Type" "Win");

#[cfg(test)]
mod tests {
    use super::*;
    use crate::group::Group;

    #[test]
    fn a_freed_handle_does_not_name_the_next_object_in_its_place() {
        let mut table = Table::<Group, u32>::new();
        for round in 0..1000 {
            let stale = table.insert(0).unwrap();
            table.remove(stale).unwrap();
            let handle = table.insert(round).unwrap();
            assert!(c_int::try_from(handle.0).is_ok_and(|value| value >= 4096));
            assert_eq!(table.get(stale).unwrap_err().code(), Class::GROUP as c_int);
            assert_eq!(table.remove(handle).unwrap(), round);
        }
    }
}
