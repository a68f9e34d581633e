//! The pointers and numbers that a C caller passes.
//!
//! Only the caller can make a [`Pointer`], and it promises what the standard demands: that a pointer which is not null
//! is valid for as many values as the function's other arguments say.

use std::ffi::{CStr, c_char, c_int};
use std::{ptr, slice};

use crate::error::Result;

/// `MPI_Aint`.
pub type Aint = i64;

/// `MPI_UNDEFINED`.
pub const UNDEFINED: c_int = -32766;

/// `MPI_MAX_OBJECT_NAME`.
pub const MAX_OBJECT_NAME: usize = 128;

/// A pointer to one value or to an array.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Pointer<T>(*mut T);

/// A C string, or room for one.
pub type Text = Pointer<c_char>;

impl<T: Copy> Pointer<T> {
    pub const NULL: Self = Self(ptr::null_mut());

    /// Passes a value to code that takes an array, which must not keep the pointer.
    pub fn lend<R>(mut value: T, action: impl FnOnce(Self) -> R) -> R {
        action(Self(&raw mut value))
    }

    /// Whether the caller left this argument out, as with `MPI_STATUS_IGNORE`.
    #[inline]
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// Refuses null. For results that are stored only after something has been done that cannot be undone.
    #[inline]
    pub fn required(self) -> Result<Self> {
        ensure!(!self.is_null(), ARG, "a pointer argument is null");
        Ok(self)
    }

    /// The array's element at `index`. Null stays null.
    #[inline]
    pub fn at(self, index: usize) -> Self {
        if self.is_null() { self } else { Self(self.0.wrapping_add(index)) }
    }

    /// A field of the value, `offset` bytes in.
    #[inline]
    pub fn field<F>(self, offset: usize) -> Pointer<F> {
        assert!(offset + size_of::<F>() <= size_of::<T>());
        Pointer(if self.is_null() { ptr::null_mut() } else { self.0.wrapping_byte_add(offset).cast() })
    }

    #[inline]
    pub fn get(self) -> Result<T> {
        // SAFETY: the caller's promise.
        Ok(unsafe { self.required()?.0.read() })
    }

    #[inline]
    pub fn set(self, value: T) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.required()?.0.write(value) };
        Ok(())
    }

    /// Stores a result unless the caller ignores it.
    #[inline]
    pub fn offer(self, value: T) {
        if !self.is_null() {
            // SAFETY: the caller's promise.
            unsafe { self.0.write(value) };
        }
    }

    /// The first `len` values of an input array, which may be null if there are none.
    #[inline]
    pub fn slice(&self, len: usize) -> Result<&[T]> {
        // SAFETY: the caller's promise. Nothing writes an input array during the call.
        Ok(if len == 0 { &[] } else { unsafe { slice::from_raw_parts(self.required()?.0, len) } })
    }

    /// Stores values from the start of an array.
    pub fn fill(self, values: impl IntoIterator<Item = T>) -> Result<()> {
        values.into_iter().enumerate().try_for_each(|(index, value)| self.at(index).set(value))
    }

    /// Stores a number, or `MPI_UNDEFINED` if there is none or it does not fit.
    pub fn set_or_undefined<N>(self, number: Option<N>) -> Result<()>
    where
        T: TryFrom<N> + From<c_int>,
    {
        self.set(number.and_then(|number| T::try_from(number).ok()).unwrap_or(UNDEFINED.into()))
    }

    /// Stores a number that must fit.
    pub fn set_number(self, number: usize) -> Result<()>
    where
        T: TryFrom<usize>,
    {
        self.set(T::try_from(number).map_err(|_| error!(VALUE_TOO_LARGE, "{number} does not fit; use the _c form"))?)
    }
}

impl Pointer<c_int> {
    pub fn set_flag(self, flag: bool) -> Result<()> {
        self.set(flag.into())
    }
}

impl Text {
    /// The string's bytes.
    pub fn text(&self) -> Result<&[u8]> {
        // SAFETY: the caller's promise, which for a string includes its terminator.
        Ok(unsafe { CStr::from_ptr(self.required()?.0) }.to_bytes())
    }

    /// Stores as much of `text` as fits in `capacity` bytes with its terminator, and returns that length.
    pub fn set_text(self, text: &[u8], capacity: usize) -> Result<usize> {
        let text = &text[..text.len().min(capacity - 1)];
        self.fill(text.iter().chain(&[0]).map(|&byte| byte as c_char))?;
        Ok(text.len())
    }
}

/// A count, which is never negative.
#[inline]
pub fn count(count: impl Into<i64>) -> Result<usize> {
    let count = count.into();
    usize::try_from(count).map_err(|_| error!(COUNT, "the count {count} is negative"))
}

/// Any other argument that is never negative.
pub fn natural(number: impl Into<i64>, name: &str) -> Result<usize> {
    let number = number.into();
    usize::try_from(number).map_err(|_| error!(ARG, "{name} is {number}, which is negative"))
}

/// A rank among `size`.
#[inline]
pub fn rank(rank: c_int, size: usize) -> Result<usize> {
    ensure!((rank as usize) < size, RANK, "there is no rank {rank} among {size}; ranks count from 0");
    Ok(rank as usize)
}

/// A tag, which is never negative.
#[inline]
pub fn tag(tag: c_int) -> Result<u32> {
    u32::try_from(tag).map_err(|_| error!(TAG, "the tag {tag} is negative"))
}
