//! How an operation ended, and `MPI_Status`.

use std::ffi::c_int;
use std::mem::offset_of;

use crate::arguments::{self, Pointer};
use crate::datatype::Datatype;
use crate::error::{Error, Result};
use crate::handle::Handle;
use crate::point_to_point::{ANY_SOURCE, ANY_TAG, PROC_NULL};

/// `MPI_Status`. The last three fields are the five integers that the ABI leaves to the library.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Status {
    source: c_int,
    tag: c_int,
    error: c_int,
    bytes: Bytes,
    cancelled: c_int,
    unused: [c_int; 2],
}

/// The size of a message, as [`Status`] aligns it.
#[repr(C, packed(4))]
#[derive(Clone, Copy)]
struct Bytes(usize);

/// A program may have set only some fields, so they are read one by one.
macro_rules! fields {
    ($($field:ident: $type:ty),*) => {
        impl Pointer<Status> {$(
            #[inline]
            fn $field(self) -> Pointer<$type> {
                self.field(offset_of!(Status, $field))
            }
        )*}
    };
}

fields!(source: c_int, tag: c_int, error: c_int, bytes: Bytes, cancelled: c_int);

impl Pointer<Status> {
    /// Stores the code that only calls which complete several requests set.
    pub fn offer_error(self, code: c_int) {
        self.error().offer(code);
    }
}

/// How an operation ended.
#[derive(Clone)]
pub struct Completion {
    source: c_int,
    tag: c_int,
    bytes: usize,
    cancelled: bool,
    pub error: Option<Error>,
}

impl Completion {
    pub const EMPTY: Self = Self { source: ANY_SOURCE, tag: ANY_TAG, bytes: 0, cancelled: false, error: None };
    pub const FROM_NOBODY: Self = Self { source: PROC_NULL, tag: ANY_TAG, bytes: 0, cancelled: false, error: None };
    pub const CANCELLED: Self = Self { source: ANY_SOURCE, tag: ANY_TAG, bytes: 0, cancelled: true, error: None };

    /// Of a receive that had `room` bytes for its message.
    #[inline]
    pub fn received(status: twinrail::Status, room: usize) -> Self {
        let twinrail::Status { source, tag, len, .. } = status;
        let error = (len > room)
            .then(|| error!(TRUNCATE, "rank {source} sent {len} bytes with tag {tag}, but the buffer holds {room}"));
        Self { source: source as c_int, tag: tag as c_int, bytes: len.min(room), cancelled: false, error }
    }

    #[inline]
    pub fn into_result(self) -> Result<()> {
        self.error.map_or(Ok(()), Err)
    }

    /// Fills in the status, unless the program ignores it, and gives the error.
    #[inline]
    pub fn report(self, status: Pointer<Status>) -> Result<()> {
        if !status.is_null() {
            status.source().offer(self.source);
            status.tag().offer(self.tag);
            status.bytes().offer(Bytes(self.bytes));
            status.cancelled().offer(self.cancelled.into());
        }
        self.into_result()
    }
}

impl From<twinrail::Status> for Completion {
    fn from(probed: twinrail::Status) -> Self {
        Self::received(probed, usize::MAX)
    }
}

impl From<Result<()>> for Completion {
    #[inline]
    fn from(result: Result<()>) -> Self {
        Self { error: result.err(), ..Self::EMPTY }
    }
}

macro_rules! elements {
    ($get:ident $set:ident $(<$count:ident>)?, $number:ty) => {
        export!(
            fn $get$(<$count>)?(status: Pointer<Status>, datatype: Handle<Datatype>, count: Pointer<$number>) {
                count.set_or_undefined(datatype.get()?.map.signature.elements_in(status.bytes().get()?.0))
            }

            fn $set$(<$count>)?(status: Pointer<Status>, datatype: Handle<Datatype>, count: $number) {
                let bytes = datatype.get()?.map.signature.bytes_of(arguments::count(count)?);
                status.bytes().set(Bytes(bytes.ok_or_else(|| error!(COUNT, "no message has {count} such elements"))?))
            }
        );
    };
}

elements!(Get_elements Status_set_elements<Count>, Count);
elements!(Get_elements_x Status_set_elements_x, i64);

macro_rules! accessors {
    ($($field:ident: $get:ident $set:ident;)*) => {
        export!($(
            fn $get(status: Pointer<Status>, value: Pointer<c_int>) {
                value.set(status.$field().get()?)
            }

            fn $set(status: Pointer<Status>, value: c_int) {
                status.$field().set(value)
            }
        )*);
    };
}

accessors! {
    source: Status_get_source Status_set_source;
    tag: Status_get_tag Status_set_tag;
    error: Status_get_error Status_set_error;
    cancelled: Test_cancelled Status_set_cancelled;
}

export!(
    fn Get_count<Count>(status: Pointer<Status>, datatype: Handle<Datatype>, count: Pointer<Count>) {
        let (bytes, size) = (status.bytes().get()?.0, datatype.get()?.map.size());
        count.set_or_undefined(bytes.is_multiple_of(size).then(|| bytes / size.max(1)))
    }
);
