//! What a program hangs on communicators and datatypes: attributes and names.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::mem;
use std::sync::atomic::{AtomicI32, Ordering};

use parking_lot::Mutex;

use crate::arguments::{MAX_OBJECT_NAME, Pointer, Text};
use crate::comm::Communicator;
use crate::datatype::Datatype;
use crate::error::{self, Error, Result, SUCCESS};
use crate::handle::{Handle, Kind, Shared};
use crate::point_to_point::{ANY_SOURCE, PROC_NULL};

type CopyFunction = unsafe extern "C" fn(usize, c_int, usize, usize, *mut usize, *mut c_int) -> c_int;
type DeleteFunction = unsafe extern "C" fn(usize, c_int, usize, usize) -> c_int;

/// The ABI's values for the predefined copy functions.
const NULL_COPY_FN: usize = 0;
const DUP_FN: usize = 1;

static KEYS: Mutex<BTreeMap<c_int, Key>> = Mutex::new(BTreeMap::new());
static NEXT_KEY: AtomicI32 = AtomicI32::new(FIRST_KEY);
const FIRST_KEY: c_int = 0x1000;

#[derive(Clone, Copy)]
struct Key {
    id: c_int,
    /// The kind of object that it is for.
    kind: &'static str,
    copy: usize,
    delete: Option<DeleteFunction>,
    state: usize,
}

/// An object's name, and its attributes in the order in which they were set. No lock is held during a callback.
#[derive(Default)]
pub struct Labels {
    name: Mutex<Vec<u8>>,
    attributes: Mutex<Vec<(Key, usize)>>,
}

/// A kind of object that has [`Labels`].
pub trait Labelled: Shared {
    fn labels(&self) -> &Labels;
}

impl Labels {
    pub fn named(name: &str) -> Self {
        Self { name: Mutex::new(name.into()), ..Self::default() }
    }

    fn find(&self, id: c_int) -> Option<(Key, usize)> {
        self.attributes.lock().iter().find(|(key, _)| key.id == id).copied()
    }

    /// The labels of a duplicate of `object`: the attributes that their keys copy.
    pub fn duplicate<T>(&self, object: Handle<T>) -> Result<Self> {
        let (originals, mut copies) = (self.attributes.lock().clone(), Vec::new());
        for (key, original) in originals {
            let (mut value, mut wanted) = (original, c_int::from(key.copy == DUP_FN));
            if !matches!(key.copy, NULL_COPY_FN | DUP_FN) {
                // SAFETY: any other value is the address of the program's copy function.
                succeeded("copy", unsafe {
                    let copy = mem::transmute::<usize, CopyFunction>(key.copy);
                    copy(object.0, key.id, key.state, original, &raw mut value, &raw mut wanted)
                })?;
            }
            copies.extend((wanted != 0).then_some((key, value)));
        }
        Ok(Self { attributes: Mutex::new(copies), ..Self::default() })
    }

    /// Deletes every attribute of `object`, the latest first.
    pub fn clear<T>(&self, object: Handle<T>) -> Result<()> {
        let latest = || self.attributes.lock().last().map(|(key, _)| key.id);
        std::iter::from_fn(latest).try_for_each(|id| self.delete(object, id))
    }

    /// An attribute whose delete function fails stays.
    fn delete<T>(&self, object: Handle<T>, id: c_int) -> Result<()> {
        if let Some((Key { delete: Some(delete), state, .. }, value)) = self.find(id) {
            // SAFETY: the program gave this function for the purpose.
            succeeded("delete", unsafe { delete(object.0, id, value, state) })?;
        }
        self.attributes.lock().retain(|(key, _)| key.id != id);
        Ok(())
    }
}

fn succeeded(function: &str, code: c_int) -> Result<()> {
    if code == SUCCESS {
        Ok(())
    } else {
        Err(Error::new(code, format_args!("an attribute's {function} function failed")))
    }
}

/// A key for objects like `T`. A freed key lasts on an object that still has its attribute.
fn key<T: Labelled>(id: c_int, object: Option<&T>) -> Result<Key> {
    let key = object.and_then(|object| object.labels().find(id)).map(|(key, _)| key);
    let key = key.or_else(|| KEYS.lock().get(&id).copied()).filter(|key| key.kind == T::NAME);
    key.ok_or_else(|| error!(KEYVAL, "{id} is not a key that the program made for a {}", T::NAME))
}

/// A key may be freed again: libraries do so in its delete function, once for each object.
fn free_key<T: Labelled>(id: c_int) -> Result<()> {
    if !(FIRST_KEY..NEXT_KEY.load(Ordering::Relaxed)).contains(&id) || KEYS.lock().contains_key(&id) {
        key::<T>(id, None)?;
        KEYS.lock().remove(&id);
    }
    Ok(())
}

/// One of the standard's attributes of communicators, whose values are pointers to `int`. The inner `None` is unset.
fn predefined(id: c_int) -> Option<Option<usize>> {
    let address = |value: &'static c_int| Some(std::ptr::from_ref(value).expose_provenance());
    Some(match id {
        501 => address(&c_int::MAX), // MPI_TAG_UB
        502 => address(&ANY_SOURCE), // MPI_IO
        503 => address(&PROC_NULL),  // MPI_HOST
        504 => address(&0),          // MPI_WTIME_IS_GLOBAL
        505 | 507 => None,           // MPI_APPNUM, MPI_UNIVERSE_SIZE
        506 => Some(error::last_used_code().as_ptr().expose_provenance()),
        _ => return None,
    })
}

macro_rules! attributes {
    ($type:ty, $object:ident: $create:ident $free:ident $set:ident $get:ident $delete:ident) => {
        export!(
            fn $create(copy: usize, delete: Option<DeleteFunction>, result: Pointer<c_int>, state: usize) {
                let id = NEXT_KEY.fetch_add(1, Ordering::Relaxed);
                result.set(id)?;
                KEYS.lock().insert(id, Key { id, kind: <$type>::NAME, copy, delete, state });
                Ok(())
            }

            fn $free(id: Pointer<c_int>) {
                free_key::<$type>(id.get()?)?;
                id.set(0)
            }

            fn $set($object: Handle<$type>, id: c_int, value: usize) {
                let object = $object.get()?;
                let key = key::<$type>(id, Some(&object))?;
                object.labels().delete($object, id)?;
                object.labels().attributes.lock().push((key, value));
                Ok(())
            }

            fn $get($object: Handle<$type>, id: c_int, result: Pointer<usize>, found: Pointer<c_int>) {
                let object = $object.get()?;
                let value = match predefined(id).filter(|_| <$type>::NAME == Communicator::NAME) {
                    Some(value) => value,
                    None => object.labels().find(key::<$type>(id, Some(&object))?.id).map(|(_, value)| value),
                };
                found.set_flag(value.is_some())?;
                value.map_or(Ok(()), |value| result.set(value))
            }

            fn $delete($object: Handle<$type>, id: c_int) {
                let object = $object.get()?;
                object.labels().delete($object, key::<$type>(id, Some(&object))?.id)
            }
        );
    };
}

attributes!(Communicator, comm: Comm_create_keyval Comm_free_keyval Comm_set_attr Comm_get_attr Comm_delete_attr);
attributes!(Communicator, comm: Keyval_create Keyval_free Attr_put Attr_get Attr_delete);
attributes!(Datatype, datatype: Type_create_keyval Type_free_keyval Type_set_attr Type_get_attr Type_delete_attr);

macro_rules! names {
    ($type:ty, $object:ident: $set:ident $get:ident) => {
        export!(
            fn $set($object: Handle<$type>, name: Text) {
                *$object.get()?.labels().name.lock() = name.text()?.trim_ascii_end().to_vec();
                Ok(())
            }

            fn $get($object: Handle<$type>, name: Text, len: Pointer<c_int>) {
                len.set_number(name.set_text(&$object.get()?.labels().name.lock(), MAX_OBJECT_NAME)?)
            }
        );
    };
}

names!(Communicator, comm: Comm_set_name Comm_get_name);
names!(Datatype, datatype: Type_set_name Type_get_name);
